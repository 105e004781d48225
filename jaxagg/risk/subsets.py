"""The ideal risk of subset selection, and the bounds of Theorem 8 and Corollary 10 (Johnstone)."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, regression_inputs, standard_promotion
from jaxagg.risk._roots import safe_sqrt
from jaxagg.risk.oracles import projection

MAX_COLUMNS = 16
ZETA = 1.1
BETA = 0.1


@jax.jit
@standard_promotion()
def ideal_subset(X: ArrayLike, mu: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The least |mu - P mu|^2 + sigma^2 rank(P) over all subsets of the columns of (n, p) X."""
    X, mu = regression_inputs(X, mu)
    if X.shape[1] > MAX_COLUMNS:
        raise ValueError(
            f"{X.shape[1]} columns is past the limit of {MAX_COLUMNS}. Use jaxagg.select_subset("
            "X, mu, penalty=1, sigma=sigma, intercept=False).objective."
        )
    bits = 2 ** jnp.arange(X.shape[1])

    def subset_risk(subset: Array) -> Array:
        is_member = (subset & bits) > 0
        return projection(jnp.where(is_member, X, 0), mu, sigma)

    return lax.map(subset_risk, jnp.arange(2 ** len(bits))).min(axis=0)


@jax.jit
@standard_promotion()
def subset_penalty(p: ArrayLike, zeta: ArrayLike = ZETA, beta: ArrayLike = BETA) -> Array:
    """Theorem 8's lambda^2, where lambda = zeta (1 + sqrt(2 (1 + beta) log(p + 1)))."""
    p, zeta, beta = floats(p, zeta, beta)
    return (zeta * (1 + safe_sqrt(2 * (1 + beta) * jnp.log1p(p)))) ** 2


@jax.jit
@standard_promotion()
def subset_oracle_bound(
    ideal: ArrayLike,
    p: ArrayLike,
    sigma: ArrayLike = 1.0,
    zeta: ArrayLike = ZETA,
    beta: ArrayLike = BETA,
) -> Array:
    """Theorem 8's bound (11), from the ideal subset risk. Its undefined gamma_p is taken as 0."""
    ideal, p, sigma, zeta, beta = floats(ideal, p, sigma, zeta, beta)
    return subset_penalty(p, zeta, beta) / (1 - 1 / zeta) * (2 * sigma**2 + ideal)


@jax.jit
@standard_promotion()
def horizon_bound(s: ArrayLike, radius: ArrayLike, sigma: ArrayLike) -> Array:
    """Corollary 10, without its constant: log2(1 / sigma^2) B^(1 - r) sigma^(2 r), r = s / (s + 1).

    It bounds the integrated squared error of penalised trapezoids on the unit square, for an edge
    of Holder smoothness 0 < s <= 2 and norm B = `radius`. Trapezoids gain nothing from a larger s,
    which counts as 2. Arguments broadcast.

    Args:
        s, radius: of the Holder ball.
        sigma: the white noise level, below 1: a pixel's sd over the edge's contrast, over the
            root of the number of pixels. The loss is then the mean squared error over contrast^2.
    """
    s, radius, sigma = floats(s, radius, sigma)
    s = jnp.minimum(s, 2)
    r = s / (s + 1)
    noisy = jnp.where(sigma > 0, sigma, 1)  # The bound is 0 both at 1 and without noise.
    return -2 * jnp.log2(noisy) * radius ** (1 - r) * noisy ** (2 * r)
