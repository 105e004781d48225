"""How rows may be split and ordered: groups stay whole, and time runs forwards.

Chance comes from 32-bit hashes of the seed and of a row's number or label. So NumPy and JAX agree,
a stream agrees with an array, and rows that are left out change nothing.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from jaxagg._arrays import (
    Tensor,
    count_before,
    map_items,
    masked,
    namespace,
    places,
    put,
    segment_max,
    segment_sum,
    when,
)

FOLDS = 10
PERIODS = 16
LAST = np.uint32(2**32 - 1)


def _avalanche(x: Tensor) -> Tensor:
    """MurmurHash3's finaliser, which is one-to-one."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def scramble(values: Tensor, seed: Tensor) -> Tensor:
    """A well-mixed uint32 for each integer, distinct for distinct values below 2^32."""
    xp = namespace(values, seed)
    salt = _avalanche(xp.atleast_1d(seed).astype(np.uint32) + np.uint32(0x9E3779B9))
    return _avalanche(values.astype(np.uint32) * np.uint32(0x9E3779B1) + salt)


def period_length(rows: Tensor) -> Tensor:
    """Rows in each period of time. A power of two, so periods merge in pairs as rows arrive."""
    xp = namespace(rows)
    _, exponent = xp.frexp(xp.asarray((rows - 1) // PERIODS, float))
    return xp.left_shift(xp.ones_like(rows), exponent)


def hashed_folds(labels: Tensor, seed: Tensor) -> Tensor:
    """The fold of each of many groups, from its label alone."""
    return (scramble(labels, seed) % FOLDS).astype(np.int32)


def stratified(label: Tensor, counted: Tensor) -> Tensor:
    """(rows,): places among the rows that count, taken class by class."""
    xp = namespace(label, counted)
    order = xp.argsort(xp.where(counted, label, np.iinfo(np.int32).max), stable=True)
    return put(order, order, xp.arange(len(order)))


def _shuffle_seeds(shuffles: int, seed: Tensor) -> Tensor:
    return scramble(np.arange(shuffles), seed)[:, None]


class Orders(NamedTuple):
    """Orders of the rows that count, each with the cut nearest its middle that parts nothing."""

    order: Tensor  # (orders, rows). Anything may follow the rows that count.
    split: Tensor  # (orders,)


def _cut(order: Tensor, unit: Tensor, counted: Tensor) -> Orders:
    xp = namespace(order, unit)
    count = counted.sum()
    position = xp.arange(1, len(counted))
    is_allowed = (xp.diff(unit[order]) != 0) & (position < count)
    distance = xp.where(is_allowed, xp.abs(position - count // 2), len(counted))
    split = xp.where(is_allowed.any(axis=1), distance.argmin(axis=1) + 1, count // 2)
    return Orders(order, split)


class Independent(NamedTuple):
    """Rows that may be split in any way. They are numbered from `first`."""

    first: Tensor = 0

    def numbers(self, counted: Tensor, y: Tensor) -> Tensor:
        """(rows,): places among the rows that count."""
        return self.first + count_before(counted)

    def folds(self, numbers: Tensor, counted: Tensor, seed: Tensor) -> tuple[Tensor, int]:
        """Each run of ten rows is dealt to the ten folds, starting from a random one."""
        fold = (numbers + hashed_folds(numbers // FOLDS, seed)) % FOLDS
        return fold, FOLDS

    def orders(self, counted: Tensor, y: Tensor, shuffles: int, seed: Tensor) -> Orders:
        """Random orders, or the rows' own if there are no shuffles."""
        xp = namespace(counted, seed)
        count = counted.sum()
        own = xp.arange(len(counted), dtype=np.int32)

        def shuffled(seed: Tensor) -> Tensor:
            return xp.argsort(scramble(own, seed)).astype(np.int32)

        numbers = own[None]
        if shuffles:
            numbers = map_items(shuffled, xp.asarray(_shuffle_seeds(shuffles, seed)))

        def among_counted() -> Tensor:
            rows, _ = places(counted, len(counted))
            return map_items(lambda one: rows[one[places(one < count, len(one))[0]]], numbers)

        order = when(count < len(counted), among_counted, numbers)
        return Orders(order, xp.full(len(order), count // 2))


class Grouped(NamedTuple):
    """Rows in groups that no split may part."""

    unit: Tensor  # (rows,): the groups, numbered from 0 in order of appearance.
    label: Tensor  # (rows,): a hash of each group's label.
    first: Tensor = 0

    def numbers(self, counted: Tensor, y: Tensor) -> Tensor:
        """(rows,): places among the rows that count."""
        return self.first + count_before(counted)

    def folds(self, numbers: Tensor, counted: Tensor, seed: Tensor) -> tuple[Tensor, int]:
        """A fold for each group if they are few, and else a random one."""
        xp = namespace(self, seed)
        return xp.where(self.unit.max() < FOLDS, self.unit, hashed_folds(self.label, seed)), FOLDS

    def orders(self, counted: Tensor, y: Tensor, shuffles: int, seed: Tensor) -> Orders:
        """Random orders of the groups, or their own if there are no shuffles."""
        xp = namespace(self, counted)
        keys = self.unit.astype(np.uint32)[None]
        if shuffles:
            keys = scramble(keys, _shuffle_seeds(shuffles, seed))
        order = xp.argsort(xp.where(counted, keys, LAST), axis=1, stable=True)
        return _cut(order, self.unit, counted)


class Timed(NamedTuple):
    """Rows in time. No fold is predicted from a later one."""

    unit: Tensor  # (rows,): the spans of time that no split may part, numbered in order from 0.
    time: Tensor  # (rows,): ranks in time, of the last moment that each forecast could see.
    first: Tensor = 0
    known: Tensor | None = None  # (rows,): those of the outcomes, where they come later.

    def precedence(self, fold: Tensor, counted: Tensor) -> Tensor | None:
        """(periods, periods): whether the second's outcomes are known when the first begins."""
        if self.known is None:
            return None
        last_known = segment_max(masked(self.known.astype(float), counted, -np.inf), fold, PERIODS)
        first_time = -segment_max(masked(-self.time.astype(float), counted, -np.inf), fold, PERIODS)
        return last_known <= first_time[:, None]

    def _order(self, counted: Tensor, y: Tensor) -> Tensor:
        """Rows of one time go by a hash of y, so that the order they came in does not matter."""
        xp = namespace(self, counted)
        ties = scramble(y.astype(np.float32).view(np.uint32), 0)
        return xp.lexsort((ties, xp.where(counted, self.time, np.iinfo(np.int32).max)))

    def numbers(self, counted: Tensor, y: Tensor) -> Tensor:
        """(rows,): places in time among the rows that count."""
        return self.first + namespace(self, counted).argsort(self._order(counted, y))

    def starts(self, counted: Tensor) -> Tensor:
        """(rows,): the number of the first row of each row's unit."""
        counts = segment_sum(counted.astype(np.int32), self.unit, len(counted))
        return self.first + (counts.cumsum() - counts)[self.unit]

    def folds(self, numbers: Tensor, counted: Tensor, seed: Tensor) -> tuple[Tensor, int]:
        """Periods of about equal length."""
        period = self.starts(counted) // period_length(self.first + counted.sum())
        return period.clip(max=PERIODS - 1), PERIODS

    def orders(self, counted: Tensor, y: Tensor, shuffles: int, seed: Tensor) -> Orders:
        """The one order that time allows."""
        return _cut(self._order(counted, y)[None], self.unit, counted)


Splits: TypeAlias = Independent | Grouped | Timed


def _dense(codes: np.ndarray) -> np.ndarray:
    return np.unique(codes, return_inverse=True)[1]


def _in_order_of_appearance(codes: np.ndarray) -> np.ndarray:
    _, first, inverse = np.unique(codes, return_index=True, return_inverse=True)
    return _dense(first)[inverse]


def _uncut_spans(groups: np.ndarray, time: np.ndarray) -> np.ndarray:
    """Numbers the spans between allowed cuts, which follow a time that no group outlasts."""
    group_ends = np.zeros(len(groups), int)
    np.maximum.at(group_ends, groups, time)
    open_until = np.zeros(time.max(initial=0) + 1, int)
    np.maximum.at(open_until, time, group_ends[groups])
    is_cut = np.maximum.accumulate(open_until) == np.arange(len(open_until))
    return (is_cut.cumsum() - is_cut)[time]


def plan_splits(
    groups: np.ndarray | None,
    time: np.ndarray | None,
    counted: np.ndarray,
    cutoff: np.ndarray | None = None,
) -> Splits:
    """The splits that (rows,) hashes of groups and ranks in time allow, where there are any."""
    if time is not None and cutoff is not None:
        by_cutoff = plan_splits(groups, cutoff, counted)
        assert isinstance(by_cutoff, Timed)
        return by_cutoff._replace(known=time.astype(np.int32))
    unit = np.zeros(len(counted), np.int32)
    if time is not None:
        unit[counted] = _dense(time[counted])
        if groups is not None:
            unit[counted] = _uncut_spans(_dense(groups[counted]), unit[counted])
        return Timed(unit, time.astype(np.int32))
    if groups is not None:
        unit[counted] = _in_order_of_appearance(groups[counted])
        return Grouped(unit, groups.astype(np.uint32))
    return Independent()
