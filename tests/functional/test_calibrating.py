"""What the contract's one case for each function leaves out."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import transts_jax as tj
from tests import reference
from tests.functional.cases import NOISE, NUM_CLASSES, NUM_ROWS, PROBE, TABLES
from transts_jax import functional as fn
from transts_jax.calibrators import METHODS
from transts_jax.core.problems import quietly

TABLE = TABLES[0]
ROWS = np.arange(NUM_ROWS)
CROWD = np.stack([TABLE.labels, np.where(ROWS % 3, -1, TABLE.truth)], axis=1)
CROWD[ROWS % 7 == 0] = -1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("labels", "known"),
    [
        (TABLE.labels, {"noise_rate": 0.2}),
        (TABLE.labels, {"transition": NOISE}),
        (TABLE.labels, {"verified_labels": np.where(ROWS % 5, -1, TABLE.truth)}),
        (TABLE.labels, {"verified_labels": np.full(NUM_ROWS, -1)}),
        (CROWD, {}),
    ],
    ids=["rate", "matrix", "verified", "none verified", "crowd"],
)
def test_auto_takes_each_kind_of_evidence_as_traced_arrays(labels, known):
    fit = jax.jit(fn.fit_auto)(TABLE.logits, labels, **known)
    with quietly():
        host = tj.fit(TABLE.logits, labels, **known)
    np.testing.assert_allclose(fn.apply_auto(fit, PROBE), host.predict_proba(PROBE), atol=0.01)
    np.testing.assert_allclose(fit.params["transition"], host.transition, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("num_classes", [2, 4, 30])
def test_auto_holds_under_strict_rank_promotion_in_64_bit_mode(num_classes):
    case = reference.plant(600, num_classes)
    crowd = np.stack([case.labels, case.clean_labels], axis=1)
    answers = np.where(np.arange(600) % 5, -1, case.clean_labels)
    with jax.numpy_rank_promotion("raise"), jax.enable_x64(True), quietly():
        host = tj.fit(case.logits, crowd, verified_labels=answers)
        fit = fn.fit_auto(case.logits.astype(float), crowd, verified_labels=answers)
        found, expected = fn.apply_auto(fit, case.logits), host.predict_proba(case.logits)
    assert found.dtype == np.float32
    assert np.abs(found - expected).max(axis=1).mean() < 0.01


@pytest.mark.slow
def test_vmap_varies_an_option_that_is_an_array():
    def fit(penalty):
        return fn.fit_matrix(TABLE.logits, TABLE.labels, NOISE, penalty=penalty).params["scale"]

    batched = jax.vmap(fit)(jnp.array([1e-3, 1e3]))
    np.testing.assert_allclose(batched, [fit(1e-3), fit(1e3)], atol=2e-3)
    off_diagonal = np.abs(batched * (1 - np.eye(NUM_CLASSES))).max(axis=(1, 2))
    assert off_diagonal[1] < 1e-3 < off_diagonal[0]


@pytest.mark.slow
def test_zero_probabilities_are_fitted_as_on_the_host():
    logits = np.where(TABLE.logits < -8, -np.inf, TABLE.logits)
    logits = np.where(np.isinf(logits).all(axis=1, keepdims=True), 0, logits)
    fit = fn.fit_vector(logits, TABLE.labels, NOISE)
    host = tj.fit(logits, TABLE.labels, method="vector", transition=NOISE)
    np.testing.assert_allclose(fn.apply_vector(fit, logits), host.predict_proba(logits), atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("method", [x for x in METHODS if METHODS.is_built_in(x)])
def test_masked_bfloat16_logits_give_finite_probabilities_and_gradients(method):
    lowest = float(jnp.finfo(jnp.bfloat16).min)
    rows = [[3, 1, -np.inf, 0], [lowest, 2, 2, lowest], [6e4, -6e4, 0, 0], [-np.inf] * 4, [0] * 4]
    logits, calibrator = jnp.array(rows, jnp.bfloat16), TABLE.fit(method)
    apply = functools.partial(fn.apply_method, method, calibrator)
    if METHODS[method].reads_probs:
        logits = logits.at[3].set(0)
    probs = apply(logits)
    assert probs.dtype == jnp.float32
    assert ((probs >= 0) & (probs <= 1 + 1e-6)).all()
    assert jnp.isfinite(jax.grad(lambda x: jnp.square(apply(x)).sum())(logits)).all()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["auto", "vector", "dirichlet", "cts", "ets", "pts"])
def test_the_gradient_of_a_map_matches_finite_differences(method):
    calibrator, rng = TABLE.fit(method), np.random.default_rng(0)
    logits, direction = 3 * rng.normal(size=(2, 200, NUM_CLASSES)).astype(np.float32)

    def first_class(logits):
        return fn.apply_method(method, calibrator, logits)[:, 0]

    slopes = np.sum(jax.grad(lambda x: first_class(x).sum())(logits) * direction, axis=1)
    moved = [first_class(logits + step * direction) for step in (1e-3, -1e-3)]
    # A map may have a kink within the step in a few rows.
    assert np.quantile(np.abs(slopes - np.subtract(*moved) / 2e-3), 0.97) < 2e-3
    assert np.abs(slopes).mean() > 0.05


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x, y: fn.fit_method("isotonic", x, y), "fitted on the host"),
        (lambda x, y: fn.fit_vector(x, y, noise_rate=0.1), "no use for noise_rate"),
        (lambda x, y: fn.fit_vector(x, CROWD), "crowd"),
        (lambda x, y: fn.fit_vector(x, y, penalty=1), "no option 'penalty'"),
        (lambda x, y: fn.fit_auto(x, y, NOISE, noise_rate=0.1), "not both"),
        (lambda x, y: fn.fit_auto(x, y[1:]), r"labels has shape \(699,\)"),
        (lambda x, y: fn.fit_auto(x, y, weights=np.ones(3)), r"weights has shape \(3,\)"),
        (lambda x, y: fn.fit_auto(x, y, np.eye(3)), "transition has shape"),
        (lambda x, y: fn.fit_auto(x[:, 0], y[0]), r"shape \(N, K\)"),
        (lambda x, y: fn.fit_auto(x, jax.nn.one_hot(y, 4)), "one-hot"),
        (lambda x, y: fn.nll(x, y, weights=np.ones((700, 1))), "weights has shape"),
        (lambda x, y: fn.summarise(x, y, NOISE, weights=np.ones((700, 1))), "weights has shape"),
        (lambda x, y: fn.apply_auto(fn.Fitted({"bias": x[0]}, {}), x), "not one of auto"),
        (lambda x, y: fn.apply_auto(fn.Fitted({"pair_gaps": NOISE}, {}), x[:, :1]), "4 classes"),
        (lambda x, y: fn.estimate_accuracy(x, y), "RandomSample"),
    ],
)
def test_a_bad_request_says_why(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(TABLE.logits, TABLE.labels)


@pytest.mark.parametrize("call", [tj.fit, tj.evaluate, tj.audit, tj.MetricAccumulator().update])
@pytest.mark.parametrize("transform", [jax.jit, jax.vmap])
def test_a_host_call_inside_a_program_points_to_the_pure_functions(call, transform):
    with pytest.raises(TypeError, match=r"transts_jax\.functional"):
        transform(call)(TABLE.logits[None], TABLE.labels[None])


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y, w: fn.nll(x, y, weights=w),
        lambda x, y, w: fn.fit_temperature(x, y, weights=w).temperature,
        lambda x, y, w: fn.anchor_transition(x, weights=w),
        lambda x, y, w: fn.fit_method("temperature", x, y, weights=w).params["temperature"],
        lambda x, y, w: fn.summarise(np.exp(x), y, weights=w, metrics=("ece",))["ece"],
        lambda x, y, w: fn.batch_sums(np.exp(x), y, weights=w, metrics=("ece",))["ece"].total,
    ],
)
def test_lists_give_what_arrays_give(call):
    lists = np.log([[0.9, 0.1], [0.3, 0.7], [0.6, 0.4]]).tolist(), [0, 1, 1], [1.0, 2.0, 1.0]
    np.testing.assert_allclose(call(*lists), call(*map(np.array, lists)), rtol=1e-5)
