"""Convex and greedy weights under any loss.

The loss is averaged over a window about each error, which gives a kinked loss a curvature. Newton
steps on the simplex follow the optimum as the window closes.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import contract, dot, ratio
from jaxagg.mixing.convex import WORKING_SET
from jaxagg.mixing.greedy import GreedyPath, best_prefix, closed
from jaxagg.mixing.simplex import optimality_gap, solve_simplex

FIRST_WINDOW, LAST_WINDOW = 0.3, 1e-4  # Relative to the mean absolute error.
MAX_STEPS = 300


class Objective(NamedTuple):
    """The weighted mean of `loss.of_errors(errors * unit, y)`. Row weights sum to 1."""

    loss: Any
    y: Array
    weight: Array
    unit: Array

    def rows(self, errors: Array) -> Array:
        """The weighted loss of each row of (rows,) or (rows, candidates) errors."""
        y, weight = (x.reshape(-1, *[1] * (errors.ndim - 1)) for x in (self.y, self.weight))
        values = self.loss.of_errors(errors * self.unit.astype(errors.dtype), y)
        return jnp.where(weight > 0, values * weight.astype(values.dtype), 0)

    def value(self, errors: Array) -> Array:
        """The mean loss, or infinity where it is undefined."""
        total = self.rows(errors).sum(axis=0)
        return jnp.where(jnp.isnan(total), jnp.inf, total)

    def smoothed(self, errors: Array, window: Array) -> tuple[Array, Array]:
        """Each row's slope and curvature, averaged over `errors +- window`."""
        (low, low_slope), (high, high_slope), (_, slope) = (
            jax.jvp(self.rows, (errors + shift,), (jnp.ones_like(errors),))
            for shift in (-window, window, 0)
        )
        defined = jnp.isfinite(high - low)  # The window may leave the loss's domain.
        curvature = jnp.where(defined, jnp.maximum(high_slope - low_slope, 0), 0) / (2 * window)
        return jnp.where(defined, (high - low) / (2 * window), slope), curvature

    def spread(self, errors: Array) -> Array:
        """The mean absolute error, kept from 0."""
        return dot(self.weight, jnp.abs(errors)) + jnp.finfo(errors.dtype).eps


class Descended(NamedTuple):
    """Weights on the simplex, and the errors of their blend plus `shift`."""

    weights: Array
    shift: Array
    errors: Array
    loss: Array
    gap: Array  # Of the smoothed loss.
    window: Array
    steps: Array


def _step_length(objective: Objective, errors: Array, change: Array, window: Array) -> Array:
    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = (bounds[0] + bounds[1]) / 2
        falling = dot(objective.smoothed(errors + middle * change, window)[0], change) < 0
        return jnp.where(falling, middle, bounds[0]), jnp.where(falling, bounds[1], middle)

    low, high = lax.fori_loop(0, 16, halve, (0 * window, 0 * window + 1))
    return jnp.where(high == 1, 1, low)


def minimise(errors: Array, objective: Objective, losses: Array, shifted: Array) -> Descended:
    """The least loss on the simplex, plus a free shift if `shifted`.

    `losses` are the candidates' own, and infinite for those that must get no weight.
    """
    usable, dtype = jnp.isfinite(losses), objective.y.dtype

    def step(state: Descended) -> Descended:
        spread = objective.spread(state.errors)
        window = state.window * spread
        slope, curvature = objective.smoothed(state.errors, window)
        # A little of the majoriser's curvature keeps the model bounded where the loss is linear.
        curvature += 0.02 * jnp.abs(slope) / (jnp.abs(state.errors) + spread)
        total = curvature.sum() + jnp.finfo(dtype).tiny
        alone = -shifted.astype(dtype) * slope.sum() / total
        gradient = dot((slope + alone * curvature).astype(errors.dtype), errors).astype(dtype)
        score = jnp.where(
            state.weights > 0, jnp.inf, jnp.where(usable, -gradient / total, -jnp.inf)
        )
        columns = lax.top_k(score.astype(jnp.float32), min(WORKING_SET, len(losses)))[1]
        apart = errors[:, columns] - (state.errors - state.shift).astype(errors.dtype)[:, None]
        means = shifted * dot((curvature / total).astype(errors.dtype), apart)
        scaled = (apart - means) * jnp.sqrt(curvature / total).astype(errors.dtype)[:, None]
        linear = (gradient[columns] - dot(state.weights, gradient)) / total
        model = solve_simplex(contract(scaled, scaled, 0, 0).astype(dtype), linear, usable[columns])
        target = jnp.zeros_like(state.weights).at[columns].set(model.weights)
        shift = alone - dot(model.weights, means)
        change = dot(apart, model.weights.astype(errors.dtype)) + shift
        length = _step_length(objective, state.errors, change, window)
        weights, moved = (
            state.weights + length * (target - state.weights),
            state.errors + length * change,
        )
        progress = -length * dot(slope, change)
        settled = ~(progress > 0.003 * state.window * spread * jnp.abs(slope).sum())
        gap = optimality_gap(state.weights, gradient / 2, usable)
        return Descended(
            weights,
            state.shift + length * shift,
            moved,
            objective.value(moved),
            gap,
            jnp.where(settled, 0.3, 1) * state.window,
            state.steps + 1,
        )

    best, zero = jnp.argmin(losses), jnp.zeros((), dtype)
    weights = (jnp.arange(len(losses)) == best).astype(dtype)
    start = Descended(
        weights, zero, errors[:, best].astype(dtype), zero, zero, zero + FIRST_WINDOW, jnp.int32(0)
    )
    return lax.while_loop(lambda s: (s.window > LAST_WINDOW) & (s.steps < MAX_STEPS), step, start)


def working_residuals(objective: Objective, errors: Array) -> Array:
    """Residuals whose least-squares fit is one Newton step on the loss from these errors."""
    slope, curvature = objective.smoothed(errors, FIRST_WINDOW * objective.spread(errors))
    return -ratio(ratio(slope, objective.weight), curvature.sum())


def select(
    errors: Array, objective: Objective, losses: Array, most: Array, rounds: int
) -> GreedyPath:
    """Greedy selection of at most `most` distinct candidates."""

    def step(state: tuple[Array, Array], count: Array) -> tuple[tuple[Array, Array], tuple]:
        total, taken = state
        trial = objective.value((total[:, None] + errors) / count)
        pick = jnp.argmin(jnp.where(jnp.isfinite(losses) & ~closed(taken, most), trial, jnp.inf))
        return (total + errors[:, pick], taken.at[pick].set(True)), (pick, trial[pick])

    start = jnp.zeros_like(errors[:, 0]), jnp.zeros(len(losses), bool)
    _, (picks, path) = lax.scan(step, start, jnp.arange(1, rounds + 1, dtype=errors.dtype))
    return best_prefix(picks, path.astype(losses.dtype), len(losses))
