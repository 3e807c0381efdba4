"""The methods that change the labels."""

import dataclasses

import jax
import numpy as np
import optax
import pytest
from scipy import special, stats

from tests.training.methods.steps import (
    BASICS,
    IMAGES,
    INPUTS,
    KEY,
    LABELS,
    LOGITS,
    ONE_HOT,
    ROWS,
    K,
    assert_stepped,
    batch_at,
    ended,
    first_state,
    losses_of,
    on_one_device,
    probs_of,
    step,
)
from transts_jax.training.losses.base import prior_divergence
from transts_jax.training.methods import TRAINERS, relabelling

PROBS = special.softmax(LOGITS, axis=1)


@pytest.mark.slow
def test_the_prior_term_is_least_for_even_classes():
    assert prior_divergence(5 * np.eye(K, dtype="f4")) == pytest.approx(0, abs=1e-6)
    assert prior_divergence(LOGITS) == pytest.approx(
        stats.entropy(np.ones(K), PROBS.mean(0)), rel=1e-4
    )


def test_the_history_averages_the_last_epochs_of_the_rows_that_were_seen():
    records = relabelling.empty_history(2, ROWS + 1, K)
    for epoch, logits in enumerate([0 * LOGITS, LOGITS, LOGITS[::-1]]):
        records = relabelling.record(records, epoch, np.arange(ROWS), logits)
    found = relabelling.mean_prediction(records, np.float32([1, 0, 0]))
    np.testing.assert_allclose(found, [*(PROBS + PROBS[::-1]) / 2, [1, 0, 0]], atol=1e-6)


def test_joint_keeps_the_labels_through_the_warm_up_and_then_takes_its_predictions():
    stage = relabelling.Relabelling(*BASICS, 0.35, 0.05, 1.0, 0.5, epochs=200)
    state = first_state(stage)
    after, logs = step(stage, state)
    probs = probs_of(state.network)
    regular = stats.entropy(np.ones(K), probs.mean(0)) + 0.5 * stats.entropy(probs, axis=1).mean()
    assert logs["loss"] == pytest.approx(losses_of(state.network).mean() + regular, rel=1e-5)
    np.testing.assert_array_equal(stage.end_epoch(after, ended(68)).targets, ONE_HOT)
    np.testing.assert_allclose(stage.end_epoch(after, ended(69)).targets, probs, atol=1e-6)


def test_the_last_stage_of_joint_learns_the_soft_labels():
    stage = relabelling.SoftLabels(*BASICS, PROBS)
    state = first_state(stage)
    assert_stepped(state.network, step(stage, state)[0].network, PROBS)


def test_a_higher_threshold_corrects_a_subset_of_the_labels():
    low, high, never = (
        relabelling.corrected_labels(PROBS, LABELS, x) != LABELS for x in (1, 8, np.inf)
    )
    np.testing.assert_array_equal(low, PROBS.argmax(axis=1) != LABELS)
    assert 0 == never.sum() < high.sum() < low.sum()
    assert low[high].all()


def test_lrt_corrects_after_its_warm_up_and_remembers_earlier_labels():
    stage = TRAINERS["lrt"](*BASICS, epochs=180)
    state = first_state(stage)
    after, _ = step(stage, state)
    assert_stepped(state.network, after.network)
    np.testing.assert_array_equal(stage.end_epoch(after, ended(29)).labels, LABELS)
    corrected = stage.end_epoch(after, ended(30))
    np.testing.assert_array_equal(
        corrected.labels, relabelling.corrected_labels(probs_of(state.network), LABELS, 1.22)
    )
    assert np.any(corrected.labels != LABELS)
    targets = (np.eye(K)[corrected.labels] + 0.9 * ONE_HOT) / 1.9
    assert_stepped(corrected.network, step(stage, corrected, 31)[0].network, targets, 1.9 / ROWS)
    np.testing.assert_array_equal(
        stage.end_epoch(corrected, ended(64)).remembered, corrected.labels
    )


@pytest.mark.slow
def test_the_meta_gradient_matches_differences_and_vanishes_without_a_look_ahead():
    stage = relabelling.MetaCorrection(
        *BASICS, *jax.device_put((IMAGES[::-1], LABELS)), look_ahead=2.0
    )
    state = first_state(stage)

    def value_and_slope(stage):
        differentiate = jax.value_and_grad(lambda x: stage.meta_loss(x, state, batch_at(), KEY)[0])
        return on_one_device(differentiate)

    clean_loss, params = value_and_slope(stage), state.corrector.params
    _, slope = clean_loss(params)
    above, below = (
        clean_loss(optax.tree_utils.tree_add_scale(params, x, slope))[0] for x in (0.01, -0.01)
    )
    assert (above - below) / 0.02 == pytest.approx(
        float(optax.tree_utils.tree_vdot(slope, slope)), rel=0.01
    )
    assert above - below > 1e-4
    _, flat = value_and_slope(dataclasses.replace(stage, look_ahead=0.0))(params)
    assert not any(np.any(x) for x in jax.tree.leaves(flat))


@pytest.mark.slow
def test_mlc_learns_from_the_correctors_labels_and_from_clean_rows():
    stage = relabelling.MetaCorrection(*BASICS, IMAGES[:2], np.int32([2, 0]), look_ahead=0.1)
    state = first_state(stage)
    targets = np.array(
        relabelling.LabelCorrector(K).apply(state.corrector.params, np.float32(INPUTS), LABELS)
    )
    # The clean row that joins is drawn five times, and shares its image with row 0.
    targets[0] = (targets[0] + 5 * np.eye(K)[2]) / 6
    assert_stepped(
        state.network, step(stage, state)[0].network, targets, np.r_[6, np.ones(ROWS - 1)] / 15
    )
