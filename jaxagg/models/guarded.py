"""Stops one wild prediction from ruining a blend, without knowing Yang's bound A1.

Each candidate that has weight is clipped to m +- max(reach, 2 |m - mean of y|), where m is the
row's median by |weight|. That is continuous, reads no column without weight, and never overrules
the majority of the weight. The reach is twice y's range, or more where fitted rows needed it.
"""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, masked, namespace, put, when, where_set
from jaxagg.models.base import Membership, Model, needed
from jaxagg.models.linear import core
from jaxagg.sources.base import Range, across_columns

MARGIN = 2.0


def _weighted_medians(values: Tensor, votes: Tensor) -> Range:
    """The least and the greatest weighted median along the last axis. They differ only in a tie."""
    xp = namespace(values, votes)
    values, votes = xp.broadcast_arrays(xp.where(votes > 0, values, 0), votes)
    order = xp.argsort(values, axis=-1)
    values = xp.take_along_axis(values, order, -1)
    votes = xp.take_along_axis(votes, order, -1)
    up_to = votes.cumsum(axis=-1)
    half = up_to[..., -1:] / 2
    slack = 1e-6 * half
    is_median = (up_to >= half - slack) & (up_to - votes <= half + slack)
    lowest = xp.where(is_median, values, xp.inf).min(axis=-1, keepdims=True)
    highest = xp.where(is_median, values, -xp.inf).max(axis=-1, keepdims=True)
    return Range(lowest, highest)


def _is_within_reach(values: Tensor, votes: Tensor, reach: Tensor) -> Tensor:
    """(..., rows), without sorting: a median is within a mean absolute deviation of the mean."""
    xp = namespace(values, votes)
    shares = divide(votes, votes.sum(axis=-1, keepdims=True))
    distances = abs(values - xp.vecdot(values, shares)[..., None])
    distances += xp.vecdot(distances, shares)[..., None]
    return (distances <= reach).all(axis=-1)


def _at(values: Tensor, rows: Tensor) -> Tensor:
    """Those of some rows, if the (..., rows or 1, k) values differ by row."""
    return values if values.shape[-2] == 1 else values[..., rows, :]


class Guard(NamedTuple):
    """What was seen in fitting, in y's units."""

    centre: Tensor  # The mean of y.
    reach: Tensor  # (candidates,): how far each may always lie from its row's median.
    low: Tensor  # 0 if y and the used candidates were never negative, and else -inf.
    high: Tensor  # 1 if they were also never above 1, and else inf.
    series_centres: Tensor | None = None  # (series,): these two stand in for known series.
    series_reach: Tensor | None = None

    @classmethod
    def fit(cls, model: Model, centre: Tensor, y: Range, predictions: Range) -> "Guard":
        """From the range of y and of each candidate, so that it touches no fitted row."""
        xp = namespace(centre, predictions)
        is_used = needed(model)
        votes = abs(core(model).weights)
        # A median rises with its arguments, so every row's lay between these two.
        least_median = _weighted_medians(predictions.lowest, votes).lowest
        greatest_median = _weighted_medians(predictions.highest, votes).highest
        seen = xp.maximum(predictions.highest - least_median, greatest_median - predictions.lowest)
        reach = xp.maximum(MARGIN * (y.highest - y.lowest), xp.where(is_used, seen, 0))

        lowest = xp.where(is_used, predictions.lowest, y.lowest).min().clip(max=y.lowest)
        highest = xp.where(is_used, predictions.highest, y.highest).max().clip(min=y.highest)
        is_positive = lowest >= -1e-12 * y.highest
        is_share = is_positive & (highest <= 1 + 1e-12)
        zero = xp.zeros_like(centre)
        low = xp.where(is_positive, zero, -xp.inf)
        return cls(centre, reach, low, xp.where(is_share, zero + 1, xp.inf))

    def by_row(self, series: Membership | None) -> tuple[Tensor, Tensor]:
        """The centre and the reach, shaped to broadcast with (..., rows, candidates)."""
        centre = self.centre[..., None, None]
        reach = self.reach[..., None, :]
        if series is None or self.series_centres is None or self.series_reach is None:
            return centre, reach
        xp = namespace(self, series)
        is_known = series.code[:, None] >= 0
        centre = xp.where(is_known, self.series_centres[..., series.code, None], centre)
        return centre, xp.where(is_known, self.series_reach[..., series.code, None], reach)

    def clip(self, predictions: Tensor, votes: Tensor, series: Membership | None) -> Tensor:
        """The predictions, pulled back to their rows' medians by (..., rows or 1, k) votes."""
        xp = namespace(self, predictions)
        centre, reach = self.by_row(series)
        is_safe = _is_within_reach(predictions, votes, reach)
        rows = where_set(~is_safe.all(axis=tuple(range(is_safe.ndim - 1))))
        values = predictions[..., rows, :]
        centre = _at(centre, rows)
        median = centre.clip(*_weighted_medians(values, _at(votes, rows)))
        allowed = xp.maximum(_at(reach, rows), MARGIN * abs(median - centre))
        clipped = values.clip(median - allowed, median + allowed)
        if isinstance(rows, slice):
            return clipped
        whole = xp.broadcast_to(predictions, (*is_safe.shape, predictions.shape[-1]))
        return put(whole, (..., rows, slice(None)), clipped)

    def may_clip(self, predictions: Tensor, kept: Tensor, series: Membership | None) -> Tensor:
        """False if the extremes of the kept predictions clear them all, as they mostly do."""
        xp = namespace(self, predictions)
        _, reach = self.by_row(series)
        lowest = masked(predictions, kept, xp.inf).min((-2, -1), initial=xp.inf)
        highest = masked(predictions, kept, -xp.inf).max((-2, -1), initial=-xp.inf)
        return (highest - lowest > masked(reach, kept, xp.inf).min((-2, -1), initial=xp.inf)).any()


class Guarded(NamedTuple):
    """A model that clips wild candidates first, and then keeps to y's natural range."""

    model: Model
    guard: Guard

    def clip(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """The predictions, with wild ones pulled back."""
        xp = namespace(self, predictions)
        guard = self.guard
        predictions = xp.broadcast_to(predictions, (*guard.centre.shape, *predictions.shape[-2:]))
        votes = abs(core(self.model).weights)[..., None, :]
        may_clip = guard.may_clip(predictions, needed(self.model)[..., None, :], series)
        return when(may_clip, lambda: guard.clip(predictions, votes, series), predictions)

    def _confine(self, blend: Tensor, predictions: Tensor) -> Tensor:
        """Keeps to the natural range, or to the row's own candidates where they leave it."""
        xp = namespace(blend)
        low = self.guard.low[..., None]
        high = self.guard.high[..., None]

        def confined() -> Tensor:
            own = across_columns(predictions, needed(self.model))
            return blend.clip(xp.minimum(low, own.lowest), xp.maximum(high, own.highest))

        return when(((blend < low) | (blend > high)).any(), confined, blend)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        predictions = self.clip(predictions, series)
        return self._confine(self.model(predictions, series), predictions)

    def take(self, columns: Tensor) -> "Guarded":
        """The model for just these columns."""
        guard = self.guard._replace(reach=self.guard.reach[..., columns])
        return Guarded(self.model.take(columns), guard)
