"""Which rows cross-validation holds out, and the loss on each."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import put, take_item
from jaxagg.combining.findings import Findings, Reporter
from jaxagg.combining.fitting import settle_loss
from jaxagg.combining.inputs import Inputs
from jaxagg.combining.request import Request
from jaxagg.combining.running import vet_on_host
from jaxagg.combining.scores import class_losses
from jaxagg.losses import Loss, Score
from jaxagg.methods.arm import FEWEST_ROWS
from jaxagg.methods.base import revisit
from jaxagg.sources.chances import Chances, as_scored
from jaxagg.sources.rows import Rows
from jaxagg.sources.splits import Independent, Timed, scramble

TIME_BLOCKS = 20  # Errors in time are taken as independent between this many periods.


def renumbered(codes: np.ndarray) -> np.ndarray:
    """Small whole numbers, without the gaps between them."""
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


class Split(NamedTuple):
    """Positions of the rows to fit, and of those to predict."""

    train: np.ndarray
    test: np.ndarray


class HeldOut(NamedTuple):
    """A loss for each row that was predicted. A score of a whole fold stands for all its rows."""

    losses: np.ndarray
    weight: np.ndarray  # Sums to 1.
    blocks: np.ndarray  # Only these are taken as independent. They are numbered from 0.

    @property
    def mean(self) -> float:
        """Over the rows."""
        return float(self.losses @ self.weight)

    @property
    def variance(self) -> float:
        """Of that mean."""
        count = self.blocks.max() + 1
        by_block = np.bincount(self.blocks, self.weight * (self.losses - self.mean))
        return float(by_block @ by_block * count / (count - 1)) if count > 1 else np.inf

    def minus(self, other: "HeldOut") -> "HeldOut":
        """The paired differences from another method's losses on the same splits."""
        return self._replace(losses=self.losses - other.losses)


@dataclass(frozen=True)
class Trial:
    """One problem on the host, vetted once for all the fits that will be made of it."""

    inputs: Inputs
    source: Rows
    findings: Findings
    judge: Loss  # With whatever it leaves to the data settled on all rows.

    @classmethod
    def of(cls, inputs: Inputs, request: Request, front_door: str, quiet: bool = False) -> "Trial":
        """Refuses and warns as a fit would. It needs `full_precision`."""
        if inputs.batched and inputs.levels is None:
            raise ValueError(f"{front_door} takes one problem, not a batch. Call it on each.")
        numbers = {name: getattr(inputs, name) for name in ("predictions", "y", "weight")}
        inputs = replace(inputs, **jax.device_get(numbers))
        arrays = take_item(inputs.arrays(), 0) if inputs.batched else inputs.arrays()
        reporter = Reporter(inputs.columns.names, inputs.index)
        vetted = vet_on_host(arrays, request, reporter)
        if not quiet:
            reporter.warn(vetted.findings)
        source = revisit(vetted.source)
        return cls(inputs, source, vetted.findings, settle_loss(request.loss, source))

    @property
    def is_timed(self) -> bool:
        """Whether splits must not look ahead."""
        return isinstance(self.source.splits, Timed)

    @cached_property
    def units(self) -> np.ndarray:
        """(rows,): the sets that no split may part, numbered from 0, or -1 for a row left out."""
        counted = self.source.counted
        splits = self.source.splits
        own = np.arange(len(counted)) if isinstance(splits, Independent) else splits.unit
        units = np.full(len(counted), -1)
        units[counted] = renumbered(own[counted])
        return units

    def _random_splits(self, folds: int, seed: np.ndarray) -> Iterator[Split]:
        """Rows that are independent are dealt class by class."""
        units = self.units
        keys = scramble(np.arange(units.max() + 1), seed).astype(np.int64)
        if isinstance(self.source, Chances) and isinstance(self.source.splits, Independent):
            keys += self.source.label[units >= 0].astype(np.int64) << 32
        dealt = put(keys, np.argsort(keys), np.arange(len(keys)) % folds)
        fold = np.where(units >= 0, dealt[units], -1)
        for number in range(min(folds, len(keys))):
            yield Split(
                np.flatnonzero((fold != number) & (fold >= 0)), np.flatnonzero(fold == number)
            )

    def _forward_splits(self, folds: int) -> Iterator[Split]:
        """Each period is predicted from those before it, once they can be split in turn."""
        splits = self.source.splits
        assert isinstance(splits, Timed)
        rows = np.flatnonzero(self.source.counted)
        units = self.units[rows]
        counts = np.bincount(units)
        fold = ((counts.cumsum() - counts / 2) * (folds + 1) // len(units))[units]
        for number in np.unique(fold):
            is_known = fold < number
            if splits.known is not None:
                is_known &= splits.known[rows] <= splits.time[rows[fold == number]].min()
            if units[is_known].any():
                yield Split(rows[is_known], rows[fold == number])

    def splits(self, folds: int, seed: np.ndarray) -> list[Split]:
        """Those of the folds that leave enough to train on."""
        splits = self._forward_splits(folds) if self.is_timed else self._random_splits(folds, seed)
        feasible = [split for split in splits if len(split.train) >= FEWEST_ROWS]
        if scorable := list(filter(self._can_score, feasible)):
            return scorable
        if feasible:
            raise ValueError(
                f"No fold has two different outcomes, so none has a {self.judge.metric}."
            )
        if self.inputs.cutoff is not None:
            raise ValueError(
                "Too little to cross-validate: no window begins after the outcomes of two earlier "
                "ones are known. Run the backtest with more windows, or a longer step between them."
            )
        needed = "3 times between which no group is open" if self.is_timed else "2 groups or rows"
        raise ValueError(
            f"Too little to cross-validate: {self.source.counted.sum()} rows, in "
            f"{self.units.max() + 1} parts that may be held out. It takes at least {needed}, and "
            f"{FEWEST_ROWS} rows to train on."
        )

    def losses(self, predicted: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(rows,), from their (rows, levels or classes) predictions."""
        y = self.source.outcomes[rows]
        if isinstance(self.judge, Score):
            scored = as_scored(predicted) if self.inputs.classes else predicted[:, 0]
            return np.full(len(rows), self.judge.value(y, scored, self.source.target.weight[rows]))
        if self.inputs.classes:
            return class_losses(self.judge, predicted, y)
        return np.asarray(self.judge.of_errors(predicted - y[:, None], y[:, None])).mean(axis=1)

    def held_out(
        self, losses: Mapping[str, list[np.ndarray]], splits: list[Split]
    ) -> dict[str, HeldOut]:
        """From each method's `losses` in each split."""
        rows = np.concatenate([split.test for split in splits])
        blocks = self.units[rows]
        if self.is_timed:
            blocks = blocks * TIME_BLOCKS // (blocks.max() + 1)
        if isinstance(self.judge, Score):
            blocks = np.repeat(np.arange(len(splits)), [len(split.test) for split in splits])
        weight = self.source.target.weight[rows]
        shared = (weight / weight.sum(), renumbered(blocks))
        return {name: HeldOut(np.concatenate(parts), *shared) for name, parts in losses.items()}

    def _can_score(self, split: Split) -> bool:
        """A score of whole folds, such as AUC, is undefined where all outcomes are the same."""
        return not isinstance(self.judge, Score) or np.ptp(self.source.outcomes[split.test]) > 0
