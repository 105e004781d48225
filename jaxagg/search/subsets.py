"""Steps of a search over subsets of unit-norm columns, for a response of unit norm."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import contract, dot

LIKELY = 64


def _dependent(dtype: jnp.dtype) -> float:
    """A column with less than this squared norm outside a subset's span is within it."""
    return float(jnp.finfo(dtype).eps) ** 0.65


def _gain(cross: Array, norm2: Array, allowed: Array | bool) -> Array:
    """How far the RSS falls as a column enters, or -infinity where it cannot."""
    return jnp.where(allowed & (norm2 > _dependent(norm2.dtype)), cross**2 / norm2, -jnp.inf)


class Node(NamedTuple):
    """What a subset can become by adding free columns."""

    order: Array  # The free columns first, the most useful leading.
    bounds: Any  # The RSS with all of `order[j:]` added: no subset that skips the rest is lower.
    rss: Array  # (2,): the least with one more column, and with two.
    additions: Array  # (3,): that column, then that pair.


def _project(
    gram: Array, cross: Array, pivots: Array, count: Array, allowed: Array
) -> tuple[Array, Array, Array]:
    """Projects out `pivots[:count]` in turn, skipping dependent ones, and gives each one's gain.

    It is written out because jaxlib's batched Cholesky deadlocks when called from two threads.
    """

    def step(i: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
        stale, row, factor, cross, gains = state
        gram, j = stale - row[:, None] * factor, pivots[i]  # Applied late, so that it is in place.
        usable = allowed[j] & (gram[j, j] > _dependent(gram.dtype))
        factor = jnp.where(usable, gram[j] / gram[j, j], 0)
        gains = gains.at[i].set(jnp.where(usable, cross[j] ** 2 / gram[j, j], 0))
        return gram, gram[j], factor, cross - cross[j] * factor, gains

    zeros = jnp.zeros_like(cross)
    stale, row, factor, cross, gains = lax.fori_loop(
        0, count, step, (gram, zeros, zeros, cross, zeros)
    )
    return stale - row[:, None] * factor, cross, gains


def examine(
    gram: Array, cross: Array, members: Array, count: Array, free: Array, most_free: Array
) -> Node:
    """Examines the subset `members[:count]`, given the columns' Gram matrix and cross products."""
    size = len(cross)
    left, cross, explained = _project(gram, cross, members, count, jnp.ones(size, bool))
    rss, norm2 = 1 - explained.sum(), left.diagonal()
    gains = _gain(cross, norm2, free)
    free, slope = gains > -jnp.inf, left / norm2[:, None]
    seconds = _gain(cross - slope * cross[:, None], norm2 - slope * left, free & free[:, None])
    pairs = gains + seconds.max(axis=1)
    first = jnp.argmax(pairs)

    # Projecting from the least useful column up gives the RSS of every tail of the order.
    index = jnp.arange(size, dtype=jnp.int32)  # Ranking by comparison is faster than XLA's sort.
    ahead = (gains[:, None] > gains) | (gains[:, None] == gains) & (index[:, None] < index)
    order = jnp.zeros_like(index).at[ahead.sum(axis=0, dtype=jnp.int32)].set(index)
    turns = jnp.maximum(most_free - 1 - jnp.arange(size), 0)
    tails = jnp.cumsum(_project(left, cross, order[turns], most_free, free)[2])[turns]
    return Node(
        order,
        jnp.where(free[order], rss - tails, jnp.inf),
        rss - jnp.stack([gains.max(), pairs[first]]),
        jnp.stack([jnp.argmax(gains), first, jnp.argmax(seconds[first])]),
    )


class Moves(NamedTuple):
    """The RSS of a subset, and of the best subset one step away by each kind of step."""

    rss: Array
    added: Array
    add: Array  # The column.
    dropped: Array
    drop: Array  # The slot.
    swapped: Array
    swap: Array  # The slot, and the column that takes it.
    likely: Array  # The columns that would help most, whose Gram rows may soon be wanted.


def best_moves(rows: Array, cross: Array, members: Array, present: Array) -> Moves:
    """Tries every addition, removal and swap, given the members' (slots, columns) Gram rows."""
    rows = jnp.where(present[:, None], rows, 0)
    block = jnp.where(present, rows[:, members], 0) + jnp.diag(~present)
    factor = jnp.linalg.cholesky(block)
    root = lax.linalg.triangular_solve(
        factor, jnp.eye(len(block), dtype=rows.dtype), left_side=True, lower=True
    )
    scores, coordinates = dot(root, jnp.where(present, cross[members], 0)), dot(root, rows)
    rss, left = 1 - dot(scores, scores), cross - dot(scores, coordinates)
    norm2 = 1 - (coordinates**2).sum(axis=0)
    outside = jnp.ones(len(cross), bool).at[members].min(~present)
    gains = _gain(left, norm2, outside)
    # Row i of `dual` is the unit direction that only member i contributes.
    dual = root / jnp.linalg.norm(root, axis=0)
    own, freed = dot(scores, dual), contract(dual, coordinates, 0, 0)
    losses = jnp.where(present, own**2, jnp.inf)
    regained = _gain(left + own[:, None] * freed, norm2 + freed**2, outside)
    changes = losses - jnp.where(present, regained.max(axis=1), 0)
    slot = jnp.argmin(changes)
    return Moves(
        rss,
        rss - gains.max(),
        jnp.argmax(gains),
        rss + losses.min(),
        jnp.argmin(losses),
        rss + changes[slot],
        jnp.stack([slot, jnp.argmax(regained[slot])]),
        lax.top_k(gains.astype(jnp.float32), min(LIKELY, len(cross)))[1],
    )
