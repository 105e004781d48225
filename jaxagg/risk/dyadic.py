"""The risk of thresholding a dyadic sequence, and of its linear rivals (Johnstone, section 3.1).

The ball of `radius` C holds the endless sequences whose `dyadic_norm` at (alpha, p) is at most C.
It needs alpha > max(0, 1/p - 1/2).
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats, per_vector, standard_promotion
from jaxagg.risk._roots import safe_sqrt
from jaxagg.risk.oracles import ideal_diagonal, ideal_linear
from jaxagg.risk.sequence import dyadic_levels
from jaxagg.risk.thresholding import soft

LEVELS = 80  # Of an endless sequence that are summed one by one: all that sigma >= 1e-12 keeps.


class Cutoff(NamedTuple):
    """Theorem 7's estimator, for n = 1 / sigma^2."""

    is_kept: Array  # Whether each level j is below log2(n).
    log_n: Array
    threshold: Array  # sigma sqrt(2 log n)


class BallRisks(NamedTuple):
    """Worst risks over a ball. Where `threshold < linear`, thresholding beats every linear rule."""

    rate: Array  # C^(2 (1 - r)) sigma^(2 r) with r = 2 alpha / (2 alpha + 1), from (10).
    threshold: Array  # An upper bound for `shrink.dyadic_soft`.
    linear: Array  # A lower bound for every linear rule, even one that knows the ball.


def cutoff(levels: ArrayLike, sigma: Array) -> Cutoff:
    """Which of these levels are thresholded, and at what. Without noise all are, at 0."""
    log_n = jnp.maximum(-2 * jnp.log(jnp.where(sigma > 0, sigma, 1)), 0)
    # The allowance keeps a sigma of 2^(-J / 2) at J levels, however it was rounded.
    is_below = jnp.asarray(levels) < log_n / jnp.log(2) - 1e-4
    return Cutoff(is_below | (sigma == 0), log_n, sigma * safe_sqrt(2 * log_n))


@jax.jit
@standard_promotion()
def dyadic_soft(theta: ArrayLike, sigma: ArrayLike) -> Array:
    """The exact risk of `shrink.dyadic_soft` at a sequence of 2^J - 1 coefficients."""
    (theta,) = floats(theta)
    sigma = per_vector(sigma, theta)
    is_kept, _, threshold = cutoff(dyadic_levels(theta.shape[-1]), sigma)
    return jnp.where(is_kept, soft(theta, threshold, sigma), theta**2).sum(axis=-1)


@jax.jit
@standard_promotion()
def dyadic_soft_bound(theta: ArrayLike, sigma: ArrayLike) -> Array:
    """Equation (9): (2 log n + 1) (2 sigma^2 + ideal risk) + the energy past the cutoff.

    The constants are Theorem 5's, for the fewer than 2 n coefficients that are thresholded.
    """
    (theta,) = floats(theta)
    sigma = per_vector(sigma, theta)
    is_kept, log_n, _ = cutoff(dyadic_levels(theta.shape[-1]), sigma)
    oracle = 2 * sigma[..., 0] ** 2 + ideal_diagonal(theta, sigma[..., 0])
    return (2 * log_n[..., 0] + 1) * oracle + jnp.where(is_kept, 0, theta**2).sum(axis=-1)


def _worst_threshold_risk(
    levels: Array, decay: Array, p: Array, radius: Array, sigma: Array
) -> Array:
    """An upper bound, where level j has l_p norm at most radius 2^(-j decay), and p <= 2.

    A coordinate's risk is at most that at 0 plus min(theta^2, t^2), where t^2 is sigma^2 plus the
    threshold's square. And min(theta^2, t^2) <= |theta|^p t^(2 - p).
    """
    is_kept, log_n, threshold = cutoff(levels, sigma)
    size = radius * 2 ** (-levels * decay)
    t = sigma * jnp.sqrt(1 + 2 * log_n)
    size_to_p = radius**p * 2 ** (-levels * decay * p)  # `size` itself may underflow.
    by_norm = jnp.minimum(size**2, size_to_p * t ** (2 - p))
    at_zero = 2**levels * soft(0.0, threshold, sigma)
    kept = at_zero + jnp.minimum(by_norm, 2**levels * t**2)
    beyond = size[..., -1:] ** 2 / jnp.expm1(2 * jnp.log(2) * decay)
    return jnp.where(is_kept, kept, size**2).sum(axis=-1) + beyond[..., 0]


@jax.jit
@standard_promotion()
def dyadic_ball(alpha: ArrayLike, p: ArrayLike, radius: ArrayLike, sigma: ArrayLike) -> BallRisks:
    """Theorem 7 with numbers in it: the minimax rate, and bounds on thresholding and linear rules.

    Level j of the ball has l_q norm at most C 2^(-j a), where q = min(p, 2) and
    a = alpha + 1/2 - 1/q. The ball holds a spike of that size (for p >= 2, a flat level of that
    norm), and with a random place and sign that costs any linear rule the level's `ideal_linear`
    risk. So linear rules converge as if alpha were a, which for p < 2 is slower.

    Arguments broadcast, and sigma is 0 or from 1e-12. The results are infinite unless a > 0.

    >>> risks = dyadic_ball(alpha=2, p=0.5, radius=1, sigma=1e-5)
    >>> print(risks.threshold < risks.linear / 2)
    True
    """
    alpha, p, radius, sigma = jnp.broadcast_arrays(*floats(alpha, p, radius, sigma))
    q = jnp.minimum(p, 2)
    is_compact = (p > 0) & (alpha + 0.5 - 1 / q > 0)
    decay = jnp.where(is_compact, alpha + 0.5 - 1 / q, 1)
    is_noisy = sigma > 0
    sigma = jnp.where(is_noisy, sigma, 1)
    r = 2 * alpha / (2 * alpha + 1)
    rate = radius ** (2 * (1 - r)) * sigma ** (2 * r)

    levels = jnp.arange(LEVELS, dtype=sigma.dtype)
    decay, q, radius, sigma = (value[..., None] for value in (decay, q, radius, sigma))
    threshold = _worst_threshold_risk(levels, decay, q, radius, sigma)
    linear = ideal_linear(2**levels, (radius * 2 ** (-levels * decay)) ** 2, sigma).max(axis=-1)
    risks = jnp.where(is_noisy, jnp.stack([rate, threshold, linear]), 0)
    return BallRisks(*jnp.where(is_compact, risks, jnp.inf))
