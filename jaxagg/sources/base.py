"""What every source of rows can answer."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, Self

import numpy as np

from jaxagg._arrays import Tensor, masked, namespace, put
from jaxagg.sources.summary import Summary

NARROW = 128  # Up to this many candidates, their whole Gram matrix costs about one pass.


class Units(NamedTuple):
    """How y is standardised. Errors and their moments are all multiplied by `scale`."""

    centre: Tensor  # The mean of y.
    scale: Tensor  # A power of two near 1 over y's range, which keeps squares within float32's.
    variance: Tensor  # Of y times `scale`.

    @classmethod
    def of(cls, y: Tensor, weight: Tensor) -> "Units":
        """For weights that sum to 1, and a y that is ordinary even where they are 0."""
        xp = namespace(y, weight)
        lowest = y.min()
        extent = y.max() - lowest
        _, exponent = xp.frexp(xp.where(extent > 0, extent, lowest))
        scale = xp.ldexp(xp.ones((), y.dtype), -exponent)
        offsets = (y - lowest) * scale
        mean = (weight * offsets).sum()
        variance = (weight * (offsets - mean) ** 2).sum()
        return cls(lowest + mean / scale, scale, variance)


class Range(NamedTuple):
    """The least and the greatest of some values."""

    lowest: Tensor
    highest: Tensor

    def join(self, other: "Range") -> "Range":
        """The range of both sets of values."""
        xp = namespace(self, other)
        return Range(xp.minimum(self.lowest, other.lowest), xp.maximum(self.highest, other.highest))


def _down_columns(extreme: Callable[..., Tensor], values: Tensor) -> Tensor:
    """`extreme(values, axis=0)`. NumPy is slow on short rows, so runs of them are first joined."""
    rows, size = values.shape
    run = 32
    if namespace(values) is not np or rows < 2 * run or not values.flags.c_contiguous:
        return extreme(values, axis=0)
    whole = rows - rows % run
    joined = extreme(values[:whole].reshape(whole // run, run * size), axis=0).reshape(run, size)
    return extreme(np.concatenate([joined, values[whole:]]), axis=0)


def down_columns(values: Tensor, kept: Tensor) -> Range:
    """(columns,): the range of each column's values in the (rows, 1) that are kept."""
    xp = namespace(values, kept)
    lowest = _down_columns(xp.min, masked(values, kept, xp.inf))
    highest = _down_columns(xp.max, masked(values, kept, -xp.inf))
    return Range(lowest, highest)


def across_columns(values: Tensor, kept: Tensor) -> Range:
    """(..., rows): the range of each row's values in the (..., columns) that are kept."""
    xp = namespace(values, kept)
    by_column = values.mT.copy()  # NumPy is slow along short rows.
    lowest = masked(by_column, kept[..., None], xp.inf).min(axis=-2, initial=xp.inf)
    highest = masked(by_column, kept[..., None], -xp.inf).max(axis=-2, initial=-xp.inf)
    return Range(lowest, highest)


class Shortlist(NamedTuple):
    """A few candidates that stand for a wide library. The last stands for a pool of them."""

    columns: Tensor  # (k,)
    pool: Tensor  # (candidates,): weights that sum to 1. Mostly, all is on `columns[-1]`.

    @classmethod
    def of(cls, weights: Tensor, ranking: Tensor) -> "Shortlist":
        """The first `NARROW` of a ranking, with any weights that do not fit pooled in the last."""
        xp = namespace(weights, ranking)
        columns = ranking[:NARROW]
        if len(ranking) <= NARROW:
            columns = xp.arange(len(ranking))
        rest = put(weights, columns[:-1], 0)
        last = xp.arange(len(weights)) == columns[-1]
        pool = xp.where(rest.any(), rest, last)
        return cls(columns, pool / pool.sum())

    @property
    def is_pooled(self) -> Tensor:
        """Whether the last column is a blend of several candidates."""
        return (self.pool > 0).sum() > 1

    @property
    def is_everything(self) -> bool:
        """Whether the columns are all the candidates, in their own order."""
        return len(self.columns) == len(self.pool)

    @property
    def members(self) -> Tensor:
        """(k,): how many equally weighted candidates each column is worth."""
        ones = namespace(self).ones_like(self.pool[: len(self.columns)])
        return put(ones, -1, 1 / (self.pool**2).sum())

    def narrow(self, weights: Tensor) -> Tensor:
        """(k,): the weights that the shortlist was made for, on its own columns."""
        pooled = masked(weights, self.pool > 0, 0).sum()
        return put(weights[self.columns], -1, pooled)

    def widen(self, weights: Tensor) -> Tensor:
        """(candidates,): weights on the shortlist's columns, as weights of all the candidates."""
        return put(weights[-1] * self.pool, self.columns[:-1], weights[:-1])


class Moments(Protocol):
    """The second moments of the errors, which are predictions minus y.

    Answers are NumPy arrays on the host and JAX arrays on a device, so code that follows their
    namespace runs on both.
    """

    @property
    def mean_squares(self) -> Tensor:
        """(candidates,): of the errors. Infinite for candidates that must get no weight."""

    @property
    def dtype(self) -> np.dtype:
        """The precision of a pass."""

    def gram(self, columns: Tensor) -> Tensor:
        """(k, k): the mean products of the errors of k columns."""

    def gram_times(self, weights: Tensor) -> Tensor:
        """(candidates,): the mean products of a blend's errors with each candidate's."""


class Source(Moments, Protocol):
    """All that a method may ask of the rows without going back over them one by one."""

    @property
    def units(self) -> Units:
        """How y and the errors are scaled."""

    def gram_rows(self, columns: Tensor) -> Tensor:
        """(k, candidates): the mean products of k columns' errors with all the others."""

    def summary(self, seed: Tensor) -> Summary:
        """The moments of each fold, and a sample of rows."""

    def ranges(self, wanted: Tensor) -> tuple[Range, Range]:
        """The range of y, and those of at least the `wanted` candidates' predictions."""

    def take(self, shortlist: Shortlist) -> Self:
        """The same rows, with the shortlist's columns as candidates."""

    def exclude(self, columns: Tensor) -> Self:
        """The same rows, where the candidates of this mask can get no weight."""


def usable(source: Moments) -> Tensor:
    """(candidates,): which ones may have weight."""
    return source.mean_squares < np.inf
