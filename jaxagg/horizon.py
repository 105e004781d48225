"""The front door for images of two levels, parted by one edge (Johnstone, section 4.1)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg._arrays import divide
from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing
from jaxagg._features import check_finite
from jaxagg._tables import as_numbers
from jaxagg.search import Partition, best_partition
from jaxagg.search.trapezoids import SLOPE_STEPS


class _Stage(NamedTuple):
    slope_steps: int
    tolerance: float  # The levels have settled once they move by this share of their contrast.


ROUGH = _Stage(slope_steps=8, tolerance=0.005)
FULL = _Stage(SLOPE_STEPS, tolerance=0.01)
LARGE = 2**17  # Pixels from which rough rounds save more than they take to compile.
MAX_ROUNDS = 20
MAX_PIXELS = 2**26
WILD = 10  # A step this many times the contrast and the typical step is a faulty pixel.
LEAST_PRICE = 1e-6  # Of a trapezoid, so that without noise the fewest still win.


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
    total_above = sums[heights, np.arange(len(heights))].sum()
    pixels_above = heights.sum()
    pixels_below = sums[1:].size - pixels_above
    return total_above / max(pixels_above, 1), -total_above / max(pixels_below, 1)


def _best_cut(totals: np.ndarray) -> tuple[int, float]:
    """Of centred totals up to each cut: the cut that explains most, and how much, up to a factor
    of the number of pixels.
    """
    shares = np.linspace(0, 1, len(totals))
    gains = divide(totals**2, shares * (1 - shares))
    return int(gains.argmax()), gains.max()


def _first_levels(sums: np.ndarray) -> tuple[float, float]:
    """The levels on either side of the best flat edge, or of an upright one if that is better."""
    rows = len(sums) - 1
    width = sums.shape[1]
    height, flat_gain = _best_cut(sums.sum(axis=1))
    column, upright_gain = _best_cut(np.r_[0, sums[-1].cumsum()])
    above, below = _fitted_levels(sums, np.full(width, height))
    if flat_gain >= upright_gain:
        return above, below
    darker, brighter = sorted(_fitted_levels(sums, rows * (np.arange(width) < column)))
    return (brighter, darker) if above >= below else (darker, brighter)


def _costs(sums: np.ndarray, above: float, below: float) -> np.ndarray:
    """(rows + 1, columns): each height's RSS over its column's least, in squared contrasts."""
    if above == below:
        return np.zeros_like(sums)
    rows = np.arange(len(sums))[:, None]
    costs = sums * (-2 / (above - below))
    costs += rows * ((above + below) / (above - below))
    costs -= costs.min(axis=0)
    return costs


def _is_above(heights: np.ndarray, rows: int) -> np.ndarray:
    return np.arange(rows)[:, None] < heights


def _estimate_sigma(image: np.ndarray, sums: np.ndarray, above: float, below: float) -> float:
    """The rms step between neighbours on one side of each column's own best edge, over sqrt(2).

    Unlike a median, that is the sd of any white noise, be it flipped pixels or sparse counts.
    """
    axis = 1 if image.shape[1] > 1 else 0
    sides = _is_above(_costs(sums, above, below).argmin(axis=0), len(image))
    crosses = np.diff(sides, axis=axis)
    steps = np.abs(np.diff(image, axis=axis)[~crosses])
    if not steps.any():
        return 0.0
    unit = max(float(np.median(steps[steps > 0], overwrite_input=True)), abs(above - below))
    steps = steps[steps <= WILD * unit] / unit
    return unit * math.sqrt(np.mean(steps**2) / 2)


def _search(
    sums: np.ndarray, sigma: float, penalty: float, above: float, below: float, slope_steps: int
) -> Partition:
    """The best partition for these levels."""
    contrast = (above - below) or 1
    price = max(penalty * (sigma / contrast) ** 2, LEAST_PRICE)
    with _host.full_precision():
        return best_partition(_costs(sums, above, below), price, slope_steps=slope_steps)


def _alternate(
    search: Callable[[float, float, int], Partition],
    sums: np.ndarray,
    above: float,
    below: float,
    stage: _Stage,
) -> tuple[Partition, float, float]:
    """Fits the edge and the levels by turns, until the levels settle."""
    for _ in range(MAX_ROUNDS):
        partition = search(above, below, stage.slope_steps)
        earlier = (above, below)
        above, below = _fitted_levels(sums, np.asarray(partition.heights))
        change = np.abs(np.subtract(earlier, (above, below))).max()
        if change <= stage.tolerance * abs(above - below):
            break
    return partition, above, below


def _check_settings(sigma: float | None, levels: object, penalty: float) -> None:
    is_valid_sigma = sigma is None or 0 <= sigma < math.inf
    if not (is_valid_sigma and 0 <= penalty < math.inf):
        raise ValueError(f"sigma and penalty must be finite and not negative: {sigma}, {penalty}.")
    if levels is not None:
        values = as_numbers(levels, "levels")
        if values.shape != (2,) or not np.isfinite(values).all():
            raise ValueError(f"levels must be two finite numbers, not {levels}.")


def fit_horizon(
    image: object,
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
    refuse_tracers("fit_horizon", "search.best_partition", image, sigma, levels, penalty)
    values = as_numbers(image, "image")
    if values.ndim != 2 or not 2 <= values.size <= MAX_PIXELS:
        raise ValueError(
            f"image must be (rows, columns), with 2 to {MAX_PIXELS:,} pixels, not {values.shape}. "
            "Average any colours, or reduce its size."
        )
    check_finite(values, [f"Column {j}" for j in range(values.shape[1])])
    if penalty is None:
        penalty = 2 * math.log(values.size)
    _check_settings(sigma, levels, penalty)

    mean = float(values.mean(dtype=float))
    centred = values.astype(float) - mean
    sums = np.pad(centred.cumsum(axis=0), [(1, 0), (0, 0)])
    if levels is None:
        above, below = _first_levels(sums)
    else:
        above, below = np.subtract(levels, mean)
    if sigma is None:
        sigma = _estimate_sigma(centred, sums, above, below)

    search = partial(_search, sums, sigma, penalty)
    if levels is not None:
        partition = search(above, below, FULL.slope_steps)
    else:
        if values.size > LARGE:
            _, above, below = _alternate(search, sums, above, below, ROUGH)
        partition, above, below = _alternate(search, sums, above, below, FULL)
    heights = np.asarray(partition.heights)
    fitted_levels = (float(above + mean), float(below + mean))
    return HorizonFit(
        image=np.where(_is_above(heights, len(values)), *fitted_levels),
        horizon=heights,
        levels=fitted_levels,
        starts=np.flatnonzero(partition.starts),
        sigma=sigma,
    )
