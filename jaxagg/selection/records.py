"""The best subset of each size found so far."""

import numpy as np


class Records:
    """(responses, sizes) RSS from size 0, for responses of unit norm, and their subsets."""

    def __init__(self, responses: int, largest: int) -> None:
        self.rss = np.full((responses, largest + 1), np.inf)
        self.rss[:, 0] = 1
        self._members: dict[int, np.ndarray] = {}

    @classmethod
    def nested(cls, order: np.ndarray, rss: np.ndarray) -> "Records":
        """The records if each is a prefix of (responses, largest) `order`, with `rss` by size."""
        records = cls(*order.shape)
        for size in range(records.largest + 1):
            records.rss[:, size] = rss[:, size]
            records._members[size] = order[:, :size]
        return records

    @property
    def largest(self) -> int:
        """The largest size that may be recorded."""
        return self.rss.shape[1] - 1

    def members(self, size: int) -> np.ndarray:
        """(responses, size): the columns of the best subsets of that size."""
        if size not in self._members:
            self._members[size] = np.zeros((len(self.rss), size), np.int32)
        return self._members[size]

    def offer(self, response: np.ndarray, members: np.ndarray, rss: np.ndarray) -> None:
        """Keeps those of (subsets, size) `members` that beat their response's record."""
        size = members.shape[1]
        if size > self.largest:
            return
        better = np.flatnonzero(rss < self.rss[response, size])
        better = better[np.argsort(rss[better], kind="stable")]
        winners, first = np.unique(response[better], return_index=True)
        self.rss[winners, size] = rss[better[first]]
        self.members(size)[winners] = members[better[first]]

    def objectives(self, price: np.ndarray) -> np.ndarray:
        """(responses, sizes): the RSS plus each response's price for every column."""
        return self.rss + price[:, None] * np.arange(self.largest + 1)

    def best_sizes(self, price: np.ndarray) -> np.ndarray:
        """(responses,): the size with the least objective."""
        return self.objectives(price).argmin(axis=1)
