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

from jaxagg._arrays import Tensor
from jaxagg._numerics import floats, standard_promotion

SLOPE_STEPS = 128
STEEPEST = 16
GAP = STEEPEST  # Heights between the bottom of the image and its top, where lines wrap round.
PRICE = 2**28
BARRED = 3 * PRICE


class Partition(NamedTuple):
    """For each column, the rows above the edge, and whether a trapezoid starts there."""

    heights: Array
    starts: Array
    cost: Array


def _slopes(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Rises and runs: k / q up to 1, then q / k up to 16, with either sign, for q `steps`."""
    steep_runs = np.arange(steps, (steps - 1) // STEEPEST, -1)
    rises = np.r_[np.arange(steps), np.full_like(steep_runs, steps)]
    runs = np.r_[np.full(steps, steps), steep_runs]
    both_signs = np.column_stack([rises, -rises]).ravel()[1:]  # The flattest first, to win ties.
    return both_signs.astype(np.int32), runs.repeat(2)[1:].astype(np.int32)


def line_offsets(column: Tensor, steps: int) -> Tensor:
    """(slopes,): round(slope * column), in whole numbers that cannot overflow."""
    rises, runs = _slopes(steps)
    whole_runs, rest = divmod(column, runs)
    return whole_runs * rises + (2 * rest * rises + runs) // (2 * runs)


class _Ending(NamedTuple):
    """The line on which the best partition up to a column ends, and what that column added."""

    added_cost: Array
    slope: Array
    intercept: Array


def _in_whole_units(costs: Array, penalty: Array) -> Array:
    """(columns, heights + GAP): each cost over its column's least, where a trapezoid costs PRICE.

    A height that costs more than two trapezoids is never used, since its column could have one of
    its own. Such heights are BARRED, and so is the gap.
    """
    excess = costs - costs.min(axis=0)
    # Any penalty above the cost of the best flat edge gives one trapezoid, and would waste digits.
    penalty = jnp.minimum(penalty, 2 * excess.sum(axis=1).min())
    relative = excess / jnp.maximum(penalty, jnp.finfo(costs.dtype).tiny)
    units = jnp.minimum(jnp.round(relative.astype(float) * PRICE), BARRED).astype(jnp.int32)
    return jnp.pad(units.T, [(0, 0), (0, GAP)], constant_values=BARRED)


def _advance(
    state: tuple[Array, Array], costs: Array, shifts: Array
) -> tuple[tuple[Array, Array], _Ending]:
    """Each line goes on, or starts a new trapezoid after the best partition if that is cheaper.

    The state is the (slopes, intercepts) cost of the best partition so far that ends on each line,
    and the least of those. Intercepts wrap round, through a gap that no line can cross.
    """
    totals, least = state
    twice = jnp.tile(costs, 2)
    met = jax.vmap(lambda shift: lax.dynamic_slice(twice, (shift,), costs.shape))(shifts)
    totals = jnp.minimum(totals - least, PRICE) + met
    slope = jnp.argmin(totals.min(axis=1))
    intercept = jnp.argmin(totals[slope])
    least = totals[slope, intercept]
    return (totals, least), _Ending(least, slope, intercept)


@partial(jax.jit, static_argnames="slope_steps")
@standard_promotion()
def best_partition(
    costs: ArrayLike, penalty: ArrayLike, *, slope_steps: int = SLOPE_STEPS
) -> Partition:
    """Minimises sum(costs[heights[x], x]) + penalty * trapezoids.

    The search is exact once the costs are rounded to multiples of penalty / 2^28.

    Args:
        costs: (rows + 1, columns): the cost of each column's edge lying below that many rows.
        penalty: for each trapezoid. Neighbours need not meet.
        slope_steps: how finely slopes are listed. The time grows in proportion.
    """
    costs, penalty = floats(costs, penalty)
    if costs.ndim != 2 or costs.size == 0:
        raise ValueError(f"costs must be (rows + 1, columns), not {costs.shape}.")
    units = _in_whole_units(costs, penalty)
    width, size = units.shape
    steps = min(width, slope_steps)
    columns = jnp.arange(width, dtype=jnp.int32)

    def advance(state: tuple[Array, Array], column: Array) -> tuple[tuple[Array, Array], _Ending]:
        return _advance(state, units[column], line_offsets(column, steps) % size)

    unstarted = jnp.full((len(line_offsets(0, steps)), size), PRICE, jnp.int32)
    _, endings = lax.scan(advance, (unstarted, jnp.int32(0)), columns)

    def retrace(
        state: tuple[Array, Array], column: Array
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        """Undoes a step of the line that is best at column `end`. Whole numbers undo exactly."""
        end, excess = state
        height = (endings.intercept[end] + line_offsets(column, steps)[endings.slope[end]]) % size
        excess += endings.added_cost[column] - units[column, height]
        is_start = excess == PRICE
        state = (jnp.where(is_start, column - 1, end), jnp.where(is_start, 0, excess))
        return state, (height, is_start)

    _, found = lax.scan(retrace, (columns[-1], jnp.int32(0)), columns, reverse=True)
    heights, starts = found
    return Partition(heights, starts, costs[heights, columns].sum() + penalty * starts.sum())
