"""Yang's prior for a list of procedures that has no natural end."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import standard_promotion


@standard_promotion()
def log_star(x: ArrayLike) -> Array:
    """log* x = log(x + 1) + 2 log log(x + 1), elementwise (Yang, section 3)."""
    return jnp.log1p(x) + 2 * jnp.log(jnp.log1p(x))


@standard_promotion()
def log_star_prior(size: int) -> Array:
    """The log of the prior proportional to exp(-log* j) on j = 1, ..., size.

    >>> print(*(f"{p:.2f}" for p in jnp.exp(log_star_prior(3))))
    0.72 0.19 0.09
    """
    return jax.nn.log_softmax(-log_star(jnp.arange(1, size + 1, dtype=float)))
