"""Convex weights under any loss: Newton steps on the simplex, as the smoothing window closes."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._arrays import compiled, select
from jaxagg._numerics import contract, dot
from jaxagg.mixing.convex import has_room, support_first
from jaxagg.mixing.objective import WIDE_WINDOW, Objective, line_minimum
from jaxagg.mixing.simplex import optimality_gap, solve_simplex

LAST_WINDOW = 1e-4  # Relative to the mean absolute error.
MAX_STEPS = 300
WORKING_SET = 256


class Minimum(NamedTuple):
    """Weights on the simplex, and the constant that is added to their blend."""

    weights: Array
    shift: Array
    errors: Array  # Of the blend plus the shift.
    loss: Array
    gap: Array  # Of the smoothed loss.
    ranking: Array  # The support, then the most promising other candidates.


class _Descent(NamedTuple):
    point: Minimum
    window: Array
    steps: Array


def _newton_step(
    state: _Descent, errors: Array, objective: Objective, usable: Array, shifted: Array
) -> _Descent:
    """Minimises the smoothed loss's quadratic model, and moves towards that as far as it pays."""
    point = state.point
    dtype = point.errors.dtype
    window = state.window * objective.spread(point.errors)
    slope, curvature = objective.damped(point.errors, window)
    total = curvature.sum() + jnp.finfo(dtype).tiny
    share = (curvature / total).astype(errors.dtype)

    # The best shift is known for any weights, so it is taken out of the model.
    shift_alone = -(shifted * slope.sum()) / total
    gradient = dot((slope + shift_alone * curvature).astype(errors.dtype), errors).astype(dtype)
    ranking = support_first(point.weights, -gradient, usable)
    columns = ranking[:WORKING_SET]
    apart = errors[:, columns] - (point.errors - point.shift).astype(errors.dtype)[:, None]
    means = shifted * dot(share, apart)
    scaled = (apart - means) * jnp.sqrt(share)[:, None]
    linear = (gradient[columns] - dot(point.weights, gradient)) / total
    model = solve_simplex(contract(scaled, scaled, 0, 0).astype(dtype), linear, usable[columns])

    target = jnp.zeros_like(point.weights).at[columns].set(model.weights)
    shift = shift_alone - dot(model.weights, means)
    change = dot(apart, model.weights.astype(errors.dtype)) + shift
    length = line_minimum(lambda at: objective.smoothed(at, window)[0], point.errors, change, 16)
    moved = point.errors + length * change
    following = Minimum(
        weights=point.weights + length * (target - point.weights),
        shift=point.shift + length * shift,
        errors=moved,
        loss=objective.value(moved),
        gap=optimality_gap(point.weights, gradient / 2, usable),
        ranking=ranking,
    )
    is_inside = jnp.isfinite(following.loss)
    progress = -length * dot(slope, change)
    is_settled = ~(is_inside & (progress > 0.003 * window * jnp.abs(slope).sum()))
    window = jnp.where(is_settled, 0.3, 1) * state.window
    return _Descent(select(is_inside, following, point), window, state.steps + 1)


@compiled
def minimise(
    errors: Array, objective: Objective, losses: Array, usable: Array, shifted: Array
) -> tuple[Minimum, Array]:
    """The least loss on the simplex, plus a free shift if `shifted`, and whether it was reached.

    It starts from the best of the candidates' own `losses`, and never ends above that, even if the
    loss is not convex.
    """
    dtype = objective.y.dtype
    best = jnp.argmin(jnp.where(usable, losses, jnp.inf))
    zero = jnp.zeros((), dtype)
    vertex = Minimum(
        weights=(jnp.arange(len(losses)) == best).astype(dtype),
        shift=zero,
        errors=errors[:, best].astype(dtype),
        loss=objective.value(errors[:, best].astype(dtype)),
        gap=zero,
        ranking=jnp.arange(len(losses)),
    )
    end = lax.while_loop(
        lambda state: (state.window > LAST_WINDOW) & (state.steps < MAX_STEPS),
        lambda state: _newton_step(state, errors, objective, usable, shifted),
        _Descent(vertex, zero + WIDE_WINDOW, jnp.int32(0)),
    )
    converged = (end.steps < MAX_STEPS) & has_room(end.point.weights, WORKING_SET)
    vertex = vertex._replace(
        gap=end.point.gap, ranking=support_first(vertex.weights, -losses, usable)
    )
    return select(end.point.loss <= vertex.loss, end.point, vertex), converged
