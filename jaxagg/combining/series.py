"""Many series in one blend: pooled weights, and an offset for each series shrunk towards 0."""

from typing import Any, NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg._tables import Table, label_text
from jaxagg.combining.inputs import Inputs
from jaxagg.combining.vetting import settle_loss
from jaxagg.methods.problem import Fit, Method, Options, Problem

NEWTON_STEPS = 6  # For offsets under a loss other than squared error.


class Offsets(NamedTuple):
    """Each series' label as text, its offset, and the name of the column that held the labels."""

    labels: tuple[str, ...]
    values: np.ndarray  # (series,), or (levels, series).
    column: str | None

    @classmethod
    def restore(cls, labels: Any, values: Any, column: str | None) -> "Offsets":
        """Checks what was fitted or saved."""
        values = np.array(values, float)
        if values.shape[-1:] != (len(labels),) or not np.isfinite(values).all():
            raise ValueError("offsets must be finite, with one for each series")
        return cls(tuple(labels), values, column)

    def at(self, table: Table, series: Any) -> np.ndarray:
        """Each row's offset: 0 for a series that was not seen."""
        if series is None and self.column not in (table.keys or ()):
            raise ValueError(
                "This blend was fitted with series, so predict needs series= too. A label that "
                "it has not seen gets the pooled blend."
            )
        labels, codes = table.labels(
            self.column if series is None else series, (table.rows,), "series"
        )
        if (codes < 0).any():
            raise ValueError(f"series is blank at row {codes.argmin()}. Fix or drop that row.")
        known = {label: i for i, label in enumerate(self.labels)}
        places = np.array([known.get(text, -1) for text in label_text(labels)], int)
        return np.where(places >= 0, self.values[..., places], 0)[..., codes]


def _error_scales(problem: Problem, codes: np.ndarray) -> np.ndarray:
    """Each series' weighted mean of its rows' median absolute error."""
    tiles, usable = problem.tiles, problem.usable[0]
    errors = (
        np.abs(tiles.predictions[0, rows][:, usable] - tiles.y[0, rows, None])
        for rows in tiles.spans
    )
    typical = np.concatenate([np.sort(block)[:, usable.sum() // 2] for block in errors])
    weight, totals = tiles.weight[0], np.bincount(codes, tiles.weight[0])
    scales = np.bincount(codes, weight * np.where(weight > 0, typical, 0)) / np.where(
        totals > 0, totals, 1
    )
    # A series that is forecast exactly says nothing, and must not get infinite weight.
    return np.where(scales > 0, scales, np.median(scales[scales > 0]) if scales.any() else 1)


def shrunk_means(
    residuals: np.ndarray, codes: np.ndarray, weight: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """Each series' mean residual times the James-Stein factor signal / (signal + noise / rows).

    The signal is how much of a series' earlier half shows again in its later half, so errors that
    are merely correlated for a while are not taken for a lasting offset.
    """
    rows = order[np.argsort(codes[order], kind="stable")]
    rows = rows[weight[rows] > 0]
    size, series = codes.max() + 1, codes[rows]
    counts = np.bincount(series, minlength=size)
    later = np.arange(len(rows)) - (counts.cumsum() - counts)[series] >= counts[series] // 2
    share = weight[rows] / weight[rows].mean()
    mass, total = (
        np.bincount(2 * series + later, x, minlength=2 * size).reshape(size, 2)
        for x in (share, share * residuals[rows])
    )
    both = mass.all(axis=1)
    if both.sum() < 3:
        return np.zeros(size)
    means, precision = total[both] / mass[both], 1 / (1 / mass[both]).sum(axis=1)
    signal = max(np.average(means.prod(axis=1), weights=precision), 0)
    noise = np.mean(precision * np.diff(means)[:, 0] ** 2)
    return signal * total.sum(axis=1) / np.maximum(signal * mass.sum(axis=1) + noise, 1e-300)


def fit_series(
    inputs: Inputs, problem: Problem, method: Method, options: Options
) -> tuple[Fit, np.ndarray]:
    """Fits the series together, each in units of its own typical error, and then their offsets."""
    codes, splitting = np.maximum(np.asarray(inputs.series)[0], 0), problem.splitting
    scales, weight = _error_scales(problem, codes), problem.tiles.weight[0]
    values, y = problem.tiles.predictions / scales[codes, None], problem.tiles.y / scales[codes]
    pooled = settle_loss(problem.derived(values, y, options=options))
    fit = method.fit(pooled)
    used = np.flatnonzero(fit.weights[0])
    errors = np.where(weight > 0, values[0][:, used] @ fit.weights[0, used] - y[0], 0)
    order = np.argsort(splitting.row_numbers(problem.tiles.y, weight[None] > 0)[0])
    offsets = np.zeros(len(scales))
    for _ in range(1 if pooled.is_squared else NEWTON_STEPS):
        residuals = pooled.residuals((errors + offsets[codes])[None])[0]
        offsets = shrunk_means(offsets[codes] + residuals, codes, weight, order)
    return fit, _host.pad(scales * offsets, len(inputs.series_labels))[None]
