import re

import numpy as np
import pytest
from scipy import special

import transts_jax as tj
from tests import processes, reference

CASE = reference.plant(2000, 3)


def test_transts_is_the_published_method():
    options = {"estimator_logits": CASE.estimator_logits, "percentile": 94}
    calibrator = tj.fit(CASE.logits, CASE.labels, method="transts", **options)
    transition = reference.anchor_transition(CASE.estimator_logits, 94)
    temperature = reference.best_temperature(CASE.logits, CASE.labels, transition)
    expected = special.softmax(CASE.logits / temperature, axis=1)
    np.testing.assert_allclose(calibrator.transition, transition, atol=1e-5)
    np.testing.assert_allclose(calibrator.predict_proba(CASE.logits), expected, atol=1e-4)
    classes, confidence = calibrator.predict_top(CASE.logits)
    np.testing.assert_array_equal(classes, CASE.logits.argmax(axis=1))
    np.testing.assert_allclose(confidence, expected.max(axis=1), atol=1e-4)
    estimate = tj.estimate_transition(CASE.estimator_logits, CASE.labels, percentile=94)
    np.testing.assert_array_equal(estimate, calibrator.transition)


def test_temperature_scaling_has_no_matrix():
    calibrator = tj.fit(CASE.logits, CASE.labels, method="temperature", percentile=None)
    assert calibrator.transition is None
    assert calibrator.diagnostics["converged"] is True


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": CASE.logits.argmin(axis=1)}, "bound, at temperature 100.*evaluation mode"),
        ({"logits": CASE.logits / 50, "transition": CASE.transition}, "0.1.*too much noise"),
        ({"transition": np.eye(3)[[0, 0, 2]]}, "near singular.*identity"),
        ({"transition": "anchor", "percentile": 20}, "other classes.*Raise percentile"),
        ({"transition": "anchor", "logits": CASE.logits - [0, 0, 99]}, "noise of class 2"),
        ({"labels": CASE.logits.argmax(axis=1)}, "Every label equals the top prediction"),
        ({"labels": CASE.labels % 2, "class_names": ["a", "b", "c"]}, "labelled as class 'c'"),
        ({"logits": special.softmax(CASE.logits, axis=1)}, "pass probs="),
    ],
)
def test_a_doubtful_fit_warns_with_a_remedy(changes, message):
    arguments = {"logits": CASE.logits, "labels": CASE.clean_labels} | changes
    with pytest.warns(tj.CalibrationWarning) as caught:
        calibrator = tj.fit(method="temperature", **arguments)
    messages = [str(warning.message) for warning in caught]
    assert re.search(message, "\n".join(messages))
    assert calibrator.diagnostics["warnings"] == messages
    assert caught[0].filename == __file__
    assert np.isfinite(calibrator.diagnostics["loss"])


def test_importing_is_light_and_changes_no_setting():
    code = """
import sys
import transts_jax as tj, transts_jax.cli
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
tj.fit, tj.functional
assert all(jax.config.values[name] == value for name, value in before.items())
print({"flax", "tensorflow_datasets", "pandas", "sklearn", "matplotlib"} & set(sys.modules))
"""
    assert processes.python("-c", code).stdout.strip() == "set()"
