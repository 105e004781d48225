"""Clips a candidate that disagrees with the others far beyond anything seen (Yang's A1)."""

from typing import NamedTuple

import numpy as np

PANEL = 8  # A blend of fewer candidates also consults the next best, where they are present.
MARGIN = 3.0  # How many times its largest disagreement in fitting a candidate may show.


class Guard(NamedTuple):
    """What was seen in fitting, in y's units. For a batch, each has a leading axis of problems."""

    limits: np.ndarray  # (candidates,): each one's largest disagreement; NaN outside the panel.
    spread: np.ndarray  # The widest interquartile range of a row.
    size: np.ndarray  # The largest |y|.
    centre: np.ndarray  # The mean of y.
    low: np.ndarray  # 0 if y and the candidates were never negative, and else NaN.
    high: np.ndarray  # 1 if they were also never above 1, and else NaN.


def _consensus(values: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's quartiles, ignoring NaN. Of two candidates, it trusts that nearer `centre`."""
    ranked = np.sort(values)
    last = np.maximum((~np.isnan(ranked)).sum(axis=-1, keepdims=True) - 1, 0)
    inset = np.minimum(np.maximum((last + 2) // 4, 1), last // 2)
    low, high = (np.take_along_axis(ranked, i, -1) for i in (inset, last - inset))
    nearer = np.where(np.abs(low - centre) <= np.abs(high - centre), low, high)
    return np.where(last == 1, nearer, low), np.where(last == 1, nearer, high)


def fit_guard(values: np.ndarray, y: np.ndarray, used: np.ndarray, losses: np.ndarray) -> Guard:
    """The guard for one problem's (rows, candidates). Unusable ones have infinite `losses`."""
    size = min(max(PANEL, used.sum()), np.isfinite(losses).sum())
    panel = np.argsort(np.where(used, -np.inf, losses), kind="stable")[:size]
    limits, spread = np.full(len(used), np.nan), 0.0
    for count in {size, max(used.sum(), 1)}:  # With and without the candidates that may be absent.
        members = values[:, panel[:count]]
        low, high = _consensus(members, y.mean())
        seen = np.abs(members - (low + high) / 2).max(axis=0)
        limits[panel[:count]] = np.fmax(limits[panel[:count]], np.maximum(seen, np.median(seen)))
        spread = max(spread, (high - low).max())
    seen = values[:, np.isfinite(losses)]
    positive = min(y.min(), seen.min()) >= -1e-12 * y.max()
    share = positive and max(y.max(), seen.max()) <= 1 + 1e-12
    ends = 0.0 if positive else np.nan, 1.0 if share else np.nan
    return Guard._make(map(np.asarray, (limits, spread, np.abs(y).max(), y.mean(), *ends)))


def tame(guard: Guard, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Pulls wild entries of (..., rows, columns) back to the largest disagreement seen."""
    spread, size, centre = (np.asarray(x)[..., None, None] for x in guard[1:4])
    limits = guard.limits[..., None, columns]
    low, high = _consensus(np.where(np.isfinite(values + limits), values, np.nan), centre)
    # The allowance grows with the others' own disagreement and level, so that trends pass.
    with np.errstate(divide="ignore", invalid="ignore"):
        growth = np.fmax((high - low) / spread, np.minimum(np.abs(low), np.abs(high)) / size)
        reach = limits * np.fmax(growth, 1)
    wild = np.maximum(values - high, low - values) > MARGIN * reach
    return np.where(wild, np.clip(values, low - reach, high + reach), values)


def confine(guard: Guard, result: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Keeps (..., rows) results within y's natural range, unless the row's candidates leave it."""
    for end, limit, outermost in [(guard.low, np.fmax, np.fmin), (guard.high, np.fmin, np.fmax)]:
        if not np.isnan(end).all():
            end = np.asarray(end)[..., None]
            reached = outermost.reduce(values, axis=-1, initial=np.nan)
            result = limit(result, np.where(np.isnan(end), np.nan, outermost(end, reached)))
    return result
