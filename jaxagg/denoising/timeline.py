"""Puts samples whose index is an uneven time on an even grid, with gaps where there are none."""

from typing import NamedTuple

import numpy as np

from jaxagg._tables import Data, index_of
from jaxagg._tables.columns import is_xarray

ISO_DATE = r"\d{4}-[01]\d-[0-3]\d($|[T ]\d\d:)"
JITTER = 0.25  # Steps within this share of a whole number of ticks, such as months, are whole.
STRETCH = 4  # The longest gaps are shortened until the grid is at most this many times the rows.


class Grid(NamedTuple):
    """For each axis of an array, the places of its samples on an even grid."""

    places: tuple[np.ndarray, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(int(places[-1]) + 1 for places in self.places)

    @property
    def samples(self) -> tuple[np.ndarray, ...]:
        """The index of the array's own samples."""
        return np.ix_(*self.places)

    def spread(self, x: np.ndarray) -> np.ndarray:
        """The floats on the grid, with NaN between them."""
        whole = np.full(self.shape, np.nan, x.dtype)
        whole[self.samples] = x
        return whole


def indexes_of(data: Data) -> list[Data]:
    """The pandas index of each axis, or None for one without. Plain arrays give no entries."""
    if is_xarray(data):
        return [data.indexes.get(name) for name in data.dims]
    if index_of(data) is None:
        return []
    return data.axes


def _calendar_steps(index: Data) -> np.ndarray:
    """The steps between dates: in business days if they never fall on a weekend."""
    if index.freq is not None or type(index)(index, freq="infer").freq is not None:
        return np.ones(len(index) - 1)
    on_the_wall = index.tz_localize(None).to_numpy()
    days = on_the_wall.astype("datetime64[D]")
    is_daily = (days[1:] != days[:-1]).all()
    if is_daily and not index.hasnans and np.is_busday(days).all():
        business = np.busday_count(days[:-1], days[1:])
        if np.median(abs(business)) == 1:
            return business
    return np.diff(index.asi8)


def _steps(index: Data) -> np.ndarray | None:
    """The steps of an index of times, in any unit, or None if it holds mere labels.

    Floats count as times if they are in order. Integers do not, since they are row numbers.
    """
    import pandas as pd  # type: ignore[import-untyped]

    if index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, utc=True)
    elif index.inferred_type == "string" and index.str.match(ISO_DATE).all():
        index = pd.to_datetime(index, utc=True, format="ISO8601")
    elif isinstance(index.dtype, pd.ArrowDtype) and index.dtype.kind in "Mm":
        index = pd.DatetimeIndex(index) if index.dtype.kind == "M" else pd.TimedeltaIndex(index)
    if index.dtype.kind == "f":
        steps = np.diff(index.to_numpy(float, na_value=np.nan))
        return abs(steps) if (steps > 0).all() or (steps < 0).all() else None
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
        return None
    is_ordered = index.is_monotonic_increasing or index.is_monotonic_decreasing
    if not (is_ordered and index.is_unique):
        raise ValueError(
            "The time index of x is out of order, or has repeated or missing times. Use "
            "x.groupby(level=0).mean() for one row at each time, or x.to_numpy() to take the rows "
            "as evenly spaced."
        )
    if isinstance(index, pd.DatetimeIndex):
        return abs(_calendar_steps(index))
    return abs(np.diff(index.asi8))


def _is_whole(ticks: np.ndarray) -> np.ndarray:
    return abs(ticks - np.maximum(ticks.round(), 1)) <= JITTER


def _ticks(steps: np.ndarray) -> np.ndarray:
    """Each step as a whole number of ticks.

    A tick is the clock's, if the steps come from one that skips. Otherwise it is half the median
    step, and times are rounded to it.
    """
    if _is_whole(steps / np.median(steps)).all():
        tick = np.median(steps)
    else:
        shortest = steps[steps <= (1 + 2 * JITTER) * np.quantile(steps, 0.1)]
        tick = np.median(shortest)
        if _is_whole(steps / tick).mean() < 0.9:
            tick = np.median(steps) / 2
    ticks = np.maximum(np.round(steps / tick), 1)
    while ticks.sum() > STRETCH * len(ticks):
        ticks = np.minimum(ticks, np.floor(0.8 * ticks.max()))
    return ticks.astype(int)


def time_grid(data: Data, shape: tuple[int, ...], axes: tuple[int, ...]) -> Grid | None:
    """The grid for the time indexes of these axes, or None if the samples are evenly spaced."""
    places = {}
    for axis, index in enumerate(indexes_of(data)):
        if axis not in axes or index is None:
            continue
        steps = _steps(index)
        if steps is not None and (ticks := _ticks(steps)).max() > 1:
            places[axis] = np.append(0, ticks.cumsum())
    if not places:
        return None
    return Grid(tuple(places.get(axis, np.arange(length)) for axis, length in enumerate(shape)))
