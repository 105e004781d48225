"""Weights that vary with each row's predictions."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from jaxagg._arrays import Tensor, divide, namespace, put
from jaxagg.methods.auto import CrossFitted, cross_fit, shortlist_of, tuning_for
from jaxagg.methods.base import Fit, Method, Task, revisit
from jaxagg.mixing.corrections import Tuning
from jaxagg.mixing.panels import series_changes
from jaxagg.mixing.series import Series
from jaxagg.mixing.variation import fit_variation
from jaxagg.models import BySeries, Linear, Variation, Varying
from jaxagg.sources.base import Source, Units, usable
from jaxagg.sources.rows import Rows

MOST_COLUMNS = 64  # The best candidates, whose weights may vary.
REACH = 1.5  # A series' own weights may move a row this many times as far as any in fitting.


def _in_users_terms(variation: Variation, columns: Tensor, size: int, units: Units) -> Variation:
    """A variation of some columns in the source's units, for all candidates in y's."""
    xp = namespace(variation)

    def widened(values: Tensor) -> Tensor:
        return put(xp.zeros((*values.shape[:-1], size), values.dtype), (..., columns), values)

    return Variation(
        levels=variation.levels / units.scale + units.centre,
        sizes=widened(variation.sizes / units.scale),
        priors=widened(variation.priors * units.scale),
        noise=variation.noise,
        slopes=widened(variation.slopes),
        transfers=widened(variation.transfers),
        offsets=variation.offsets / units.scale,
    )


def _by_series(
    base: Linear, rows: Rows, fitted: CrossFitted, chosen: Tensor, columns: Tensor, series: Series
) -> BySeries:
    """With weights that vary for the `chosen` of the rows' columns, which are these `columns`."""
    xp = namespace(base)
    features = rows.deviations(fitted.model.weights, chosen)
    residuals = -rows.errors_of(fitted.model.weights)
    changes, added = series_changes(features, residuals, series, series.halves(*rows.times))
    changes *= usable(rows)[chosen] & (series.number > 1)
    zeros = xp.zeros((series.number, len(base.weights)), changes.dtype)
    changes = put(zeros, (..., columns), changes)
    # Each deviation is a candidate minus the blend, whose weights sum to 1.
    changes -= changes.sum(axis=1, keepdims=True) * divide(base.weights, base.weights.sum())
    seen = series.greatest(abs(added) / (rows.target.stretch * rows.units.scale))
    return BySeries(base, changes, REACH * seen.clip(0))


@jax.tree_util.register_static
@dataclass(frozen=True)
class Local(Method):
    """`Auto`, with weights that depend on how high a row's predictions are and how they differ.

    With `series` they depend on the series instead, and are shrunk to the pooled weights.
    Its result has `weights_at(predictions)` in place of `weights`.

    Args:
        guard: whether the blend clips wild candidates at `predict`.
        tuning: the constants of the constant blend.
        transfer: how far to step towards the convex weights of each region of the level.
        patience: the number of rows at which half of the variation is believed.
    """

    name: ClassVar[str] = "local"
    honours: ClassVar[frozenset[str]] = frozenset({"moments", "series"})
    splits_rows: ClassVar[bool] = True
    guard: bool = True
    tuning: Tuning = Tuning()
    transfer: float = 0.3
    patience: float = 20.0

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        xp = namespace(source.mean_squares)
        shortlist = shortlist_of(source)
        narrow = source.take(shortlist)
        fitted = cross_fit(narrow, shortlist, task.seed, tuning_for(task, self.tuning))
        base = Linear(shortlist.widen(fitted.model.weights), fitted.model.intercept)

        # A pool is no single candidate, so its weight stays constant.
        mean_squares = xp.where(shortlist.members > 1, xp.inf, narrow.mean_squares)
        chosen = xp.argsort(mean_squares, stable=True)[:MOST_COLUMNS]
        if task.series is not None:
            chosen = xp.sort(chosen)
            columns = shortlist.columns[chosen]
            model = _by_series(base, revisit(narrow), fitted, chosen, columns, task.series)
            return Fit(model, fitted.details)
        sample = fitted.summary.sample.compact()
        variation = fit_variation(
            errors=sample.errors[:, chosen].astype(sample.target.dtype),
            target=sample.target,
            residuals=-sample.errors_of(fitted.estimate.blend),
            weight=sample.weight,
            mean_squares=mean_squares[chosen],
            independent_rows=fitted.estimate.independent_rows,
            caution=self.tuning.caution,
            transfer=self.transfer,
            patience=self.patience,
        )
        columns = shortlist.columns[chosen]
        variation = _in_users_terms(variation, columns, len(base.weights), source.units)
        return Fit(Varying(base, variation), fitted.details)
