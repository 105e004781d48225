"""Exact and ideal risks of linear rules, and the oracle bounds (Johnstone, sections 1 to 3).

The model is y = mu + sigma z. Risks are totals over the last axis of `mu`, and `norm2` is |mu|^2.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import dot, floats, ratio, standard_promotion
from jaxagg.risk._roots import safe_sqrt


@jax.jit
@standard_promotion()
def linear(matrix: ArrayLike, mu: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """sigma^2 tr(L L') + |L mu - mu|^2: the risk of the rule y -> L y, equation (3)."""
    matrix, mu, sigma = floats(matrix, mu, sigma)
    if matrix.shape != mu.shape[-1:] * 2 or mu.ndim == 0:
        raise ValueError(f"Expected shapes (n, n) and (..., n), not {matrix.shape} and {mu.shape}.")
    bias = dot(mu, matrix.T) - mu
    return sigma**2 * (matrix**2).sum() + (bias**2).sum(axis=-1)


def _rank_tolerance(X: Array) -> float:
    """Singular values up to this fraction of the largest are rounding."""
    return max(X.shape) * float(jnp.finfo(X.dtype).eps)


@jax.custom_jvp
def _rank_and_bias(X: Array, mu: Array) -> tuple[Array, Array]:
    """The rank of X, and |mu - P mu|^2 for the projection P on its columns."""
    basis, singular_values, _ = jnp.linalg.svd(X, full_matrices=False)
    spans = singular_values > _rank_tolerance(X) * singular_values[0]
    fitted = dot(jnp.where(spans, dot(mu, basis), 0), basis.T)
    return spans.sum(dtype=X.dtype), ((mu - fitted) ** 2).sum(axis=-1)


@_rank_and_bias.defjvp
def _rank_and_bias_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    # Singular vectors have no derivative where singular values tie, but at a fixed rank the bias
    # has. It is the least |mu - X b|^2, so b may be held still: 2 r'(d mu - dX b).
    X, mu = primals
    X_tangent, mu_tangent = tangents
    rank, bias = _rank_and_bias(X, mu)
    coef = dot(mu, jnp.linalg.pinv(X, rtol=_rank_tolerance(X)).T)
    residual = mu - dot(coef, X.T)
    bias_tangent = 2 * (residual * (mu_tangent - dot(coef, X_tangent.T))).sum(axis=-1)
    return (rank, bias), (jnp.zeros_like(rank), bias_tangent)


@jax.jit
@standard_promotion()
def projection(X: ArrayLike, mu: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """sigma^2 rank + |P mu - mu|^2: the risk of least squares on the columns of (n, p) `X`.

    Its derivatives hold the rank fixed.
    """
    X, mu, sigma = floats(X, mu, sigma)
    if X.ndim != 2 or mu.shape[-1:] != X.shape[:1]:
        raise ValueError(f"Expected shapes (n, p) and (..., n), not {X.shape} and {mu.shape}.")
    scales = lax.stop_gradient(jnp.abs(X).max(axis=0))  # The span does not depend on them.
    rank, bias = _rank_and_bias(ratio(X, scales), mu)
    return sigma**2 * rank + bias


@jax.jit
@standard_promotion()
def ideal_linear(n: ArrayLike, norm2: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The least risk of y -> c y, for an oracle who knows |mu|: equation (4)."""
    n, norm2, sigma = floats(n, norm2, sigma)
    return norm2 * ratio(n * sigma**2, n * sigma**2 + norm2)


@jax.jit
@standard_promotion()
def ideal_diagonal(mu: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """sum(min(mu^2, sigma^2)): the least risk of keeping some coordinates and zeroing the rest."""
    mu, sigma = floats(mu, sigma)
    return jnp.minimum(mu**2, sigma[..., None] ** 2).sum(axis=-1)


@jax.jit
@standard_promotion()
def compression_numbers(mu: ArrayLike) -> Array:
    """c_j for j = 0, ..., n on the last axis: the norm of all but the j largest coordinates.

    >>> print(compression_numbers(jnp.array([3.0, -4.0])))
    [5. 3. 0.]
    """
    (mu,) = floats(mu)
    smallest_first = lax.cumsum(jnp.sort(mu**2), axis=mu.ndim - 1)
    tails = safe_sqrt(smallest_first)[..., ::-1]
    return jnp.concatenate([tails, jnp.zeros_like(mu[..., :1])], axis=-1)


@jax.jit
@standard_promotion()
def james_stein_bound(n: ArrayLike, norm2: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """Theorem 3's bound (6) on the risk of James-Stein, for n >= 3."""
    n, norm2, sigma = floats(n, norm2, sigma)
    return 2 * sigma**2 + ideal_linear(n - 2, norm2, sigma)


@jax.jit
@standard_promotion()
def linear_oracle_bound(n: ArrayLike, norm2: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """2 sigma^2 plus the ideal linear risk: the bound (7) on positive-part James-Stein."""
    n, norm2, sigma = floats(n, norm2, sigma)
    return 2 * sigma**2 + ideal_linear(n, norm2, sigma)


@jax.jit
@standard_promotion()
def threshold_oracle_bound(mu: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """Theorem 5's bound (8) on the risk of soft thresholding at sigma sqrt(2 log n)."""
    mu, sigma = floats(mu, sigma)
    return (2 * jnp.log(mu.shape[-1]) + 1) * (sigma**2 + ideal_diagonal(mu, sigma))
