"""The rule behind `missing="skip"`: a candidate that gives no answer sides with the good ones."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, namespace, when
from jaxagg.models.base import Membership, Model, find
from jaxagg.models.guarded import Guarded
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

    def passed_on(self, predictions: Tensor, series: Membership | None) -> Tensor:
        """What the model inside gets. A median is of the answers alone.

        Under a guard, a wild answer is clipped before it fills a gap. It would else gain the weight
        of every absent candidate, and with that the majority.
        """
        if find(self.model, Trimmed):
            return predictions
        filled = self.fill(predictions)
        guarded = find(self.model, Guarded)
        if guarded is None:
            return filled
        xp = namespace(self, predictions)
        is_gap = xp.isnan(predictions)
        votes = xp.where(is_gap, 0, self.merit[..., None, :])

        def filled_tamely() -> Tensor:
            answers = guarded.guard.clip(predictions, votes, series)
            return xp.where(is_gap, consensus(answers, self.merit)[..., None], predictions)

        is_risky = is_gap.any() & guarded.guard.may_clip(predictions, votes > 0, series)
        return when(is_risky, filled_tamely, filled)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        return self.model(self.passed_on(predictions, series), series)

    def take(self, columns: Tensor) -> "GapFilled":
        """The model for just these columns."""
        return GapFilled(self.model.take(columns), self.merit[..., columns])
