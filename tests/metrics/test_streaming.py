"""Sums over batches of noisy labels, on the device and on the host."""

import pickle

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

import transts_jax as tj
from tests import reference
from transts_jax.metrics import batch_sums, summarise, summarise_sums, zero_sums

CASE = reference.plant(12_800, 4, temperature=1.0)
PROBS, NOISE = softmax(CASE.logits, axis=1), CASE.transition
BATCHES = PROBS.reshape(-1, 128, 4), CASE.labels.reshape(-1, 128)
NAMES = ("accuracy", "ece", "brier", "nll", "classwise_ece")


def whole(rows=slice(None)):
    found = tj.evaluate(
        PROBS[rows], CASE.labels[rows], transition=NOISE, metrics=NAMES, num_resamples=0
    )
    return pytest.approx(found, abs=2e-5)


def accumulated(batches, transition=NOISE, **options):
    accumulator = tj.MetricAccumulator(transition=transition, metrics=NAMES, **options)
    for probs, labels in batches:
        accumulator.update(probs, labels)
    return accumulator


def test_a_scan_from_zero_finds_the_accuracy_on_clean_labels():
    def add(total, batch):
        return total + batch_sums(*batch, transition=NOISE, metrics=NAMES), None

    found = summarise_sums(jax.lax.scan(add, zero_sums(4, metrics=NAMES), BATCHES)[0])
    assert tuple(found) == NAMES
    assert dict(found) == whole()
    truth = np.mean(PROBS.argmax(axis=1) == CASE.clean_labels)
    assert found["accuracy"] == pytest.approx(truth, abs=0.02)
    assert np.mean(PROBS.argmax(axis=1) == CASE.labels) < truth - 0.2


def test_sums_add_by_pythons_sum_and_as_pytrees_and_survive_pickling():
    parts = [batch_sums(*(x[i] for x in BATCHES), transition=NOISE, metrics=NAMES) for i in (0, 1)]
    for total in (sum(parts), jax.tree.map(np.add, *pickle.loads(pickle.dumps(parts)))):
        assert dict(summarise_sums(total)) == whole(slice(256))


@pytest.mark.parametrize("other", [{"num_bins": 3}, {"metrics": ("ece",)}])
def test_sums_of_other_bins_or_metrics_do_not_add(other):
    with pytest.raises(ValueError, match="same metrics, bins and classes"):
        zero_sums(4) + zero_sums(4, **other)


def test_a_singular_matrix_gives_no_figure():
    singular, (probs, labels) = np.full((4, 4), 0.25), (x[0] for x in BATCHES)
    assert np.isnan(
        summarise(probs, labels, transition=singular, metrics=("accuracy",))["accuracy"]
    )
    with pytest.raises(ValueError, match="singular"):
        tj.MetricAccumulator(transition=singular)


def test_accumulators_of_ragged_noisy_batches_merge_to_what_evaluate_gives():
    parts = [(PROBS[rows], CASE.labels[rows]) for rows in np.split(np.arange(400), [3, 100, 170])]
    first, second = accumulated(parts[:2]), pickle.loads(pickle.dumps(accumulated(parts[2:])))
    first.merge(second)
    assert first.result() == whole(slice(400))
    for other in (None, NOISE.T / NOISE.T.sum(axis=1, keepdims=True)):
        with pytest.raises(ValueError, match="another transition"):
            first.merge(accumulated(parts[:1], other))


def test_the_accumulator_takes_a_calibrator_or_a_named_matrix():
    names, rows = list("abcd"), slice(128)
    frame = pd.DataFrame(PROBS[rows], columns=names)
    shuffled = pd.DataFrame(NOISE, names, names).loc[list("cadb"), list("cadb")]
    calibrator = tj.fit(CASE.logits[:512], CASE.labels[:512], method="transts", transition=NOISE)
    for transition in (shuffled, calibrator):
        assert accumulated([(frame, CASE.labels[rows])], transition).result() == whole(rows)
    with pytest.raises(ValueError, match=r"\(3, 3\)|3 classes"):
        accumulated([(np.full((2, 3), 1 / 3), [0, 1])])


def test_the_accumulator_doubts_a_matrix_that_the_labels_contradict():
    accumulator = accumulated([(PROBS[:128], PROBS[:128].argmax(axis=1))])
    with pytest.warns(tj.CalibrationWarning, match="impossibly high"):
        assert accumulator.result()["accuracy"] == 1
