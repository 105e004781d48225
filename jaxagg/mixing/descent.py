"""Projected gradient steps on the simplex, for blends of too many candidates to pivot on.

Step lengths alternate between Barzilai and Borwein's two, which copes with the few large
eigenvalues that shared errors cause. Each step needs one pass, and no Gram matrix.
"""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, loop, namespace, select
from jaxagg.mixing.simplex import Solution, optimality_gap
from jaxagg.sources.base import Moments

MAX_STEPS = 2000
RELATIVE_GAP = 1e-6


class _Descent(NamedTuple):
    weights: Tensor
    gradient: Tensor
    length: Tensor  # Of the next step.
    short_lengths: Tensor  # The last few.
    best: Solution
    best_gradient: Tensor
    steps: Tensor


def _project(point: Tensor, metric: Tensor) -> Tensor:
    """The nearest point of the simplex in the norm sum(x^2 / metric), which optax lacks."""

    def shifted(active: Tensor) -> Tensor:
        return point - metric * ((point * active).sum() - 1) / (metric * active).sum()

    def has_negatives(active: Tensor) -> Tensor:
        return (active & (shifted(active) <= 0)).any()

    active = loop(has_negatives, lambda active: active & (shifted(active) > 0), metric > 0)
    weights = namespace(point).where(active, shifted(active), 0)
    return weights / weights.sum()


def _next_lengths(
    step: Tensor, gradient_change: Tensor, metric: Tensor, short_lengths: Tensor
) -> tuple[Tensor, Tensor]:
    """The long length where the two nearly agree, and else the least of the recent short ones."""
    xp = namespace(step)
    moved = metric * (step != 0)
    change = gradient_change - gradient_change @ moved / moved.sum()
    curvature = step @ change
    long = xp.where(step != 0, step**2 / metric, 0).sum() / curvature
    short = xp.where(curvature > 0, curvature / (change**2 @ moved), short_lengths.min())
    short_lengths = xp.append(short_lengths[1:], short)
    agree = (curvature > 0) & (short > long / 2)
    return xp.where(agree, long, short_lengths.min()), short_lengths


def descend(source: Moments, start: Solution, gradient: Tensor) -> tuple[Solution, Tensor]:
    """The optimum and its gradient, from feasible weights and theirs."""
    xp = namespace(gradient)
    distance = source.mean_squares - 2 * gradient + start.loss
    metric = 1 / xp.maximum(distance, 1e-3 * start.loss + np.finfo(gradient.dtype).tiny ** 0.5)
    rounding = 16 * float(np.finfo(source.dtype).eps) * xp.sqrt(source.mean_squares.min())

    def unfinished(state: _Descent) -> Tensor:
        return ~state.best.converged & (state.steps < MAX_STEPS)

    def step(state: _Descent) -> _Descent:
        slope = state.gradient - state.weights @ state.gradient
        weights = _project(state.weights - state.length * metric * slope, metric)
        gradient = source.gram_times(weights)
        lengths = _next_lengths(
            weights - state.weights, gradient - state.gradient, metric, state.short_lengths
        )
        loss = weights @ gradient
        gap = optimality_gap(weights, gradient, metric > 0)
        converged = gap <= RELATIVE_GAP * loss + rounding * xp.sqrt(xp.abs(loss))
        found = (Solution(weights, loss, gap, converged), gradient)
        best = select(
            converged | (loss < state.best.loss), found, (state.best, state.best_gradient)
        )
        return _Descent(weights, gradient, *lengths, *best, state.steps + 1)

    ones = xp.ones(3, gradient.dtype)
    end = loop(
        unfinished, step, _Descent(start.weights, gradient, ones[0], ones, start, gradient, 0)
    )
    return end.best, end.best_gradient
