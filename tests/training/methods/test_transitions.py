"""The methods that train through a noise matrix."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import special

from tests.training.methods.steps import (
    BASICS,
    IMAGES,
    INPUTS,
    KEY,
    LABELS,
    LOGITS,
    NOISE,
    ONE_HOT,
    ROWS,
    K,
    assert_stepped,
    ended,
    first_state,
    kernel,
    losses_of,
    probs_of,
    step,
)
from transts_jax.training.methods import TRAINERS, forward, plm, reweighting
from transts_jax.training.methods.standard import StandardState

IDENTITY = np.eye(K, dtype="f4")
PROBS = special.softmax(LOGITS.astype(float), axis=1)


def true_class_given_label(probs, transition):
    joint = probs * np.asarray(transition).T[LABELS]
    return joint / joint.sum(axis=1, keepdims=True)


def importance_of(probs):
    return (probs / (probs @ NOISE))[np.arange(ROWS), LABELS]


@pytest.mark.parametrize("transition", [IDENTITY, NOISE])
def test_forward_correction_learns_the_true_class_behind_the_label(transition):
    stage = forward.FixedTransition(*BASICS, transition)
    state = first_state(stage)
    targets = true_class_given_label(probs_of(state.network), transition)
    assert_stepped(state.network, step(stage, state)[0].network, targets)


@pytest.mark.slow
def test_the_clean_posterior_minimises_the_expected_forward_loss():
    clean = np.float32([0.5, 0.2, 0.3])

    def expected_loss(logits):
        return (clean @ NOISE) @ forward.forward_loss(
            jax.numpy.tile(logits, (K, 1)), np.arange(K), NOISE
        )

    np.testing.assert_allclose(jax.grad(expected_loss)(np.log(clean)), 0, atol=1e-6)


@pytest.mark.slow
def test_exact_anchors_give_the_matrix_and_dual_t_multiplies_in_order():
    classes = np.repeat(np.arange(K), 100)
    logits = np.log(NOISE[classes] + 1e-9)
    np.testing.assert_allclose(forward.estimate("patrini", logits, classes), NOISE, atol=1e-6)
    np.testing.assert_allclose(forward.estimate("dual_t", logits, classes), NOISE, atol=1e-6)
    np.testing.assert_allclose(reweighting.labelled_anchors(NOISE[classes], classes), NOISE)
    labels = np.concatenate(
        [np.repeat(np.arange(K), np.round(100 * row).astype(int)) for row in NOISE[::-1]]
    )
    np.testing.assert_allclose(
        forward.estimate("dual_t", logits, labels), NOISE @ NOISE[::-1], atol=1e-6
    )
    np.testing.assert_allclose(
        forward.estimate("dual_t", 50 * IDENTITY[classes], labels), NOISE[::-1], atol=1e-6
    )
    assert [TRAINERS[x](*BASICS).estimator for x in ("forward", "dual_t")] == ["patrini", "dual_t"]


def test_reweighting_holds_the_importance_constant():
    stage = reweighting.Reweighting(*BASICS, NOISE)
    state = first_state(stage)
    assert_stepped(
        state.network,
        step(stage, state)[0].network,
        weights=importance_of(probs_of(state.network)) / ROWS,
    )


@pytest.mark.parametrize("transition", [IDENTITY, NOISE])
def test_revision_starts_from_the_reweighted_loss_and_keeps_a_valid_matrix(transition):
    stage = reweighting.Revision(
        *BASICS, first_state(reweighting.Reweighting(*BASICS, transition)), 0.05
    )
    state = first_state(stage)
    after, logs = step(stage, state)
    weights = importance_of(probs_of(state.network)) if transition is NOISE else 1
    assert logs["loss"] == pytest.approx(np.mean(weights * losses_of(state.network)), rel=1e-5)
    found = stage.learned_transition(after)
    np.testing.assert_allclose(found.sum(axis=1), 1, rtol=1e-6)
    assert found.min() >= 0
    assert transition is IDENTITY or np.abs(found - NOISE).max() > 0.01


@pytest.mark.slow
def test_rent_draws_rows_in_proportion_to_their_importance():
    np.testing.assert_allclose(reweighting.importance(LOGITS, LABELS, IDENTITY), 1, rtol=1e-5)
    weights = reweighting.importance(LOGITS, LABELS, NOISE)
    np.testing.assert_allclose(weights, importance_of(PROBS), rtol=1e-5)
    draw = jax.vmap(reweighting.resampled_shares, (0, None))
    np.testing.assert_allclose(
        draw(jax.random.split(KEY, 4000), weights).mean(0), weights / weights.sum(), atol=0.006
    )
    np.testing.assert_allclose(
        draw(jax.random.split(KEY, 4000), 0 * weights).mean(0), 1 / ROWS, atol=0.006
    )


@pytest.mark.slow
def test_rent_warms_up_then_finds_its_matrix_then_resamples():
    stage = TRAINERS["rent"](*BASICS, epochs=200)
    state = first_state(stage)
    assert_stepped(state.network, step(stage, state, 9)[0].network)
    state = stage.end_epoch(state, ended(9, logits=np.log(NOISE[LABELS] + 1e-9)))
    np.testing.assert_allclose(state.transition, NOISE, atol=1e-6)
    shares = reweighting.resampled_shares(
        jax.random.split(KEY)[1], np.float32(importance_of(probs_of(state.network)))
    )
    assert_stepped(state.network, step(stage, state, 10)[0].network, weights=np.asarray(shares))


def test_total_variation_is_bounded_and_no_matrix_raises_it():
    assert forward.total_variation(PROBS, PROBS) == 0
    assert forward.total_variation(IDENTITY, np.roll(IDENTITY, 1, axis=0)) == 1
    assert forward.total_variation(PROBS @ NOISE, PROBS[::-1] @ NOISE) < forward.total_variation(
        PROBS, PROBS[::-1]
    )


@pytest.mark.slow
def test_tvr_subtracts_the_variation_and_tallies_classes_against_labels():
    plain, pushing = (TRAINERS["tvr"](*BASICS, variation_weight=x) for x in (0.0, 1.0))
    state = first_state(plain)._replace(counts=1e7 * NOISE)
    logs = step(plain, state)[1]
    assert logs["loss"] == pytest.approx(
        -np.log(probs_of(state.network) @ NOISE)[np.arange(ROWS), LABELS].mean(), rel=1e-2
    )
    assert 0 < logs["loss"] - step(pushing, state)[1]["loss"] <= 1
    added = step(plain, first_state(plain))[0].counts - 9.99 * IDENTITY
    np.testing.assert_allclose(added.sum(axis=0), 0.01 * ONE_HOT.sum(axis=0), atol=1e-4)


@pytest.mark.slow
def test_the_diagonal_of_volminnet_always_leads_and_starts_as_published():
    matrix = forward.dominant_diagonal(5 * LOGITS[:K])
    np.testing.assert_array_equal(np.diag(matrix), matrix.max(axis=1))
    network = dataclasses.replace(BASICS[0], model=BASICS[0].model.clone(num_classes=10))
    stage = TRAINERS["volminnet"](network, BASICS[1])
    assert stage.learned_transition(first_state(stage))[0, 0] == pytest.approx(0.482, abs=1e-3)


def test_volminnet_trains_through_its_matrix_and_shrinks_it():
    stage = TRAINERS["volminnet"](*BASICS, volume_weight=5.0)
    state = first_state(stage)
    after, _ = step(stage, state)
    before, later = map(stage.learned_transition, (state, after))
    assert_stepped(
        state.network, after.network, true_class_given_label(probs_of(state.network), before)
    )
    assert np.linalg.det(later) < np.linalg.det(before)


@pytest.mark.slow
def test_parts_get_the_classes_of_the_five_crops():
    labeller = plm.PartLabeller(*BASICS, crop_share=0.5)
    state = first_state(labeller)
    crops = IMAGES.reshape(ROWS, 4, 1) * kernel(state.network).sum(axis=0)
    expected = np.eye(K)[crops.argmax(axis=2)].max(axis=1)
    np.testing.assert_array_equal(
        labeller.predict(StandardState(state.network, ()), IMAGES).parts, expected
    )
    assert set(expected.sum(axis=1)) == {1, 2}


@pytest.mark.slow
def test_only_the_new_head_of_plm_learns_at_first():
    first = BASICS[0].init(KEY, IMAGES)
    stage = plm.PartModelling(*BASICS, first, np.float32(ONE_HOT), None, epochs=50)
    state = first_state(stage)
    early, late = (step(stage, state, epoch)[0] for epoch in (10, 11))
    np.testing.assert_array_equal(kernel(early.network), kernel(first))
    assert not np.allclose(kernel(early.part_network), kernel(state.part_network))
    assert not np.allclose(kernel(late.network), kernel(first))


def test_plm_scores_an_epoch_by_both_losses_once_the_whole_network_learns():
    parts, chances = np.float32(PROBS > 0.2), np.float32(PROBS[::-1])
    stage = plm.PartModelling(*BASICS, BASICS[0].init(KEY, IMAGES), parts, parts, epochs=50)
    early, late = (
        stage.score(None, ended(epoch)._replace(on_val=lambda *_: {"parts": chances}))
        for epoch in (10, 11)
    )
    binary = -np.log(np.where(parts, chances, 1 - chances)).mean()
    assert late == pytest.approx((np.log(PROBS[np.arange(ROWS), LABELS]).mean() - binary) / 2, 1e-4)
    assert early < -1e30


def test_the_last_stage_of_plm_is_half_forward_correction_and_half_the_parts():
    parts = np.float32(PROBS > 0.2)
    modelled = first_state(plm.PartModelling(*BASICS, BASICS[0].init(KEY, IMAGES), parts, None))
    stage = plm.PartGuided(*BASICS, modelled, NOISE)
    state = first_state(stage)
    noisy = probs_of(state.network) @ NOISE
    by_label = special.expit(INPUTS @ kernel(state.part_network)).reshape(ROWS, K, K)
    chances = np.einsum("ni,nij->nj", noisy, by_label)
    binary = -np.log(np.where(parts, chances, 1 - chances)).mean()
    after, logs = step(stage, state)
    assert logs["loss"] == pytest.approx(
        (binary - np.log(noisy[np.arange(ROWS), LABELS]).mean()) / 2, rel=1e-5
    )
    np.testing.assert_array_equal(kernel(after.part_network), kernel(state.part_network))


def test_an_epoch_is_scored_by_the_labels_that_the_matrix_implies():
    shift = np.roll(np.eye(K), 1, axis=1)
    stage = forward.FixedTransition(*BASICS, shift)
    shifted = ended(0)._replace(val_labels=(LOGITS.argmax(axis=1) + 1) % K)
    assert stage.score(first_state(stage), shifted) == 1


def test_plm_keeps_its_anchors_inside_a_rare_class():
    classes = np.repeat([0, 1, 2], [1000, 970, 30])
    logits = np.float32(9 * np.eye(K)[classes] + np.random.default_rng(0).normal(size=(2000, K)))
    percentiles = plm.anchor_percentiles(logits)
    np.testing.assert_allclose(percentiles, [97, 97, 99.25])
    found = forward.estimate("anchor", logits, classes, percentile=percentiles)
    assert np.diag(found).min() > 0.99
