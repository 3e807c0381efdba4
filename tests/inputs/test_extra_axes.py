"""Pixels and tokens under a mask give the results of a table of the rows that count."""

import numpy as np
import pytest
from scipy import special

import transts_jax as tj
from tests import reference

pytestmark = pytest.mark.filterwarnings("ignore::transts_jax.core.problems.CalibrationWarning")

# The images are as wide as there are classes, so that a wrong axis could pass for the right one.
CASE, SHAPE = reference.plant(600, 3), (4, 50, 3)
MASK = np.random.default_rng(0).random(SHAPE) < 0.8
KEPT = MASK.reshape(-1)
LABELS = np.where(MASK, CASE.labels.reshape(SHAPE), 255)
PROBS = special.softmax(CASE.logits, axis=1)
METRICS = {"metrics": ["ece", "nll"]}


def images(table, class_axis=1):
    return np.moveaxis(np.where(KEPT[:, None], table, np.nan).reshape(*SHAPE, -1), -1, class_axis)


def fit(logits=None, labels=LABELS, **options):
    defaults = {"method": "temperature", "class_axis": 1, "mask": MASK}
    return tj.fit(images(CASE.logits) if logits is None else logits, labels, **defaults | options)


@pytest.mark.parametrize(("method", "class_axis"), [("auto", 1), ("transts", -1), ("transts", 0)])
def test_a_fit_and_its_predictions_equal_those_of_the_kept_rows(method, class_axis):
    logits, where = images(CASE.logits, class_axis), {"class_axis": class_axis, "mask": MASK}
    flat = tj.fit(CASE.logits[KEPT], CASE.labels[KEPT], method=method)
    calibrator = fit(logits, method=method, **where)
    probs = calibrator.predict_proba(logits, **where)
    assert probs.shape == logits.shape
    np.testing.assert_allclose(
        probs, images(flat.predict_proba(CASE.logits), class_axis), atol=1e-4
    )
    classes, confidence = calibrator.predict_top(logits, **where)
    np.testing.assert_array_equal(classes, np.where(MASK, probs.argmax(class_axis), -1))
    np.testing.assert_array_equal(confidence, probs.max(class_axis))


def test_metrics_equal_those_of_the_kept_rows():
    by_image = np.arange(1.0, 5).reshape(4, 1, 1)
    weights = np.broadcast_to(by_image, SHAPE)[MASK]
    expected = pytest.approx(tj.evaluate(PROBS[KEPT], LABELS[MASK], weights=weights, **METRICS))
    probs, where = images(PROBS), {"weights": by_image, "mask": MASK.astype(int)}
    assert tj.evaluate(probs, LABELS[:, None], class_axis=1, **where, **METRICS) == expected
    top = tj.evaluate_top(probs.argmax(1), probs.max(1), LABELS, **where, metrics=["ece"])
    assert top["ece"] == pytest.approx(expected.expected["ece"], rel=1e-5)

    accumulator = tj.MetricAccumulator(**METRICS)
    accumulator.update(probs, LABELS, class_axis=1, mask=np.zeros(SHAPE, bool))
    for image in range(4):
        accumulator.update(
            probs[image], LABELS[image], by_image[image], class_axis=0, mask=MASK[image]
        )
    assert accumulator.result() == pytest.approx(expected.expected, rel=1e-5)


def test_the_matrix_equals_that_of_the_kept_rows():
    other = images(CASE.estimator_logits)
    expected = tj.estimate_transition(CASE.estimator_logits[KEPT])
    np.testing.assert_allclose(
        tj.estimate_transition(other, class_axis=1, mask=MASK), expected, 1e-5
    )
    np.testing.assert_allclose(
        fit(method="transts", estimator_logits=other).transition, expected, 1e-5
    )


def test_votes_take_a_last_axis():
    calibrator, where = fit(transition=CASE.transition), {"class_axis": 1, "mask": MASK}
    votes = np.stack([LABELS, CASE.clean_labels.reshape(SHAPE)], axis=-1)
    found = tj.infer_classes(calibrator, images(CASE.logits), votes, **where)
    expected = tj.infer_classes(calibrator, CASE.logits, np.c_[CASE.labels, CASE.clean_labels])
    np.testing.assert_allclose(found, images(expected), atol=1e-6)
    proposed = tj.propose_checks(calibrator, images(CASE.logits), votes, num_rows=600, **where)
    np.testing.assert_array_equal(np.sort(proposed), np.flatnonzero(KEPT))


def test_a_mask_may_leave_nothing_to_predict():
    probs = fit().predict_proba(CASE.logits, mask=np.zeros(600, bool))
    np.testing.assert_array_equal(probs, np.full((600, 3), np.nan))


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"class_axis": None}, "say which one holds the classes with class_axis="),
        ({"class_axis": 4}, r"class_axis is 4, but logits has shape \(4, 3, 50, 3\)"),
        ({"class_axis": -1}, r"mask must have shape \(4, 3, 50\).* class_axis=3"),
        ({"labels": LABELS.reshape(-1)}, r"labels must have shape \(4, 50, 3\)"),
        ({"mask": MASK[0]}, r"mask must have shape \(4, 50, 3\)"),
        ({"mask": LABELS}, "mask=labels != that label"),
        ({"mask": np.zeros(SHAPE)}, "mask is False everywhere"),
        ({"mask": with_value(MASK, (0, 1, 1), True)}, r"position \(0, 1, 1\) is 255"),
        (
            {"logits": with_value(images(CASE.logits), (0, 2, 1, 0), np.nan)},
            r"position \(0, 1, 0\)",
        ),
    ],
)
def test_a_bad_layout_is_explained(changes, message):
    with pytest.raises(ValueError, match=message):
        fit(**changes)
