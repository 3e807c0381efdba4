import dataclasses

import jax
import numpy as np
import pytest

from transts_jax.experiments import default_config
from transts_jax.training.losses import LOSSES

RNG = np.random.default_rng(0)
LOGITS = RNG.normal(0, 2, (8, 4)).astype(np.float32)
LABELS = np.where(np.arange(8) < 5, LOGITS.argmax(axis=1), RNG.integers(0, 4, 8)).astype(np.int32)
ADAFOCAL_STATE = (
    LOSSES["adafocal"]().init(4)._replace(gammas=np.resize(np.float32([3, -2, 0.5, -0.2]), 15))
)
CALS_STATE = (
    LOSSES["cals"]()
    .init(4)
    ._replace(multipliers=np.float32([0.1, 2, 0.5, 4]), stiffness=np.float32([1, 3, 10, 2]))
)


def softmax(logits):
    powers = np.exp(np.float64(logits) - np.max(logits, axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def rowwise(formula):
    """Lifts a formula of one row's logits, probabilities and label to a batch."""
    return lambda logits, labels: np.array(
        [formula(z, softmax(z), y) for z, y in zip(logits, labels, strict=True)]
    )


def smoothing(share):
    return rowwise(lambda z, p, y: -(1 - share) * np.log(p[y]) - share * np.log(p).mean())


def focal(gamma_of):
    def formula(z, p, y):
        gamma = gamma_of(p[y])
        return -((1 - np.sign(gamma) * p[y]) ** abs(gamma)) * np.log(p[y])

    return rowwise(formula)


def dual_focal(gamma):
    return rowwise(
        lambda z, p, y: -((1 - p[y] + max(p[p < p[y]], default=0)) ** gamma) * np.log(p[y])
    )


def mbls(weight, margin):
    return rowwise(lambda z, p, y: weight * (z.max() - z - margin).clip(0).mean() - np.log(p[y]))


def cals(margin, state):
    def formula(z, p, y):
        lam, rho = np.float64(state.multipliers), np.float64(state.stiffness)
        h = (z.max() - z - margin) / margin
        return np.mean(((lam + rho * h).clip(0) ** 2 - lam**2) / (2 * rho)) - np.log(p[y])

    return rowwise(formula)


def mmce(weight, power):
    def formula(logits, labels):
        c, correct = softmax(logits).max(axis=1), logits.argmax(axis=1) == labels
        right, wrong = np.flatnonzero(correct), np.flatnonzero(~correct)

        def block(rows, row_errors, columns, column_errors):
            total = sum(
                row_errors[i] * column_errors[j] * np.exp(-abs(c[i] - c[j]) / 0.4)
                for i in rows
                for j in columns
            )
            return total / (len(rows) * len(columns)) ** power

        squared = block(right, 1 - c, right, 1 - c) + block(wrong, c, wrong, c)
        squared -= 2 * block(right, 1 - c, wrong, c)
        return smoothing(0)(logits, labels) + weight * np.sqrt(squared + 1e-10)

    return formula


def clipped(threshold, norm):
    def formula(z, p, y):
        length = np.linalg.norm(z)
        return -np.log(softmax(norm * z / length if length > threshold else z)[y])

    return rowwise(formula)


CASES = [
    ("cross_entropy", {}, None, smoothing(0)),
    ("label_smoothing", {}, None, smoothing(0.05)),
    ("brier", {}, None, rowwise(lambda z, p, y: 1 - 2 * p[y] + p @ p)),
    ("focal", {}, None, focal(lambda q: 3)),
    ("focal", {"gamma": 0.5}, None, focal(lambda q: 0.5)),
    ("flsd53", {}, None, focal(lambda q: 5 if q < 0.2 else 3)),
    ("dual_focal", {}, None, dual_focal(5)),
    ("adafocal", {}, None, focal(lambda q: 1)),
    ("adafocal", {}, ADAFOCAL_STATE, focal(lambda q: float(ADAFOCAL_STATE.gammas[int(15 * q)]))),
    ("mmce", {}, None, mmce(2, power=2)),
    ("mmce", {"weight": 3, "form": "defined"}, None, mmce(3, power=1)),
    ("mbls", {"margin": 2}, None, mbls(0.1, 2)),
    ("cals", {"margin": 2}, CALS_STATE, cals(2, CALS_STATE)),
    (
        "sce",
        {},
        None,
        rowwise(lambda z, p, y: -0.1 * np.log(p[y]) - p @ np.log(np.eye(4)[y].clip(1e-4))),
    ),
    ("gce", {}, None, rowwise(lambda z, p, y: (1 - p[y] ** 0.7) / 0.7)),
    ("gce", {"power": 1}, None, rowwise(lambda z, p, y: 1 - p[y])),
    ("logit_clip", {"threshold": 3}, None, clipped(3, 3)),
    ("logit_clip", {"threshold": 1.5, "norm": 2 / 3}, None, clipped(1.5, 2 / 3)),
]


def values(name, logits=LOGITS, labels=LABELS, **options):
    loss = LOSSES[name](**options)
    logits = np.float32(logits)
    return np.asarray(jax.jit(loss)(logits, np.int32(labels), loss.init(logits.shape[1])))


def test_every_loss_has_a_formula():
    assert {name for name, *_ in CASES} == set(LOSSES)


@pytest.mark.parametrize(("name", "options", "state", "formula"), CASES, ids=[c[0] for c in CASES])
def test_values_and_gradients(name, options, state, formula):
    loss = LOSSES[name](**options)
    state = loss.init(4) if state is None else state

    @jax.jit
    def run(logits, labels):
        return loss(logits, labels, state), jax.grad(lambda z: loss(z, labels, state).sum())(logits)

    found, gradient = run(LOGITS, LABELS)
    exact = np.float64(LOGITS)
    np.testing.assert_allclose(found, formula(exact, LABELS), rtol=1e-4, atol=1e-6)
    differences = [
        (formula(exact + step, LABELS) - formula(exact - step, LABELS)).sum() / 2e-6
        for step in 1e-6 * np.eye(LOGITS.size).reshape(-1, *LOGITS.shape)
    ]
    np.testing.assert_allclose(gradient.ravel(), differences, rtol=1e-3, atol=1e-5)

    # A shift far beyond the logits' own spread; eighths survive it exactly in float32.
    eighths = np.round(8 * LOGITS) / 8
    if name != "logit_clip":
        np.testing.assert_allclose(
            run(eighths + 1e4, LABELS)[0], run(eighths, LABELS)[0], atol=1e-5
        )
    for logits in (1e4 * LOGITS, 0 * LOGITS):
        for labels in (LABELS, np.int32(logits.argmax(axis=1)), np.int32(logits.argmin(axis=1))):
            assert all(np.isfinite(part).all() for part in run(logits, labels))


@pytest.mark.parametrize("name", list(LOSSES))
def test_state_keeps_its_form(name):
    loss = LOSSES[name]()
    first = state = loss.init(4)
    end_epoch = jax.jit(loss.end_epoch)
    for epoch in range(12):
        state = end_epoch(state, 1e4 * LOGITS, LABELS, epoch)
    assert jax.tree.map(jax.typeof, state) == jax.tree.map(jax.typeof, first)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(state))
    assert set(dataclasses.asdict(loss)) <= set(default_config().loss)
    assert loss.summed == (
        name in {"cross_entropy", "focal", "flsd53", "dual_focal", "adafocal", "mmce"}
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("label_smoothing", {"smoothing": 0}),
        ("focal", {"gamma": 0}),
        ("gce", {"power": 0}),
        ("gce", {"power": 1e-9}),
        ("sce", {"weight": 1, "reverse_weight": 0}),
        ("dual_focal", {"gamma": 0}),
        ("mbls", {"margin": float(np.ptp(LOGITS))}),
    ],
)
def test_reduces_to_cross_entropy(name, options):
    np.testing.assert_allclose(values(name, **options), values("cross_entropy"), atol=1e-6)


