"""Weights that differ from series to series."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, masked, namespace
from jaxagg.models.base import Membership, Model, needed
from jaxagg.models.linear import core, ignoring_unused


class BySeries(NamedTuple):
    """A pooled blend, and how each series' weights depart from it. A new series' do not.

    A row far from those that were fitted departs less, so that a wild forecast is not magnified.
    """

    model: Model
    changes: Tensor  # (series, candidates). Each row sums to 0.
    limits: Tensor  # (series,): where they would move a row by more, they fade out.

    @property
    def uses(self) -> Tensor:
        """(..., candidates): those whose weight changes."""
        return self.changes.any(axis=-2)

    def _departures(self, predictions: Tensor, series: Membership | None) -> tuple[Tensor, ...]:
        """The pooled blend, what the changes would add to it, and the share that is kept."""
        assert series is not None
        pooled = self.model(predictions, series)
        # The changes multiply deviations from the blend, which keeps their digits.
        deviations = ignoring_unused(predictions, needed(self)) - pooled[..., None]
        wanted = namespace(self, pooled).vecdot(self.changes[..., series.code, :], deviations)
        limits = masked(self.limits[..., series.code], series.code >= 0, 0)
        return pooled, wanted, divide(limits, abs(wanted), limits > 0).clip(max=1) ** 2

    def row_weights(self, predictions: Tensor, series: Membership | None) -> Tensor:
        """(..., rows, candidates)."""
        assert series is not None
        _, _, kept = self._departures(predictions, series)
        changes = kept[..., None] * self.changes[..., series.code, :]
        return core(self.model).weights[..., None, :] + changes

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        pooled, wanted, kept = self._departures(predictions, series)
        return pooled + kept * wanted

    def take(self, columns: Tensor) -> "BySeries":
        """The model for just these columns."""
        return BySeries(self.model.take(columns), self.changes[..., columns], self.limits)
