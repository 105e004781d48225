"""The filters and thresholds of the translation-invariant denoisers that `invariant` mixes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from jaxagg._arrays import Tensor
from jaxagg.wavelets.stationary import band_factors

SIGNAL_WAVELETS = ("haar", "db2", "sym4", "sym8")
IMAGE_WAVELETS = ("haar", "sym4")
SIGNAL_THRESHOLDS = (1.15, 1.6)  # In universal thresholds, since signals tend to be sparse.
IMAGE_THRESHOLDS = (1.7, 2.6, 3.8)  # In sds.


class Bank(NamedTuple):
    """The candidates' filters and thresholds, for one shape.

    Attributes:
        factors: for each axis, (bases, levels, bands, frequencies): its factor of the responses.
        variances: (bases, levels, bands): of unit white noise in each band.
        thresholds: (levels, thresholds), in sds of the band's noise.
    """

    factors: list[Tensor]
    variances: Tensor
    thresholds: Tensor


def multiplicity(shape: Sequence[int]) -> np.ndarray:
    """How many frequencies each entry on the last axis of an `rfftn` stands for."""
    frequencies = np.arange(shape[-1] // 2 + 1)
    return np.where(2 * frequencies % shape[-1] == 0, 1.0, 2.0)


def _bases(shape: tuple[int, ...], levels: int, wavelet: str | None) -> list[list[np.ndarray]]:
    """The `band_factors` of the default bases for this shape, or of the one wavelet given."""
    if wavelet is not None:
        return [band_factors(wavelet, levels, shape)]
    if len(shape) > 1:
        return [band_factors(name, levels, shape) for name in IMAGE_WAVELETS]
    bases = [band_factors(name, levels, shape) for name in SIGNAL_WAVELETS]
    # Haar takes a slope for a run of jumps, so it also gets a turn with the trend left out.
    (haar,) = bases[0]
    (smoothest,) = bases[-1]
    trend_gain = np.abs(smoothest[max(levels - 2, 0), 0]) ** 2
    return [[haar * np.sqrt(np.maximum(1 - trend_gain, 0))], *bases]


def _thresholds(shape: tuple[int, ...], levels: int) -> np.ndarray:
    if len(shape) > 1:
        return np.tile(IMAGE_THRESHOLDS, (levels, 1))
    coefficients = np.maximum(shape[0] / 2.0 ** np.arange(1, levels + 1), 2)
    return np.outer(np.sqrt(2 * np.log(coefficients)), SIGNAL_THRESHOLDS)


def filter_bank(shape: tuple[int, ...], levels: int, wavelet: str | None, dtype: DTypeLike) -> Bank:
    """The bank for periodic signals of this shape, in NumPy.

    By Parseval's identity, a band's variance is the mean of its squared response.
    """
    by_axis = zip(*_bases(shape, levels, wavelet), strict=True)
    factors = [np.stack(bases)[:, :, 1:] for bases in by_axis]  # Band 0 is the approximation.
    energy = (np.abs(factors[-1]) ** 2 * multiplicity(shape)).sum(axis=-1)
    for factor in factors[:-1]:
        energy *= (np.abs(factor) ** 2).sum(axis=-1)
    return Bank(
        factors=[factor.astype(np.result_type(dtype, np.complex64)) for factor in factors],
        variances=np.maximum(energy / math.prod(shape), 1e-12).astype(dtype),
        thresholds=_thresholds(shape, levels).astype(dtype),
    )
