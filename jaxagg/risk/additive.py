"""Bounds and rates for additive regression (Yang, section 4), up to the theorems' constants.

The truth is f(x) = intercept + sum theta[j, l] phi_l(x_j), for orthonormal phi: equation (9).
`theta` is (features, terms), and the coefficients beyond it are 0.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion
from jaxagg.risk._roots import safe_sqrt
from jaxagg.risk.aggregation import aggregation_price


class AdditiveBounds(NamedTuple):
    """The bounds on delta_1 to delta_4. Their mixture's risk is within a multiple of the least."""

    single: Array  # (10)
    first: Array  # (11)
    sparse: Array  # (12)
    l1: Array  # (13)


class AdditiveNorms(NamedTuple):
    """The sums in Corollary 2's conditions."""

    smoothness: Array  # (14). B0 asks that it be finite.
    l1: Array  # (15). B3 asks that it be at most 1, and Remark 11 that it be finite.


class AdditiveRates(NamedTuple):
    """Corollary 2's rates, by the conditions that they need."""

    dense: Array  # (16): B0.
    univariate: Array  # (17): B0 and B1.
    sparse: Array  # (18): B0 and B2.
    l1: Array  # (19): B0 and B3.


def _positions(theta: Array) -> tuple[Array, Array]:
    """The numbers of the features, as a column, and of the terms, both from 1."""
    if theta.ndim != 2 or theta.size == 0:
        raise ValueError(
            f"theta must have shape (features, terms), not {theta.shape}. Use jax.vmap for a batch."
        )
    features, terms = (jnp.arange(1, size + 1, dtype=theta.dtype) for size in theta.shape)
    return features[:, None], terms


def _after(values: Array, axis: int) -> Array:
    """The sum of the later entries. Summed from the end, a small tail keeps its digits."""
    from_here = lax.cumsum(values, axis, reverse=True)
    is_last = lax.broadcasted_iota(jnp.int32, values.shape, axis) == values.shape[axis] - 1
    return jnp.where(is_last, 0, jnp.roll(from_here, -1, axis))


def _first_error(squares: Array) -> Array:
    """eta_{L,N} for each (L, N): the squared error of N terms of the first L features."""
    later_features = _after(squares.sum(axis=1, keepdims=True), 0)
    return later_features + _after(squares, 1).cumsum(axis=0)


def _single_bound(theta: Array, n: Array) -> Array:
    feature, length = _positions(theta)
    energies = (theta**2).sum(axis=1)
    others = jnp.where(jnp.eye(len(theta), dtype=bool), 0, energies).sum(axis=1, keepdims=True)
    error = others + _after(theta**2, 1)
    return (error + (length + jnp.log(feature * length)) / n).min()


def _first_bound(theta: Array, n: Array) -> Array:
    last, length = _positions(theta)
    return (_first_error(theta**2) + (last * length + jnp.log(last * length)) / n).min()


def _sparse_bound(theta: Array, n: Array) -> Array:
    theta = jnp.pad(theta, [(0, 1), (0, 0)])  # Since k < L, taking every feature needs one more.
    size, length = _positions(theta)
    energies = (theta**2).cumsum(axis=1)

    def among(case: tuple[Array, Array]) -> Array:
        last, first_error = case
        largest_first = -jnp.sort(-jnp.where(size <= last, energies, 0), axis=0)
        error = first_error + _after(largest_first, 0)
        price = size * length + jnp.log(last * length) + size * jnp.log(last)
        return jnp.where(size < last, error + price / n, jnp.inf).min()

    return lax.map(among, (size[1:], _first_error(theta**2)[1:])).min()


