"""An offset for each series, and one for series that were never seen."""

from functools import partial
from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, namespace, when
from jaxagg.models.base import Membership, Model
from jaxagg.models.gap_filled import GapFilled
from jaxagg.models.linear import Linear, core, ignoring_unused


def _without_gaps(values: Tensor, linear: Linear) -> Tensor:
    return GapFilled(linear, abs(linear.weights)).fill(values).astype(values.dtype)


def row_traits(linear: Linear, predictions: Tensor) -> Tensor:
    """(..., rows, 2): the mean size of each row's candidates, and their mean disagreement."""
    values = ignoring_unused(predictions, linear.uses)
    values = when((values != values).any(), partial(_without_gaps, values, linear), values)
    shares = divide(abs(linear.weights), abs(linear.weights).sum(axis=-1, keepdims=True))[..., None]
    traits = [abs(values) @ shares, abs(values - values @ shares) @ shares]
    # NumPy is quicker when the long axis is the contiguous one.
    return namespace(values, shares).stack([trait[..., 0] for trait in traits], axis=-2).mT


class ScaleLaw(NamedTuple):
    """Guesses how large a series' errors are from one row of it.

    The guess is `factor * unit * prod((floor + trait / unit) ** powers)` over the row's traits.
    The powers sum to at most 1, so it grows no faster than the predictions.
    """

    unit: Tensor
    floor: Tensor
    powers: Tensor  # (2,)
    factor: Tensor

    def log_traits(self, traits: Tensor) -> Tensor:
        """What the powers multiply."""
        xp = namespace(self, traits)
        return xp.log(self.floor[..., None, None] + traits / self.unit[..., None, None])

    def __call__(self, traits: Tensor) -> Tensor:
        """(..., rows)."""
        exponent = (self.log_traits(traits) @ self.powers[..., None])[..., 0]
        return (self.factor * self.unit)[..., None] * namespace(exponent).exp(exponent)


class WithOffsets(NamedTuple):
    """A model plus its series' offset. A new series gets `pooled` times its guessed scale."""

    model: Model
    is_seen: Tensor  # (series,): 1, or 0 for a label whose rows were all left out.
    offsets: Tensor  # (series,)
    pooled: Tensor
    law: ScaleLaw
    by_kin: Tensor  # (values of all keys,): stands in for `pooled`, if a series has several keys.

    def row_offsets(self, predictions: Tensor, series: Membership | None) -> Tensor:
        """(..., rows)."""
        assert series is not None
        xp = namespace(self, predictions)
        is_known = (series.code >= 0) & (self.is_seen[..., series.code] > 0)
        known = self.offsets[..., series.code].astype(predictions.dtype)

        def with_guesses() -> Tensor:
            factors = xp.concatenate([self.by_kin, self.pooled[..., None]], axis=-1)
            scales = self.law(row_traits(core(self.model), predictions))
            return xp.where(is_known, known, factors[..., series.kin] * scales)

        return when(~is_known.all(), with_guesses, known)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        return self.model(predictions, series) + self.row_offsets(predictions, series)

    def take(self, columns: Tensor) -> "WithOffsets":
        """The model for just these columns."""
        return self._replace(model=self.model.take(columns))
