"""The bootstrap's blocks of rows. Groups and periods stay whole, and so do held-out folds."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from jaxagg.combining.holding_out import TIME_BLOCKS, Split, Trial
from jaxagg.sources.splits import scramble

MOST_BLOCKS = 100


class Blocks(NamedTuple):
    """Each row's block. In time they are numbered in order. A row that is left out has block 0."""

    of_row: np.ndarray
    size: int

    @classmethod
    def within(cls, trial: Trial, splits: list[Split], seed: np.ndarray) -> "Blocks":
        """Divides each fold about equally: into periods, or else at random."""
        units = trial.units
        fold = np.zeros(units.max() + 1, int)
        for number, split in enumerate(splits, 1):
            fold[units[split.test]] = number
        place = np.arange(len(fold))
        order = np.lexsort((place if trial.is_timed else scramble(place, ~seed), fold))
        sizes = np.bincount(fold)
        rank = np.argsort(order) - (sizes.cumsum() - sizes)[fold]
        parts = (TIME_BLOCKS if trial.is_timed else MOST_BLOCKS) // np.count_nonzero(sizes)
        distinct, block = np.unique(fold * parts + rank * parts // sizes[fold], return_inverse=True)
        return cls(np.where(units >= 0, block[units], 0), len(distinct))

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """(blocks,): 1 for those of these rows, and else 0."""
        return 1.0 * (np.bincount(self.of_row[rows], minlength=self.size) > 0)

    def draw(self, resamples: int, seed: np.ndarray) -> np.ndarray:
        """(resamples, blocks) weights, by Rubin's Bayesian bootstrap, which loses no block.

        The concentration gives a mean over the blocks its unbiased variance.
        """
        concentration = max(1 - 2 / self.size, 0.2)
        rng = np.random.default_rng(seed)
        return self.size * rng.dirichlet(np.full(self.size, concentration), resamples)

    def interval(self, draws: np.ndarray, level: float) -> np.ndarray:
        """(2, ...): percentiles of the draws, widened as Student's t is for so few blocks."""
        tail = ndtr(stdtrit(self.size - 1, (1 - level) / 2))
        return np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull")
