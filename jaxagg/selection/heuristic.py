"""A forward, backward and swap search, for dictionaries too large to search exactly."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg.search.moves import Moves
from jaxagg.selection.records import Records
from jaxagg.selection.scorer import TIE, Scorer

PATIENCE = 6  # Sizes tried beyond the best so far.


class _Settled(NamedTuple):
    """A subset that no swap improves, and the best column to add to it, if any can enter."""

    members: list[int]
    rss: float
    addition: int | None


class Walk:
    """One response's subsets, which move one column at a time and set records."""

    def __init__(self, scorer: Scorer, records: Records, response: int) -> None:
        self.scorer = scorer
        self.records = records
        self.response = response
        self.rss = records.rss[response]  # A view, which follows the records.
        self._settled: dict[int, _Settled] = {}

    def _improves(self, rss: float, old_rss: float) -> bool:
        return bool(rss < old_rss * (1 - TIE) - self.scorer.resolution)

    def _swap(self, members: list[int]) -> tuple[list[int], Moves]:
        """Makes the best swap for as long as it helps."""
        moves = self.scorer.moves(self.response, members)
        while self._improves(moves.swap_rss, moves.rss):
            trial = members.copy()
            trial[int(moves.swap_slot)] = int(moves.swap_column)
            trial_moves = self.scorer.moves(self.response, trial)
            if not trial_moves.rss < moves.rss:
                break
            members = trial
            moves = trial_moves
        return members, moves

    def _remember(self, members: list[int], moves: Moves) -> None:
        size = len(members)
        if size not in self._settled or moves.rss < self._settled[size].rss:
            best = int(moves.gains.argmax())
            addition = best if np.isfinite(moves.gains[best]) else None
            self._settled[size] = _Settled(members, float(moves.rss), addition)
        subset = np.array([members], np.int32)
        self.records.offer(np.array([self.response]), subset, np.array([moves.rss]))

    def _settle(self, members: list[int]) -> None:
        """Swaps until no swap helps, then drops columns for as long as that sets records."""
        while True:
            members, moves = self._swap(members)
            self._remember(members, moves)
            if len(members) < 2 or not self._improves(moves.drop_rss, self.rss[len(members) - 1]):
                return
            members = members.copy()
            del members[int(moves.drop_slot)]

    def _reach(self, size: int) -> bool:
        """Grows to this size, if the dictionary's rank and the records allow."""
        if not self._settled:
            self._settle([])
        while size not in self._settled:
            largest = self._settled[max(self._settled)]
            if len(largest.members) == self.records.largest or largest.addition is None:
                return False
            self._settle([*largest.members, largest.addition])
        return True

    def path(self) -> Iterator[np.ndarray]:
        """Grows a size at a time, and gives the records from size 0 up to it."""
        for size in range(1, len(self.rss)):
            if not self._reach(size):
                return
            yield self.rss[: size + 1]

    def minimise(self, price: float, least_size: int) -> None:
        """Grows to `least_size`, and on until the penalised RSS has not fallen for a while."""
        prices = price * np.arange(len(self.rss))
        with _host.progress(None, "subset search", unit=" sizes") as bar:
            for size, _ in enumerate(self.path(), start=1):
                bar.update()
                best_size = int(np.argmin(self.rss + prices))
                if size >= max(least_size, best_size + PATIENCE):
                    return
