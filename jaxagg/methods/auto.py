"""The default: constant weights that are aggressive only where the evidence is strong."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax
import numpy as np

from jaxagg.methods import crossfit
from jaxagg.methods.convex import limit_models, linearised, shortlist
from jaxagg.methods.guard import Guard, fit_guard
from jaxagg.methods.problem import Fit, Problem
from jaxagg.methods.summary import Summary


class Workings(NamedTuple):
    """What `Auto` found on a problem's shortlisted `columns`, in the summary's units."""

    columns: np.ndarray
    summary: Summary
    mixed: crossfit.Mixed


def work(problem: Problem, allowed: np.ndarray | None = None) -> Workings:
    """Screens the columns of a least-squares problem, or takes those `allowed`, and mixes."""
    columns = shortlist(problem, allowed)
    summary = problem.summary(columns)
    usable = np.take_along_axis(problem.usable if allowed is None else allowed, columns, 1)
    ordered, clustered = problem.splitting.time is not None, problem.splitting.is_clustered
    design = crossfit.Design(ordered, clustered, not problem.options.series, allowed is None)
    return Workings(columns, summary, crossfit.mix(summary, usable, design))


def as_fit(problem: Problem, workings: Workings) -> Fit:
    """The weights and intercept in the user's columns and units."""
    columns, _, mixed = workings
    weights = np.zeros(problem.losses.shape)
    np.put_along_axis(weights, columns, mixed.blend[:, :-2], 1)
    intercept = mixed.blend[:, -1] / problem.scale - mixed.blend[:, -2] * problem.centre
    return Fit(
        weights, intercept, {"calibration": mixed.calibration, "correction": mixed.correction}
    )


def guard_for(problem: Problem, summary: Summary, columns: np.ndarray, used: np.ndarray) -> Guard:
    """Each problem's guard, from the summary's sample of rows."""

    def one(i: int) -> Guard:
        features = summary.features[i, summary.weight[i] > 0] / problem.scale[i]
        y = features[:, -2] + problem.centre[i]
        values = features[:, :-2] + y[:, None]
        guard = fit_guard(values, y, used[i, columns[i]], problem.losses[i, columns[i]])
        limits = np.full(used.shape[1], np.nan)
        limits[columns[i]] = guard.limits
        return guard._replace(limits=limits)

    return jax.tree.map(lambda *x: np.stack(x), *map(one, range(len(used))))


@dataclass(frozen=True)
class Auto:
    """Cautious convex weights, plus as much of two linear corrections as cross-fitting supports.

    `details` has the steps taken, from 0 to 1: "calibration" refits the slope, the intercept and
    the weights already in use, and "correction" gives every candidate a weight of either sign.

    Args:
        guard: whether the blend clips wild candidates at `predict`.
    """

    name: ClassVar[str] = "auto"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "max_models", "series", "batches"})
    guard: bool = True

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        allowed, details = None, {}
        if problem.options.max_models:
            subset = limit_models(problem)
            allowed, details = subset.weights > 0, dict(subset.details)
        squares, shift = linearised(problem, allowed, shifted=not problem.options.series)
        workings = work(squares, allowed)
        fit = as_fit(squares, workings)
        seen = squares.original or squares
        summary = workings.summary if seen is squares else seen.summary(workings.columns)
        guard = guard_for(seen, summary, workings.columns, fit.weights != 0) if self.guard else None
        return Fit(fit.weights, fit.intercept + shift, {**fit.details, **details}, guard=guard)
