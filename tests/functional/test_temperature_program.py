"""The pure functions, inside other people's JAX programs."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize

from tests import processes, reference
from transts_jax.functional import anchor_transition, apply_temperature, fit_temperature, nll

CASE = reference.plant(400, 4, spread=2.0)


def transts(logits, estimator_logits, labels, weights=None, **options):
    transition = anchor_transition(estimator_logits, 90, weights=weights, **options)
    temperature = fit_temperature(
        logits, labels, transition, weights=weights, **options
    ).temperature
    loss = nll(logits, labels, temperature, transition, weights=weights, **options)
    return temperature, loss


def padded(array, filler):
    return np.concatenate([array, np.full((240, *array.shape[1:]), filler, array.dtype)])


# On four devices, the last holds nothing but padding.
PADDED = (
    padded(CASE.logits, np.nan),
    padded(CASE.estimator_logits, np.nan),
    padded(CASE.labels, -1),
    padded(np.ones(400), 0),
)


def exact_temperature(logits, transition):
    def slope(temperature):
        above, below = (
            reference.nll(logits, CASE.labels, temperature + step, transition)
            for step in (1e-4, -1e-4)
        )
        return above - below

    return optimize.brentq(slope, 0.5, 20, xtol=1e-13)


@pytest.mark.parametrize(
    "transition", [None, CASE.transition, 0.7 * np.eye(4) + 0.3 * np.eye(4)[[1, 2, 3, 0]]]
)
def test_the_implicit_gradient_matches_finite_differences(transition):
    def temperature(logits, transition):
        return fit_temperature(logits, CASE.labels, transition).temperature

    by_logits, by_matrix = jax.grad(temperature, (0, 1))(CASE.logits, transition)
    rng, logits, step = np.random.default_rng(0), CASE.logits.astype(float), 1e-4
    direction = rng.normal(size=logits.shape)
    moved = [exact_temperature(logits + x * direction, transition) for x in (step, -step)]
    assert np.sum(by_logits * direction) == pytest.approx(np.subtract(*moved) / 2 / step, rel=2e-3)
    if transition is not None:
        direction = rng.normal(size=(4, 4)) * (transition > 0)
        moved = [exact_temperature(logits, transition + x * direction) for x in (step, -step)]
        expected = np.subtract(*moved) / 2 / step
        assert np.sum(by_matrix * direction) == pytest.approx(expected, rel=2e-3)


def test_scaling_the_logits_scales_the_temperature_and_leaves_the_loss():
    def fit(scale, labels):
        return fit_temperature(scale * CASE.logits, labels, CASE.transition)[:2]

    batched = jax.jit(jax.vmap(jax.jacfwd(fit), (None, 0)))
    slopes, loss_slopes = batched(1.0, np.stack([CASE.labels, CASE.logits.argmin(axis=1)]))
    # The second fit is on a bound, where the temperature stays put.
    np.testing.assert_allclose(slopes, [fit(1.0, CASE.labels)[0], 0], rtol=1e-3)
    assert abs(loss_slopes[0]) < 1e-4 < loss_slopes[1]


def test_padding_changes_neither_the_fit_nor_its_gradient_inside_jit():
    function = jax.jit(jax.value_and_grad(lambda *data: transts(*data)[0], (0, 1)))
    expected, expected_grads = function(CASE.logits, CASE.estimator_logits, CASE.labels)
    found, grads = function(*PADDED)
    np.testing.assert_allclose(found, expected, rtol=1e-4)
    for grad, expected_grad in zip(grads, expected_grads, strict=True):
        np.testing.assert_allclose(grad, padded(np.asarray(expected_grad), 0), atol=1e-4)


def answers_on_devices():
    mesh, rows = jax.make_mesh((4,), ("rows",)), jax.P("rows")
    automatic = jax.sharding.Mesh(jax.devices(), "rows")
    data = jax.device_put(PADDED, jax.NamedSharding(mesh, rows))

    def together(*shards):
        return transts(*shards, axis_name="rows")

    def apart(*shards):
        temperature, _ = transts(*shards)
        return temperature[None], apply_temperature(shards[0], temperature)

    shared = jax.shard_map(together, mesh=mesh, in_specs=rows, out_specs=jax.P())
    with jax.set_mesh(mesh):
        gradient = jax.jit(jax.grad(lambda *data: shared(*data)[0]))(*data)
    answers = {
        "explicit": jax.jit(transts)(*data),
        "automatic": jax.jit(transts)(*jax.device_put(PADDED, jax.NamedSharding(automatic, rows))),
        "shard_map": jax.jit(shared)(*data),
        "gradient": gradient,
        "apart": jax.jit(jax.shard_map(apart, mesh=mesh, in_specs=rows, out_specs=rows))(*data)[0],
    }
    print(json.dumps({name: np.asarray(answer).tolist() for name, answer in answers.items()}))


@pytest.mark.slow
def test_four_devices_give_the_answer_of_one():
    code = "from tests.functional.test_temperature_program import *; answers_on_devices()"
    answers = json.loads(processes.python("-c", code, devices=4).stdout)
    expected = transts(CASE.logits, CASE.estimator_logits, CASE.labels)
    for name in ("explicit", "automatic", "shard_map"):
        np.testing.assert_allclose(answers[name], expected, rtol=1e-4, err_msg=name)
    gradient = jax.grad(lambda *data: transts(*data)[0])(*PADDED)
    np.testing.assert_allclose(answers["gradient"], gradient, atol=1e-5)
    third_shard = transts(*(array[320:480] for array in PADDED))[0]
    np.testing.assert_allclose(answers["apart"][2], third_shard, rtol=1e-4)


@pytest.mark.parametrize("platform", ["tpu", "cuda"])
def test_lowers_for_accelerators_with_its_gradient(platform):
    def program(logits, labels):
        temperature, loss = transts(logits, logits, labels, jnp.ones(len(labels)))
        return apply_temperature(logits, temperature).max(axis=1).mean() + loss

    export = jax.export.export(jax.jit(jax.value_and_grad(program)), platforms=[platform])
    exported = export(CASE.logits, CASE.labels)
    assert exported.platforms == (platform,)
    assert [output.shape for output in exported.out_avals] == [(), (400, 4)]
    # A product would run in reduced precision there, and a callback would not run at all.
    assert "dot_general" not in exported.mlir_module()
    assert "callback" not in exported.mlir_module()
