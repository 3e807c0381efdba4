import jax
import numpy as np
import pytest

from transts_jax.noise import NOISE_KINDS, corrupt
from transts_jax.noise.instance import instance_dependent_chances

KEY = jax.random.key(0)
LABELS = np.arange(40_000) % 4
INPUTS = np.random.default_rng(0).integers(0, 256, (40_000, 3, 3, 1), np.uint8)
RANDOM_KINDS = ["symmetric", "asymmetric", "pair_flip", "instance_dependent"]


def noisy(kind, rate, key=KEY):
    known = {"inputs": INPUTS, "class_map": {0: 2, 2: 0, 1: 3}}
    return corrupt(key, LABELS, num_classes=4, kind=kind, rate=rate, **known)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("symmetric", 0.6 * np.eye(4) + 0.1),
        ("pair_flip", 0.7 * np.eye(4) + 0.3 * np.eye(4)[[1, 2, 3, 0]]),
        ("asymmetric", 0.7 * np.eye(4) + 0.3 * np.eye(4)[[2, 3, 0, 3]]),
    ],
)
def test_the_realised_matrix_approaches_the_planned_one(kind, expected):
    transition = noisy(kind, 0.3).transition
    np.testing.assert_allclose(transition, expected, atol=0.015)
    assert not transition[expected == 0].any()


@pytest.mark.parametrize("kind", RANDOM_KINDS)
def test_is_seeded_and_reports_what_it_drew(kind):
    result = noisy(kind, 0.3)
    np.testing.assert_array_equal(result.labels, noisy(kind, 0.3).labels)
    assert (result.labels != noisy(kind, 0.3, jax.random.key(1)).labels).any()
    counts = np.histogram2d(LABELS, result.labels, bins=np.arange(5))[0]
    np.testing.assert_allclose(result.transition, counts / 10_000, atol=1e-6)
    assert result.rate == pytest.approx(1 - np.trace(counts) / 40_000)
    np.testing.assert_array_equal(noisy(kind, 0).labels, LABELS)


def test_instance_dependent_noise_follows_the_input():
    inputs = INPUTS.copy()
    inputs[4] = inputs[0]
    chances = np.asarray(instance_dependent_chances(KEY, LABELS, inputs, 4, 0.4))
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-6)
    flip_rates = 1 - chances[np.arange(40_000), LABELS]
    assert (flip_rates.mean(), flip_rates.std()) == pytest.approx((0.4, 0.1), abs=0.003)
    same, twin, other = (chances[row, 1:] / flip_rates[row] for row in (0, 4, 8))
    np.testing.assert_allclose(same, twin, atol=1e-5)
    assert np.abs(same - other).max() > 0.01


def test_an_absent_class_has_an_identity_row():
    result = corrupt(KEY, [0, 1] * 50, num_classes=3, kind="symmetric", rate=0.4)
    np.testing.assert_array_equal(result.transition[2], [0, 0, 1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rate": 40}, "fraction"),
        ({"kind": "sym"}, ", ".join(NOISE_KINDS)),
        ({"kind": "asymmetric"}, "class_map"),
        ({"kind": "instance_dependent"}, "inputs"),
        ({"num_classes": 3}, "row 3"),
    ],
)
def test_bad_input(change, message):
    with pytest.raises(ValueError, match=message):
        corrupt(KEY, LABELS, **{"num_classes": 4, "kind": "symmetric", "rate": 0.2} | change)
