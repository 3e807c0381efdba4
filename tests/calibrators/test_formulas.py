"""Each method against its definition, in float64."""

import numpy as np
import pytest
from scipy import optimize, special

import transts_jax as tj
from tests import reference
from tests.marks import slow_except
from transts_jax.calibrators.bbq import bin_counts

CASE = reference.plant(600, 4, spread=2.0)
LOGITS, LABELS, MATRIX = CASE.logits.astype(float), CASE.labels, CASE.transition
TOP, ROWS = LOGITS.argmax(axis=1), np.arange(600)
with_and_without_noise = pytest.mark.parametrize("matrix", [np.eye(4), MATRIX], ids=["I", "skewed"])


def fit(method, matrix=MATRIX, **options):
    return tj.fit(LOGITS, LABELS, method=method, transition=matrix, **options)


def tempered(temperature):
    return special.softmax(LOGITS / temperature, axis=1)


def best(loss):
    grid = np.geomspace(0.2, 50, 300)
    index = np.argmin([loss(x) for x in grid])
    return optimize.minimize_scalar(
        loss, bounds=grid[[index - 1, index + 1]], options={"xatol": 1e-8}
    ).x


def squared_error(probs, matrix):
    return np.square(probs - np.linalg.inv(matrix)[LABELS]).sum(axis=1).mean()


@with_and_without_noise
def test_cpcs_minimises_the_weighted_squared_error(matrix):
    weights, targets = np.linspace(0.1, 3, 600), np.linalg.inv(matrix)[LABELS]
    expected = best(lambda t: weights @ np.square(tempered(t) - targets).sum(axis=1))
    assert fit("cpcs", matrix, weights=weights).temperature == pytest.approx(expected, rel=1e-3)


@with_and_without_noise
def test_tva_maximises_the_likelihood_of_agreement(matrix):
    def loss(temperature):
        chance = (tempered(temperature) @ matrix)[ROWS, TOP]
        return -np.log(np.where(LABELS == TOP, chance, 1 - chance) + 1e-300).mean()

    assert fit("tva", matrix).temperature == pytest.approx(best(loss), rel=1e-3)


def test_tva_is_temperature_scaling_for_two_classes():
    case = reference.plant(600, 2, spread=1.0)
    tva, plain = (
        tj.fit(case.logits, case.labels, method=method, transition=case.transition).temperature
        for method in ("tva", "temperature")
    )
    assert tva == pytest.approx(plain, rel=1e-4)


@with_and_without_noise
def test_nts_matches_the_trace_formula(matrix):
    order = np.argsort(tempered(1).max(axis=1))
    bins = np.split(order, 40 * np.arange(1, 15) + 1)

    def accuracy(rows):
        joint = np.histogram2d(TOP[rows], LABELS[rows], np.arange(5) - 0.5)[0] / len(rows)
        return np.clip(np.trace(joint @ np.linalg.inv(matrix)), 0, 1)

    accuracies = list(map(accuracy, bins))

    def loss(temperature):
        confidence = tempered(temperature).max(axis=1)
        pairs = zip(bins, accuracies, strict=True)
        return sum(len(rows) * abs(a - confidence[rows].mean()) for rows, a in pairs) / 600

    calibrator = fit("nts", matrix)
    assert calibrator.diagnostics["loss"] == pytest.approx(loss(calibrator.temperature), abs=1e-5)
    assert loss(calibrator.temperature) <= loss(best(loss)) + 1e-5


@with_and_without_noise
def test_sctl_is_a_fixed_point_of_its_class_weights(matrix):
    found = fit("sctl", matrix).temperature
    members = tempered(found) * matrix.T[LABELS]
    members /= members.sum(axis=1, keepdims=True)

    def class_losses(temperature):
        return -(members * special.log_softmax(LOGITS / temperature, 1)).sum(0) / members.sum(0)

    losses = class_losses(found)
    weights = 1 + 1.5 * (special.expit((losses - losses.mean()) / losses.std(ddof=1)) - 0.5)
    assert found == pytest.approx(best(lambda t: weights @ class_losses(t)), rel=2e-3)
    assert found != pytest.approx(fit("temperature", matrix).temperature, rel=5e-3)


