"""Running on whatever mesh a batch is sharded over."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax


def mesh_of(tree: Any) -> Any:
    meshes = [jax.typeof(leaf).sharding.mesh for leaf in jax.tree.leaves(tree)]
    return max(meshes, key=lambda mesh: mesh.size)


def on_any_mesh(function: Callable[..., Any], out_spec: Any, *arguments: Any) -> Any:
    """Explicit mesh axes, the default of jax.make_mesh, refuse plain scatters and gathers."""
    mesh = mesh_of(arguments)
    if not mesh.explicit_axes:
        return function(*arguments)
    with jax.sharding.use_abstract_mesh(mesh):
        automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes, out_sharding=out_spec)
        return automatic(*arguments)
