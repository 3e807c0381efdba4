import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

import transts_jax as tj
from tests import reference

CASE = reference.plant(2000, 3)
PROBS = special.softmax(CASE.logits.astype(float), axis=1)
NAMES = ["cat", "dog", "émeu"]


def fit(**changes):
    defaults = {"logits": CASE.logits, "labels": CASE.labels, "transition": CASE.transition}
    if "probs" in changes:
        del defaults["logits"]
    return tj.fit(**{"method": "transts"} | defaults | changes)


def with_value(array, index, value):
    array = np.array(array, float)
    array[index] = value
    return array


@pytest.mark.parametrize(
    "changes",
    [
        {"logits": CASE.logits.astype(np.float16)},
        {"logits": CASE.logits.astype(np.float64), "labels": CASE.labels.astype(np.uint8)},
        {"logits": CASE.logits.astype(np.longdouble)},
        {"logits": jnp.asarray(CASE.logits, jnp.bfloat16), "labels": jnp.asarray(CASE.labels)},
        {"logits": CASE.logits.tolist(), "labels": CASE.labels.astype(float)[:, None]},
        {"probs": PROBS},
        {"probs": jnp.asarray(PROBS, jnp.bfloat16)},
        {"labels": np.array(NAMES)[CASE.labels], "class_names": NAMES},
        {"labels": np.array(NAMES, object)[CASE.labels], "class_names": np.array(NAMES)},
    ],
)
def test_every_form_of_the_same_data_gives_the_same_fit(changes):
    assert fit(**changes).temperature == pytest.approx(fit().temperature, rel=5e-3)


@pytest.mark.parametrize("shape", [(-1,), (-1, 1)])
def test_one_binary_score_equals_two_columns(shape):
    case = reference.plant(2000, 2, spread=1.0)
    score = np.diff(case.logits.astype(float)).reshape(shape)
    expected = tj.fit(case.logits, case.labels, method="temperature").predict_proba(case.logits)
    on_logits = tj.fit(score, case.labels.astype(bool), method="temperature")
    on_probs = tj.fit(probs=special.expit(score), labels=case.labels, method="temperature")
    np.testing.assert_allclose(on_logits.predict_proba(score), expected, atol=1e-5)
    np.testing.assert_allclose(
        on_probs.predict_proba(probs=special.expit(score)), expected, atol=1e-5
    )


@pytest.mark.parametrize("transition", [CASE.transition, None])
def test_zeros_from_a_coarse_model_calibrate_about_as_well_as_its_exact_scores(transition):
    case = reference.plant(5000, 3, temperature=1.3, spread=2.0)
    labels = case.clean_labels if transition is None else case.labels
    votes = np.round(special.softmax(case.logits.astype(float), axis=1), 2)
    assert (votes[np.arange(5000), labels] == 0).any()
    calibrator = tj.fit(probs=votes, labels=labels, method="temperature", transition=transition)
    assert calibrator.temperature == pytest.approx(1.3, rel=0.15)
    assert calibrator.predict_proba(probs=votes).min() > 0


def test_minus_infinity_is_a_probability_of_zero():
    probs = np.where(PROBS < 1e-4, 0, PROBS)
    with np.errstate(divide="ignore"):
        assert fit(logits=np.log(probs)).temperature == fit(probs=probs).temperature