def test_brier_runs_from_0_to_2():
    np.testing.assert_array_equal(values("brier", [[1e4, 0], [1e4, 0]], [0, 1]), [0, 2])


def test_flsd53_switches_just_below_a_fifth():
    logits = np.zeros((2, 5))
    logits[1, 0] = -1e-4
    np.testing.assert_allclose(
        values("flsd53", logits, [0, 0]), np.log(5) * 0.8 ** np.array([3, 5]), rtol=1e-3
    )


def test_dual_focal_takes_the_next_probability_strictly_below():
    probs = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2], [0.4, 0.4, 0.2]]
    expected = -np.array([1 - 0.3 + 0.2, 1 - 0.2, 1 - 0.4 + 0.2]) * np.log([0.3, 0.2, 0.4])
    found = values("dual_focal", np.log(probs), [1, 2, 0], gamma=1)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_mmce_forms_agree_on_one_right_and_one_wrong_row():
    batch = [[2, 0], [1, 0]], [0, 1]
    np.testing.assert_allclose(values("mmce", *batch), values("mmce", *batch, form="defined"))


@pytest.mark.slow
def test_mmce_ignores_order_and_needs_both_groups():
    np.testing.assert_allclose(
        values("mmce", LOGITS[::-1], LABELS[::-1]), values("mmce")[::-1], rtol=1e-5
    )
    for labels in (LOGITS.argmax(axis=1), LOGITS.argmin(axis=1)):
        expected = values("cross_entropy", labels=labels)
        np.testing.assert_allclose(values("mmce", labels=labels), expected, atol=1e-6)


