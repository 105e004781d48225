"""The dyadic sequence model (Johnstone, section 1.1), and Pinsker's minimax risk.

A sequence of J levels is a last axis of 2^J - 1 coefficients: level j has 2^j, from j = 0.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats


def dyadic_levels(size: int) -> np.ndarray:
    """The level of each of 2^J - 1 coefficients.

    >>> dyadic_levels(7).tolist()
    [0, 1, 1, 2, 2, 2, 2]
    """
    if size < 1 or size & (size + 1):
        raise ValueError(f"A dyadic sequence has 2^J - 1 coefficients, not {size}.")
    return np.frexp(np.arange(1, size + 1))[1] - 1


@jax.jit
def dyadic_norm(theta: ArrayLike, alpha: ArrayLike, p: ArrayLike = 2.0) -> Array:
    """The (alpha, p) norm, for 0 < p <= inf. At p = 2 its square is sum 2^(2 j alpha) theta^2."""
    theta, alpha, p = floats(theta, alpha, p)
    squares = jnp.zeros_like(theta[..., :1])
    for j in range(dyadic_levels(theta.shape[-1])[-1] + 1):
        level = 2 ** (j * (alpha + 0.5)) * theta[..., 2**j - 1 : 2 ** (j + 1) - 1]
        squares = jnp.repeat(squares, 2 if j else 1, axis=-1) + level**2
    top, finite = squares.max(axis=-1), jnp.where(jnp.isinf(p), 2, p)
    powers = jnp.where(
        squares > 0, (jnp.where(squares > 0, squares, 1) / top[..., None]) ** (finite / 2), 0
    )
    return jnp.sqrt(top) * jnp.where(jnp.isinf(p), 1, powers.mean(axis=-1) ** (1 / finite))


@jax.jit
def pinsker(weights: ArrayLike, radius: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The linear minimax risk over the ellipsoid sum (weights theta)^2 <= radius^2.

    It is sigma^2 sum (1 - weights / cut)+, where sigma^2 sum weights (cut - weights)+ = radius^2.
    By Pinsker's theorem no rule does better as sigma -> 0. For the ball of `dyadic_norm` at
    p = 2, the (n,) weights are `2 ** (alpha * dyadic_levels(n))`.
    """
    weights, radius, sigma = floats(weights, radius, sigma)
    if weights.ndim != 1:
        raise ValueError(f"weights must have shape (n,), not {weights.shape}.")
    weights, signal = jnp.sort(weights), (radius / jnp.where(sigma > 0, sigma, 1))[..., None] ** 2
    # Each guess of how many coordinates are active gives a cut. The true cut is the least.
    cut = ((signal + jnp.cumsum(weights**2)) / jnp.cumsum(weights)).min(axis=-1, keepdims=True)
    return sigma**2 * jnp.maximum(1 - weights / cut, 0).sum(axis=-1)
