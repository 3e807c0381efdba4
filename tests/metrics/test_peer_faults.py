"""Faults that users of other libraries have reported."""

import jax.numpy as jnp
import numpy as np
import pytest

import transts_jax as tj
from tests import reference
from tests.metrics.formulas import NUM_ROWS, predictions

BINARY = ["ece", "positive_class_ece", "mce"]


# https://github.com/EFS-OpenSource/calibration-framework/issues/17
def test_top_label_and_positive_class_errors_have_their_own_names():
    # Confident of each class in turn: once too much, once too little.
    class_one, labels = np.array([0.25, 0.25, 0.75, 0.75]), [0, 1, 1, 1]
    expected = pytest.approx({"ece": 0, "positive_class_ece": 0.25, "mce": 0})
    assert tj.evaluate(class_one, labels, metrics=BINARY) == expected
    assert tj.evaluate(np.c_[1 - class_one, class_one], labels, metrics=BINARY) == expected


# https://github.com/Lightning-AI/torchmetrics/issues/3510
def test_confidence_one_shares_the_last_bin():
    found = tj.evaluate([1, 0.95, 0.95, 0.95], [0, 1, 1, 1], metrics=BINARY)
    assert found == pytest.approx(dict.fromkeys(BINARY, 0.85 / 4))


# https://github.com/Lightning-AI/torchmetrics/issues/1646
def test_probability_zero_shares_the_first_bin():
    found = tj.evaluate([0, 0.05, 0.05, 0.05], [1, 0, 0, 0], metrics=BINARY)
    assert found["positive_class_ece"] == pytest.approx(0.85 / 4)


# https://github.com/Lightning-AI/torchmetrics/issues/2195
def test_no_batch_is_reinterpreted_as_logits():
    scores, labels = [0.2, 0.9, 0.6, 0.3], [0, 1, 0, 1]
    accumulator = tj.MetricAccumulator(metrics=BINARY)
    accumulator.update(scores[:1], labels[:1])
    with pytest.raises(ValueError, match=r"row 1 .* If these are logits"):
        accumulator.update([0.4, 2.5], [0, 1])
    accumulator.update(scores[1:], labels[1:])
    assert accumulator.result() == pytest.approx(tj.evaluate(scores, labels, metrics=BINARY))


# https://github.com/Lightning-AI/torchmetrics/issues/1228
@pytest.mark.parametrize("dtype", [jnp.float16, jnp.bfloat16])
def test_half_precision_pixels_are_summed_in_full_precision(dtype):
    probs, labels = predictions(0, 5000)
    pixels, names = (
        (0.96 * probs + 0.01).astype(dtype).reshape(2, 50, 50, 4),
        ["accuracy", "ece", "brier"],
    )
    with pytest.raises(ValueError, match=r"shape \(rows, classes\)"):
        tj.evaluate(pixels, labels.reshape(2, 50, 50))
    expected = reference.metrics(pixels.reshape(-1, 4), labels)
    found = tj.evaluate(pixels.reshape(-1, 4), labels, metrics=names)
    assert found == pytest.approx({name: expected[name] for name in names}, abs=1e-6)


# https://github.com/Lightning-AI/torchmetrics/issues/1040
def test_a_negative_ignore_label_is_masked_alike_in_every_metric():
    probs, labels = predictions(0, NUM_ROWS + 30)
    labels[::11] = -100
    kept = labels >= 0
    expected = tj.evaluate(probs[kept], labels[kept], weights=np.ones(NUM_ROWS))
    assert tj.evaluate(probs, labels, weights=kept) == expected
    with pytest.raises(ValueError, match="row 0 is -100"):
        tj.evaluate(probs, labels)
