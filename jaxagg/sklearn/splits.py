"""Which rows each learner is fitted on, and which it then predicts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    GroupShuffleSplit,
    KFold,
    ShuffleSplit,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
    check_cv,
)


class Split(NamedTuple):
    """Positions of rows."""

    train: np.ndarray | None  # None for learners that are fitted already.
    test: np.ndarray


class HeldOut(NamedTuple):
    """The rows that some splits predict, in turn, and how a blend's own folds must treat them."""

    rows: np.ndarray
    groups: np.ndarray | None
    time: np.ndarray | None


class Splitters(NamedTuple):
    """What makes folds and halves, without groups and with them."""

    folds: type = KFold
    group_folds: type = GroupKFold
    halves: type = ShuffleSplit
    group_halves: type = GroupShuffleSplit


STRATIFIED = Splitters(StratifiedKFold, StratifiedGroupKFold, StratifiedShuffleSplit)


def is_prefit(cv: object) -> bool:
    """Whether the learners were fitted on other data."""
    return isinstance(cv, str) and cv == "prefit"


def _as_splits(pairs: Iterable[tuple[np.ndarray, np.ndarray]]) -> list[Split]:
    return [Split(np.asarray(train), np.asarray(test)) for train, test in pairs]


def plan_splits(
    cv: object,
    X: object,
    y: np.ndarray,
    groups: object,
    shuffles: int,
    seed: int,
    splitters: Splitters,
) -> list[list[Split]]:
    """For each blend, the splits whose held-out rows it is fitted on."""
    if is_prefit(cv):
        return [[Split(None, np.arange(len(y)))]]
    if isinstance(cv, str) and cv == "paper":
        halving = splitters.halves if groups is None else splitters.group_halves
        halves = halving(shuffles, test_size=0.5, random_state=seed)
        return [[split] for split in _as_splits(halves.split(X, y, groups))]
    if isinstance(cv, int | np.integer):
        folding = splitters.folds if groups is None else splitters.group_folds
        cv = folding(cv, shuffle=True, random_state=seed)
    return [_as_splits(check_cv(cv).split(X, y, groups))]


def _looks_ahead(split: Split) -> bool:
    return split.train is None or split.train.max() >= split.test.min()


def held_out(splits: list[Split], groups: object) -> HeldOut:
    """Splits that never look ahead make position the time. A repeated row is a group."""
    rows = np.concatenate([split.test for split in splits])
    if len(splits) > 1 and not any(map(_looks_ahead, splits)):
        return HeldOut(rows, groups=None, time=rows)
    if groups is not None:
        return HeldOut(rows, groups=np.asarray(groups)[rows], time=None)
    if len(np.unique(rows)) < len(rows):
        return HeldOut(rows, groups=rows, time=None)
    return HeldOut(rows, groups=None, time=None)
