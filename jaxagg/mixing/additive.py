"""Series estimators of additive functions, and their priors (Yang, section 4).

Yang sums one projection per feature, which needs independent features. Here every candidate is a
joint least-squares fit, and all the candidates along a nested path share one Cholesky factor.
"""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxagg._numerics import contract, dot
from jaxagg.mixing.lengths import lengthening_path
from jaxagg.mixing.priors import log_star, log_star_prior

MAX_COLUMNS = 320  # In any one candidate.
MOST_COLUMNS_PER_ROW = 0.75
RIDGE = 0.1  # In rows. It lets a feature with few distinct values repeat its basis functions.
LOG_HALF = -math.log(2)
SINGLE, FIRST, SPARSE = range(3)  # delta_1 to delta_3


def _cosine(u: Array, order: np.ndarray) -> Array:
    return 2**0.5 * jnp.cos(u[..., None] * order * np.pi)


def _trigonometric(u: Array, order: np.ndarray) -> Array:
    """Sines and cosines of 2 pi k u in turn."""
    frequency = (order + 1) // 2
    phase = order % 2 / 2
    return 2**0.5 * jnp.cos((u[..., None] * frequency * 2 - phase) * np.pi)


def _legendre(u: Array, order: np.ndarray) -> Array:
    """By Bonnet's recursion: k P_k(x) = (2k - 1) x P_(k-1)(x) - (k - 1) P_(k-2)(x)."""

    def step(pair: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
        previous, current = pair
        following = ((2 * k - 1) * (2 * u - 1) * current - (k - 1) * previous) / k
        return (current, following), following * jnp.sqrt(2 * k + 1)

    _, values = lax.scan(step, (jnp.zeros_like(u), jnp.ones_like(u)), jnp.asarray(order, u.dtype))
    return jnp.moveaxis(values, 0, -1)


def _haar(u: Array, order: np.ndarray) -> Array:
    level_size = 2.0 ** np.floor(np.log2(order))
    place = u[..., None] * level_size - (order - level_size)
    sign = jnp.where(place < 0.5, 1, -1)
    return jnp.where((place >= 0) & (place < 1), sign, 0) * level_size**0.5


_BASES = {"cosine": _cosine, "trigonometric": _trigonometric, "legendre": _legendre, "haar": _haar}
BASES = tuple(_BASES)


def basis_functions(u: Array, basis: str, terms: int) -> Array:
    """The first `terms` functions after the constant, orthonormal on [0, 1], on a new last axis."""
    return _BASES[basis](u, np.arange(1, terms + 1))


def ladder(top: int, dense: int) -> np.ndarray:
    """1, 2, ..., `dense`, then steps of about a third, up to `top`."""
    rungs = [1]
    while (rung := rungs[-1]) < top:
        if rung >= dense:
            rung = rung * 4 // 3
        rungs.append(min(rung + 1, top))
    return np.array(rungs)


class Moments(NamedTuple):
    """Of a design whose columns are the constant, then each feature's terms."""

    gram: Array  # design.T @ design
    cross: Array  # design.T @ y


class Candidates(NamedTuple):
    """Fits on one basis. Coefficients are of the constant, then of each feature's terms."""

    coefficients: Array  # (candidates, 1 + features * terms), fitted on the first half.
    refitted: Array  # The same candidates on all rows (Remark 3).
    log_prior: Array
    aggregate: Array  # SINGLE, FIRST or SPARSE.


def _nested_fits(moments: Moments, columns: Array, ends: Array) -> Array:
    """Least squares on `columns[:end]` for each end. Columns past the design are placeholders."""
    gram, cross = moments
    block = gram.at[columns[:, None], columns].get(mode="fill", fill_value=0)
    factor = jnp.linalg.cholesky(block + RIDGE * jnp.eye(len(columns), dtype=gram.dtype))
    solve = partial(lax.linalg.triangular_solve, factor, lower=True)
    scores = solve(cross.at[columns].get(mode="fill", fill_value=0)[None], transpose_a=True)
    fits = solve(jnp.where(jnp.arange(len(columns)) < ends[:, None], scores, 0))
    return jnp.zeros((len(ends), len(cross)), gram.dtype).at[:, columns].set(fits, mode="drop")


def _pursue(moments: Moments, features: int, used: Array, steps: int) -> Array:
    """Features in the order that matching pursuit takes them, on each one's `used` terms."""
    blocks = moments.gram[1:, 1:].reshape(features, len(used), features, len(used))

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        correlations, is_taken = state
        gains = (correlations**2 * used).sum(axis=1)
        pick = jnp.argmax(jnp.where(is_taken, -1, gains))
        # The exact step along the block's own correlations.
        direction = correlations[pick]
        change = contract(direction * used, blocks[pick], 0, 0)
        length = dot(direction**2, used) / (dot(change[pick] * direction, used) + RIDGE)
        return (correlations - length * change, is_taken.at[pick].set(True)), pick

    start = (moments.cross[1:].reshape(features, -1), jnp.zeros(features, bool))
    _, order = lax.scan(step, start, length=steps)
    return order


class _Menu(NamedTuple):
    """The data, and the choices that candidates are made from."""

    half: Moments
    whole: Moments
    features: int
    terms: int  # For each feature.
    width: int  # The most columns in a candidate.
    lengths: Array  # The numbers of terms that a feature may get: Yang's N.
    sizes: Array  # The numbers of features that a candidate may have.
    log_length: Array  # The prior on `lengths`.
    log_last: Array  # The prior on the last feature that a candidate reaches: Yang's L.


def _fits(
    menu: _Menu, columns: Array, counts: Array, log_prior: Array, aggregate: int
) -> Candidates:
    """The candidates on the constant and the first `counts` of these basis functions."""
    outside = len(menu.half.cross)
    columns = jnp.append(0, jnp.where(columns < outside - 1, columns + 1, outside))
    rows = menu.half.gram[0, 0]
    is_feasible = counts <= jnp.clip(MOST_COLUMNS_PER_ROW * rows, 1, menu.width)
    return Candidates(
        coefficients=_nested_fits(menu.half, columns, counts + 1),
        refitted=_nested_fits(menu.whole, columns, counts + 1),
        log_prior=jnp.where(is_feasible, log_prior, -jnp.inf),
        aggregate=jnp.full(len(counts), aggregate),
    )


def _single(menu: _Menu, feature: Array) -> Candidates:
    """delta_1: one feature, at every length."""
    columns = feature * menu.terms + jnp.arange(menu.terms)
    return _fits(menu, columns, menu.lengths, menu.log_last[feature] + menu.log_length, SINGLE)


def _path(menu: _Menu, order: Array, length: Array, log_prior: Array, aggregate: int) -> Candidates:
    """The first features in this order, for every size, each with `length` terms."""
    place = jnp.arange(menu.width)
    feature = order.at[place // length].get(mode="fill", fill_value=menu.features)
    columns = feature * menu.terms + place % length
    return _fits(menu, columns, menu.sizes * length, log_prior, aggregate)


def _first(menu: _Menu, rung: Array) -> Candidates:
    """delta_2: the first L features, at one length."""
    log_prior = menu.log_length[rung] + menu.log_last[menu.sizes - 1]
    return _path(menu, jnp.arange(menu.features), menu.lengths[rung], log_prior, FIRST)


def _sparse(menu: _Menu, rung: Array) -> Candidates:
    """delta_3: k < L of the first L features at one length, with prior p(L) / (L - 1) / C(L, k)."""
    length = menu.lengths[rung]
    sizes = menu.sizes
    used = (jnp.arange(menu.terms) < length).astype(menu.half.gram.dtype)
    order = _pursue(menu.half, menu.features, used, min(menu.features, menu.width))
    last = jnp.maximum(lax.cummax(order)[sizes - 1], sizes) + 1
    log_last = menu.log_last.at[last - 1].get(mode="fill", fill_value=-np.inf)
    log_subsets = gammaln(last + 1.0) - gammaln(sizes + 1.0) - gammaln(last - sizes + 1.0)
    log_prior = menu.log_length[rung] + log_last - jnp.log(last - 1.0) - log_subsets
    return _path(menu, order, length, log_prior + LOG_HALF, SPARSE)


def _own_lengths(menu: _Menu) -> Candidates:
    """delta_3's other half: a length for each feature, with the log* prior on their total."""
    columns = lengthening_path(*menu.half, menu.features, menu.width, RIDGE)
    totals = jnp.array(ladder(menu.width, dense=10))
    log_prior = jax.nn.log_softmax(-log_star(totals * 1.0))
    return _fits(menu, columns, totals, log_prior + LOG_HALF, SPARSE)


def series_candidates(half: Moments, whole: Moments, features: int) -> Candidates:
    """The candidates of delta_1 to delta_3, from the moments of half the rows and of all.

    delta_3 cannot list every subset, so it takes those along greedy paths, chosen on the half.
    Half its prior is on one length for all features, and half on a length for each.
    """
    functions = len(half.cross) - 1
    terms = functions // features
    width = min(functions, MAX_COLUMNS)
    lengths = jnp.array(ladder(terms, dense=4))
    menu = _Menu(
        half=half,
        whole=whole,
        features=features,
        terms=terms,
        width=width,
        lengths=lengths,
        sizes=jnp.array(ladder(min(features, width), dense=10)),
        log_length=jax.nn.log_softmax(-log_star(lengths * 1.0)),
        log_last=log_star_prior(features),
    )
    singles = lax.map(partial(_single, menu), jnp.arange(features))
    firsts, sparses = lax.map(
        lambda rung: (_first(menu, rung), _sparse(menu, rung)), jnp.arange(len(lengths))
    )

    groups = jax.tree.map(lambda group: lax.collapse(group, 0, 2), (singles, firsts, sparses))
    return jax.tree.map(lambda *fields: jnp.concatenate(fields), *groups, _own_lengths(menu))
