"""Yang's prior for a list of procedures that has no natural end."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import standard_promotion


def _log_star(x: Tensor) -> Tensor:
    xp = namespace(x)
    return xp.log1p(x) + 2 * xp.log(xp.log1p(x))


def log_star_among(values: Tensor) -> Tensor:
    """The log of the prior proportional to exp(-log* j) on these values of j."""
    xp = namespace(values)
    costs = _log_star(values)
    return -costs - xp.log(xp.exp(-costs).sum())


@standard_promotion()
def log_star(x: ArrayLike) -> Array:
    """log* x = log(x + 1) + 2 log log(x + 1), elementwise (Yang, section 3)."""
    return _log_star(jnp.asarray(x))


@standard_promotion()
def log_star_prior(size: int) -> Array:
    """The log of the prior proportional to exp(-log* j) on j = 1, ..., size.

    >>> print(*(f"{p:.2f}" for p in jnp.exp(log_star_prior(3))))
    0.72 0.19 0.09
    """
    return log_star_among(jnp.arange(1, size + 1, dtype=float))
