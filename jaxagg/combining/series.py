"""Many series in one blend: pooled weights, each series in units of its own error, and offsets."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, masked, masked_quantiles, namespace, when, where_set
from jaxagg.combining.scores import fitted_values
from jaxagg.losses import Loss, Squared
from jaxagg.mixing.key_effects import Keys
from jaxagg.mixing.objective import Objective, best_shift, is_unbounded, quadratic_model
from jaxagg.mixing.offsets import SHORT_SERIES, Offsets, fit_offsets
from jaxagg.mixing.series import Series
from jaxagg.models import (
    BySeries,
    Guard,
    Linear,
    Membership,
    Model,
    WithOffsets,
    core,
    needed,
    replace_layer,
)
from jaxagg.models.guarded import MARGIN
from jaxagg.models.offsets import row_traits
from jaxagg.sources.base import across_columns, usable
from jaxagg.sources.rows import Rows, Target


def in_own_units(source: Rows, series: Series) -> Rows:
    """The rows, each divided by its series' mean of the rows' median absolute error."""
    y, weight, _, _ = source.target
    xp = namespace(y)
    columns = where_set(usable(source))

    def median_errors(rows: slice, values: Tensor) -> Tensor:
        errors = source.filled(rows, values[:, columns]) - y[rows, None]
        return masked_quantiles(abs(errors), usable(source)[columns], 0.5)[:, 0]

    scales = series.mean(xp.concatenate(list(source.matrix.blocks(median_errors))))
    # A series that is forecast exactly says nothing, and must not get infinite weight.
    typical = xp.where(scales.any(), masked_quantiles(scales, scales > 0, 0.5)[0], 1)
    scales = xp.where(scales > 0, scales, typical)
    return source.retarget(Target.of(y, weight, 1 / scales[series.code]))


class _Calibrator(NamedTuple):
    """A `Calibrator` for one loss."""

    source: Rows
    series: Series
    loss: Loss

    def _problem(self, residuals: Tensor, scales: Tensor) -> tuple[Objective, Tensor]:
        pad = self.source.matrix.pad
        y = self.source.target.y
        counted = self.source.counted
        weight = self.series.share / self.series.share.sum()
        one = namespace(y).ones((), y.dtype)
        objective = Objective(self.loss, pad(masked(y / scales, counted, 0)), pad(weight), one)
        return objective, pad(masked(-residuals / scales, counted, 0))

    def constant(self, residuals: Tensor, scales: Tensor) -> Tensor:
        """The shift with the least loss."""
        shift, _ = best_shift(*self._problem(residuals, scales))
        return shift.astype(residuals.dtype)

    def working(self, residuals: Tensor, scales: Tensor) -> Tensor:
        """(rows,): the residuals of a step of Fisher scoring."""
        model = quadratic_model(*self._problem(residuals, scales))
        return model.residuals[: len(residuals)].astype(residuals.dtype)


def runs_away(source: Rows, loss: Loss, model: Model) -> Tensor:
    """Whether the loss would send offsets to infinity."""
    errors = source.matrix.pad(source.errors_of(core(model).weights))
    return is_unbounded(Objective.of(source, loss), errors)


def _membership(series: Series) -> Membership:
    """The fitted rows' series, as a model takes them."""
    return Membership(series.code, 0 * series.code - 1)


def with_offsets(model: Model, source: Rows, keys: Keys, loss: Loss) -> tuple[Model, Tensor]:
    """The model with offsets in place of its intercept, and its fitted values."""
    xp = namespace(source.target)
    series = keys.series
    linear = Linear.of(core(model).weights)
    model = replace_layer(model, Linear, lambda _: linear)
    columns = where_set(linear.uses)
    used = linear.take(columns)

    def traits_of(rows: slice, values: Tensor) -> Tensor:
        return row_traits(
            used, source.filled(rows, values[:, columns]).astype(linear.weights.dtype)
        )

    traits = xp.concatenate(list(source.matrix.blocks(traits_of)))
    calibrator = None if isinstance(loss, Squared) else _Calibrator(source, series, loss)
    halves = series.halves(*source.times)

    def offsets_of(model: Model) -> tuple[Offsets, Tensor]:
        values = fitted_values(model, source, _membership(series))
        residuals = masked(source.target.y - values, source.counted, 0)
        return fit_offsets(keys, residuals, traits, halves, calibrator), values

    found, values = offsets_of(linear if isinstance(model, BySeries) else model)
    if isinstance(model, BySeries):
        # New series get the pooled blend, and so its offsets.
        own, values = when(model.uses.any(), lambda: offsets_of(model), (found, values))
        found = found._replace(known=own.known)
    is_seen = (series.sizes > 0).astype(values.dtype)
    return WithOffsets(model, is_seen, *found), values + found.known[series.code]


def guard_each_series(guard: Guard, model: Model, source: Rows, series: Series) -> Guard:
    """The guard, with a centre and a reach on each series' own scale."""
    y = source.target.y
    xp = namespace(y)
    is_used = needed(model)
    columns = where_set(is_used)

    def spans_of(rows: slice, values: Tensor) -> Tensor:
        lowest, highest = across_columns(source.filled(rows, values[:, columns]), is_used[columns])
        return (highest - lowest).astype(y.dtype)

    spans = xp.concatenate(list(source.matrix.blocks(spans_of)))
    extent = xp.maximum(series.greatest(y) + series.greatest(-y), series.greatest(spans))
    # A short series has shown only part of its range, and a flat one none of it.
    reach = MARGIN * extent * (1 + divide(SHORT_SERIES, series.sizes))
    is_known = reach > 0
    centres = xp.where(is_known, series.mean(y), guard.centre)
    return guard._replace(
        series_centres=centres, series_reach=xp.where(is_known, reach, guard.reach.max())
    )
