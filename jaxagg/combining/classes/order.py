"""Notices columns that stand for other classes than their order implies."""

import math

import numpy as np

from jaxagg._arrays import Tensor
from jaxagg._devices import explicit_mesh, is_traced
from jaxagg._host import warn
from jaxagg._tables import listed
from jaxagg.combining.classes.faults import is_improper
from jaxagg.combining.classes.labels import Classes
from jaxagg.sources.chances import by_candidate

GLANCED_ROWS = 2000
GLANCED_CANDIDATES = 8
MOST_CLASSES = 256  # With more, the glance has too few rows of each.


def _best_columns(chances: np.ndarray, label: np.ndarray) -> np.ndarray:
    """(classes,): the distinct columns that give most chance to the classes that occurred."""
    classes = np.arange(chances.shape[1])
    occurred = label[:, None] == classes
    totals = occurred.T @ chances
    if (totals.diagonal() >= totals.max(axis=1)).all():
        return classes
    from scipy.optimize import linear_sum_assignment  # Deferred, since it is slow to import.

    return linear_sum_assignment(totals, maximize=True)[1]


def _fit_another_order(chances: np.ndarray, label: np.ndarray) -> bool:
    """Whether the order that suits half of the rows is clearly better on the other half too."""
    chances = chances - chances.mean(axis=0)
    rows = np.arange(len(label))
    # Alternating within each class gives both halves all of them.
    first, second = (np.argsort(label, stable=True)[start::2] for start in (0, 1))
    other = np.empty_like(label)
    other[first] = _best_columns(chances[second], label[second])[label[first]]
    other[second] = _best_columns(chances[first], label[first])[label[second]]
    gains = chances[rows, other] - chances[rows, label]
    return bool(gains.mean() > max(4 * gains.std() / np.sqrt(len(rows)), 0.01))


def check_order(values: Tensor, y: np.ndarray, size: int, classes: Classes) -> None:
    """Refuses a guess at the columns' classes that the chances themselves speak against.

    If y holds the position of every column, there was no guess, and it only warns.
    """
    if is_traced(values) or explicit_mesh(values) or values.ndim > 2 or len(classes) > MOST_CLASSES:
        return
    rows = np.flatnonzero(y == y)[:: max(len(y) // GLANCED_ROWS, 1)]
    stride = math.ceil(size / GLANCED_CANDIDATES)
    columns = by_candidate(np.arange(values.shape[1]), size)[::stride]
    grid = np.asarray(values[rows[:, None, None], columns], np.float32)
    if is_improper(grid).any():  # Vetting will name the cause.
        return
    chances = np.nan_to_num(grid).mean(axis=1)
    if chances.shape[1] == 1:
        chances = np.hstack([1 - chances, chances])
    if not _fit_another_order(chances, y[rows].astype(int)):
        return
    message = (
        f"The probabilities do not fit the classes {listed(classes)} in that order, where a "
        "single column is the second's. Pass classes= to say what the columns stand for."
    )
    if classes in [(-1, 1), tuple(range(len(classes)))] and (y == 0).any():
        warn(message)
    else:
        raise ValueError(message)
