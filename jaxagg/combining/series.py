"""Many series in one blend: pooled weights, each series in units of its own error, and offsets."""

from functools import partial

from jaxagg._arrays import Tensor, divide, masked, masked_quantiles, namespace, where_set
from jaxagg.losses import Loss, Squared
from jaxagg.mixing.objective import Objective, best_shift, is_unbounded
from jaxagg.mixing.offsets import SHORT_SERIES, Series, fit_offsets
from jaxagg.models import Guard, Linear, Model, WithOffsets, core, needed, replace_layer
from jaxagg.models.guarded import MARGIN
from jaxagg.models.offsets import row_traits
from jaxagg.sources.base import usable
from jaxagg.sources.rows import Rows, Target
from jaxagg.sources.splits import Timed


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


def _best_constant(
    source: Rows, series: Series, loss: Loss, residuals: Tensor, scales: Tensor
) -> Tensor:
    pad = source.matrix.pad
    y = source.target.y
    counted = source.counted
    weight = series.share / series.share.sum()
    objective = Objective(
        loss, pad(masked(y / scales, counted, 0)), pad(weight), namespace(y).ones((), y.dtype)
    )
    shift, _ = best_shift(objective, pad(masked(-residuals / scales, counted, 0)))
    return shift.astype(y.dtype)


def runs_away(source: Rows, loss: Loss, model: Model) -> Tensor:
    """Whether the loss would send offsets to infinity."""
    errors = source.matrix.pad(source.errors_of(core(model).weights))
    return is_unbounded(Objective.of(source, loss), errors)


def with_offsets(model: Model, source: Rows, series: Series, loss: Loss) -> Model:
    """The model with offsets in place of its intercept."""
    xp = namespace(source.target)
    linear = Linear.of(core(model).weights)
    columns = where_set(linear.uses)
    used = linear.take(columns)

    def traits_of(rows: slice, values: Tensor) -> Tensor:
        return row_traits(
            used, source.filled(rows, values[:, columns]).astype(linear.weights.dtype)
        )

    traits = xp.concatenate(list(source.matrix.blocks(traits_of)))
    residuals = -source.errors_of(linear.weights) / source.units.scale
    if series.number == 1:  # Only then may the weights sum to other than 1.
        residuals += (1 - linear.weights.sum()) * source.target.y
    time = source.splits.time if isinstance(source.splits, Timed) else xp.arange(len(residuals))
    best_constant = None
    if not isinstance(loss, Squared):
        best_constant = partial(_best_constant, source, series, loss)
    found = fit_offsets(series, residuals, traits, time.astype(residuals.dtype), best_constant)
    is_seen = (series.sizes > 0).astype(residuals.dtype)
    return replace_layer(model, Linear, lambda _: WithOffsets(linear, is_seen, *found))


def guard_each_series(guard: Guard, model: Model, source: Rows, series: Series) -> Guard:
    """The guard, with a centre and a reach on each series' own scale."""
    y = source.target.y
    xp = namespace(y)
    is_used = needed(model)
    columns = where_set(is_used)

    def spans_of(rows: slice, values: Tensor) -> Tensor:
        values = source.filled(rows, values[:, columns])
        highest = masked(values, is_used[columns], -xp.inf).max(axis=1)
        return (highest - masked(values, is_used[columns], xp.inf).min(axis=1)).astype(y.dtype)

    spans = xp.concatenate(list(source.matrix.blocks(spans_of)))
    extent = xp.maximum(series.greatest(y) + series.greatest(-y), series.greatest(spans))
    # A short series has shown only part of its range, and a flat one none of it.
    reach = MARGIN * extent * (1 + divide(SHORT_SERIES, series.sizes))
    is_known = reach > 0
    centres = xp.where(is_known, series.mean(y), guard.centre)
    return guard._replace(
        series_centres=centres, series_reach=xp.where(is_known, reach, guard.reach.max())
    )
