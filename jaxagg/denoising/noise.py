"""The sd of white noise, estimated so that edges, cycles and flat stretches do not mislead.

NumPy input stays in NumPy, whose sorts are a hundred times faster than those of XLA on a CPU.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising import cycles
from jaxagg.denoising.batches import where_needed
from jaxagg.denoising.ties import tied_noise
from jaxagg.shrink.scale import Noise, along, median_sigma, sorted_sizes
from jaxagg.wavelets.filters import taps

RARE_TIES = 0.01  # A smaller share of zeros among the details does not move their median.
LEAST_BAND = 16  # The fewest cosines whose root mean square is worth comparing.
FRAMES = 32  # Short stretches, spread over a signal, in which a chirp is nearly one frequency.
FEWEST_FOR_FRAMES = 128  # Samples.
CLEARLY_LESS = 0.6  # An estimate from frames is used only below this share of the others.


class WhiteNoise(NamedTuple):
    """What `white_noise` finds in each signal.

    Attributes:
        sigma: the noise's sd, where there is noise.
        share: of the signal that lies outside flat stretches.
        has_ties: whether many of the finest details are zero.
        repeats: whether a cycle hid the noise, which was measured between its periods.
    """

    sigma: Tensor
    share: Tensor
    has_ties: Tensor
    repeats: Tensor


def cosine_transform(x: Tensor) -> Tensor:
    """The orthonormal cosine transform of each of (signals, ...)."""
    axes = tuple(range(1, x.ndim))
    if namespace(x) is np:
        import scipy.fft

        return scipy.fft.dctn(x, axes=axes, norm="ortho")
    import jax.scipy.fft

    return jax.scipy.fft.dctn(x, axes=axes, norm="ortho")


def _finest_details(x: Tensor) -> Tensor:
    """The db2 coefficients that are details along every axis, and that reach past no end."""
    high_pass = taps("db2")[1, ::-1].tolist()
    for axis in range(1, x.ndim):
        stop = x.shape[axis] // 2 * 2 - 2
        details = high_pass[0] * x[along(axis, slice(0, stop, 2))]
        for shift in range(1, len(high_pass)):
            details += high_pass[shift] * x[along(axis, slice(shift, stop + shift, 2))]
        x = details
    return x


def _highest_cosines(x: Tensor, unit: Tensor, share: Tensor) -> tuple[Tensor, Tensor]:
    """The noise's sd from the upper half of the cosines, and their root mean square.

    The sd is from their median, or from a quarter of them that is far quieter. Noise in only a
    `share` of the signal leaves that share of them independent.
    """
    xp = namespace(x)
    upper = [slice(length // 2, None) for length in x.shape[1:]]
    highest = cosine_transform(x)[:, *upper].reshape(len(x), -1)
    sigma = median_sigma(sorted_sizes(highest))
    size = highest.shape[1] // 4
    bands = (highest[:, -4 * size :] / unit[:, None]).reshape(len(highest), 4, size)
    powers = xp.vecdot(bands, bands) / size
    overall = unit * xp.sqrt(powers.sum(axis=1) / 4)
    if size < LEAST_BAND:
        return sigma, overall
    quietest = xp.minimum(unit * xp.sqrt(powers.min(axis=1)), sigma)
    # A band close to the rest is probably the least by chance, and gets two standard errors.
    closeness = quietest / xp.where(sigma > 0, sigma, 1)
    allowance = 2 * closeness / xp.sqrt(2 * size * share)
    return xp.minimum(quietest * (1 + allowance), sigma), overall


def _in_frames(x: Tensor) -> Tensor:
    """The noise's sd in each of (signals, samples), from the upper cosines of short frames."""
    xp = namespace(x)
    size = min(math.isqrt(4 * x.shape[1]), 64)
    time = (np.arange(size) + 0.5) / size
    waves = np.cos(np.pi * np.outer(time, np.arange(size // 2, size, 2)))
    waves *= np.sin(np.pi * time[:, None]) ** 2  # Hann's window keeps a strong cycle from leaking.
    waves /= np.linalg.norm(waves, axis=0)
    starts = np.linspace(0, x.shape[1] - size, FRAMES).astype(int)
    frames = xp.take(x, starts[:, None] + np.arange(size), axis=1)
    return median_sigma(sorted_sizes(frames @ waves.astype(x.dtype)))


def _smaller(first: Tensor, second: Tensor, coefficients: Tensor) -> Tensor:
    """The smaller of two estimates, moved to their mean where they differ only by chance."""
    xp = namespace(first, second)
    low = xp.minimum(first, second)
    gap = abs(first - second)
    chance = 3.5 * low / xp.sqrt(coefficients)  # Two standard errors of the gap.
    agreement = xp.maximum(chance - gap, 0) / xp.where(chance > 0, chance, 1)
    return low + gap / 2 * agreement * (2 - agreement)


def white_noise(x: Tensor, spread: Tensor) -> WhiteNoise:
    """The noise in each of (signals, ...): the smaller of two robust estimates.

    Jumps and peaks touch few of the finest wavelet details, and cycles few of the highest cosines.
    A chirp fills both, and is told from noise by a third estimate, in short frames.

    Args:
        x: the signals, centred.
        spread: (signals,): their ranges.
    """
    xp = namespace(x)
    details = _finest_details(x)
    sizes = sorted_sizes(details)
    coefficients = sizes.shape[1]

    rounding = 2 * np.finfo(x.dtype).eps * spread
    has_ties = sizes[:, int(RARE_TIES * coefficients)] <= rounding
    untied = Noise(median_sigma(sizes), xp.ones_like(spread))
    by_details, share = where_needed(has_ties, tied_noise, (x, details, sizes, rounding), untied)

    unit = xp.where(spread > 0, spread, 1)
    by_cosines, cosine_rms = _highest_cosines(x, unit, share)
    # A fast cycle stands out among the highest cosines. A slow one is in the details, and leaks
    # into those cosines about 1 / sqrt(samples) of its size there.
    has_fast_cycle = cosine_rms > 2 * by_cosines
    has_slow_cycle = by_details > max(2, math.sqrt(coefficients) / 4) * by_cosines
    may_repeat = (has_fast_cycle | has_slow_cycle | cycles.opening_recurs(x)) & (by_details > 0)
    overall_sd = where_needed(may_repeat, cycles.without_cycles, (x, unit, by_cosines), by_cosines)

    sigma = _smaller(by_details, overall_sd / xp.sqrt(share), share * coefficients)
    if x.ndim == 2 and x.shape[1] >= FEWEST_FOR_FRAMES:
        by_frames = _in_frames(x)
        sigma = xp.where(~has_ties & (by_frames < CLEARLY_LESS * sigma), by_frames, sigma)
    return WhiteNoise(sigma, share, has_ties, repeats=overall_sd < by_cosines)
