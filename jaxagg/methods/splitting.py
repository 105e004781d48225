"""How rows may be split and ordered: groups stay whole, and time runs forwards."""

from dataclasses import dataclass

import numpy as np

FOLDS, PERIODS = 10, 16


def period_length(rows: int) -> int:
    """Rows in each period of time. A power of two, so periods merge in pairs as rows arrive."""
    return 1 << (-(-rows // PERIODS) - 1).bit_length()


def scramble(values: np.ndarray, seed: int) -> np.ndarray:
    """A well-mixed 64-bit hash of each 64-bit value (SplitMix64's finaliser)."""
    x = np.ascontiguousarray(values).view(np.uint64) + np.uint64(
        (seed + 1) * 0x9E3779B97F4A7C15 % 2**64
    )
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


@dataclass(frozen=True)
class Splitting:
    """(problems, rows) codes of groups and ranks in time, where the user gave them."""

    groups: np.ndarray | None
    time: np.ndarray | None

    @property
    def is_clustered(self) -> bool:
        """Whether rows of one fold may be more alike than rows of different ones."""
        return self.groups is not None or self.time is not None

    def row_numbers(self, y: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """(problems, rows): places among the kept rows, in time order if there is one.

        Rows of one time go by a hash of y, so that the order they came in does not matter.
        """
        if self.time is None:
            return kept.cumsum(axis=1) - kept
        return np.lexsort([scramble(y, 0), self.time, ~kept]).argsort(axis=1)

    def folds(self, numbers: np.ndarray, kept: np.ndarray, seed: int) -> tuple[np.ndarray, int]:
        """Each row's fold, which depends only on its number, group or time, and their count."""
        if self.time is None:
            keys = numbers if self.groups is None else self.groups
            return (scramble(keys, seed) % FOLDS).astype(int), FOLDS
        fold = np.zeros(kept.shape, int)
        for i, rows in enumerate(map(np.flatnonzero, kept)):
            counts = np.bincount(units := self.units(i, rows))
            fold[i, rows] = (counts.cumsum() - counts)[units] // period_length(len(rows))
        return fold, PERIODS

    def units(self, problem: int, rows: np.ndarray) -> np.ndarray:
        """Numbers the sets of `rows` that no split may part, from 0, and in order if timed."""
        codes = [x[problem, rows] for x in (self.groups, self.time) if x is not None]
        if not codes:
            return np.arange(len(rows))
        units, *time = (np.unique(x, return_inverse=True)[1] for x in codes)
        if time:
            # A cut is allowed only after a time that no group outlasts.
            ends = np.zeros(units.max() + 1, int)
            np.maximum.at(ends, units, time[0])
            reach = np.zeros(time[0].max() + 1, int)
            np.maximum.at(reach, time[0], ends[units])
            cuts = np.maximum.accumulate(reach) == np.arange(len(reach))
            units = (cuts.cumsum() - cuts)[time[0]]
        if not units.any():
            raise ValueError(
                "The rows cannot be split: they are one group, or one time, or every cut in time "
                "parts a group. Leave out groups or time."
            )
        return units

    def orders(
        self, problem: int, rows: np.ndarray, y: np.ndarray, shuffles: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """ARM's (orders, rows) orders, and for each the allowed cut nearest to its middle."""
        if len(rows) < 4:
            raise ValueError(f"Too few rows: ARM needs at least 4, and got {len(rows)}.")
        units = self.units(problem, rows)
        if self.time is not None:
            ranks = np.lexsort([scramble(y[rows], 0), self.time[problem, rows]])[None]
        elif not shuffles:
            ranks = np.argsort(np.unique(units, return_index=True)[1][units], kind="stable")[None]
        else:
            places = np.arange(units.max() + 1, dtype=np.int32)[None].repeat(shuffles, axis=0)
            ranks = np.random.default_rng(seed).permuted(places, axis=1)
            if self.groups is not None:
                ranks = np.argsort(ranks[:, units], axis=1, kind="stable")
        middle = len(rows) // 2
        if self.groups is None and self.time is None:
            return rows[ranks], np.full(len(ranks), middle)
        distance = np.where(np.diff(units[ranks]), np.abs(np.arange(1, len(rows)) - middle), np.inf)
        return rows[ranks], distance.argmin(axis=1) + 1
