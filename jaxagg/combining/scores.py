"""The loss of a finished model on the rows that it was fitted to."""

import numpy as np

from jaxagg._arrays import Tensor, masked, namespace, take_item, when, where_set
from jaxagg.losses import Log, Loss, Score, Squared
from jaxagg.mixing.objective import Objective, mean_loss
from jaxagg.models import (
    GapFilled,
    Guarded,
    Membership,
    Model,
    Trimmed,
    core,
    find,
    needed,
    replace_layer,
)
from jaxagg.sources.base import Source
from jaxagg.sources.chances import Chances, as_scored, by_candidate
from jaxagg.sources.rows import Rows


def fitted_values(model: Model, source: Rows, series: Membership | None) -> Tensor:
    """What `predict` gives for the source's rows. Those that are left out may get anything."""
    xp = namespace(source.target)
    # The guard clips no fitted row, and the source fills the gaps.
    bare = replace_layer(model, GapFilled, lambda layer: layer.model)
    bare = replace_layer(bare, Guarded, lambda layer: layer.model)
    matrix = source.whole if isinstance(source, Chances) else source.matrix
    columns = where_set(needed(model))
    narrow = bare.take(columns)

    def of_block(rows: slice, values: Tensor) -> Tensor:
        values = by_candidate(values, len(source.mean_squares))[:, columns]
        values = values.reshape(len(values), -1)
        if not find(model, Trimmed):
            values = source.filled(rows, values)
        values = masked(values.astype(source.target.y.dtype), source.counted[rows, None], 0.5)
        own_series = take_item(series, rows)
        return narrow(values, own_series)

    growth = 8 if isinstance(source, Chances) else 1  # Both classes, in float64, several times.
    return confined(xp.concatenate(list(matrix.blocks(of_block, growth))), model)


def class_losses(loss: Loss, chances: Tensor, label: Tensor) -> Tensor:
    """(rows,): the log loss or the Brier score of (rows, classes) chances."""
    xp = namespace(chances)
    occurred = label[:, None] == xp.arange(chances.shape[1])
    if isinstance(loss, Log):
        return -xp.log((chances * occurred).sum(axis=1))
    return ((chances - occurred) ** 2).sum(axis=1) / (1 + (chances.shape[1] == 2))


def loss_of(values: Tensor, source: Rows, loss: Loss) -> Tensor:
    """The mean loss of fitted values."""
    y, weight, _, units = source.target
    if isinstance(loss, Score):
        return loss.value(source.outcomes, as_scored(values) if values.ndim > 1 else values, weight)
    if isinstance(source, Chances):
        return weight @ class_losses(loss, values, source.label)
    errors = masked(values - y, source.counted, 0) * units.scale
    if isinstance(loss, Squared):
        return weight @ errors**2 / units.scale / units.scale
    return mean_loss(Objective.of(source, loss), source.matrix.pad(errors))


def own_loss(model: Model, source: Source, loss: Loss, known: Tensor | None) -> Tensor:
    """The model's mean loss. `known` is that of its linear part, if its method found that.

    A stream cannot be read again, so without `known` its loss is NaN.
    """
    xp = namespace(source.mean_squares)
    if not isinstance(source, Rows):
        return xp.asarray(np.nan if known is None else known)

    def measured() -> Tensor:
        return loss_of(fitted_values(model, source, None), source, loss)

    if known is None:
        return measured()
    known = known.astype(source.target.y.dtype)
    guarded = find(model, Guarded)
    if guarded is None:
        return known
    weights, intercept = core(model)
    stays_positive = (weights >= 0).all() & (intercept >= 0) & (guarded.guard.high == np.inf)
    return when((guarded.guard.low == 0) & ~stays_positive, measured, known)


def confined(values: Tensor, model: Model) -> Tensor:
    """Fitted values, kept to the natural range that the model's guard knows of."""
    guarded = find(model, Guarded)
    return values if guarded is None else values.clip(guarded.guard.low, guarded.guard.high)
