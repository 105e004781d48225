"""The default: constant weights that are aggressive only where the evidence is strong."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import jax

from jaxagg._arrays import Tensor, namespace
from jaxagg.methods.base import ORDINARY, Fit, Method, Notice, Task, revisit
from jaxagg.methods.convex import SHORT, fit_limited
from jaxagg.methods.pooling import fit_recalibrated
from jaxagg.mixing import crossfit
from jaxagg.mixing.convex import solve_convex, support_first
from jaxagg.mixing.corrections import Tuning, mean_product
from jaxagg.mixing.objective import is_unbounded
from jaxagg.mixing.scoring import Point, fisher_scoring
from jaxagg.mixing.solvers import LossSolver
from jaxagg.models import Linear
from jaxagg.sources.base import NARROW, Shortlist, Source, usable
from jaxagg.sources.chances import Chances
from jaxagg.sources.summary import ERRORS, ONE, TARGET, Summary

UNBOUNDED = Notice(
    "The loss keeps falling as predictions move away from y, so no intercept minimises it. "
    "Check its sign, and that it has a lower bound.",
    is_fatal=True,
)


class CrossFitted(NamedTuple):
    """What cross-fitting found on a shortlist, and the summary that it was found from."""

    model: Linear  # Of the shortlist's columns.
    estimate: crossfit.Estimate
    summary: Summary

    @property
    def details(self) -> dict[str, Tensor]:
        """The steps that were taken."""
        return {"calibration": self.estimate.calibration, "correction": self.estimate.correction}


def tuning_for(task: Task, tuning: Tuning) -> Tuning:
    """A slope turns about y's mean, and series do not share one."""
    return tuning._replace(slope=tuning.slope and not task.several_series)


def shortlist_of(source: Source) -> Shortlist:
    """All candidates if they are few, and else the convex blend's and the most promising."""
    xp = namespace(source.mean_squares)
    if len(source.mean_squares) <= NARROW:
        return Shortlist.of(xp.zeros_like(source.mean_squares), xp.arange(len(source.mean_squares)))
    solution, ranking = solve_convex(source, few=NARROW)
    return Shortlist.of(solution.weights, ranking)


def cross_fit(narrow: Source, shortlist: Shortlist, seed: Tensor, tuning: Tuning) -> CrossFitted:
    """Cross-fits the least-squares problem of a shortlist's columns."""
    summary = narrow.summary(seed)
    estimate = crossfit.mix(summary, usable(narrow), shortlist.members, tuning)
    centre, scale, _ = narrow.units
    intercept = estimate.blend[ONE] / scale - estimate.blend[TARGET] * centre
    return CrossFitted(Linear(estimate.blend[ERRORS], intercept), estimate, summary)


def _fit_squared(source: Source, shortlist: Shortlist, task: Task, tuning: Tuning) -> Fit:
    fitted = cross_fit(source.take(shortlist), shortlist, task.seed, tuning)
    model = Linear(shortlist.widen(fitted.model.weights), fitted.model.intercept)
    blend = fitted.estimate.blend
    mean_square = mean_product(fitted.summary.mean_products, blend, blend).clip(0)
    return Fit(model, fitted.details, loss=mean_square / source.units.scale / source.units.scale)


def _fit_other_loss(source: Source, task: Task, tuning: Tuning) -> Fit:
    """Starts from the loss's convex optimum with an intercept."""
    rows = revisit(source)
    xp = namespace(task.losses)
    solver = LossSolver.of(rows, task.loss, task.losses)
    runs_away = is_unbounded(solver.objective, solver.errors[:, task.losses.argmin()])
    optimum, converged = solver.minimise(usable(source), shifted=~runs_away)
    shortlist = Shortlist.of(optimum.weights, optimum.ranking)

    def fit(working: Source) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        fitted = cross_fit(working, shortlist, task.seed, tuning)
        return fitted.model.weights, fitted.model.intercept, fitted.details

    start = Point(
        shortlist.narrow(optimum.weights), optimum.shift / rows.units.scale, optimum.errors
    )
    no_steps = dict.fromkeys(["calibration", "correction"], xp.zeros_like(optimum.shift))
    best = xp.maximum(task.losses.min(), optimum.loss)
    point, details = fisher_scoring(
        fit, rows.take(shortlist), solver.objective, start, no_steps, best
    )
    model = Linear(shortlist.widen(point.weights), point.intercept)
    return Fit(model, details, {SHORT: ~converged, UNBOUNDED: runs_away})


def _fit_unlimited(source: Source, task: Task, tuning: Tuning) -> Fit:
    if task.is_squared:
        return _fit_squared(source, shortlist_of(source), task, tuning)
    return _fit_other_loss(source, task, tuning)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Auto(Method):
    """Cautious convex weights, plus as much of two linear corrections as cross-fitting supports.

    `details` has the steps taken, from 0 to 1: "calibration" refits the slope, the intercept and
    the weights already in use, and "correction" gives every candidate a weight of either sign.
    For the chances of classes it takes the same two steps from their linear pool, on the log scale.

    Args:
        guard: whether the blend clips wild candidates at `predict`.
        tuning: the estimator's constants.
    """

    name: ClassVar[str] = "auto"
    honours: ClassVar[frozenset[str]] = ORDINARY
    splits_rows: ClassVar[bool] = True
    guard: bool = True
    tuning: Tuning = Tuning()

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        if isinstance(source, Chances):
            return fit_recalibrated(source, task, self.tuning.caution / 2)
        tuning = tuning_for(task, self.tuning)
        if task.max_models is None:
            return _fit_unlimited(source, task, tuning)
        return self._fit_limited(source, task, tuning)

    def _fit_limited(self, source: Source, task: Task, tuning: Tuning) -> Fit:
        """Calibrates the best small convex blend. The limit is caution enough."""
        limited = fit_limited(source, task)
        if len(task.losses) <= (task.max_models or 0):
            fit = _fit_unlimited(source, task, tuning)
            return fit._replace(details={**fit.details, "path": limited.path})
        source = source.exclude(limited.weights == 0)
        tuning = tuning._replace(caution=0.0, blunders=0.0, restored=0.0)
        if task.is_squared:
            ranking = support_first(limited.weights, -source.mean_squares, usable(source))
            fit = _fit_squared(source, Shortlist.of(limited.weights, ranking), task, tuning)
        else:
            fit = _fit_other_loss(source, task, tuning)
        return fit._replace(details={**fit.details, "path": limited.path})
