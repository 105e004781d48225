"""What series share when they have several keys, such as all those of one horizon."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, namespace, segment_sum
from jaxagg.mixing.series import Series

SWEEPS = 4
HALF_WEIGHT_ROWS = 100.0  # A key's value with this many rows gets half of its own shift.
HALF_WEIGHT_SERIES = 10.0  # Likewise, in series.


class Keys(NamedTuple):
    """The series' keys. Effects have an entry for each value of each key, and add up."""

    series: Series
    values: Tensor  # (series, keys), and (series, 0) if they have just one.
    total: int  # Of values, over all keys.

    @classmethod
    def of(cls, series: Series, values: Tensor | None, total: int) -> "Keys":
        """There are no `values` if the series have just one key."""
        xp = namespace(series)
        if values is None:
            return cls(series, xp.zeros((series.number, 0), np.int32), 0)
        return cls(series, xp.asarray(values), total)

    @property
    def number(self) -> int:
        """Of keys that have effects."""
        return self.values.shape[1]

    @property
    def no_effects(self) -> Tensor:
        """Zeros."""
        return namespace(self.series).zeros(self.total, self.series.sizes.dtype)

    def summed(self, effects: Tensor) -> Tensor:
        """(series,): the sum of each one's effects."""
        return effects[self.values].sum(axis=1)

    def _by_value(self, key: int, weight: Tensor) -> Series:
        return Series.of(self.values[:, key], weight, self.total)

    def of_key(self, key: int) -> Tensor:
        """Which values are this key's, and have rows."""
        return self._by_value(key, self.series.sizes).sizes > 0

    def effects(self, estimates: Tensor, precision: Tensor) -> Tensor:
        """The effects in (series,) estimates about 0, by backfitting with James-Stein shrinkage."""
        effects = self.no_effects
        for key in SWEEPS * [*range(self.number)]:
            effects = masked(effects, ~self.of_key(key), 0)
            left = estimates - self.summed(effects)
            values = self._by_value(key, precision)
            means = values.mean(left)
            excess = masked(values.sizes * means**2 - 1, values.sizes > 0, 0)
            evidence = divide(excess.sum(), values.sizes.sum()).clip(0) * values.sizes
            effects = effects + evidence / (evidence + 1) * means
        return effects

    def shared_means(self, key: int, values: Tensor) -> Tensor:
        """The effects of one key in (rows,) values, as far as its values have the rows for them.

        Rows of one series, or of one window, may be alike by luck, so it takes many series too.
        """
        series = self.series
        by_value = self._by_value(key, series.sizes)
        means = series.mean(values)
        shared = by_value.mean(means)
        members = segment_sum((series.sizes > 0).astype(means.dtype), by_value.code, self.total)
        return (
            shared
            * by_value.sizes
            / (by_value.sizes + HALF_WEIGHT_ROWS)
            * members
            / (members + HALF_WEIGHT_SERIES)
        )
