"""What lets a pure function take rows with any leading axes, however they lie on devices."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

Function = TypeVar("Function", bound=Callable[..., Any])
AxisName = str | tuple[str, ...] | None
_MAY_HAVE_COLUMNS = ("labels", "chances")


def _of_arrays(function: Callable[..., Any], *inputs: Any) -> tuple[Callable[..., Any], Any]:
    """Splits a call into a function of its JAX arrays, and those arrays."""
    leaves, layout = jax.tree.flatten(inputs)

    def call(arrays: dict[int, Any]) -> Any:
        filled = [arrays.get(index, leaf) for index, leaf in enumerate(leaves)]
        arguments, options = jax.tree.unflatten(layout, filled)
        return function(*arguments, **options)

    return call, {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}


def _explicit_mesh(arrays: Any) -> Any:
    meshes = (jax.typeof(array).sharding.mesh for array in jax.tree.leaves(arrays))
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def _automatically(call: Callable[[Any], Any], arrays: Any, mesh: Any, spec: Any) -> Any:
    sharding = jax.NamedSharding(mesh, spec)
    return jax.sharding.auto_axes(call, axes=mesh.explicit_axes, out_sharding=sharding)(arrays)


def on_any_mesh(function: Function) -> Function:
    """Leaves the sharding inside to the compiler, and replicates the result. Apply it under `jit`.

    On a mesh with explicit axes, which `jax.make_mesh` gives, JAX refuses gathers and scatters
    that do not name a sharding.
    """

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        call, arrays = _of_arrays(function, arguments, options)
        mesh = _explicit_mesh(arrays)
        return call(arrays) if mesh is None else _automatically(call, arrays, mesh, jax.P())

    return cast(Function, wrapper)


def _varying_axes(arrays: Any) -> set[Any]:
    """The axes of `shard_map` along which any of the arrays differs between devices."""
    return {
        axis for x in jax.tree.leaves(arrays) for axis in jax.typeof(x).manual_axis_type.varying
    }


def on_each_shard(function: Callable[..., Any], *arguments: Any) -> Any:
    """Inside `shard_map`, JAX refuses a loop that starts from a constant and then reads a shard.

    Optax's loops do. So the function runs with that check off, and its results are marked as
    differing between the shards. They cannot then be differentiated, as no such loop can.
    """
    call, arrays = _of_arrays(function, arguments, {})
    if not (varying := _varying_axes(arrays)):
        return call(arrays)
    unchecked = jax.shard_map(
        call, in_specs=jax.P(), out_specs=jax.P(), axis_names=frozenset(), check_vma=False
    )
    return lax.pcast(unchecked(arrays), tuple(varying), to="varying")


@on_any_mesh
def reduce_rows(
    function: Callable[..., Any], scores: Array, columns: Any, others: Any, axis_name: AxisName
) -> Any:
    """Returns `function(scores, columns, others)` on one table of all the rows.

    Args:
        function: It gets scores of shape (N, K), and columns whose first axis is N.
        scores: Shape (..., K).
        columns: A dict of arrays or None, each with the leading axes of the scores.
        others: A pytree that is passed as it is.
        axis_name: The axis of `shard_map` or `pmap` to gather the rows from.
    """
    if scores.ndim < 2:
        raise ValueError(f"The scores must have shape (N, K) or (..., K), not {scores.shape}.")
    leading = scores.shape[:-1]
    for name, column in columns.items():
        axes = slice(len(leading) if name in _MAY_HAVE_COLUMNS else None)
        if column is not None and column.shape[axes] != leading:
            raise ValueError(
                f"{name} has shape {column.shape}, but the scores of shape {scores.shape} need "
                f"{leading}."
            )
    table, *merged = as_table(scores, *columns.values())
    rows = table, dict(zip(columns, merged, strict=True))
    if axis_name is not None:
        # Only `shard_map` needs to be told that the copies are equal, and `vmap` cannot be.
        names = {axis_name} if isinstance(axis_name, str) else set(axis_name)
        equal = "invarying" if names & _varying_axes(rows) else "varying"
        rows = lax.all_gather(rows, axis_name, tiled=True, to=equal)
    return function(*rows, others)


def row_by_row(function: Callable[..., Array], others: Any, scores: Any, *columns: Any) -> Array:
    """Returns `function(others, scores, *columns)`, sharded as the scores' leading axes are."""
    inputs = jax.tree.map(jnp.asarray, (others, jnp.asarray(scores), *columns))
    if inputs[1].ndim == 0:
        raise ValueError("The scores must have shape (..., K), with the classes on the last axis.")
    if (mesh := _explicit_mesh(inputs)) is None:
        return function(*inputs)
    spec = jax.P(*jax.typeof(inputs[1]).sharding.spec[:-1])
    return _automatically(lambda inputs: function(*inputs), inputs, mesh, spec)


def map_rows(function: Callable[..., Array], params: Any, scores: Any, *columns: Any) -> Array:
    """Applies a map of shape (N, K) to shape (..., K). Each row stays on its device.

    `columns` are further inputs of the map, with the leading axes of the scores, or None.
    """

    def of_rows(params: Any, *rows: Array) -> Array:
        if rows[0].ndim == 1:
            return of_rows(params, *jax.tree.map(lambda x: x[None], rows))[0]
        if rows[0].ndim > 2:
            return jax.vmap(functools.partial(of_rows, params))(*rows)
        return function(params, *rows)

    return row_by_row(of_rows, params, scores, *columns)


def as_arrays(*values: Any) -> tuple[Any, ...]:
    """A list that `jit` has passed on is a list of tracers, and has no shape. None stays None."""
    return tuple(None if x is None else jnp.asarray(x) for x in values)


def as_table(scores: Any, *columns: Any) -> tuple[Any, ...]:
    """Merges the leading axes of scores of shape (..., K), and of each column that has them."""
    leading = scores.shape[:-1]
    if len(leading) < 2:
        return scores, *columns
    return tuple(
        x if x is None or x.shape[: len(leading)] != leading else lax.collapse(x, 0, len(leading))
        for x in (scores, *columns)
    )
