"""Estimates of the noise level that cycles and flat stretches do not mislead.

They run on the host, where sorting is a hundred times faster than in XLA's CPU backend.
"""

from collections.abc import Sequence

import numpy as np
import pywt

from jaxagg.shrink.thresholds import sigma_from_sorted

FLAT_RUN = 3  # This many vanishing details in a row mean a stretch without noise.


def sorted_sizes(coefficients: np.ndarray) -> np.ndarray:
    """(signals, coefficients): each signal's magnitudes in increasing order."""
    sizes = np.abs(coefficients).reshape(len(coefficients), -1)
    sizes.sort()
    return sizes


def _median_sigma(coefficients: np.ndarray) -> np.ndarray:
    sizes = sorted_sizes(coefficients)
    zeros = (sizes == 0).sum(axis=1) if not sizes[:, 0].all() else np.zeros(len(sizes), int)
    return np.asarray(sigma_from_sorted(sizes, zeros))


def _finest(x: np.ndarray) -> np.ndarray:
    for axis in range(1, x.ndim):
        inside = (slice(None),) * axis + (slice(1, x.shape[axis] // 2),)
        x = pywt.dwt(x, "db2", "zero", axis)[1][inside]
    return x


def _noisy_places(details: np.ndarray, x: np.ndarray) -> np.ndarray | None:
    """Where details touch no flat stretch, or None if that is everywhere."""
    flat = np.abs(details) <= 2 * np.finfo(x.dtype).eps * np.abs(x[:, *map(_inner, x.shape[1:])])
    if flat.mean(axis=tuple(range(1, x.ndim))).max() < 0.01:
        return None
    from scipy import ndimage

    runs = ndimage.minimum_filter(flat, FLAT_RUN, axes=range(1, x.ndim))
    return ~ndimage.maximum_filter(runs, FLAT_RUN + 4, axes=range(1, x.ndim))


def _inner(length: int) -> slice:
    return slice(1, length // 2 * 2 - 2, 2)


def _cosine_sigma(x: np.ndarray) -> np.ndarray:
    """From the upper half of the cosine transform, or from a quarter of it that is far quieter."""
    from scipy import fft

    upper = tuple(slice(length // 2, None) for length in x.shape[1:])
    cosines = fft.dctn(x, axes=range(1, x.ndim), norm="ortho")[:, *upper].reshape(len(x), -1)
    sigma, size = _median_sigma(cosines), cosines.shape[1] // 4
    if size < 16:
        return sigma
    unit = np.where(sigma > 0, sigma, 1)[:, None]
    bands = (cosines[:, : 4 * size] / unit).reshape(len(x), 4, size)
    quietest, error = np.sqrt(np.vecdot(bands, bands).min(axis=1) / size), (2 * size) ** -0.5
    # A band close to the rest is probably the least by chance, and gets two standard errors.
    return sigma * np.minimum(quietest * (1 + 2 * error * quietest), 1)


def white_sigma(x: np.ndarray) -> np.ndarray:
    """The noise's sd in each of (signals, ...): the smaller of two robust estimates.

    Jumps and peaks touch few of the finest wavelet details, and cycles few of the highest cosines.
    """
    details, by_cosines = _finest(x), _cosine_sigma(x)
    if (noisy := _noisy_places(details, x)) is not None:
        details = details * noisy
        share = noisy.reshape(len(x), -1).mean(axis=1)
        by_cosines = by_cosines / np.sqrt(np.maximum(share, 1 / noisy.size))
    low, high = np.sort([_median_sigma(details), by_cosines], axis=0)
    # Where they differ by no more than chance, the smaller would be too small: take their mean.
    chance = np.maximum(3.5 * low / details[0].size ** 0.5, np.finfo(low.dtype).tiny)
    return low + (high - low) / 2 * (1 - (np.minimum(high - low, chance) / chance) ** 2)


def level_sigmas(levels: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
    """(signals, levels): the noise's sd in each level's detail bands, for correlated noise."""
    return np.stack([_median_sigma(np.stack(bands, axis=1)) for bands in levels], axis=1)
