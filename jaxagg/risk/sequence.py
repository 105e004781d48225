"""The dyadic sequence model (Johnstone, section 1.1), and Pinsker's minimax risk.

A sequence of J levels is a last axis of 2^J - 1 coefficients: level j has 2^j, from j = 0.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats, ratio, standard_promotion
from jaxagg.risk._roots import safe_sqrt


def dyadic_levels(size: int) -> np.ndarray:
    """The level of each of 2^J - 1 coefficients.

    >>> dyadic_levels(7).tolist()
    [0, 1, 1, 2, 2, 2, 2]
    """
    if size < 1 or size & (size + 1):
        raise ValueError(f"A dyadic sequence has 2^J - 1 coefficients, not {size}.")
    return np.frexp(np.arange(1, size + 1))[1] - 1


@jax.jit
@standard_promotion()
def dyadic_norm(theta: ArrayLike, alpha: ArrayLike, p: ArrayLike = 2.0) -> Array:
    """The (alpha, p) norm, for 0 < p <= inf. At p = 2 its square is sum 2^(2 j alpha) theta^2.

    It is the L_p norm on [0, 1] of the root of sum_j (2^(j (alpha + 1/2)) theta_jk)^2, where k
    is the coefficient of level j whose dyadic interval holds the point.
    """
    theta, alpha, p = floats(theta, alpha, p)
    squares = jnp.zeros_like(theta[..., :1])
    for j in range(dyadic_levels(theta.shape[-1])[-1] + 1):
        level = 2 ** (j * (alpha + 0.5)) * theta[..., 2**j - 1 : 2 ** (j + 1) - 1]
        if j > 0:
            squares = jnp.repeat(squares, 2, axis=-1)
        squares = squares + level**2

    # Powers are taken of fractions of the largest, which cannot overflow.
    largest = squares.max(axis=-1)
    fractions = ratio(squares, largest[..., None])
    finite_p = jnp.where(jnp.isinf(p), 2, p)
    is_zero = fractions == 0
    powers = jnp.where(is_zero, 0, jnp.where(is_zero, 1, fractions) ** (finite_p / 2))
    mean_power = jnp.where(jnp.isinf(p) | (largest == 0), 1, powers.mean(axis=-1))
    return safe_sqrt(largest) * mean_power ** (1 / finite_p)


@jax.jit
@standard_promotion()
def pinsker(weights: ArrayLike, radius: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The linear minimax risk over the ellipsoid sum (weights theta)^2 <= radius^2.

    It is sigma^2 sum (1 - weights / cut)+, where sigma^2 sum weights (cut - weights)+ = radius^2.
    By Pinsker's theorem no rule does better as sigma -> 0. For the ball of `dyadic_norm` at
    p = 2, the (n,) weights are `2 ** (alpha * dyadic_levels(n))`.
    """
    weights, radius, sigma = floats(weights, radius, sigma)
    if weights.ndim != 1:
        raise ValueError(f"weights must have shape (n,), not {weights.shape}.")
    weights = jnp.sort(weights)
    signal = (radius / jnp.where(sigma > 0, sigma, 1))[..., None] ** 2
    # Each guess of how many coordinates are active gives a cut. The true cut is the least, and
    # coordinates of weight 0 alone give none.
    sums = jnp.cumsum(weights)
    sums_of_squares = jnp.where(sums == 0, 1, jnp.cumsum(weights**2))
    inverse_cut = (sums / (signal + sums_of_squares)).max(axis=-1, keepdims=True)
    return sigma**2 * jnp.maximum(1 - weights * inverse_cut, 0).sum(axis=-1)
