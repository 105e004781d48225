"""Series estimators of additive functions, and their priors (Yang, section 4).

Yang sums one projection per feature, which needs independent features. Here every candidate is a
joint least-squares fit, and all the candidates along a nested path share one Cholesky factor.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.scipy.special import gammaln

from jaxagg._numerics import contract, dot
from jaxagg.mixing.priors import log_star, log_star_prior

BASES = ("cosine", "trigonometric", "legendre", "haar")
MAX_COLUMNS = 320  # In any one candidate.
RIDGE = 0.1  # In rows. It lets a feature with few distinct values repeat its basis functions.


def basis_functions(u: Array, basis: str, terms: int) -> Array:
    """The first `terms` functions after the constant, orthonormal on [0, 1], on a new last axis."""
    order, x = np.arange(1, terms + 1), u[..., None]
    if basis == "cosine":
        return 2**0.5 * jnp.cos(x * order * np.pi)
    if basis == "trigonometric":
        return 2**0.5 * jnp.cos((x * ((order + 1) // 2) * 2 - order % 2 / 2) * np.pi)
    if basis == "legendre":

        def step(pair: tuple[Array, Array], k: Array) -> tuple[tuple[Array, Array], Array]:
            following = ((2 * k - 1) * (2 * u - 1) * pair[1] - (k - 1) * pair[0]) / k
            return (pair[1], following), following * jnp.sqrt(2 * k + 1)

        start = (jnp.zeros_like(u), jnp.ones_like(u))
        return jnp.moveaxis(lax.scan(step, start, jnp.asarray(order, u.dtype))[1], 0, -1)
    width = 2.0 ** np.floor(np.log2(order))
    place = x * width - (order - width)
    return jnp.where((place >= 0) & (place < 1), jnp.where(place < 0.5, 1, -1), 0) * width**0.5


def ladder(top: int, dense: int) -> np.ndarray:
    """1, 2, ..., `dense`, then steps of about a third, up to `top`."""
    steps = [1]
    while steps[-1] < top:
        steps.append(min(steps[-1] + 1 if steps[-1] < dense else steps[-1] * 4 // 3 + 1, top))
    return np.array(steps)


class Candidates(NamedTuple):
    """Fits on one basis. Coefficients are of the constant, then of each feature's terms."""

    coefficients: Array  # (candidates, 1 + features * terms), fitted on the first half.
    refitted: Array  # The same candidates on all rows (Remark 3).
    log_prior: Array
    aggregate: Array  # 0, 1 or 2, for delta_1, delta_2 or delta_3.


def _nested_fits(gram: Array, cross: Array, columns: Array, ends: Array) -> Array:
    """Least squares on `columns[:end]` for each end. Columns past the design are placeholders."""
    block = gram.at[columns[:, None], columns].get(mode="fill", fill_value=0)
    factor = jnp.linalg.cholesky(block + RIDGE * jnp.eye(len(columns), dtype=gram.dtype))
    solve = partial(lax.linalg.triangular_solve, factor, lower=True)
    scores = solve(cross.at[columns].get(mode="fill", fill_value=0)[None], transpose_a=True)
    fits = solve(jnp.where(jnp.arange(len(columns)) < ends[:, None], scores, 0))
    return jnp.zeros((len(ends), len(cross)), gram.dtype).at[:, columns].set(fits, mode="drop")


def _pursue(gram: Array, cross: Array, features: int, used: Array, steps: int) -> Array:
    """Features in the order that matching pursuit takes them, on each one's `used` terms."""
    blocks = gram[1:, 1:].reshape(features, len(used), features, len(used))

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        left, taken = state
        pick = jnp.argmax(jnp.where(taken, -1, (left**2 * used).sum(axis=1)))
        # The exact step along the block's own correlations.
        change = contract(left[pick] * used, blocks[pick], 0, 0)
        length = dot(left[pick] ** 2, used) / (dot(change[pick] * left[pick], used) + RIDGE)
        return (left - length * change, taken.at[pick].set(True)), pick

    start = (cross[1:].reshape(features, -1), jnp.zeros(features, bool))
    return lax.scan(step, start, length=steps)[1]


def series_candidates(
    half: tuple[Array, Array], whole: tuple[Array, Array], features: int
) -> Candidates:
    """The candidates of delta_1 to delta_3, from the (Gram, cross) of half the rows and of all.

    delta_3 cannot list every subset, so it takes those along a greedy path, chosen on the half.
    """
    outside = len(half[1])
    terms, width = (outside - 1) // features, min(outside - 1, MAX_COLUMNS)
    lengths, sizes = jnp.array(ladder(terms, 4)), jnp.array(ladder(min(features, width), 10))
    log_length, log_last = jax.nn.log_softmax(-log_star(lengths * 1.0)), log_star_prior(features)
    place = jnp.arange(width)

    def fits(columns: Array, counts: Array, log_prior: Array, aggregate: int) -> Candidates:
        columns = jnp.append(0, jnp.where(columns < outside - 1, columns + 1, outside))
        fitted, refitted = (_nested_fits(*data, columns, counts + 1) for data in (half, whole))
        feasible = counts <= jnp.clip(0.75 * half[0][0, 0], 1, width)
        log_prior = jnp.where(feasible, log_prior, -jnp.inf)
        return Candidates(fitted, refitted, log_prior, jnp.full(len(counts), aggregate))

    def single(feature: Array) -> Candidates:
        return fits(feature * terms + jnp.arange(terms), lengths, log_last[feature] + log_length, 0)

    def path(order: Array, length: Array, log_prior: Array, aggregate: int) -> Candidates:
        feature = order.at[place // length].get(mode="fill", fill_value=features)
        return fits(feature * terms + place % length, sizes * length, log_prior, aggregate)

    def paths(rung: Array) -> tuple[Candidates, Candidates]:
        length = lengths[rung]
        used = (jnp.arange(terms) < length).astype(half[0].dtype)
        order = _pursue(*half, features, used, min(features, width))
        last = jnp.maximum(lax.cummax(order)[sizes - 1], sizes) + 1
        subsets = gammaln(last + 1.0) - gammaln(sizes + 1.0) - gammaln(last - sizes + 1.0)
        sparse = log_last.at[last - 1].get(mode="fill", fill_value=-np.inf) - jnp.log(last - 1.0)
        return (
            path(jnp.arange(features), length, log_length[rung] + log_last[sizes - 1], 1),
            path(order, length, log_length[rung] + sparse - subsets, 2),
        )

    groups = (lax.map(single, jnp.arange(features)), *lax.map(paths, jnp.arange(len(lengths))))
    return jax.tree.map(lambda *xs: jnp.concatenate([lax.collapse(x, 0, 2) for x in xs]), *groups)
