"""The front door for images of two levels, parted by one edge (Johnstone, section 4.1)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from jaxagg import _host
from jaxagg._display import Displayed, Listing
from jaxagg._features import check_finite
from jaxagg._numerics import NORMAL_MEDIAN
from jaxagg._tables import as_numbers
from jaxagg.search import best_partition

MAX_ROUNDS = 20
MAX_PIXELS = 2**26


@dataclass(frozen=True, eq=False, repr=False)
class HorizonFit(Displayed):
    """The result of `fit_horizon`.

    Attributes:
        image: the fit, of the input's shape.
        horizon: (columns,): how many rows lie above the edge, counting from row 0.
        levels: the grey level above the edge, and that below.
        starts: the first column of each trapezoid.
        sigma: the noise's sd, as given or estimated.
    """

    image: np.ndarray
    horizon: np.ndarray
    levels: tuple[float, float]
    starts: np.ndarray
    sigma: float

    def _listing(self) -> Listing:
        rows = [*zip(["above", "below"], self.levels, strict=True), ("sigma", self.sigma)]
        return Listing(f"Horizon of {len(self.starts)} trapezoids", ["", "level"], rows)


def _fitted_levels(sums: np.ndarray, heights: np.ndarray) -> tuple[float, float]:
    """The mean of each side, from the cumulative column sums of a centred image."""
    above, count = sums[heights, np.arange(len(heights))].sum(), heights.sum()
    return above / max(count, 1), -above / max(sums[1:].size - count, 1)


def _flat_edge(sums: np.ndarray) -> np.ndarray:
    rows = np.arange(len(sums))
    gains = sums.sum(axis=1) ** 2 / np.maximum(rows * rows[::-1], 1)
    return np.full(sums.shape[1], gains.argmax())


def fit_horizon(
    image: Any,
    *,
    sigma: float | None = None,
    levels: tuple[float, float] | None = None,
    penalty: float | None = None,
) -> HorizonFit:
    """Minimises RSS + lambda^2 sigma^2 trapezoids over partitions of the columns into trapezoids.

    The search is exact for given levels. Unknown ones are fitted by turns with the edge.

    Args:
        image: (rows, columns), with one edge running from left to right. Either side may be bright.
        sigma: the noise's sd. By default it is estimated.
        levels: the grey level above the edge and that below, if known.
        penalty: lambda^2. By default, 2 log(pixels).

    >>> fit_horizon(np.tri(4, k=-1)).horizon.tolist()
    [1, 2, 3, 4]
    """
    values = as_numbers(image, "image")
    if values.ndim != 2 or not 2 <= values.size <= MAX_PIXELS:
        raise ValueError(
            f"image must be (rows, columns), with 2 to {MAX_PIXELS:,} pixels, not {values.shape}. "
            "Average any colours, or reduce its size."
        )
    check_finite(values, [f"Column {j}" for j in range(values.shape[1])])
    mean = float(values.mean(dtype=float))
    centred = values.astype(float) - mean
    if sigma is None:
        steps = np.diff(centred, axis=int(values.shape[1] > 1))
        sigma = float(np.median(np.abs(steps))) / NORMAL_MEDIAN / 2**0.5
    penalty = 2 * math.log(values.size) if penalty is None else penalty
    if not (0 <= sigma < math.inf and 0 <= penalty < math.inf):
        raise ValueError(f"sigma and penalty must be finite and not negative: {sigma}, {penalty}.")
    if levels is not None and not (np.shape(levels) == (2,) and np.isfinite(levels).all()):
        raise ValueError(f"levels must be two finite numbers, not {levels}.")
    sums = np.pad(centred.cumsum(axis=0), [(1, 0), (0, 0)])
    rows, heights = np.arange(len(sums))[:, None], _flat_edge(sums)
    above, below = _fitted_levels(sums, heights) if levels is None else np.subtract(levels, mean)
    with _host.full_precision():
        for _ in range(MAX_ROUNDS):
            # In units of the squared contrast, less the cost of an edge at the very top.
            contrast, before = (above - below) or 1, heights
            costs = (rows * (above + below) - 2 * sums) / contrast * (above != below)
            price = max(penalty * (sigma / contrast) ** 2, 1e-6)
            heights, starts, _ = map(np.asarray, best_partition(costs - costs.min(axis=0), price))
            if levels is not None or (heights == before).all():
                break
            above, below = _fitted_levels(sums, heights)
    found = float(above + mean), float(below + mean)
    return HorizonFit(
        np.where(rows[:-1] < heights, *found), heights, found, np.flatnonzero(starts), sigma
    )
