"""The median, and other means of the middle of each row."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, namespace
from jaxagg.models.base import Membership
from jaxagg.models.linear import Linear


class Trimmed(NamedTuple):
    """The mean of each row's answers, without a share of the lowest and of the highest.

    `model` has equal weights on the candidates that take part. NaN is no answer.
    """

    model: Linear
    share: Tensor  # From 0 to 1/2, which gives the median.

    def _answers(self, predictions: Tensor) -> Tensor:
        return masked(predictions, self.model.uses[..., None, :], np.nan)

    def _weights_by_rank(self, answers: Tensor) -> Tensor:
        xp = namespace(self, answers)
        count = (answers == answers).sum(axis=-1, keepdims=True).astype(answers.dtype)
        cut = xp.floor(self.share[..., None, None] * count + 1e-4)
        cut = xp.minimum(cut, xp.floor((count - 1) / 2))
        rank = xp.arange(answers.shape[-1])
        return divide((rank >= cut) & (rank < count - cut), count - 2 * cut).astype(answers.dtype)

    def row_weights(self, predictions: Tensor, series: Membership | None) -> Tensor:
        """(..., rows, candidates)."""
        xp = namespace(self, predictions)
        answers = self._answers(predictions)
        ranks = xp.argsort(xp.argsort(answers, axis=-1, stable=True), axis=-1)
        return xp.take_along_axis(self._weights_by_rank(answers), ranks, axis=-1)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        xp = namespace(self, predictions)
        ranked = xp.sort(self._answers(predictions), axis=-1)  # NaN goes last.
        is_complete = xp is np and np.isfinite(ranked[..., [0, -1]]).all()
        if is_complete:
            return xp.vecdot(self._weights_by_rank(ranked[..., :1, :]), ranked)
        weights = self._weights_by_rank(ranked)
        return xp.vecdot(weights, xp.where(weights > 0, ranked, 0))

    def take(self, columns: Tensor) -> "Trimmed":
        """The model for just these columns."""
        return self._replace(model=self.model.take(columns))
