"""Threshold rules, elementwise. A value exactly at the threshold becomes 0 under all of them.

Thresholds are in the data's units and broadcast against `y`. Complex values keep their phase.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion


def _killed(y: ArrayLike, threshold: ArrayLike) -> tuple[Array, Array, Array]:
    """y, where it is within the threshold, and threshold / |y| elsewhere."""
    y, threshold = floats(y, threshold)
    killed = jnp.abs(y) <= threshold.real
    return y, killed, threshold.real / jnp.abs(jnp.where(killed, 1, y))


@jax.jit
@standard_promotion()
def soft(y: ArrayLike, threshold: ArrayLike) -> Array:
    """sign(y) (|y| - threshold)+.

    >>> print(soft(jnp.array([-3.0, 0.5, 2.0]), 1.0))
    [-2.  0.  1.]
    """
    y, threshold = floats(y, threshold)
    if jnp.iscomplexobj(y):
        y, killed, share = _killed(y, threshold)
        return jnp.where(killed, 0, y * (1 - share))
    return jnp.where(jnp.abs(y) <= threshold, 0, y - jnp.sign(y) * threshold)


@jax.jit
@standard_promotion()
def hard(y: ArrayLike, threshold: ArrayLike) -> Array:
    """y where |y| > threshold, and else 0."""
    y, killed, _ = _killed(y, threshold)
    return jnp.where(killed, 0, y)


@jax.jit
@standard_promotion()
def garrote(y: ArrayLike, threshold: ArrayLike) -> Array:
    """y (1 - threshold^2 / |y|^2)+: continuous like soft, and unbiased far out like hard."""
    y, killed, share = _killed(y, threshold)
    return jnp.where(killed, 0, y * (1 - share**2))
