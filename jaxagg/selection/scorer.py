"""What a search asks about subsets."""

from typing import Protocol

import numpy as np

from jaxagg._host import bucket
from jaxagg.search.moves import Moves
from jaxagg.search.subsets import Node

TIE = 1e-9  # Two RSS within this fraction of each other are as good as equal.
BATCH_ENTRIES = 2**18  # Of the arrays that a batch of nodes works on, so that they stay in cache.
NODES_PER_RESPONSE = 64  # A search of few columns would mostly fill a larger batch with padding.


class Scorer(Protocol):
    """Least squares on subsets of unit-norm columns, for responses of unit norm.

    An empty response counts as one that no column helps: its RSS is always 1.

    Attributes:
        shape: the numbers of responses and of columns.
        resolution: the least change in RSS that is more than rounding.
    """

    shape: tuple[int, int]
    resolution: float

    def examine(self, response: np.ndarray, members: np.ndarray, free: np.ndarray) -> Node:
        """A batch of (nodes,) responses, (nodes, size) subsets and (nodes, columns) free masks."""

    def moves(self, response: int, members: list[int]) -> Moves:
        """The best steps away from one subset."""

    def coefficients(self, response: np.ndarray, members: np.ndarray) -> np.ndarray:
        """(subsets, size), for (subsets,) responses and (subsets, size) members."""


def batch_size(responses: int, columns: int) -> int:
    """The most nodes that `Scorer.examine` is given at once."""
    return max(min(BATCH_ENTRIES // columns**2, NODES_PER_RESPONSE * bucket(responses)), 1)
