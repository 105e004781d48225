"""Conventions that every kernel shares."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

NORMAL_MEDIAN = 0.6744897501960817  # Of |z|.


@contextmanager
def standard_promotion() -> Iterator[None]:
    """NumPy's broadcasting and JAX's usual dtype rules, however strict the caller's settings are.

    It is a context or a decorator, lasts only for its own thread, and may be used under `jit`.
    """
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


@jax.custom_batching.custom_vmap
def any_in_batch(flag: Array) -> Array:
    """One flag for a whole vmapped batch, so that loops stay in place and branches stay lazy."""
    return flag


@any_in_batch.def_vmap
def _any_in_batch_vmap(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return any_in_batch(flags.any()), False


def dot(a: ArrayLike, b: ArrayLike) -> Array:
    """`a @ b` at full precision: float32 defaults to TF32 on GPUs and bfloat16 on TPUs."""
    return jnp.matmul(a, b, precision=jax.lax.Precision.HIGHEST)


def contract(a: Array, b: Array, a_axis: int, b_axis: int) -> Array:
    """Like `dot` over any one axis of each, without a transpose, which is slow on the CPU."""
    return jnp.tensordot(a, b, (a_axis, b_axis), precision=jax.lax.Precision.HIGHEST)


def spread(x: Array, devices: tuple[jax.Device, ...] | None) -> Array:
    """Asks the compiler to divide the last axis among the devices, evenly or not."""
    if devices is None:
        return x
    mesh = jax.sharding.Mesh(
        np.array(devices), ("devices",), axis_types=(jax.sharding.AxisType.Auto,)
    )
    places = jax.sharding.PartitionSpec(*[None] * (x.ndim - 1), "devices")
    return jax.lax.with_sharding_constraint(x, jax.sharding.NamedSharding(mesh, places))


def floats(*values: ArrayLike) -> list[Array]:
    """The values in their common inexact dtype. Python numbers adopt that of the arrays."""
    arrays = [jnp.asarray(value) for value in values]
    dtype = jnp.result_type(*arrays, float)
    return [array.astype(dtype) for array in arrays]


def ratio(a: Array, b: Array) -> Array:
    """a / b, or 0 where b is 0, with finite gradients."""
    return jnp.where(b == 0, 0, a / jnp.where(b == 0, 1, b))


def per_vector(value: ArrayLike, y: Array) -> Array:
    """A number, or one for each vector along the last axis of `y`, shaped to broadcast with it."""
    value = jnp.asarray(value, y.real.dtype)
    if y.ndim and value.ndim == y.ndim and value.shape[-1] == 1:
        return value
    if y.ndim == 0 or value.ndim >= y.ndim:
        raise ValueError(
            f"Expected vectors along a last axis, and a number or one value for each of them, "
            f"but got shapes {y.shape} and {value.shape}."
        )
    return value[..., None]


def regression_inputs(predictions: ArrayLike, y: ArrayLike) -> list[Array]:
    """A (rows, candidates) matrix and its (rows,) target, which must never broadcast."""
    predictions, y = floats(predictions, y)
    if predictions.ndim != 2 or y.shape != predictions.shape[:1] or predictions.size == 0:
        raise ValueError(
            "Expected a (rows, candidates) matrix and y of shape (rows,), but got "
            f"{predictions.shape} and {y.shape}. Use jax.vmap for a batch."
        )
    return [predictions, y]