def _l1_bound(theta: Array, n: Array, intercept: Array) -> Array:
    feature, term = jnp.broadcast_arrays(*_positions(theta))
    sizes = jnp.abs(jnp.append(theta, intercept))
    order = jnp.argsort(-sizes)
    largest_first = sizes[order]
    feature_of = jnp.append(feature, 0)[order]
    term_of = jnp.append(term, 0)[order]

    def within(case: tuple[Array, Array]) -> Array:
        last, length = case
        is_used = (feature_of <= last) & (term_of <= length)
        # The nearest point of the l1 ball soft-thresholds the used coefficients at this level.
        excess = jnp.where(is_used, largest_first, 0).cumsum() - 1
        threshold = jnp.maximum((excess / jnp.maximum(is_used.cumsum(), 1)).max(), 0)
        missed = jnp.where(is_used, jnp.minimum(largest_first, threshold), largest_first)
        price = aggregation_price(n, last * length + 1) + jnp.log(last * length) / n
        return (missed**2).sum() + price

    return lax.map(within, (feature.ravel(), term.ravel())).min()


@jax.jit
@standard_promotion()
def additive_bounds(theta: ArrayLike, n: ArrayLike, intercept: ArrayLike = 0.0) -> AdditiveBounds:
    """(10) to (13): the least approximation error eta plus price, for each kind of estimator.

        single = min over j, N     of eta_(j,N)   + (N + log j + log N) / n
        first  = min over L, N     of eta_{L,N}   + (L N + log L + log N) / n
        sparse = min over k < L, N of eta^k_{L,N} + (k N + log L + log N + k log L) / n
        l1     = min over L, N     of eta^L_N     + psi_n(L N + 1) + (log L + log N) / n

    L and N range over the shape of `theta`. Time grows as the square of its size.

    Args:
        theta: (features, terms).
        n: the number of rows.
        intercept: it matters only to the l1 ball, which must hold it too.

    >>> print(f"{additive_bounds(jnp.array([[0.5, 0.01]]), 100).single:.4f}")
    0.0101
    """
    theta, n, intercept = floats(theta, n, intercept)
    if n.ndim or intercept.ndim:
        raise ValueError("n and intercept must be single numbers. Use jax.vmap for several.")
    return AdditiveBounds(
        single=_single_bound(theta, n),
        first=_first_bound(theta, n),
        sparse=_sparse_bound(theta, n),
        l1=_l1_bound(theta, n, intercept),
    )


@jax.jit
@standard_promotion()
def additive_norms(
    theta: ArrayLike, s: ArrayLike, beta: ArrayLike, intercept: ArrayLike = 0.0
) -> AdditiveNorms:
    """(14), the sum of j^(2 beta) l^(2 s) theta_jl^2, and (15), |intercept| + sum |theta_jl|."""
    theta, s, beta, intercept = floats(theta, s, beta, intercept)
    feature, term = _positions(theta)
    weights = feature ** beta[..., None, None] * term ** s[..., None, None]
    return AdditiveNorms(
        smoothness=((weights * theta) ** 2).sum(axis=(-2, -1)),
        l1=jnp.abs(intercept) + jnp.abs(theta).sum(),
    )


@jax.jit
@standard_promotion()
def additive_rates(
    n: ArrayLike, s: ArrayLike, beta: ArrayLike, nu: ArrayLike = 1.0
) -> AdditiveRates:
    """(16) to (19), for smoothness s, decay beta over the features, and L^nu that matter among L.

    The sparse rate is n^(-2s / (1 + s (2 + nu / beta))). The dense one has nu = 1, and the
    univariate one nu = 0. The l1 rate is the lesser of the dense one and sqrt(log(n) / n).
    Arguments broadcast.
    """
    n, s, beta, nu = jnp.broadcast_arrays(*floats(n, s, beta, nu))

    def rate(nu: Array | float) -> Array:
        return n ** (-2 * s / (1 + s * (2 + nu / beta)))

    return AdditiveRates(
        dense=rate(1),
        univariate=rate(0),
        sparse=rate(nu),
        l1=jnp.minimum(safe_sqrt(jnp.log(n) / n), rate(1)),
    )
