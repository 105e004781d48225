"""Sums within each of many series."""

from typing import NamedTuple, TypeAlias

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, namespace, segment_max, segment_sum


class Series(NamedTuple):
    """Which series each row is of. Within a series, the rows' shares have a mean of 1."""

    code: Tensor  # (rows,)
    share: Tensor  # (rows,), and 0 for rows that are left out.
    sizes: Tensor  # (series,): the sums of the shares.

    @classmethod
    def of(cls, code: Tensor, share: Tensor, count: int) -> "Series":
        """With the shares as they are."""
        return cls(code, share, segment_sum(share, code, count))

    @classmethod
    def weighted(cls, code: Tensor, weight: Tensor, count: int) -> "Series":
        """From row weights of any scale."""
        counted = cls.of(code, (weight > 0).astype(weight.dtype), count)
        return counted._replace(share=divide(weight, counted.mean(weight)[code]))

    @property
    def number(self) -> int:
        """Of series."""
        return len(self.sizes)

    def total(self, values: Tensor) -> Tensor:
        """(series,): the sums of (rows,) values, by share."""
        return segment_sum(self.share * masked(values, self.share > 0, 0), self.code, self.number)

    def mean(self, values: Tensor) -> Tensor:
        """(series,): the means of (rows,) values, by share."""
        return divide(self.total(values), self.sizes)

    def greatest(self, values: Tensor) -> Tensor:
        """(series,): the greatest of (rows,) values, or -inf."""
        return segment_max(masked(values, self.share > 0, -np.inf), self.code, self.number)

    def median(self, values: Tensor) -> Tensor:
        """(series,): the medians of (rows,) values."""
        xp = namespace(values)
        counted = self.share > 0
        ranked = values[xp.lexsort((values, xp.where(counted, self.code, self.number)))]
        sizes = segment_sum(counted.astype(np.int32), self.code, self.number)
        starts = sizes.cumsum() - sizes
        lower, upper = ((starts + k // 2).clip(0, len(values) - 1) for k in (sizes - 1, sizes))
        return (ranked[lower] + ranked[upper]) / 2

    def halves(self, time: Tensor, known: Tensor) -> "Halves":
        """Each series' earlier and later rows. No earlier outcome is `known` after a later row's
        `time`, so forecasts that overlap are not on both sides.
        """
        middle = self.mean((time + known) / 2)[self.code]
        earlier = Series.of(self.code, self.share * (known <= middle), self.number)
        later = Series.of(
            self.code, self.share * ((time >= middle) & (known > middle)), self.number
        )
        return earlier, later


Halves: TypeAlias = tuple[Series, Series]
