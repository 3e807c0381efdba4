"""Letting the pure functions take rows that are sharded over a mesh."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax

Function = TypeVar("Function", bound=Callable[..., Any])
AxisName = str | tuple[str, ...] | None


def on_any_mesh(function: Function) -> Function:
    """Leaves the sharding inside to the compiler, and replicates the result. Apply it under `jit`.

    On a mesh with explicit axes, which `jax.make_mesh` gives, JAX refuses gathers and scatters
    that do not name a sharding.
    """

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        leaves, layout = jax.tree.flatten((arguments, options))
        arrays = {index: leaf for index, leaf in enumerate(leaves) if isinstance(leaf, jax.Array)}
        meshes = [jax.typeof(array).sharding.mesh for array in arrays.values()]
        mesh = next((mesh for mesh in meshes if mesh.explicit_axes), None)
        if mesh is None:
            return function(*arguments, **options)

        def call(arrays: dict[int, Any]) -> Any:
            arguments, options = jax.tree.unflatten(
                layout, [arrays.get(i, x) for i, x in enumerate(leaves)]
            )
            return function(*arguments, **options)

        replicated = jax.NamedSharding(mesh, jax.P())
        return jax.sharding.auto_axes(call, axes=mesh.explicit_axes, out_sharding=replicated)(
            arrays
        )

    return cast(Function, wrapper)
