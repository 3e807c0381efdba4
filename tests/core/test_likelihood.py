import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from tests import reference
from transts_jax.core.likelihood import label_rows, mean_nll, nll_probe
from transts_jax.core.temperature_search import derivatives
from transts_jax.functional import apply_temperature, nll

CASE = reference.plant(200, 4)
SPARSE = 0.7 * np.eye(4) + 0.3 * np.roll(np.eye(4), 1, axis=1)


@pytest.mark.parametrize("transition", [None, np.eye(4), CASE.transition, SPARSE])
@pytest.mark.parametrize(("scale", "temperature"), [(1, 1.0), (1, 0.1), (1, 100.0), (1e3, 0.1)])
def test_float32_matches_float64(transition, scale, temperature):
    logits = CASE.logits * scale
    expected = reference.nll(logits, CASE.labels, temperature, transition)
    assert nll(logits, CASE.labels, temperature, transition) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("transition", [CASE.transition, SPARSE])
def test_gradients_match_finite_differences_even_at_zero_entries(transition):
    point = [CASE.logits.astype(float) / 8, 1.7, transition]

    def exact(logits, temperature, matrix):
        noisy = special.softmax(logits / temperature, axis=1) @ matrix
        return -np.log(noisy[np.arange(len(noisy)), CASE.labels]).mean()

    grads = jax.grad(nll, (0, 2, 3))(point[0], CASE.labels, *point[1:])
    for index, grad in enumerate(grads):
        step = 1e-7 * np.random.default_rng(index).normal(size=np.shape(point[index]))
        up, down = list(point), list(point)
        up[index], down[index] = point[index] + step, point[index] - step
        expected = (exact(*up) - exact(*down)) / 2
        assert np.sum(np.asarray(grad) * step) == pytest.approx(expected, rel=1e-3, abs=0)


def test_a_row_of_weight_zero_reaches_neither_value_nor_gradient():
    logits = np.vstack([CASE.logits, np.full((3, 4), np.nan)])
    labels, weights = np.r_[CASE.labels, -1, 9, 0], np.r_[np.ones(200), np.zeros(3)]
    value, grad = jax.value_and_grad(nll)(logits, labels, 2.0, SPARSE, weights=weights)
    assert value == pytest.approx(reference.nll(CASE.logits, CASE.labels, 2.0, SPARSE), rel=1e-5)
    assert np.isfinite(grad).all()
    assert not grad[200:].any()


def test_minus_infinity_is_a_probability_of_zero():
    logits = jnp.array([[0.0, -jnp.inf, 0.0]])
    value, slope = jax.value_and_grad(nll, 2)(logits, jnp.array([0]), 2.0)
    assert (value, slope) == pytest.approx((np.log(2), 0))


def test_labels_of_the_wrong_shape_do_not_broadcast():
    with pytest.raises(ValueError, match=r"labels \(N,\)"):
        nll(CASE.logits, CASE.labels[:, None])


def test_a_high_temperature_does_not_round_the_top_class_away():
    logits = np.array([[0.0, 1e-6, -1.0]], np.float32)
    assert apply_temperature(logits, 100.0).argmax() == 1


@pytest.mark.parametrize("num_classes", [4, 300])
@pytest.mark.parametrize("noise", ["none", "dense", "sparse"])
def test_the_closed_form_derivatives_are_those_of_the_nll(num_classes, noise):
    case, identity = reference.plant(200, num_classes), np.eye(num_classes)
    sparse = 0.7 * identity + 0.3 * np.roll(identity, 1, axis=1)
    transition = {"none": None, "dense": case.transition, "sparse": sparse}[noise]
    rows = label_rows(case.logits, case.labels, transition, np.arange(200) % 3)
    positions = jnp.array([-3.0, 0.5, 4.0])
    expected = jax.vmap(lambda x: derivatives(lambda rate: mean_nll(rows, rate), x, 2))
    found = jax.jit(nll_probe(rows), static_argnums=1)(positions, 2)
    np.testing.assert_allclose(found, jax.jit(expected)(positions), rtol=1e-3, atol=1e-5)
