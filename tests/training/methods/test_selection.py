"""The methods that choose rows, or weights, to learn from."""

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
    kernel,
    losses_of,
    on_one_device,
    probs_of,
    step,
)
from transts_jax.training.methods import TRAINERS, selection, two_networks
from transts_jax.training.methods.causalnl import CausalVAE, Generated


def easiest(losses, count):
    return (losses <= np.sort(losses)[count - 1]) / count


@pytest.mark.parametrize(("epoch", "kept"), [(0, 10), (3, 9), (9, 7), (150, 7)])
def test_each_coteacher_learns_from_the_others_easiest_rows(epoch, kept):
    stage = TRAINERS["coteaching"](*BASICS, noise_rate=0.3, epochs=200)
    state = first_state(stage)
    after, _ = step(stage, state, epoch)
    for own, peer in ((0, 1), (1, 0)):
        weights = easiest(losses_of(state.networks[peer]), kept)
        assert_stepped(state.networks[own], after.networks[own], weights=weights)
    assert not np.allclose(*map(kernel, state.networks))


@pytest.mark.slow
def test_coteachers_that_start_alike_stay_alike_and_one_row_is_always_kept():
    stage = TRAINERS["coteaching"](*BASICS, noise_rate=0.99, ramp=0)
    state = first_state(stage)
    after, _ = step(stage, state._replace(networks=(state.networks[0],) * 2))
    np.testing.assert_array_equal(*map(kernel, after.networks))
    assert_stepped(
        state.networks[0], after.networks[0], weights=easiest(losses_of(state.networks[0]), 1)
    )


def test_two_networks_predict_with_the_mean_of_their_logits():
    stage = TRAINERS["jocor"](*BASICS)
    state = first_state(stage)
    expected = INPUTS @ sum(map(kernel, state.networks)) / 2
    np.testing.assert_allclose(stage.predict(state, IMAGES).logits, expected, atol=1e-5)


def test_jocor_keeps_the_rows_of_the_smallest_joint_loss():
    objective = TRAINERS["jocor"](*BASICS, agreement_weight=0.8).objective
    other = LOGITS[::-1]
    p, q = (special.softmax(x.astype(float), axis=1) for x in (LOGITS, other))
    fit = -np.log(p * q)[np.arange(ROWS), LABELS]
    losses = 0.2 * fit + 0.8 * (stats.entropy(p, q, axis=1) + stats.entropy(q, p, axis=1))
    for pair in ([LOGITS, other], [other, LOGITS]):
        assert objective(pair, LABELS, 0.3) == pytest.approx(losses @ easiest(losses, 7), rel=1e-5)
    alike = -0.4 * np.log(p[np.arange(ROWS), LABELS]).mean()
    assert objective([LOGITS, LOGITS], LABELS, 0.0) == pytest.approx(alike, rel=1e-5)


@pytest.mark.slow
def test_causalnl_is_coteaching_plus_a_gradient_through_the_drawn_class():
    options = {
        "noise_rate": 0.3,
        "ramp": 0,
        "vae_width": 1,
        "latent_size": 2,
        "image_weight": 0,
        "latent_weight": 0,
    }
    stage = TRAINERS["causalnl"](*BASICS, label_weight=0, **options)
    state = first_state(stage)
    plain = step(two_networks.CoTeaching(*BASICS, 0.3, 0), two_networks.PairState(state.networks))[
        0
    ]
    np.testing.assert_allclose(
        kernel(step(stage, state)[0].networks[0]), kernel(plain.networks[0]), atol=1e-6
    )
    headed, _ = step(dataclasses.replace(stage, label_weight=1.0), state)
    assert np.abs(kernel(headed.networks[0]) - kernel(plain.networks[0])).max() > 1e-4


def test_the_mixture_separates_two_kinds_of_loss_and_takes_equal_ones_as_clean():
    rng = np.random.default_rng(0)
    chances = two_networks.clean_chances(np.r_[rng.normal(0.3, 0.1, 300), rng.normal(3, 0.5, 200)])
    np.testing.assert_array_equal(chances > 0.5, np.arange(500) < 300)
    np.testing.assert_array_equal(two_networks.clean_chances(np.ones(5)), 1)


def test_each_network_gets_the_peers_division_once_the_warm_up_ends():
    stage = TRAINERS["dividemix"](*BASICS, epochs=300)
    state, first_half = first_state(stage), np.arange(ROWS) < 5
    each = 5 * ONE_HOT[:, None] * np.c_[first_half, ~first_half][:, :, None]
    assert stage.end_epoch(state, ended(8, each=each)) is state
    np.testing.assert_array_equal(
        stage.end_epoch(state, ended(9, each=each)).clean > 0.5, [~first_half, first_half]
    )


def test_dividemix_refines_kept_labels_and_guesses_the_others():
    own, peer = special.softmax(LOGITS, axis=1), special.softmax(LOGITS[::-1], axis=1)
    clean = np.linspace(0, 1, ROWS, dtype="f4")[:, None]
    blunt = np.where(clean > 0.5, clean * ONE_HOT + (1 - clean) * own, (own + peer) / 2)
    found = TRAINERS["dividemix"](*BASICS).targets(own, peer, LABELS, clean[:, 0])
    np.testing.assert_allclose(found, blunt**2 / np.sum(blunt**2, axis=1, keepdims=True), atol=1e-6)
    assert np.all(stats.entropy(found, axis=1) <= stats.entropy(blunt, axis=1) + 1e-6)