def test_a_row_of_weight_zero_may_hold_anything():
    logits, labels = with_value(CASE.logits, 5, np.nan), with_value(CASE.labels, 7, -1)
    kept = np.arange(2000) >= 10
    masked = fit(logits=logits, labels=labels, weights=kept)
    dropped = fit(logits=CASE.logits[10:], labels=CASE.labels[10:])
    assert masked.temperature == pytest.approx(dropped.temperature, rel=1e-5)
    with pytest.raises(ValueError, match="logits has NaN in row 25"):
        fit(logits=with_value(logits, 25, np.nan), labels=labels, weights=kept)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logits": with_value(CASE.logits, ([7, 9], 1), np.nan)}, "logits has NaN in row 7"),
        ({"logits": with_value(CASE.logits, (7, 1), 1e300)}, r"logits has \+inf.* row 7"),
        ({"logits": with_value(CASE.logits, 7, -np.inf)}, "every class in row 7"),
        ({"logits": np.zeros((0, 3)), "labels": []}, "logits is empty"),
        ({"logits": [[1, 2], [3]]}, "logits must be rectangular"),
        ({"logits": np.zeros((2000, 3, 1))}, "logits must have shape"),
        ({"probs": with_value(PROBS, (7, 1), np.nan)}, "probs has NaN in row 7"),
        ({"probs": CASE.logits}, "probs must lie between 0 and 1, but row 0"),
        ({"probs": with_value(PROBS, 7, 0.2)}, "probs must sum to 1, but row 7"),
        ({"labels": CASE.labels[:-1]}, "labels has 1999 rows but logits has 2000"),
        ({"labels": with_value(CASE.labels, 7, 3)}, "labels must lie between 0 and 2.* row 7"),
        ({"labels": with_value(CASE.labels, 7, -1)}, "labels must lie between 0 and 2.* row 7"),
        ({"labels": with_value(CASE.labels, 7, 0.5)}, "labels must be whole.* row 7"),
        ({"labels": with_value(CASE.labels, 7, np.nan)}, "labels has NaN in row 7"),
        ({"labels": np.eye(3)[CASE.labels]}, "labels must hold one value for each row"),
        ({"labels": ["cat"] * 7 + ["cow"] * 1993, "class_names": NAMES}, "'cow' in row 7"),
        ({"class_names": ["a", "b", "a"]}, "'a' twice"),
        ({"transition": with_value(CASE.transition, (1, 1), 0.1)}, "transition must sum.* row 1"),
        ({"transition": CASE.transition.T}, "pass its transpose"),
        ({"transition": with_value(np.eye(3), 2, [-0.1, 0.1, 1])}, "negative entry in row 2"),
        ({"transition": np.eye(4)}, r"transition must have shape \(3, 3\)"),
        ({"transition": "guess"}, "Choose from: anchor"),
        ({"transition": None, "estimator_logits": CASE.logits[1:]}, "estimator_logits has 1999"),
        ({"transition": None, "estimator_logits": CASE.logits[:, :2]}, "estimator_logits has 2"),
        ({"transition": None, "percentile": 0.94}, "percentile must be above 1"),
        ({"transition": None, "num_anchors": 0}, "num_anchors must be a whole number"),
        ({"weights": with_value(np.ones(2000), 7, -1)}, "weights must be finite.* row 7"),
        ({"weights": np.zeros(2000)}, "weights is 0 in every row"),
        ({"method": "platt"}, "Choose from: .*transts"),
        ({"solver": "adam"}, "Choose from: newton, grid"),
        ({"bounds": (2, 1)}, "bounds must be"),
    ],
)
def test_a_bad_value_is_named(changes, message):
    with pytest.raises(ValueError, match=message):
        fit(**changes)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"logits": CASE.logits, "probs": PROBS}, "exactly one"),
        ({"logits": None}, "exactly one"),
        ({"labels": None}, "labels is required"),
        ({"labels": ["cat"] * 2000}, "class_names="),
        ({"logits": CASE.logits.astype(str)}, "logits must hold real numbers"),
        ({"percentile": 94}, "no matrix to estimate, has no option 'percentile'"),
        ({"estimator_logits": CASE.logits}, "no use for estimator_logits"),
        ({"transition": None, "tau": 94}, "no option 'tau'.*percentile"),
    ],
)
def test_a_bad_call_is_explained(changes, message):
    with pytest.raises(TypeError, match=message):
        fit(**changes)


def test_a_calibrator_fitted_on_probs_refuses_a_positional_array():
    calibrator = fit(probs=PROBS)
    with pytest.raises(TypeError, match="probs="):
        calibrator.predict_proba(PROBS)
    with pytest.raises(ValueError, match="has 2 classes"):
        calibrator.predict_top(probs=[[0.5, 0.5]])


@pytest.mark.parametrize(
    "names", [np.array([2, 1, 0]), [1, 2, 3], [-1.0, 0.0, 1.0], [b"a", b"b", b"c"]]
)
def test_labels_are_looked_up_among_numbers_and_bytes_too(names):
    named = {"labels": np.array(names)[CASE.labels], "class_names": names}
    calibrator = fit(**named)
    assert calibrator.temperature == fit().temperature
    expected = {"accuracy": pytest.approx(np.mean(PROBS.argmax(axis=1) == CASE.labels))}
    assert tj.evaluate(PROBS, **named, metrics=["accuracy"]) == expected
    top = calibrator.predict_top(CASE.logits)
    assert tj.evaluate_top(*top, **named, metrics=["accuracy"]) == expected


@pytest.mark.parametrize("scale", [1e-50, 1e36, 1e60])
def test_the_scale_of_the_weights_does_not_matter(scale):
    assert fit(weights=np.full(2000, scale)).temperature == pytest.approx(fit().temperature, 1e-4)
