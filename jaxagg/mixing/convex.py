"""Least squares on the simplex for any number of candidates, by working sets.

Few candidates have weight at the optimum. So solve exactly on a few columns, check every gradient
in one pass over the data, and repeat. If the support outgrows the set, finish by projected
gradient steps. Gradients here are `errors.T @ errors @ weights / rows`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, divide, loop, namespace, put, room_for
from jaxagg._numerics import regression_inputs, standard_promotion
from jaxagg.mixing.descent import descend
from jaxagg.mixing.implicit import follow_optimum, least_squares_gradient
from jaxagg.mixing.simplex import Solution, gain, least_mean_square, optimality_gap
from jaxagg.sources.base import NARROW, Moments, usable
from jaxagg.sources.rows import Rows

MAX_ROUNDS = 50
LARGEST_SET = 512


class _Round(NamedTuple):
    solution: Solution
    gradient: Tensor
    ranking: Tensor  # The next working set is the head of this.
    size: Tensor  # The least that it should have.
    contenders: Tensor  # How many candidates have weight, or would gain some.
    number: Tensor


def support_first(weights: Tensor, promise: Tensor, is_usable: Tensor) -> Tensor:
    """The candidates in order: those with weight, the largest first, and then by `promise`."""
    xp = namespace(weights)
    return xp.lexsort((-promise, xp.where(is_usable, -weights, 1)))


def _ranking(source: Moments, solution: Solution, gradient: Tensor) -> Tensor:
    """The support, then the others by how far a step towards each would lower the loss."""
    slope = solution.loss - gradient
    curvature = source.mean_squares - 2 * gradient + solution.loss
    promise = namespace(slope).where(slope > 0, gain(slope, curvature), slope)
    return support_first(solution.weights, promise, usable(source))


def has_room(weights: Tensor, size: int) -> Tensor:
    """Whether the support leaves room for newcomers in a working set of this size."""
    return (weights > 0).sum() < size - size // 8


def _certify(source: Moments, weights: Tensor, gradient: Tensor, solved: Tensor) -> Solution:
    """Judges weights that are optimal among the `solved` candidates."""
    xp = namespace(weights)
    eps = float(np.finfo(source.dtype).eps)
    best = source.mean_squares.min()
    loss = xp.maximum(weights @ gradient, 0)
    gap = optimality_gap(weights, gradient, usable(source))
    # Any gap that shows within the solved columns is rounding.
    rounding = optimality_gap(weights, gradient, usable(source) & solved)
    allowance = max(2 * eps, 1e-10) * xp.sqrt(loss) * xp.sqrt(best)
    converged = (gap <= 2 * rounding + allowance) | (loss <= eps * best)
    return Solution(weights, loss, gap, converged)


def _screen(source: Moments, few: int) -> _Round:
    """Solves on working sets, until the weights are optimal, their support is too large, or `few`
    contenders are left.
    """
    xp = namespace(source.mean_squares)
    zeros = xp.zeros_like(source.mean_squares)

    def unfinished(state: _Round) -> Tensor:
        can_go_on = has_room(state.solution.weights, LARGEST_SET) & (state.number < MAX_ROUNDS)
        return ~state.solution.converged & can_go_on & (state.contenders > few)

    def step(state: _Round) -> _Round:
        columns = state.ranking[: room_for(state.size, LARGEST_SET)]
        inside = least_mean_square(source.gram(columns), usable(source)[columns])
        weights = put(zeros, columns, inside.weights)
        solved = put(zeros, columns, 1) > 0
        gradient = source.gram_times(weights)
        solution = _certify(source, weights, gradient, solved)

        held = (weights > 0).sum()
        helpful = ((gradient < solution.loss) & ~solved).sum()
        size = xp.maximum(held + xp.minimum(helpful + held // 8, held * 3 // 2), NARROW)
        ranking = _ranking(source, solution, gradient)
        return _Round(solution, gradient, ranking, size, held + helpful, state.number + 1)

    nothing = Solution(zeros, zeros[0], zeros[0], xp.asarray(False))
    by_own_loss = xp.argsort(source.mean_squares, stable=True)
    start = _Round(nothing, zeros, by_own_loss, xp.asarray(NARROW), xp.asarray(len(zeros)), 0)
    return loop(unfinished, step, start)


def solve_convex(source: Moments, few: int = 0) -> tuple[Solution, Tensor]:
    """The optimum in the source's units, and for a wide source a ranking of the candidates.

    It stops short once all that have weight or would gain some are among the first `few` of those.
    """
    everyone = namespace(source.mean_squares).arange(len(source.mean_squares))
    if len(everyone) <= NARROW:
        return least_mean_square(source.gram(everyone), usable(source)), everyone
    screened = _screen(source, few)
    is_enough = screened.solution.converged | (screened.contenders <= few)
    start = screened.solution._replace(converged=is_enough)
    solution, gradient = descend(source, start, screened.gradient)
    return solution, _ranking(source, solution, gradient)


@jax.jit
@standard_promotion()
def convex_weights(predictions: ArrayLike, y: ArrayLike) -> Solution:
    """Minimises `mean((predictions @ w - y) ** 2)` over w >= 0 with sum(w) = 1.

    `jax.grad` differentiates the optimum, not the solver's steps.

    Args:
        predictions: (rows, candidates).
        y: (rows,).

    >>> predictions = jnp.array([[0.0, 4.0], [1.0, 5.0]])
    >>> print(convex_weights(predictions, jnp.array([1.0, 2.0])).weights.round(4))
    [0.75 0.25]
    """
    predictions, y = regression_inputs(predictions, y)
    with jax.default_matmul_precision("highest"):
        source = Rows.of_arrays(*lax.stop_gradient((predictions, y)))
        solution, _ = solve_convex(source)
        data = (predictions, y, source.target.weight)
        weights = follow_optimum(least_squares_gradient, solution.weights, data)
        loss = jnp.mean(((predictions - y[:, None]) @ weights) ** 2)
    gap = divide(solution.gap, source.units.scale**2)
    return Solution(weights, loss, gap, solution.converged & jnp.isfinite(loss))
