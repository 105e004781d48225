"""A square root that can be differentiated everywhere."""

import jax.numpy as jnp
from jax import Array


def safe_sqrt(x: Array) -> Array:
    """sqrt(x), with slope 0 at 0: for a norm, that is its least subgradient."""
    is_zero = x == 0
    return jnp.where(is_zero, 0, jnp.sqrt(jnp.where(is_zero, 1, x)))
