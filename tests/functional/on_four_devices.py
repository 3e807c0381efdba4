"""The contract of the pure functions. `test_contract.py` runs it in a process with four devices."""

import contextlib
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tests.functional.cases import MAPS, REDUCTIONS, TABLES

ROWS = jax.P("rows")
EXPLICIT = jax.make_mesh((4,), ("rows",))
AUTOMATIC = jax.sharding.Mesh(jax.devices(), "rows")
SQUARE = jax.make_mesh((2, 2), ("batch", "time"))


def sharded(arrays, mesh=EXPLICIT, spec=ROWS):
    return jax.device_put(arrays, jax.NamedSharding(mesh, spec))


def in_batches(arrays):
    return jax.tree.map(lambda x: x.reshape(4, -1, *x.shape[1:]), arrays)


def stacked(*trees):
    return jax.tree.map(lambda *x: np.stack(x), *trees)


def entry(tree, index):
    return jax.tree.map(lambda x: np.asarray(x)[index], tree)


@contextlib.contextmanager
def nothing_traced_or_compiled():
    events = []

    def listen(event, *_, **__):
        events.append(event)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield
    jax.monitoring.unregister_event_duration_listener(listen)
    assert [x for x in events if "/compile/" in x] == []


# Each takes a reduction and two tables, and returns its answers for the first or for both.


def jit(function, tables):
    jitted = jax.jit(function)
    first = jitted(tables[0])
    with nothing_traced_or_compiled():
        return [first, jitted(tables[1])]


def vmap(function, tables):
    found = jax.jit(jax.vmap(function))(stacked(*tables))
    return [entry(found, 0), entry(found, 1)]


def sharded_batches_of_bfloat16(function, tables):
    rows = in_batches(tables[0] | {"logits": tables[0]["logits"].astype(jnp.bfloat16)})
    return [jax.jit(function)(sharded(rows, SQUARE, jax.P("batch", "time")))]


def shard_map(function, tables):
    together = functools.partial(function, axis_name="rows")
    mapped = jax.shard_map(together, mesh=EXPLICIT, in_specs=ROWS, out_specs=jax.P())
    return [jax.jit(mapped)(sharded(tables[0]))]


def a_table_on_each_device(function, tables):
    mapped = jax.shard_map(jax.vmap(function), mesh=EXPLICIT, in_specs=ROWS, out_specs=ROWS)
    found = jax.jit(mapped)(sharded(stacked(*tables, *tables)))
    return [entry(found, 2), entry(found, 1)]


def automatic_mesh(function, tables):
    return [jax.jit(function)(sharded(tables[0], AUTOMATIC))]


def set_mesh(function, tables):
    with jax.set_mesh(EXPLICIT):
        return [jax.jit(function)(sharded(tables[0]))]


def pmap(function, tables):
    together = jax.pmap(functools.partial(function, axis_name="rows"), "rows")
    return [entry(together(in_batches(tables[0])), 3)]


def named_vmap(function, tables):
    together = jax.vmap(functools.partial(function, axis_name="rows"), axis_name="rows")
    return [entry(jax.jit(together)(in_batches(tables[0])), 3)]


def strict_64_bit_mode(function, tables):
    with jax.numpy_rank_promotion("raise"), jax.enable_x64(True):
        return [jax.jit(function)(tables[0])]


FOR_ALL = [jit, vmap, sharded_batches_of_bfloat16, shard_map, a_table_on_each_device]
# These try the code that all the methods share, so a few of the methods will do.
FOR_SOME = [automatic_mesh, set_mesh, pmap, named_vmap, strict_64_bit_mode]
SOME = ("auto", "vector", "transts", "fit_temperature", "summarise", "sums", "threshold", "sets")


@pytest.mark.parametrize(
    ("name", "transformation"),
    [(name, x) for name in REDUCTIONS for x in FOR_ALL + FOR_SOME * (name in SOME)],
    ids=lambda x: getattr(x, "__name__", x),
)
def test_reduction(name, transformation):
    case = REDUCTIONS[name]

    def function(rows, axis_name=None):
        return case.traced(rows, weights=rows["weights"], axis_name=axis_name)

    answers = transformation(function, [table.rows(case.is_audit) for table in TABLES])
    for found, table in zip(answers, TABLES, strict=False):
        assert {x.dtype for x in jax.tree.leaves(found)} == {np.dtype("float32")}
        close = functools.partial(np.testing.assert_allclose, atol=case.tolerance, equal_nan=False)
        jax.tree.map(close, found, case.host(table))


@pytest.mark.parametrize("name", MAPS)
def test_map(name):
    function, arrays, expected = MAPS[name]()
    # Rounded probabilities may cross the edge of a bin.
    is_exact = [np.array_equal(x, x.astype(jnp.bfloat16)) and x.dtype.kind == "f" for x in arrays]
    short = [x.astype(jnp.bfloat16) if ok else x for x, ok in zip(arrays, is_exact, strict=True)]
    on_square = sharded(in_batches(short), SQUARE, jax.P("batch", "time"))
    mapped = jax.shard_map(function, mesh=EXPLICIT, in_specs=ROWS, out_specs=ROWS)
    answers = {
        "alone": function(*arrays),
        "vmap over single rows": jax.jit(jax.vmap(function))(*arrays),
        "explicit, without jit": function(*sharded(arrays)),
        "vmap over sharded rows": jax.jit(jax.vmap(function))(*sharded(arrays)),
        "automatic": jax.jit(function)(*sharded(arrays, AUTOMATIC)),
        "sharded batches of bfloat16": jax.jit(function)(*on_square),
        "shard_map": jax.jit(mapped)(*sharded(arrays)),
    }
    with jax.set_mesh(EXPLICIT):
        answers["set_mesh"] = jax.jit(function)(*sharded(arrays))
    for how, found in answers.items():
        rows = np.asarray(found).reshape(expected.shape)
        np.testing.assert_allclose(rows, expected, atol=1e-5, err_msg=how)
        if how not in ("alone", "vmap over single rows"):
            assert found.addressable_shards[0].data.size == found.size // 4, how
    if arrays[0].shape[1] % 2 == 0:
        by_class = sharded(arrays[0], SQUARE, jax.P("batch", "time"))
        np.testing.assert_allclose(jax.jit(function)(by_class, *arrays[1:]), expected, atol=1e-5)
    with nothing_traced_or_compiled():
        function(*(x[::-1] for x in arrays))

    if expected.dtype != bool:
        gradient = jax.grad(lambda *x: jnp.square(function(*x)).sum())
        whole = jax.jit(gradient)(*arrays)
        by_shard = jax.shard_map(gradient, mesh=EXPLICIT, in_specs=ROWS, out_specs=ROWS)
        with jax.set_mesh(EXPLICIT):
            for found in (jax.jit(x)(*sharded(arrays)) for x in (gradient, by_shard)):
                np.testing.assert_allclose(found, whole, rtol=1e-3, atol=1e-5, equal_nan=False)
