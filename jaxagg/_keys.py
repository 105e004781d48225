"""Tells row counters, ids, folds and horizons from forecasts that happen to be whole numbers.

Being whole is never enough. A key must also fail to forecast y, and give itself away: by its name,
by counting the rows, or by being unrelated to y and either spread evenly or far from it.
"""

import functools
import re
from collections.abc import Sequence

import numpy as np

from jaxagg._arrays import Branch, Tensor, divide, masked, namespace
from jaxagg.sources.matrix import Matrix
from jaxagg.sources.summary import draw_rows

KEY_NAME = re.compile(
    r"unnamed: \d+|level_\d+|index|idx|row_?(names|nr|number|id)?|(.*[_ .])?id|k?fold|cv|split"
    r"|horizon|h|step|\w+_ahead|lead(_?time)?|year|quarter|month|week|day|time|t|ds|cutoff",
    re.IGNORECASE,
)
KEY_FINDING = "whole numbers that look like a counter, id, fold or horizon, and do not forecast y."
GLANCED_ROWS = 32
INSPECTED_ROWS = 400
LONG_RECORD = 30  # Fewer values look evenly spread by chance.


def named_like_keys(names: Sequence[str]) -> np.ndarray:
    """(candidates,): which names are usual for keys."""
    if names[0] == "0" and names[-1] == str(len(names) - 1):  # Positions, which may be very many.
        return np.zeros(len(names), bool)
    return np.array([KEY_NAME.fullmatch(name) is not None for name in names])


@functools.lru_cache(maxsize=16)
def spaced_rows(rows: int) -> np.ndarray:
    """A few rows from all over, whose places depend on nothing but their number."""
    return np.linspace(0, rows - 1, min(rows, GLANCED_ROWS)).astype(np.int32)


def _is_whole(values: Tensor) -> Tensor:
    return abs(values - values.round()) < 1e-6


def keys_among(
    values: Tensor, y: Tensor, is_real: Tensor, rows: Tensor, key_names: Tensor
) -> Tensor:
    """(candidates,): the keys, from a sample in row order that stands for so many `rows`."""
    xp = namespace(values, y)
    known = is_real[:, None] & xp.isfinite(values)
    count = known.sum(axis=0)

    def mean(terms: Tensor) -> Tensor:
        return divide(xp.where(known, terms, 0).sum(axis=0), count, xp.inf)

    y = y[:, None]
    lowest = masked(values, known, xp.inf).min(axis=0)
    span = masked(values, known, -xp.inf).max(axis=0) - lowest
    # A forecaster with a few answers has too short a record to judge.
    is_whole = (_is_whole(values) | ~known).all(axis=0) & (count > is_real.sum() / 2)
    mean_squares = mean((values - y) ** 2)
    best = masked(mean_squares, count > count.max() / 10, xp.inf).min()
    y_variance = mean((y - mean(y)) ** 2)
    is_poor = (mean_squares > y_variance / 2) & (mean_squares > best)
    is_very_poor = is_poor & (mean_squares > 4 * best)

    variance = mean((values - mean(values)) ** 2)
    covariance = mean((values - mean(values)) * (y - mean(y)))
    is_unrelated = is_poor & (covariance < 0.3 * xp.sqrt(variance) * xp.sqrt(y_variance))
    is_unrelated &= (mean_squares > y_variance) & (span > 0.5)
    bias = abs(mean(values - y))
    is_long = count >= LONG_RECORD
    is_even = abs(12 * variance / (span * (span + 2)) - 1) < 0.15
    is_even &= abs(mean(values - lowest) - span / 2) < span / 10
    is_even &= is_long & (bias > xp.sqrt(y_variance) / 4)
    is_far = (bias > 3 * xp.sqrt(y_variance)) | (is_long & (variance > 4 * y_variance))

    rises = ((xp.diff(values, axis=0) > 0) | ~known[1:] | ~known[:-1]).all(axis=0)
    counts_rows = is_very_poor & rises & (span < 2 * rows) & is_long
    is_foreign = is_unrelated & (is_even | (is_far & is_very_poor))
    return is_whole & ((key_names & is_poor) | counts_rows | is_foreign)


def find_keys(
    matrix: Matrix, y: Tensor, counted: Tensor, key_names: Tensor, when: Branch
) -> Tensor:
    """(candidates,): the keys. A glance at a few rows clears most libraries."""
    xp = namespace(y)
    glanced = spaced_rows(len(y))
    values = matrix.rows(glanced)
    may_be_key = (_is_whole(values) | xp.isnan(values) | ~counted[glanced, None]).all(axis=0)

    def inspect() -> Tensor:
        rows, is_real = draw_rows(counted, INSPECTED_ROWS)
        values = matrix.rows(rows).astype(y.dtype)
        return keys_among(values, y[rows], is_real, counted.sum(), key_names)

    return when(may_be_key.any() & counted.any(), inspect, xp.zeros_like(may_be_key))
