"""Fits a request to one vetted problem. It is an array program, for the host or for a device."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, map_items, masked, masked_quantiles, namespace
from jaxagg._host import warn
from jaxagg._numerics import NORMAL_MEDIAN
from jaxagg.combining.findings import Findings, Reporter
from jaxagg.combining.gaps import share_silent_weight
from jaxagg.combining.inputs import Arrays
from jaxagg.combining.request import Request
from jaxagg.combining.scores import confined, loss_of, own_loss
from jaxagg.combining.series import guard_each_series, in_own_units, runs_away, with_offsets
from jaxagg.combining.vetting import Vetted
from jaxagg.losses import Huber, Loss, Metric, Pinball, Squared
from jaxagg.methods.auto import UNBOUNDED
from jaxagg.methods.base import Fit, Notice, Task, revisit
from jaxagg.mixing.key_effects import Keys
from jaxagg.mixing.series import Series
from jaxagg.models import GapFilled, Guard, Guarded, Linear, Model, Pooled, Trimmed, needed
from jaxagg.sources.base import Source, usable
from jaxagg.sources.chances import Chances, as_scored
from jaxagg.sources.rows import Rows
from jaxagg.sources.splits import scramble
from jaxagg.sources.summary import SAMPLE_ROWS, draw_rows

HUBER_WIDTH = 1.345  # In sds. It is 95% efficient for normal errors.
UNDEFINED = "The loss is NaN or infinite for every candidate."


class Outcome(NamedTuple):
    """A finished fit. Several levels, or a batch, add a leading axis to every array."""

    model: Model
    losses: Tensor  # (candidates,): NaN for those that were left out, or leave the loss's domain.
    score: Tensor  # The model's own. These two are in the metric that the loss reports.
    details: Mapping[str, Tensor]
    notices: Mapping[Notice, Tensor]


def _oriented(metric: Metric, rows: Rows) -> Metric:
    """Perfect predictions are compared with the same ones, shuffled."""
    xp = namespace(rows.target)
    y = rows.outcomes
    weight = rows.target.weight
    perfect = y.astype(weight.dtype)
    if isinstance(rows, Chances):
        occurred = (y[:, None] == xp.arange(rows.classes)).astype(weight.dtype)
        perfect = as_scored(0.99 * occurred + 0.01 / rows.classes)  # A log of 0 is undefined.
    shuffled = perfect[xp.argsort(scramble(xp.arange(len(y)), np.uint32(0)))]
    return metric.oriented(*(metric.measure(y, found, weight) for found in (perfect, shuffled)))


def settle_loss(loss: Loss, source: Source) -> Loss:
    """Fills in what a loss leaves to the data: a metric's direction, or Huber's width."""
    if isinstance(loss, Metric) and loss.greater_is_better is None:
        return _oriented(loss, revisit(source))
    if isinstance(loss, Huber) and loss.delta is None:
        return _with_default_width(revisit(source))
    return loss


def _with_default_width(rows: Rows) -> Huber:
    """From the best candidate's errors."""
    xp = namespace(rows.target)
    best = xp.arange(len(rows.mean_squares)) == rows.mean_squares.argmin()
    sampled, is_real = draw_rows(rows.counted, SAMPLE_ROWS)
    errors = rows.errors_of(best.astype(rows.mean_squares.dtype))[sampled]
    sd = masked_quantiles(abs(errors), is_real, 0.5)[0] / NORMAL_MEDIAN
    sd = xp.where(sd > 0, sd, xp.sqrt(rows.mean_squares.min() + 1e-20))
    return Huber.unchecked(HUBER_WIDTH * sd / rows.units.scale)


def mean_losses(loss: Loss, source: Source) -> Tensor:
    """(candidates,): each one's mean loss in y's units, or infinity."""
    if isinstance(loss, Squared):
        return source.mean_squares / source.units.scale / source.units.scale
    losses = revisit(source).mean_losses(loss)
    return masked(losses, usable(source) & namespace(losses).isfinite(losses), np.inf)


def _task(source: Source, request: Request, loss: Loss, series: Series | None = None) -> Task:
    loss = settle_loss(loss, source)
    losses = mean_losses(loss, source)
    return Task(loss, losses, request.seed, request.max_models, series)


