"""The best partition of an image's columns into trapezoids, by dynamic programming.

A trapezoid covers adjacent columns, down to the digital line c + round(slope * column), where c
is a whole number. Its lines are few enough to follow all at once, a column at a time.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion

SLOPE_STEPS = 128
STEEPEST = 16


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
    gentle = np.arange(steps) / steps
    steep = steps / np.arange(steps, (steps - 1) // STEEPEST, -1)
    rising = np.concatenate([gentle, steep])
    slopes = np.column_stack([rising, -rising]).ravel()[1:]  # The flattest first, to win ties.
    return np.floor(np.outer(np.arange(width), slopes) + 0.5).astype(np.int32)


class _Lines(NamedTuple):
    """For each (slope, intercept), the best partition so far that ends on that line.

    Intercepts are taken modulo the heights: a line that leaves the image starts afresh on its
    far side.
    """

    excess: Array  # Its cost, less that of the best of all.
    start: Array  # The column where its last trapezoid starts.


class _Column(NamedTuple):
    """What the sweep meets in one column."""

    number: Array
    costs: Array  # (heights,).
    offsets: Array  # (slopes,).
    rises: Array  # (slopes,): the change in the offsets since the column before.


class _Ending(NamedTuple):
    """The last trapezoid of the best partition up to a column, and what that column added."""

    added_cost: Array
    slope: Array
    intercept: Array
    start: Array


def _advance(lines: _Lines, column: _Column, penalty: Array) -> tuple[_Lines, _Ending]:
    """Each line goes on, or starts a new trapezoid after the best partition if that is cheaper."""
    size = len(column.costs)
    shifts = column.offsets % size
    shifted = jnp.arange(size, dtype=jnp.int32) + shifts[:, None]
    height = jnp.where(shifted < size, shifted, shifted - size)
    earlier_height = height - column.rises[:, None]
    continues = (lines.excess <= penalty) & (earlier_height >= 0) & (earlier_height < size)

    twice = jnp.tile(column.costs, 2)
    met_costs = jax.vmap(lambda shift: lax.dynamic_slice(twice, (shift,), (size,)))(shifts)
    total = jnp.where(continues, lines.excess, penalty) + met_costs
    start = jnp.where(continues, lines.start, column.number)

    slope = jnp.argmin(total.min(axis=1))
    intercept = jnp.argmin(total[slope])
    least = total[slope, intercept]
    return _Lines(total - least, start), _Ending(least, slope, intercept, start[slope, intercept])


@jax.jit
@standard_promotion()
def best_partition(costs: ArrayLike, penalty: ArrayLike) -> Partition:
    """Minimises sum(costs[heights[x], x]) + penalty * trapezoids, exactly.

    Args:
        costs: (rows + 1, columns): the cost of each column's edge lying below that many rows.
        penalty: for each trapezoid. Neighbours need not meet.
    """
    costs, penalty = floats(costs, penalty)
    if costs.ndim != 2 or costs.size == 0:
        raise ValueError(f"costs must be (rows + 1, columns), not {costs.shape}.")
    size, width = costs.shape
    offsets = jnp.asarray(line_offsets(width))
    numbers = jnp.arange(width, dtype=jnp.int32)
    columns = _Column(numbers, costs.T, offsets, rises=jnp.diff(offsets, axis=0, prepend=0))
    shape = (offsets.shape[1], size)
    unstarted = _Lines(jnp.full(shape, jnp.inf, costs.dtype), jnp.zeros(shape, jnp.int32))
    _, endings = lax.scan(partial(_advance, penalty=penalty), unstarted, columns)

    def retrace(end: Array, number: Array) -> tuple[Array, tuple[Array, Array]]:
        """Reads a column off the trapezoid that ends at column `end`."""
        height = (endings.intercept[end] + offsets[number, endings.slope[end]]) % size
        is_start = endings.start[end] == number
        return jnp.where(is_start, number - 1, end), (height, is_start)

    _, found = lax.scan(retrace, numbers[-1], numbers, reverse=True)
    heights, starts = found
    return Partition(heights, starts, endings.added_cost.sum())
