"""A forward, backward and swap search, for dictionaries too large to search exactly."""

import math

import jax
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._numerics import contract
from jaxagg.search.subsets import Moves, best_moves
from jaxagg.selection.records import Records

PATIENCE = 6  # Sizes tried beyond the best so far.
FETCHED = 24
BETTER = 1 - 1e-9

_best_moves = jax.jit(best_moves)


@jax.jit
def _gram_rows(columns: Array, chosen: Array) -> Array:
    return contract(columns[:, chosen], columns, 0, 0)


class Walk:
    """One response's current subset, which moves one column at a time and sets records."""

    def __init__(self, columns: Array, cross: np.ndarray, records: Records, response: int) -> None:
        self.columns, self.cross, self.records = columns, cross.astype(columns.dtype), records
        self.response, self.rss = np.array([response]), records.rss[response]
        self._rows: dict[int, np.ndarray] = {}
        self._likely: list[int] = []
        self._settled: dict[int, tuple[list[int], Moves]] = {}

    def _look(self, members: list[int]) -> Moves:
        slots = _host.bucket(max(len(members), 16))
        rows = _host.aligned((slots, len(self.cross)), self.cross.dtype)
        for slot, j in enumerate(members):
            if j not in self._rows:  # Several rows cost one pass over the dictionary, as one does.
                wanted = np.resize([j, *(k for k in self._likely if k not in self._rows)], FETCHED)
                found = np.asarray(_gram_rows(self.columns, wanted))
                self._rows.update(zip(wanted.tolist(), found, strict=True))
            rows[slot] = self._rows[j]
        padded = _host.pad(np.array(members, np.int32), slots)
        found = _best_moves(rows, self.cross, padded, np.arange(slots) < len(members))
        moves = Moves._make(map(np.asarray, found))
        self._likely = moves.likely.tolist()
        return moves

    def settle(self, members: list[int]) -> None:
        """Swaps until no swap helps, then drops columns for as long as that sets records."""
        while True:
            moves = self._look(members)
            while moves.swapped < moves.rss * BETTER - 1e-14:
                slot, column = moves.swap.tolist()
                trial = [*members[:slot], column, *members[slot + 1 :]]
                if not (found := self._look(trial)).rss < moves.rss:
                    break
                members, moves = trial, found
            size = len(members)
            if size not in self._settled or moves.rss < self._settled[size][1].rss:
                self._settled[size] = members, moves
            self.records.offer(self.response, np.array([members], np.int32), np.array([moves.rss]))
            if size < 2 or not moves.dropped < self.rss[size - 1] * BETTER:
                return
            members = [j for slot, j in enumerate(members) if slot != moves.drop]

    def reach(self, size: int) -> bool:
        """Grows to this size, if the dictionary's rank and the records allow."""
        if not self._settled:
            self.settle([])
        while size not in self._settled:
            members, moves = self._settled[max(self._settled)]
            if len(members) == self.records.largest or not np.isfinite(moves.added):
                return False
            self.settle([*members, int(moves.add)])
        return True

    def minimise(self, price: float, sizes: int) -> None:
        """Grows to `sizes`, and on until the penalised RSS has not fallen for a while."""
        size = 0
        with _host.progress(None, "subset search", unit=" sizes") as bar:
            while self.reach(size := size + 1):
                bar.update()
                chosen = int(np.argmin(self.rss + price * np.arange(len(self.rss))))
                if size >= max(sizes, chosen + PATIENCE):
                    return

    def variance(self, rows: int) -> float:
        """The residual variance at the size where gains stop beating those of pure noise."""
        best, chosen, size = 0.0, 0, 0
        while size < min(chosen + PATIENCE, rows // 2) and self.reach(size := size + 1):
            rss = np.maximum(self.rss[: size + 1], 1e-14)
            score = np.sum((rows - np.arange(1, size + 1)) * -np.diff(np.log(rss)))
            if (score := score - size * (2 * math.log(len(self.cross)) + 2)) > best:
                best, chosen = score, size
        return max(float(self.rss[chosen]), 0) / (rows - chosen)
