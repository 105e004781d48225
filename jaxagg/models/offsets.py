"""An offset for each series, and one for series that were never seen."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, namespace
from jaxagg.models.base import Model
from jaxagg.models.linear import Linear, core, ignoring_unused


def row_traits(linear: Linear, predictions: Tensor) -> Tensor:
    """(..., rows, 2): the mean size of each row's candidates, and their mean disagreement."""
    values = ignoring_unused(predictions, linear.uses)
    shares = divide(abs(linear.weights), abs(linear.weights).sum(axis=-1, keepdims=True))[..., None]
    traits = [abs(values) @ shares, abs(values - values @ shares) @ shares]
    return namespace(values, shares).concatenate(traits, axis=-1)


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

    def __call__(self, predictions: Tensor, series: Tensor | None = None) -> Tensor:
        """(..., rows)."""
        assert series is not None
        xp = namespace(self, predictions)
        guessed = self.pooled[..., None] * self.law(row_traits(core(self.model), predictions))
        offsets = xp.where(
            (series >= 0) & (self.is_seen[..., series] > 0), self.offsets[..., series], guessed
        )
        return self.model(predictions, series) + offsets

    def take(self, columns: Tensor) -> "WithOffsets":
        """The model for just these columns."""
        return self._replace(model=self.model.take(columns))