@with_and_without_noise
def test_ets_finds_the_best_mixture(matrix):
    calibrator = fit("ets", matrix)
    members = np.stack([tempered(calibrator.temperature), tempered(1), np.full((600, 4), 0.25)], 2)
    expected = optimize.minimize(
        lambda shares: squared_error(members @ shares, matrix),
        [1, 0, 0],
        bounds=[(0, 1)] * 3,
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1},
        tol=1e-14,
    )
    assert calibrator.temperature == pytest.approx(fit("cpcs", matrix).temperature)
    np.testing.assert_allclose(calibrator.predict_proba(LOGITS), members @ expected.x, atol=1e-4)


@pytest.mark.slow
def test_pts_learns_a_temperature_that_depends_on_the_row():
    case = reference.plant(20_000, 5, temperature=1.0, spread=2.0)
    # The offset tells the two kinds of row apart.
    stretched = np.arange(20_000)[:, None] % 2
    logits = np.where(stretched, 4 * case.logits + 40, case.logits)
    options = {"labels": case.labels, "transition": case.transition}
    errors = {
        method: np.abs(
            tj.fit(logits, method=method, **options).predict_proba(logits)
            - special.softmax(case.logits, axis=1)
        ).mean()
        for method in ("pts", "cpcs")
    }
    assert errors["pts"] < errors["cpcs"] / 3


@with_and_without_noise
@pytest.mark.parametrize("method", slow_except(["vector", "matrix", "dirichlet"], "vector"))
def test_affine_maps_reach_the_float64_minimum(method, matrix):
    inputs = special.log_softmax(LOGITS, axis=1) if method == "dirichlet" else LOGITS
    options = {} if method == "vector" else {"penalty": 0.05, "bias_penalty": 0.01}
    off_diagonal = 1 - np.eye(4)

    def loss(flat):
        bias, scale = flat[:4], flat[4:]
        if method == "vector":
            return reference.nll(inputs * scale + bias, LABELS, 1, matrix)
        scale = scale.reshape(4, 4)
        penalty = 0.05 * np.sum(off_diagonal * scale**2) + 0.01 * bias @ bias
        return reference.nll(inputs @ scale.T + bias, LABELS, 1, matrix) + penalty

    start = np.ones(4) if method == "vector" else np.eye(4).ravel()
    expected = optimize.minimize(loss, np.r_[np.zeros(4), start / 2], tol=1e-7).fun
    calibrator = fit(method, matrix, **options)
    found = loss(np.r_[calibrator.params["bias"], calibrator.params["scale"].ravel()])
    assert found == pytest.approx(expected, abs=1e-5)
    assert calibrator.diagnostics["loss"] == pytest.approx(found, abs=1e-5)


@pytest.mark.slow
def test_richer_maps_fit_no_worse_and_a_large_penalty_gives_the_vector():
    fits = [fit("matrix", penalty=0), fit("matrix"), fit("vector"), fit("cts", objective="nll")]
    losses = [x.diagnostics["loss"] for x in (*fits, fit("temperature"))]
    assert losses == sorted(losses)
    rigid = fit("matrix", penalty=1e6).predict_proba(LOGITS)
    np.testing.assert_allclose(rigid, fits[2].predict_proba(LOGITS), atol=2e-3)


def test_a_step_limit_is_reported():
    with pytest.warns(tj.CalibrationWarning, match="before it met its tolerance"):
        assert fit("vector", max_steps=1).diagnostics["converged"] is False


@with_and_without_noise
def test_cts_ends_where_no_step_lowers_the_ece(matrix):
    def error(temperatures):
        probs = tempered(temperatures)
        correct = np.linalg.inv(matrix)[LABELS, probs.argmax(axis=1)]
        return reference.binned_error(probs.max(axis=1), correct, np.arange(1, 15) / 15)

    found = fit("cts", matrix).params["class_temperatures"]
    steps = [step * row for step in (-0.2, -0.1, 0.1, 0.2) for row in np.eye(4)]
    rivals = [*(found + step for step in steps), *(np.arange(1, 101) / 10)]
    assert error(found) <= min(map(error, rivals)) + 1e-5