def _finish(model: Model, vetted: Vetted, request: Request, series: Series | None) -> Model:
    """Wraps a model in its guard, and in what fills its gaps."""
    if isinstance(vetted.source, Chances):
        return Pooled(model) if isinstance(model, Linear) else model
    if request.method.guard:
        ranges = vetted.source.ranges(needed(model))
        guard = Guard.fit(model, vetted.source.units.centre, *ranges)
        if series is not None:
            guard = guard_each_series(guard, model, revisit(vetted.source), series)
        model = Guarded(model, guard)
    if vetted.merit is not None:
        model = GapFilled(model, vetted.merit)
    return model


class _Pooled(NamedTuple):
    """The rows of several series, each in units of its own error."""

    source: Rows
    keys: Keys


def _with_silent_shared(model: Model, vetted: Vetted) -> Model:
    if vetted.merit is None or isinstance(model, Trimmed):
        return model
    return share_silent_weight(model, vetted.is_silent, vetted.merit)


def _fit_pooled(
    vetted: Vetted, request: Request, judge: Loss, loss: Loss, pooled: _Pooled
) -> tuple[Fit, Tensor]:
    """The finished model of several series, and what `judge` makes of it in y's own units."""
    rows = revisit(vetted.source)
    series = pooled.keys.series
    task = _task(pooled.source, request, loss, series)
    fit = request.method.fit(pooled.source, task)
    model = _with_silent_shared(fit.model, vetted)
    notices = fit.notices
    if not task.is_squared and UNBOUNDED not in notices:
        notices = {**notices, UNBOUNDED: runs_away(pooled.source, task.loss, model)}
    model, values = with_offsets(model, rows, pooled.keys, task.loss)
    model = _finish(model, vetted, request, series)
    return Fit(model, fit.details, notices), loss_of(confined(values, model), rows, judge)


def _fit(vetted: Vetted, request: Request, loss: Loss, pooled: _Pooled | None) -> Outcome:
    own = _task(vetted.source, request, loss)
    if pooled is None:
        fit = request.method.fit(vetted.source, own)
        model = _finish(_with_silent_shared(fit.model, vetted), vetted, request, None)
        score = own_loss(model, vetted.source, own.loss, fit.loss)
    else:
        fit, score = _fit_pooled(vetted, request, own.loss, loss, pooled)
        model = fit.model
    _, details, notices, _ = fit

    is_defined = own.losses < np.inf
    if not own.is_squared:
        notices = {Notice(f"{UNDEFINED} {loss.domain}", True): ~is_defined.any(), **notices}
    reported = own.loss.reported
    if "path" in details:
        details = {**details, "path": reported(details["path"])}
    losses = reported(masked(own.losses, is_defined, np.nan))
    return Outcome(model, losses, reported(score), details, {**notices, **vetted.notices})


def fit_vetted(vetted: Vetted, request: Request, arrays: Arrays | None = None) -> Outcome:
    """Fits a problem, at each of its levels. `arrays` has any series and levels."""
    if arrays is None:
        return _fit(vetted, request, request.loss, None)
    pooled = None
    if arrays.series is not None:
        rows = revisit(vetted.source)
        series = Series.weighted(arrays.series, rows.target.weight, arrays.series_count)
        pooled = _Pooled(
            in_own_units(rows, series), Keys.of(series, arrays.series_keys, arrays.key_count)
        )
    if arrays.levels is None:
        return _fit(vetted, request, request.loss, pooled)

    def at_level(level: Tensor) -> Outcome:
        return _fit(vetted, request, Pinball.unchecked(level), pooled)

    if arrays.levels.ndim == 0:
        return at_level(arrays.levels)
    return map_items(at_level, arrays.levels)


def report(outcome: Outcome, findings: Findings, reporter: Reporter, quiet: bool = False) -> None:
    """Raises what a concrete fit found fatal, and unless `quiet` warns of the rest."""
    applying = [notice for notice, applies in outcome.notices.items() if applies.any()]
    if fatal := [notice.message for notice in applying if notice.is_fatal]:
        raise ValueError(min(fatal, key=lambda message: not message.startswith(UNDEFINED)))
    if quiet:
        return
    reporter.warn(findings)
    reporter.warn_of(
        np.isnan(outcome.losses) & ~findings.is_excluded,
        "the loss is NaN or infinite in some row. Only blends that avoid that give it weight.",
    )
    for notice in applying:
        warn(notice.message)
