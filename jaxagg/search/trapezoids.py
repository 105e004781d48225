"""The best partition of an image's columns into trapezoids, by dynamic programming.

A trapezoid covers adjacent columns, down to the digital line c + round(slope * column), where c
is a whole number. Its lines are few enough to follow all at once, a column at a time.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats

SLOPE_STEPS, STEEPEST = 128, 16


class Partition(NamedTuple):
    """For each column, the rows above the edge, and whether a trapezoid starts there."""

    heights: Array
    starts: Array
    cost: Array


def line_offsets(width: int) -> np.ndarray:
    """(width, slopes): round(slope * column), for slopes k / q up to 1, then q / k up to 16.

    q is the width, or 128 if that is less.
    """
    steps = min(width, SLOPE_STEPS)
    rising = np.r_[np.arange(steps) / steps, steps / np.arange(steps, (steps - 1) // STEEPEST, -1)]
    slopes = np.column_stack([rising, -rising]).ravel()[1:]  # The flattest first, to win ties.
    return np.floor(np.outer(np.arange(width), slopes) + 0.5).astype(np.int32)


@jax.jit
def best_partition(costs: ArrayLike, penalty: ArrayLike) -> Partition:
    """Minimises sum(costs[heights[x], x]) + penalty * trapezoids, exactly.

    Args:
        costs: (rows + 1, columns): the cost of each column's edge lying below that many rows.
        penalty: for each trapezoid. Neighbours need not meet.
    """
    costs, penalty = floats(costs, penalty)
    if costs.ndim != 2 or not costs.size:
        raise ValueError(f"costs must be (rows + 1, columns), not {costs.shape}.")
    (size, width), offsets = costs.shape, jnp.asarray(line_offsets(costs.shape[1]))
    # Lines are indexed by c modulo `size`. One that leaves the image starts afresh on its far side.
    intercepts = jnp.arange(size, dtype=jnp.int32)

    def advance(state: tuple[Array, Array], data: tuple[Array, ...]) -> Any:
        (excess, since), (column, cost, offset, rise) = state, data
        shifted = intercepts + (offset % size)[:, None]
        height = jnp.where(shifted < size, shifted, shifted - size)
        earlier = height - rise[:, None]
        continues = (excess <= penalty) & (earlier >= 0) & (earlier < size)
        twice = jnp.tile(cost, 2)
        met = jax.vmap(lambda start: lax.dynamic_slice(twice, (start,), (size,)))(offset % size)
        total, since = (
            jnp.where(continues, excess, penalty) + met,
            jnp.where(continues, since, column),
        )
        slope = jnp.argmin(total.min(axis=1))
        line = slope, jnp.argmin(total[slope])
        return (total - total[line], since), (total[line], *line, since[line])

    fresh = jnp.full((offsets.shape[1], size), jnp.inf, costs.dtype)
    columns, rises = jnp.arange(width, dtype=jnp.int32), jnp.diff(offsets, axis=0, prepend=0)
    found: Any = lax.scan(
        advance, (fresh, jnp.zeros(fresh.shape, jnp.int32)), (columns, costs.T, offsets, rises)
    )

    steps, slope, intercept, since = found[1]

    def retrace(end: Array, column: Array) -> Any:
        height, starts = (intercept[end] + offsets[column, slope[end]]) % size, since[end] == column
        return jnp.where(starts, column - 1, end), (height, starts)

    found = lax.scan(retrace, columns[-1], columns, reverse=True)
    heights, starts = found[1]
    return Partition(heights, starts, steps.sum())
