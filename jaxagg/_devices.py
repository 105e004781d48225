"""Where an input lives: on the host, on a device, or inside a JAX transformation."""

import jax
import numpy as np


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
    devices = array.sharding.device_set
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
