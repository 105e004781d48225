"""A node of branch and bound over subsets of unit-norm columns, for a response of unit norm."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._arrays import Tensor


def dependence_tolerance(dtype: jnp.dtype) -> float:
    """The squared distance from a span below which a Gram matrix cannot tell a column from it."""
    return float(jnp.finfo(dtype).eps) ** 0.65


class Node(NamedTuple):
    """What a subset can become by adding free columns.

    Attributes:
        order: (columns,), the free ones first and the most useful leading.
        bounds: (columns,), the RSS with all of the free `order[j:]` added. No subset that skips
            `order[:j]` has less. It is infinite past the free columns.
        single, single_rss: the (1,) best column to add, and the RSS with it.
        pair, pair_rss: the (2,) best columns to add, and the RSS with them.
    """

    order: Tensor
    bounds: Tensor
    single: Tensor
    single_rss: Tensor
    pair: Tensor
    pair_rss: Tensor


class _Sweep(NamedTuple):
    """Gaussian elimination under way. Each update is applied a step late, to be done in place."""

    stale_gram: Array
    row: Array
    multipliers: Array
    cross: Array
    gains: Array

    def gram(self) -> Array:
        return self.stale_gram - self.row[:, None] * self.multipliers


def _project(gram: Array, cross: Array, pivots: Array, count: Array, allowed: Array) -> _Sweep:
    """Projects out `pivots[:count]` in turn, skipping dependent ones, and gives each one's gain.

    It is written out because jaxlib's batched Cholesky deadlocks when called from two threads.
    """

    def step(i: Array, sweep: _Sweep) -> _Sweep:
        gram = sweep.gram()
        j = pivots[i]
        usable = allowed[j] & (gram[j, j] > dependence_tolerance(gram.dtype))
        multipliers = jnp.where(usable, gram[j] / gram[j, j], 0)
        gain = jnp.where(usable, sweep.cross[j] ** 2 / gram[j, j], 0)
        cross = sweep.cross - sweep.cross[j] * multipliers
        return _Sweep(gram, gram[j], multipliers, cross, sweep.gains.at[i].set(gain))

    zeros = jnp.zeros_like(cross)
    return lax.fori_loop(0, count, step, _Sweep(gram, zeros, zeros, cross, zeros))


def _gain(cross: Array, norm2: Array, allowed: Array) -> Array:
    """(x'r)^2 / |x|^2: how far the RSS falls as a column enters, or -infinity where it cannot."""
    independent = norm2 > dependence_tolerance(norm2.dtype)
    return jnp.where(allowed & independent, cross**2 / norm2, -jnp.inf)


def _descending_order(gains: Array) -> Array:
    """A stable argsort of -gains. Ranking by comparison is faster than XLA's sort."""
    index = jnp.arange(len(gains), dtype=jnp.int32)
    wins_tie = (gains[:, None] == gains) & (index[:, None] < index)
    ahead = (gains[:, None] > gains) | wins_tie
    ranks = ahead.sum(axis=0, dtype=jnp.int32)
    return jnp.zeros_like(index).at[ranks].set(index)


def examine(
    gram: Array, cross: Array, members: Array, count: Array, free: Array, most_free: Array
) -> Node:
    """Examines the subset `members[:count]`.

    Args:
        gram, cross: X'X and X'y.
        members, count: (columns,) positions, and how many of them are in the subset.
        free: (columns,), whether each may be added.
        most_free: no less than the number that may, and shared by a vmapped batch.
    """
    columns = len(cross)
    sweep = _project(gram, cross, members, count, jnp.ones(columns, bool))
    gram = sweep.gram()
    cross = sweep.cross
    rss = 1 - sweep.gains.sum()
    norm2 = gram.diagonal()
    gains = _gain(cross, norm2, free)
    free = gains > -jnp.inf

    # Entry (i, j) is for column j once column i has entered.
    slopes = gram / norm2[:, None]
    both_free = free & free[:, None]
    second_gains = _gain(cross - slopes * cross[:, None], norm2 - slopes * gram, both_free)
    pair_gains = gains + second_gains.max(axis=1)
    first = jnp.argmax(pair_gains)

    # Projecting from the least useful column up gives the RSS of every tail of the order.
    order = _descending_order(gains)
    backwards = jnp.maximum(most_free - 1 - jnp.arange(columns), 0)
    tail_sweep = _project(gram, cross, order[backwards], most_free, free)
    tail_gains = jnp.cumsum(tail_sweep.gains)[backwards]
    return Node(
        order=order,
        bounds=jnp.where(free[order], rss - tail_gains, jnp.inf),
        single=order[:1],
        single_rss=rss - gains.max(),
        pair=jnp.stack([first, jnp.argmax(second_gains[first])]),
        pair_rss=rss - pair_gains[first],
    )