@pytest.mark.slow
def test_dividemix_warms_up_and_then_ignores_the_labels_that_it_drops():
    stage = TRAINERS["dividemix"](*BASICS, epochs=300)
    state, run = first_state(stage), on_one_device(stage.step)
    assert_stepped(state.networks[1], run(state, batch_at(9), KEY)[0].networks[1])
    divided = state._replace(clean=np.float32([[0] * ROWS, [1] * ROWS]))
    first, second = (
        run(divided, batch_at(30, x), KEY)[0].networks for x in (LABELS, (LABELS + 1) % K)
    )
    np.testing.assert_array_equal(kernel(first[0]), kernel(second[0]))
    assert np.isfinite(kernel(first[0])).all()
    assert not np.allclose(kernel(first[1]), kernel(second[1]))


@pytest.mark.slow
def test_dividemix_minimises_the_mixmatch_loss():
    stage = TRAINERS["dividemix"](*BASICS, unlabelled_weight=7.0)
    learner, kept = first_state(stage).networks[0], np.arange(ROWS) % 3 > 0
    keys = jax.random.split(KEY, 3)
    _, loss = on_one_device(stage._mix_match)(learner, IMAGES, ONE_HOT, kept, 0.5, *keys)
    share = float(jax.random.beta(keys[0], 4.0, 4.0))
    share, partners = max(share, 1 - share), np.asarray(jax.random.permutation(keys[1], ROWS))
    inputs, targets = (share * x + (1 - share) * x[partners] for x in (INPUTS, ONE_HOT))
    probs = special.softmax(inputs @ kernel(learner), axis=1)
    labelled = -np.sum(targets * np.log(probs), axis=1)[kept].mean()
    unlabelled = np.mean((probs - targets)[~kept] ** 2)
    prior = stats.entropy(np.ones(K), probs.mean(axis=0))
    assert loss == pytest.approx(labelled + 0.5 * 7 * unlabelled + prior, rel=1e-4)


def test_causalnl_averages_the_image_error_and_sums_the_divergence_over_the_batch(monkeypatch):
    def planted(self, variables, images, classes, normal, **_):
        made = Generated(normal * 0 + 2, normal * 0 + np.log(3), images + 0.5, LOGITS)
        return made, {"batch_stats": {}}

    monkeypatch.setattr(CausalVAE, "apply", planted)
    stage = TRAINERS["causalnl"](*BASICS, noise_rate=0.2, latent_size=2, label_weight=0.3)
    generator = first_state(TRAINERS["standard"](*BASICS)).network
    loss, _ = on_one_device(stage.generative_loss)(generator, LOGITS, batch_at(), KEY)
    label = -special.log_softmax(LOGITS, axis=1)[np.arange(ROWS), LABELS].mean()
    divergence = ROWS * 2 * (3 + 4 - 1 - np.log(3)) / 2
    assert loss == pytest.approx(0.1 * 0.25 + 0.3 * label + 0.02 * divergence, rel=1e-5)


@pytest.mark.slow
def test_the_sieve_keeps_every_label_likelier_than_chance():
    logits = np.random.default_rng(0).normal(0, 3, (500, K)).astype("f4")
    kept = np.asarray(selection.passes_sieve(logits, np.zeros(500, "i4")))
    assert kept[special.softmax(logits, axis=1)[:, 0] > 1 / K].all()
    assert not kept[logits.argmin(axis=1) == 0].any()


def test_cores2_starts_as_cross_entropy_then_rewards_confidence_and_sieves():
    stage = TRAINERS["cores2"](*BASICS, epochs=100)
    state = first_state(stage)
    assert_stepped(state.network, step(stage, state, 9)[0].network)
    after, logs = step(stage, state, 39)
    surprise, losses = -np.log(probs_of(state.network)), losses_of(state.network)
    kept = losses <= surprise.mean(axis=1)
    assert 0 < kept.sum() < ROWS
    assert logs["loss"] == pytest.approx(
        np.mean((losses - 2 * surprise @ ONE_HOT.mean(0))[kept]) / 3, rel=1e-4
    )
    np.testing.assert_allclose(
        stage.end_epoch(after, ended(39)).label_shares, ONE_HOT[kept].mean(0)
    )


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 17, 100])
def test_the_kth_largest_is_exact(count):
    values = np.float32(np.random.default_rng(0).exponential(size=100) ** 9 * (np.arange(100) > 2))
    assert selection.kth_largest(values, count) == np.sort(values)[-count]


def test_rel_has_one_threshold_for_all_kernels_and_spares_biases():
    params = {
        "a": {"kernel": np.float32([1, 1]), "bias": np.float32([0])},
        "b": {"kernel": np.float32([10, -10])},
    }
    found = selection.critical_gradients(jax.tree.map(np.ones_like, params), params, 0.5)
    np.testing.assert_equal(
        jax.device_get(found), {"a": {"kernel": [0, 0], "bias": [1]}, "b": {"kernel": [0.5, 0.5]}}
    )


def test_rel_is_sgd_without_noise_and_its_other_weights_only_decay():
    stage = TRAINERS["rel"](*BASICS, noise_rate=0.0)
    state = first_state(stage)
    assert_stepped(state.network, step(stage, state)[0].network)
    decaying = dataclasses.replace(
        BASICS[0], optimizer=optax.chain(optax.add_decayed_weights(0.1), optax.sgd(1.0))
    )
    stage = TRAINERS["rel"](decaying, BASICS[1], noise_rate=0.25)
    after, _ = step(stage, first_state(stage))
    assert np.isclose(kernel(after.network), 0.9 * kernel(state.network), atol=1e-7).sum() == 3
