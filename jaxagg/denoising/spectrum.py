"""Stationary noise as a power spectrum, which the sds of its wavelet levels determine.

Spectra are (signals, ...) on the frequencies of `rfftn`. That of white noise is sigma^2.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising.plan import Plan
from jaxagg.shrink.bank import multiplicity
from jaxagg.shrink.invariant import QUIETEST_LEVEL
from jaxagg.wavelets.stationary import band_factors, outer

CORRECTIONS = 4  # Levels overlap, and this many steps match their sds to a few percent.


def fourier(x: Tensor) -> Tensor:
    """The `rfftn` of each of (signals, ...)."""
    return namespace(x).fft.rfftn(x, axes=tuple(range(1, x.ndim)))


def from_fourier(transform: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The inverse of `fourier`, for signals of this shape."""
    return namespace(transform).fft.irfftn(transform, shape, tuple(range(1, transform.ndim)))


def filtered(x: Tensor, gain: Tensor) -> Tensor:
    """Each of (signals, ...) with its frequencies multiplied by `gain`."""
    return from_fourier(fourier(x) * gain, x.shape[1:])


@functools.lru_cache(maxsize=4)
def level_windows(wavelet: str, levels: int, shape: tuple[int, ...]) -> np.ndarray:
    """(levels + 1, ...): each level's share of each frequency, from the finest. They add up to 1.

    The last is the approximation's.
    """
    factors = band_factors(wavelet, levels, shape)
    below = [outer([abs(factor[level, 0]) ** 2 for factor in factors]) for level in range(levels)]
    below = [np.ones_like(below[0]), *below, np.zeros_like(below[0])]
    return np.maximum(-np.diff(below, axis=0), 0)


class Bands(NamedTuple):
    """(bands, ...) windows on the frequencies of signals of one shape."""

    windows: np.ndarray
    shape: tuple[int, ...]

    def sums(self, values: Tensor) -> Tensor:
        """(signals, bands): values on the frequencies, summed under each window."""
        weights = (self.windows * multiplicity(self.shape)).reshape(len(self.windows), -1)
        return values.reshape(len(values), -1) @ weights.T.astype(values.dtype)

    def products(self, a: Tensor, b: Tensor) -> Tensor:
        """(signals, bands): each band's part of the inner product of a and b."""
        return self.sums((fourier(a) * fourier(b).conj()).real) / math.prod(self.shape)


def noise_spectrum(sigma: Tensor, plan: Plan) -> Tensor:
    """A smooth spectrum whose levels have these (signals, levels) sds, of which the largest is 1.

    Its logarithm is a blend of the `level_windows`. The approximation goes with the coarsest level.
    """
    xp = namespace(sigma)
    windows = level_windows(plan.orthonormal_wavelet, plan.levels, plan.shape).astype(sigma.dtype)
    details = Bands(windows[:-1], plan.shape)
    sizes = details.sums(np.ones_like(windows[:1]))

    def blend(heights: Tensor) -> Tensor:
        heights = xp.concatenate([heights, heights[:, -1:]], axis=1)
        return xp.exp(xp.tensordot(heights, windows, 1))

    target = 2 * xp.log(xp.maximum(sigma, QUIETEST_LEVEL))
    heights = target
    for _ in range(CORRECTIONS if plan.levelwise else 0):
        variances = details.sums(blend(heights)) / sizes
        heights = heights + target - xp.log(variances)
    return blend(heights)


def observed_spectrum(spectrum: Tensor, observed: Tensor) -> Tensor:
    """The mean periodogram of that noise, when it is set to 0 where it is not `observed`.

    Each autocovariance is multiplied by the share of pairs that are observed at its lag.
    """
    shape = observed.shape[1:]
    pairs = from_fourier(abs(fourier(observed.astype(spectrum.dtype))) ** 2, shape)
    return fourier(from_fourier(spectrum, shape) * pairs).real / math.prod(shape)
