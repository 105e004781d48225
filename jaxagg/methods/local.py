"""Weights that vary with each row's predictions."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from jaxagg._arrays import Tensor, namespace, put
from jaxagg.methods.auto import cross_fit, shortlist_of
from jaxagg.methods.base import Fit, Method, Task
from jaxagg.mixing.directions import Tuning
from jaxagg.mixing.variation import fit_variation
from jaxagg.models import Linear, Variation, Varying
from jaxagg.sources.base import Source, Units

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


@jax.tree_util.register_static
@dataclass(frozen=True)
class Local(Method):
    """`Auto`, with weights that depend on how high a row's predictions are and how they differ.

    Its result has `weights_at(predictions)` in place of `weights`.

    Args:
        guard: whether the blend clips wild candidates at `predict`.
        tuning: the constants of the constant blend.
        transfer: how far to step towards the convex weights of each region of the level.
        patience: the number of rows at which half of the variation is believed.
    """

    name: ClassVar[str] = "local"
    honours: ClassVar[frozenset[str]] = frozenset({"moments"})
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
        fitted = cross_fit(narrow, shortlist, task.seed, self.tuning)
        base = Linear(shortlist.widen(fitted.model.weights), fitted.model.intercept)

        # A pool is no single candidate, so its weight stays constant.
        mean_squares = xp.where(shortlist.members > 1, xp.inf, narrow.mean_squares)
        chosen = xp.argsort(mean_squares, stable=True)[:MOST_COLUMNS]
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
