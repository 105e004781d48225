"""The rule behind `missing="skip"`: a candidate that gives no answer sides with the good ones."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, namespace
from jaxagg.models.base import Membership, Model, find
from jaxagg.models.trimmed import Trimmed


def consensus(predictions: Tensor, merit: Tensor) -> Tensor:
    """(..., rows): the mean of each row's answers by `merit`, or NaN where none has any."""
    xp = namespace(predictions, merit)
    counts = ~xp.isnan(predictions) & (merit[..., None, :] > 0)
    total = xp.where(counts, predictions, 0) @ merit[..., None]
    return divide(total, counts.astype(merit.dtype) @ merit[..., None], xp.nan)[..., 0]


class GapFilled(NamedTuple):
    """A model that first fills each NaN with its row's consensus."""

    model: Model
    merit: Tensor  # (candidates,), from 0 to 1.

    def fill(self, predictions: Tensor) -> Tensor:
        """The predictions, without gaps in any row that has a consensus."""
        xp = namespace(self, predictions)
        filling = consensus(predictions, self.merit)[..., None]
        return xp.where(xp.isnan(predictions), filling, predictions)

    def passed_on(self, predictions: Tensor) -> Tensor:
        """What the model inside gets. A median is of the answers alone."""
        return predictions if find(self.model, Trimmed) else self.fill(predictions)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        return self.model(self.passed_on(predictions), series)

    def take(self, columns: Tensor) -> "GapFilled":
        """The model for just these columns."""
        return GapFilled(self.model.take(columns), self.merit[..., columns])
