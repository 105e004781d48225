"""Projected gradient steps on the simplex, for blends of too many candidates to pivot on.

Step lengths alternate between Barzilai and Borwein's two, which copes with the few large
eigenvalues that shared errors cause. Each step needs one gradient, and no Gram matrix.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import dot
from jaxagg.mixing.simplex import Solution, optimality_gap

MAX_STEPS = 2000


class Descent(NamedTuple):
    """The last point, the `trial` whose gradient is wanted next, and the best point so far."""

    weights: Array
    gradient: Array
    trial: Array
    metric: Array
    short_steps: Array
    best: Solution


def _project(point: Array, metric: Array) -> Array:
    """The nearest point of the simplex in the norm sum(x^2 / metric), which optax lacks."""

    def shift(active: Array) -> Array:
        return metric * ((point * active).sum() - 1) / (metric * active).sum()

    def narrow(sets: tuple[Array, Array]) -> tuple[Array, Array]:
        return sets[0] & (point > shift(sets[0])), sets[0]

    active, _ = lax.while_loop(
        lambda sets: (sets[0] != sets[1]).any(), narrow, narrow((metric > 0, metric > 0))
    )
    weights = jnp.where(active, point - shift(active), 0)
    return weights / weights.sum()


def _trial(weights: Array, gradient: Array, metric: Array, length: Array) -> Array:
    return _project(weights - length * metric * (gradient - dot(weights, gradient)), metric)


def start_descent(solution: Solution, gradient: Array, losses: Array) -> Descent:
    """Starts from a feasible point. Unusable columns have infinite `losses`."""
    distance = losses - 2 * gradient + solution.loss
    metric = 1 / jnp.maximum(distance, 1e-3 * solution.loss + jnp.finfo(losses.dtype).tiny ** 0.5)
    ones = jnp.ones(3, losses.dtype)
    trial = _trial(solution.weights, gradient, metric, ones[0])
    return Descent(solution.weights, gradient, trial, metric, ones, solution)


def descend(state: Descent, gradient: Array, losses: Array, eps: float) -> Descent:
    """One step, given the gradient at `state.trial`, which has relative precision `eps`."""
    weights, metric = state.trial, state.metric
    step = weights - state.weights
    moved = metric * (step != 0)
    change = gradient - state.gradient
    change -= dot(change, moved) / moved.sum()
    curvature = dot(step, change)
    long = jnp.where(step != 0, step**2 / metric, 0).sum() / curvature
    short = jnp.where(curvature > 0, curvature / dot(change**2, moved), state.short_steps.min())
    shorts = jnp.append(state.short_steps[1:], short)
    length = jnp.where((curvature > 0) & (short > long / 2), long, shorts.min())

    loss = dot(weights, gradient)
    gap = optimality_gap(weights, gradient, metric > 0)
    converged = gap <= 1e-6 * loss + 16 * eps * jnp.sqrt(jnp.abs(loss)) * jnp.sqrt(losses.min())
    better = ~state.best.converged & (converged | (loss < state.best.loss))
    found = Solution(weights, loss, gap, converged)
    best = Solution(*(jnp.where(better, *pair) for pair in zip(found, state.best, strict=True)))
    return Descent(
        weights, gradient, _trial(weights, gradient, metric, length), metric, shorts, best
    )
