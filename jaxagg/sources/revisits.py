"""(rows, candidates) values, for a method that visits the rows in several orders."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from jaxagg._arrays import Tensor
from jaxagg._host import pad


class ByRow(Protocol):
    """A pytree that kernels index as they would an array."""

    def __getitem__(self, rows: Tensor) -> Tensor:
        """(len(rows), candidates)."""


class Part(NamedTuple):
    """A stretch of an order: it visits `values[order[first:stop]]`."""

    values: ByRow
    rows: Tensor  # Which of all the rows the values are.
    order: Tensor
    first: Tensor
    stop: Tensor


class Held(NamedTuple):
    """Values that are all in memory."""

    values: Tensor

    def parts(self, order: Tensor, first: Tensor, stop: Tensor) -> Iterator[Part]:
        """The rows `order[first:stop]`, as one part."""
        yield Part(self.values, slice(None), order, first, stop)


class Gathered(NamedTuple):
    """Values that are computed afresh on each visit, from `height` rows of a host matrix.

    What `read` gives lasts only until the same thread reads again.
    """

    read: Callable[[np.ndarray], ByRow]
    height: int

    def parts(self, order: np.ndarray, first: int, stop: int) -> Iterator[Part]:
        """The rows `order[first:stop]`, in parts of one shape."""
        as_read = np.arange(self.height, dtype=np.int32)
        for start in range(first, stop, self.height):
            count = min(self.height, int(stop) - start)
            rows = pad(order[start : start + count], self.height)
            yield Part(self.read(rows), rows, as_read, 0, count)


Revisited: TypeAlias = Held | Gathered
