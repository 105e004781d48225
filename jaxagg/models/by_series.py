"""Weights that differ from series to series."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, masked, namespace
from jaxagg.models.base import Membership, Model, needed
from jaxagg.models.linear import core, ignoring_unused


class BySeries(NamedTuple):
    """A pooled blend, and how each series' weights depart from it. A new series' do not."""

    model: Model
    changes: Tensor  # (series, candidates). Each row sums to 0.

    @property
    def uses(self) -> Tensor:
        """(..., candidates): those whose weight changes."""
        return self.changes.any(axis=-2)

    def row_changes(self, series: Membership) -> Tensor:
        """(..., rows, candidates)."""
        return masked(self.changes[..., series.code, :], series.code[:, None] >= 0, 0)

    def row_weights(self, predictions: Tensor, series: Membership | None) -> Tensor:
        """(..., rows, candidates)."""
        assert series is not None
        return core(self.model).weights[..., None, :] + self.row_changes(series)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows). The changes multiply deviations from the blend, which keeps their digits."""
        assert series is not None
        pooled = self.model(predictions, series)
        deviations = ignoring_unused(predictions, needed(self)) - pooled[..., None]
        return pooled + namespace(self, pooled).vecdot(self.row_changes(series), deviations)

    def take(self, columns: Tensor) -> "BySeries":
        """The model for just these columns."""
        return BySeries(self.model.take(columns), self.changes[..., columns])
