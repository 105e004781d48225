"""The best subset of each size found so far."""

import numpy as np


class Records:
    """(responses, sizes) RSS from size 0, for responses of unit norm, and their subsets."""

    def __init__(self, responses: int, largest: int) -> None:
        self.rss = np.full((responses, largest + 1), np.inf)
        self.rss[:, 0] = 1
        self._members: dict[int, np.ndarray] = {}

    @property
    def largest(self) -> int:
        """The largest size that may be recorded."""
        return self.rss.shape[1] - 1

    def members(self, size: int) -> np.ndarray:
        """(responses, size): the columns of the best subsets of that size."""
        return self._members.setdefault(size, np.zeros((len(self.rss), size), np.int32))

    def offer(self, response: np.ndarray, members: np.ndarray, rss: np.ndarray) -> None:
        """Keeps those of (subsets, size) `members` that beat their response's record."""
        if (size := members.shape[1]) <= self.largest:
            better = np.flatnonzero(rss < self.rss[response, size])
            better = better[np.argsort(rss[better], kind="stable")]
            winners, first = np.unique(response[better], return_index=True)
            self.rss[winners, size] = rss[better[first]]
            self.members(size)[winners] = members[better[first]]

    def objectives(self, price: np.ndarray) -> np.ndarray:
        """(responses, sizes): the RSS plus each response's price for every column."""
        return self.rss + price[:, None] * np.arange(self.largest + 1)
