"""Where an input lives: on the host, on a device, or inside a JAX transformation."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np

from jaxagg._numerics import standard_promotion

Result = TypeVar("Result")


def is_traced(*trees: object) -> bool:
    """Whether any leaf is being traced by `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def is_on_device(array: object) -> bool:
    """Whether it is a tracer, or a JAX array on an accelerator or on several devices.

    NumPy reads any other JAX array in place.
    """
    if not isinstance(array, jax.Array):
        return False
    if isinstance(array, jax.core.Tracer):
        return True
    devices: set[Any] = array.sharding.device_set  # JAX does not export their type.
    return len(devices) > 1 or any(device.platform != "cpu" for device in devices)


def adopt(data: object) -> object:
    """Another library's tensor (PyTorch, CuPy) as a JAX or NumPy array, through DLPack.

    It stays on its device, and keeps float64. Anything else is returned as it is.
    """
    if isinstance(data, np.ndarray | jax.Array) or not hasattr(data, "__dlpack_device__"):
        return data
    if hasattr(data, "null_count"):  # Arrow speaks DLPack too, but not of its nulls.
        return data
    if hasattr(data, "detach"):  # PyTorch exports no tensor that tracks gradients.
        data = data.detach().contiguous()
    with jax.enable_x64(True):
        array = jax.dlpack.from_dlpack(data)
    return array if is_on_device(array) else np.asarray(array)


def refuse_tracers(front_door: str, kernel: str, *arguments: object) -> None:
    """Refuses traced arguments for what can only run eagerly, and names what to use instead."""
    if is_traced(arguments):
        raise TypeError(f"{front_door} cannot be traced by jit, vmap or grad. Use {kernel}.")


def xla_knows(compiler_options: dict[str, Any]) -> bool:
    """Whether this version of XLA accepts all of these options."""
    try:
        jax.jit(lambda: None).lower().compile(compiler_options)
    except jax.errors.JaxRuntimeError:
        return False
    return True


def explicit_mesh(*trees: object) -> jax.sharding.AbstractMesh | None:
    """The mesh of any argument, or of the context, whose axes are explicit in JAX's types."""
    arrays = [leaf for leaf in jax.tree.leaves(trees) if isinstance(leaf, jax.Array)]
    meshes = [jax.sharding.get_abstract_mesh(), *(jax.typeof(x).sharding.mesh for x in arrays)]
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def partitioned(
    program: Callable[..., Result], *args: object, result_axes: tuple[object, ...] = ()
) -> Result:
    """Traces a program with full-precision products, and leaves its distribution to XLA.

    Under a mesh with explicit axes, results are sharded as `result_axes` say, or else replicated.
    """
    mesh = explicit_mesh(args)
    with jax.default_matmul_precision("highest"), standard_promotion():
        if mesh is None:
            return program(*args)
        sharding = jax.NamedSharding(mesh, jax.P(*result_axes))
        with jax.sharding.use_abstract_mesh(mesh):
            return jax.sharding.auto_axes(program, out_sharding=sharding)(*args)
