"""The price of combining M procedures with n rows (Yang 2004), up to the theorems' constants."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion
from jaxagg.risk._roots import safe_sqrt


@jax.jit
@standard_promotion()
def adaptation_price(n: ArrayLike, candidates: ArrayLike) -> Array:
    """log(M) / n: the price of matching the best of M candidates (Proposition 1)."""
    n, candidates = floats(n, candidates)
    return jnp.log(candidates) / n


@jax.jit
@standard_promotion()
def aggregation_price(n: ArrayLike, candidates: ArrayLike) -> Array:
    """psi_n(M): the price of matching the best l1 combination of M candidates (Theorem 1).

    It is M log(1 + n/M) / n below M = sqrt(n), and log(M) / sqrt(n log n) from there on.
    The two are bounds with different constants, so it drops at sqrt(n).
    """
    n, size = floats(n, candidates)
    few = size * jnp.log1p(n / size) / n
    # One candidate makes the numerator 0, even where one row makes the denominator 0 too.
    many = jnp.log(size) / jnp.sqrt(jnp.where(size == 1, 1, n * jnp.log(n)))
    return jnp.where(size**2 < n, few, many)


@jax.jit
@standard_promotion()
def aggregation_upper_rate(n: ArrayLike, tau: ArrayLike) -> Array:
    """Equation (2), for M = n^tau: log(n) / n^(1 - tau) below 1/2, then sqrt(tau log(n) / n)."""
    n, tau = floats(n, tau)
    few = jnp.log(n) / n ** (1 - tau)
    many = safe_sqrt(tau * jnp.log(n) / n)
    return jnp.where(tau < 0.5, few, many)


@jax.jit
@standard_promotion()
def aggregation_lower_rate(n: ArrayLike, tau: ArrayLike) -> Array:
    """Theorem 2, for M = n^tau: 1 / n^(1 - tau) up to 1/2, then sqrt(log(n) / n)."""
    n, tau = floats(n, tau)
    return jnp.where(tau <= 0.5, n ** (tau - 1), safe_sqrt(jnp.log(n) / n))
