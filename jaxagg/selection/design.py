"""Columns and responses of unit norm, which is the form that every search works on."""

import math
from typing import NamedTuple

import numpy as np

from jaxagg import _host

EPS = float(np.finfo(np.float64).eps)
# Coarser rounding than this, relative to a column's spread, is part of the data.
MOST_ROUNDING = 1e-5
# Centring leaves an error in proportion to the mean. Past this many sds it is done again.
FAR_MEAN = 4.0


class Normalised(NamedTuple):
    """Columns as `means + norms * unit`.

    Attributes:
        unit: (rows, columns) float64 of norm 1, or 0 where a column holds nothing.
        means, norms: (columns,).
        rounding: (columns,), how far each `unit` column may have been moved by its storage and
            by float64 arithmetic.
    """

    unit: np.ndarray
    means: np.ndarray
    norms: np.ndarray
    rounding: np.ndarray

    @property
    def filled(self) -> np.ndarray:
        """Whether each column holds anything."""
        return self.norms > 0

    @property
    def divisors(self) -> np.ndarray:
        """The norms, with 1 for an empty column."""
        return np.where(self.filled, self.norms, 1)


def arithmetic_rounding(rows: int) -> float:
    """The error that a few float64 projections leave in a unit vector of this length."""
    return EPS * (8 + math.sqrt(rows))


def squared_norms(columns: np.ndarray) -> np.ndarray:
    """(columns,), without a temporary copy."""
    return np.einsum("ij,ij->j", columns, columns)


def normalise(values: np.ndarray, centre: bool) -> Normalised:
    """Scales (rows, columns) values to unit norm, after centring them if asked."""
    rows, columns = values.shape
    means = np.zeros(columns)
    if centre:
        means = values.mean(axis=0, dtype=float)
    unit = _host.aligned(values.shape, float)
    np.subtract(values, means, out=unit)
    norms = np.sqrt(squared_norms(unit))
    mean_norms = np.abs(means) * math.sqrt(rows)
    if (mean_norms > FAR_MEAN * norms).any():
        remainder = unit.mean(axis=0)
        unit -= remainder
        means += remainder
        norms = np.sqrt(squared_norms(unit))

    is_empty = norms <= 4 * EPS * mean_norms  # It varies only in its last two bits.
    norms[is_empty] = 0
    scales = np.divide(1, norms, out=np.zeros(columns), where=~is_empty)
    unit *= scales

    storage_eps = EPS
    if values.dtype.kind == "f":
        storage_eps = max(float(np.finfo(values.dtype).eps), EPS)
    stored = np.minimum(storage_eps * np.hypot(norms, mean_norms) * scales, MOST_ROUNDING)
    return Normalised(unit, means, norms, stored + arithmetic_rounding(rows))
