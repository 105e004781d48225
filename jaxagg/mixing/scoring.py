"""Fits any least-squares estimator under another loss, by Fisher scoring.

Each round fits the estimator to the loss's quadratic model at the current blend, and moves towards
that fit as far as the model holds. So every round stays inside the loss's domain.
"""

from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import jax

from jaxagg._arrays import Tensor, loop, namespace, when
from jaxagg.mixing.objective import Objective, best_shift, mean_loss, quadratic_model, trusted_step
from jaxagg.mixing.solvers import working_source
from jaxagg.sources.rows import Rows

MAX_ROUNDS = 20
SETTLED = 0.1  # A step this small, relative to the residuals, was within the model's reach.
RETREATS = 8  # How many points are tried on the way back to the start.

Notes = TypeVar("Notes")


class Point(NamedTuple):
    """A blend, and its padded errors in the source's units."""

    weights: Tensor
    intercept: Tensor  # In the stretched y's own units.
    errors: Tensor

    def towards(self, other: "Point", share: Tensor) -> "Point":
        """The blend that is this share of the way to another."""
        return jax.tree.map(lambda a, b: a + share.astype(a.dtype) * (b - a), self, other)


class _Round(NamedTuple, Generic[Notes]):
    point: Point
    notes: Notes
    is_settled: Tensor
    number: Tensor


def _point(source: Rows, weights: Tensor, intercept: Tensor) -> Point:
    centre, scale, _ = source.units
    surplus = weights.sum() - 1
    errors = source.errors_of(weights) + surplus * source.target.centred
    errors += (surplus * centre + intercept) * scale
    return Point(weights, intercept, source.matrix.pad(errors))


def _no_worse_than(objective: Objective, point: Point, start: Point, limit: Tensor) -> Point:
    """The point nearest to this one, on the way to `start`, whose loss is within the limit."""
    xp = namespace(point)
    shares = xp.arange(1, RETREATS + 1, dtype=point.errors.dtype) / RETREATS
    errors = point.errors[:, None] + shares * (start.errors - point.errors)[:, None]
    is_enough = (mean_loss(objective, errors) <= limit) | (shares == 1)
    return point.towards(start, shares[is_enough.argmax()])


def fisher_scoring(
    fit: Callable[[Rows], tuple[Tensor, Tensor, Notes]],
    source: Rows,
    objective: Objective,
    start: Point,
    no_notes: Notes,
    limit: Tensor,
) -> tuple[Point, Notes]:
    """The estimator's fixed point, with the loss's own best intercept, and its last notes.

    Args:
        fit: gives the weights, the intercept and any notes for a least-squares problem.
        start: a blend whose loss is within `limit`. `fit` never sees its intercept.
        limit: the result's loss is no higher, even if the loss is not convex.
    """
    xp = namespace(start)
    scale = source.units.scale

    def step(state: _Round[Notes]) -> _Round[Notes]:
        errors = state.point.errors
        model = quadratic_model(objective, errors)
        weights, intercept, notes = fit(
            working_source(source, model, errors - start.intercept * scale)
        )
        proposal = _point(source, weights, intercept + start.intercept)
        change = proposal.errors - errors
        length = trusted_step(objective, model, errors, change)
        is_small = model.weight @ change**2 <= SETTLED**2 * (model.weight @ model.residuals**2)
        point = when(length > 0, lambda: state.point.towards(proposal, length), state.point)
        return _Round(point, notes, is_small | (length == 0), state.number + 1)

    first = _Round(start, no_notes, xp.asarray(False), 0)
    end = loop(lambda state: ~state.is_settled & (state.number < MAX_ROUNDS), step, first)
    shift, loss = best_shift(objective, end.point.errors)
    point = Point(end.point.weights, end.point.intercept + shift / scale, end.point.errors + shift)
    point = when(loss > limit, lambda: _no_worse_than(objective, point, start, limit), point)
    return point, end.notes
