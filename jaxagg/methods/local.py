"""Weights that vary with each row's predictions."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from jaxagg._arrays import Tensor, divide, namespace, put
from jaxagg.methods.auto import CrossFitted, cross_fit, shortlist_of, tuning_for
from jaxagg.methods.base import Fit, Method, Task, revisit
from jaxagg.mixing.directions import Tuning
from jaxagg.mixing.panels import series_changes
from jaxagg.mixing.series import Series
from jaxagg.mixing.variation import fit_variation
from jaxagg.models import BySeries, Linear, Variation, Varying
from jaxagg.sources.base import Source, Units, usable
from jaxagg.sources.rows import Rows

MOST_COLUMNS = 64  # The best candidates, whose weights may vary.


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


def _changes_by_series(rows: Rows, fitted: CrossFitted, chosen: Tensor, series: Series) -> Tensor:
    """(series, chosen): the coefficients of each candidate's deviation from the pooled blend."""
    features = rows.deviations(fitted.model.weights, chosen)
    residuals = -rows.errors_of(fitted.model.weights)
    changes = series_changes(features, residuals, series, series.halves(*rows.times))
    return changes * (usable(rows)[chosen] & (series.number > 1))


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
            changes = _changes_by_series(revisit(narrow), fitted, chosen, task.series)
            widened = put(
                xp.zeros((len(changes), len(base.weights)), changes.dtype),
                (..., shortlist.columns[chosen]),
                changes,
            )
            # Each deviation is a candidate minus the blend, whose weights sum to 1.
            widened -= widened.sum(axis=1, keepdims=True) * divide(base.weights, base.weights.sum())
            return Fit(BySeries(base, widened), fitted.details)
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
