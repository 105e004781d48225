"""Blocks of rows, of which folds and resamples are made. Groups and periods stay whole."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from jaxagg._arrays import Tensor, namespace, put
from jaxagg.combining.holding_out import TIME_BLOCKS, Split, Trial, renumbered
from jaxagg.methods import Method
from jaxagg.sources.rows import Rows
from jaxagg.sources.splits import FOLDS, PERIODS, scramble
from jaxagg.sources.summarised import Summarised
from jaxagg.sources.summary import Folding, tickets

MOST_BLOCKS = 100


class Blocks(NamedTuple):
    """Each row's block. In time they are numbered in order. A row that is left out has block 0."""

    of_row: np.ndarray
    size: int
    independent: int  # How many runs of them vary independently.

    @classmethod
    def within(cls, trial: Trial, splits: list[Split], seed: np.ndarray) -> "Blocks":
        """Divides each fold about equally: into periods, or else at random."""
        units = trial.units
        fold = np.zeros(units.max() + 1, int)
        for number, split in enumerate(splits, 1):
            fold[units[split.test]] = number
        place = np.arange(len(fold))
        order = np.argsort((fold << 32) + (place if trial.is_timed else scramble(place, ~seed)))
        sizes = np.bincount(fold)
        rank = put(place, order, place) - (sizes.cumsum() - sizes)[fold]
        parts = MOST_BLOCKS // np.count_nonzero(sizes)
        block = renumbered(fold * parts + rank * parts // sizes[fold])
        size = int(block.max()) + 1
        independent = min(size, TIME_BLOCKS) if trial.is_timed else size
        return cls(np.where(units >= 0, block[units], 0), size, independent)

    def summarise(self, rows: Rows, seed: np.ndarray) -> Summarised:
        """A source whose folds are these blocks."""
        ticket = tickets(np.arange(len(self.of_row)), seed)
        summary = rows.summary_by(self.of_row, self.size, ticket, rows.counted.sum())
        return Summarised(summary, rows.units, rows.mean_squares)

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """(blocks,): 1 for those of these rows, and else 0."""
        return 1.0 * (np.bincount(self.of_row[rows], minlength=self.size) > 0)

    def draw(self, resamples: int, seed: np.ndarray) -> np.ndarray:
        """(resamples, blocks) weights, by Rubin's Bayesian bootstrap, which loses no block.

        The concentration gives a mean over the blocks its unbiased variance.
        """
        runs = self.independent
        concentration = max(1 - 2 / runs, 0.2)
        draws = np.random.default_rng(seed).dirichlet(np.full(runs, concentration), resamples)
        return runs * draws[:, np.arange(self.size) * runs // self.size]

    def interval(self, estimate: np.ndarray, draws: np.ndarray, level: float) -> np.ndarray:
        """(2, ...): percentiles of the draws, widened as Student's t is for so few blocks."""
        tail = (1 - level) / 2
        widening = stdtrit(self.independent - 1, tail) / ndtri(tail)
        low, high = np.quantile(draws, [tail, 1 - tail], axis=0, method="weibull") - estimate
        ends = estimate + widening * np.array([low.clip(max=0), high.clip(min=0)])
        return ends.clip(0, 1) if ((draws >= 0) & (draws <= 1)).all() else ends


def reweighted(source: Summarised, counts: Tensor, method: Method) -> Summarised:
    """A source of blocks, with each counted so many times, in the folds that the method needs."""
    xp = namespace(counts)
    rank = xp.maximum(xp.cumsum(counts > 0) - 1, 0)
    if not method.splits_rows:
        return source.without_sample().regrouped(counts, 0 * rank, 1)
    if source.kept.folding == Folding.PERIODS:
        return source.regrouped(counts, rank * PERIODS // (rank[-1] + 1), PERIODS)
    return source.regrouped(counts, rank % FOLDS, FOLDS)