def test_adafocal_update_matches_a_loop_over_bins():
    rng = np.random.default_rng(1)
    logits, labels = rng.normal(0, 2, (150, 4)).astype(np.float32), rng.integers(0, 4, 150)
    state = jax.jit(LOSSES["adafocal"]().end_epoch)(ADAFOCAL_STATE, logits, labels, 0)
    confidences = softmax(logits).max(axis=1)
    edges = [0, *np.sort(confidences)[10::10], 1]
    np.testing.assert_allclose(state.edges, edges[1:-1], rtol=1e-5)
    for index, gamma in enumerate(ADAFOCAL_STATE.gammas):
        inside = (edges[index] < confidences) & (confidences <= edges[index + 1])
        gap = np.mean(confidences[inside] - (logits.argmax(axis=1) == labels)[inside])
        moved = gamma * np.exp(np.sign(gamma) * gap)
        expected = np.clip(moved if abs(moved) >= 0.2 else -0.2 * np.sign(gamma), -2, 20)
        assert state.gammas[index] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("first", "num_correct", "epochs", "last"),
    [(1, 8, 1, 1), (0.21, 9, 1, -0.2), (-0.21, 7, 1, 0.2), (1, 0, 5, 20), (1, 10, 30, -2)],
)
def test_adafocal_at_a_confidence_of_four_fifths(first, num_correct, epochs, last):
    loss = LOSSES["adafocal"](gamma=first)
    logits, labels = np.log(np.float32([[0.8, 0.2]] * 10)), np.int32(np.arange(10) >= num_correct)
    state, end_epoch = loss.init(2), jax.jit(LOSSES["adafocal"]().end_epoch)
    for epoch in range(epochs):
        state = end_epoch(state, logits, labels, epoch)
    # Equal confidences share the first bin, and the empty bins keep their gamma.
    np.testing.assert_allclose(state.gammas, [last] + [first] * 14, rtol=1e-5)


def test_cals_updates_match_a_loop_over_epochs():
    loss = LOSSES["cals"](margin=2)
    state, end_epoch = loss.init(4), jax.jit(loss.end_epoch)
    lam, rho, previous = np.full(4, 1e-6), np.ones(4), None
    for epoch in range(140):
        # Class 0 is on top, 1 is stuck, 2 improves every other epoch, and 3 straddles the margin.
        logits = LOGITS / 4 - np.float32([0, 6, 6 - 2 * (epoch % 2), 2])
        state = end_epoch(state, logits, LABELS, epoch)
        h = (logits.max(axis=1, keepdims=True) - np.float64(logits) - 2) / 2
        lam = (lam + rho * h).clip(1e-6, 1e6).mean(axis=0)
        if epoch % 10 == 9:
            rho = np.where(h.mean(axis=0) > 0.9 * previous.clip(0), (1.2 * rho).clip(max=10), rho)
        previous = h.mean(axis=0)
        np.testing.assert_allclose(state.multipliers, lam, rtol=1e-3)
        np.testing.assert_allclose(state.stiffness, rho, rtol=1e-5)
    np.testing.assert_array_equal(rho[:3], [1, 10, 1])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("focal", {"gamma": -1}, "loss.gamma must be a number from 0 up, not -1"),
        ("focal", {"gamma": "3"}, "not '3'"),
        ("dual_focal", {"gamma": float("nan")}, "gamma"),
        ("adafocal", {"gamma": 0}, "not be 0"),
        ("adafocal", {"gamma": 21}, "to 20"),
        ("label_smoothing", {"smoothing": 5}, "from 0 to 1"),
        ("mmce", {"form": "coded"}, "released, defined"),
        ("mmce", {"weight": float("inf")}, "weight"),
        ("mbls", {"margin": -1}, "margin"),
        ("cals", {"margin": 0}, "not be 0"),
        ("ce", {}, "cross_entropy"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        LOSSES[name](**options)


def test_the_reversed_cross_entropy_is_symmetric():
    total = sum(values("sce", labels=np.full(8, label), weight=0) for label in range(4))
    np.testing.assert_allclose(total, -3 * np.log(1e-4), rtol=1e-6)


@pytest.mark.slow
def test_gce_weighs_the_gradient_of_cross_entropy_by_the_labels_probability():
    def gradient(name):
        return jax.grad(lambda z: LOSSES[name]()(z, LABELS, ()).sum())(LOGITS)

    weights = softmax(LOGITS)[np.arange(8), LABELS, None] ** 0.7
    np.testing.assert_allclose(gradient("gce"), weights * gradient("cross_entropy"), atol=1e-6)


def test_clipping_keeps_the_class_and_bounds_the_loss():
    clipped = LOSSES["logit_clip"](threshold=1.5).clip(100 * LOGITS)
    np.testing.assert_array_equal(clipped.argmax(axis=1), LOGITS.argmax(axis=1))
    np.testing.assert_allclose(np.linalg.norm(clipped, axis=1), 1.5, rtol=1e-6)
    assert values("logit_clip", 100 * LOGITS, threshold=1.5).max() <= np.log(1 + 3 * np.exp(3))


def test_the_smoothed_label_minimises_label_smoothing():
    target = np.log(np.float32([[0.925, 0.025, 0.025, 0.025]]))
    loss = LOSSES["label_smoothing"](smoothing=0.1)
    np.testing.assert_allclose(
        jax.grad(lambda z: loss(z, np.int32([0]), ())[0])(target), 0, atol=1e-6
    )