def binary(method, scores, labels, **options):
    calibrator = tj.fit(probs=scores, labels=labels, method=method, top_label=True, **options)
    return lambda new: calibrator.predict_top(probs=new)[1]


def test_histogram_gives_bin_means_and_midpoints():
    curve = binary("histogram", [0.61, 0.62, 0.63, 0.95], [1, 0, 1, 1], num_bins=10)
    np.testing.assert_allclose(curve([0.69, 0.85, 1.0]), [2 / 3, 0.85, 1], rtol=1e-6)


def test_isotonic_pools_violators_and_interpolates():
    curve = binary("isotonic", [0.6, 0.7, 0.8], [1, 0, 1])
    np.testing.assert_allclose(curve([0.55, 0.7, 0.75, 0.9]), [0.5, 0.5, 0.75, 1], atol=1e-5)


@pytest.mark.parametrize("method", ["histogram", "isotonic", "bbq", "spline"])
def test_equal_vote_shares_get_equal_confidence(method):
    rng = np.random.default_rng(0)
    votes = np.array([rng.multinomial(15, row) for row in tempered(2)]) / 15
    options = {} if method == "spline" else {"top_label": True}
    calibrator = tj.fit(probs=votes, labels=LABELS, method=method, **options)
    pairs = np.c_[votes.max(axis=1), calibrator.predict_top(probs=votes)[1]]
    assert len(np.unique(pairs, axis=0)) == len(np.unique(pairs[:, 0]))


def test_bbq_averages_its_histograms():
    rng = np.random.default_rng(0)
    scores = np.sort(rng.uniform(0.5, 1, 60))
    labels = (rng.random(60) < scores**2).astype(int)
    outputs, evidence = np.empty((12, 60)), np.zeros(12)
    for model in range(12):
        cuts = 60 // (model + 1) * np.arange(1, model + 1)
        edges = np.r_[0, (scores[cuts - 1] + scores[cuts]) / 2, 1]
        for rows, middle in zip(
            np.split(np.arange(60), cuts), np.convolve(edges, [0.5, 0.5], "valid"), strict=True
        ):
            n, hits, q = len(rows), labels[rows].sum(), np.clip(middle, 0.005, 0.995)
            gains = special.gammaln([2, hits + 2 * q, n - hits + 2 - 2 * q]).sum()
            evidence[model] += gains - special.gammaln([n + 2, 2 * q, 2 - 2 * q]).sum()
            prior = (middle + labels[rows] @ scores[rows]) / (hits + 1)
            outputs[model, rows] = (hits + prior) / (n + 1)
    found = binary("bbq", scores, labels)(scores)
    np.testing.assert_allclose(found, special.softmax(evidence) @ outputs, atol=1e-3)
    assert bin_counts(5000) == range(1, 172)


def test_spline_adds_the_slope_of_a_natural_spline():
    confidence = tempered(1).max(axis=1)
    order, knots = np.argsort(confidence), np.linspace(0, 1, 6)

    def basis(ranks):
        """The truncated-power basis of natural cubic splines."""
        cubes = np.maximum(ranks[:, None] - knots, 0) ** 3
        ramps = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
        return np.c_[np.ones(600), ranks, ramps[:, :-1] - ramps[:, -1:]]

    ranks, correct = ROWS / 599, np.linalg.inv(MATRIX)[LABELS, TOP]
    heights = np.linalg.lstsq(basis(ranks), np.cumsum((correct - confidence)[order]) / 600)[0]
    slopes = (basis(ranks + 1e-6) - basis(ranks - 1e-6)) @ heights / 2e-6
    found = fit("spline").predict_top(LOGITS)[1][order]
    np.testing.assert_allclose(found, np.clip(confidence[order] + slopes, 0, 1), atol=2e-3)


def test_a_map_that_depends_on_the_offset_does_not_mix_kinds_of_score():
    with pytest.raises(TypeError, match="fitted on logits"):
        fit("vector").predict_proba(probs=tempered(1))
    on_probs = tj.fit(probs=tempered(1), labels=LABELS, method="vector")
    expected = on_probs.predict_proba(probs=tempered(1))
    np.testing.assert_allclose(on_probs.predict_proba(logits=LOGITS), expected, atol=1e-5)
