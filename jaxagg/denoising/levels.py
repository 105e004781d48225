"""The sd of correlated noise in each level of a wavelet transform.

Fine levels are mostly noise, and coarse ones mostly signal. Going coarser, the log sd of
stationary noise rises ever more slowly, while signal makes it rise ever faster.
So each level is believed only as far as the rise before it allows, or as far as a simple
autoregression that fits the levels predicts.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxagg._arrays import Tensor, namespace, softmax
from jaxagg.denoising.noise import WhiteNoise, cosine_transform
from jaxagg.denoising.spectrum import level_windows
from jaxagg.shrink.scale import median_sigma, sorted_sizes

MEDIAN_ERROR = 1.17  # The relative standard error of `median_sigma`, times sqrt(coefficients).
# Sampling flattens a spectrum in its top octave, so that the second rise can exceed the first. A
# random walk's does so by this factor, which is the most among first-order autoregressions.
SECOND_RISE = 1.4
STEEPEST_RISE = math.log(2)  # A random walk's, from one level to the next.
OCTAVE_SLACK = 1.5  # A level this far above the median of its octave's cosines holds a cycle.
TAPERED_SAMPLES = 1024  # Enough to tell that: the median's error is about a tenth.

# The models of noise are (1 - memory B) z = (1 + smoothing B)^2 e, for white e and the lag B.
MEMORIES = np.linspace(0, 0.9, 19)
SMOOTHINGS = np.array([0, 0.15, 0.3, 0.6, 1])
SMOOTHING_ODDS = 0.1  # The prior weight of each smoothing, against none.
MODELLED_LEVELS = 8  # Beyond these, every model's spectrum is flat.
# Signal is likely to add this much to the finest log sd, and more by this factor in each level.
LIKELY_SIGNAL = 0.04
SIGNAL_GROWTH = 2.5


def _measured(sizes: Tensor, white: WhiteNoise) -> Tensor:
    """The median estimate of one level, without the share of it that lies in flat stretches."""
    xp = namespace(sizes)
    skipped = xp.round((1 - white.share) * sizes.shape[1]).astype(np.int32)
    return median_sigma(sizes, skipped)


def _tapered_cosines(x: Tensor) -> Tensor:
    """The cosine transform of the middle of (signals, samples), tapered so that no cycle leaks."""
    size = min(x.shape[1], TAPERED_SAMPLES)
    start = (x.shape[1] - size) // 2
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    taper *= math.sqrt(2)  # It then keeps the variance of noise.
    return cosine_transform(x[:, start : start + size] * taper.astype(x.dtype))


def _without_cycle(sigma: Tensor, cosines: Tensor, level: int) -> Tensor:
    """A level's sigma, or if it is far above that, the median estimate from its octave's cosines.

    The louder half of the octave is used, since it sets the level's sd where the spectrum slopes.
    """
    xp = namespace(cosines)
    length = cosines.shape[1]
    octave = cosines[:, length >> (level + 1) : length >> level]
    middle = octave.shape[1] // 2
    lower = median_sigma(sorted_sizes(octave[:, :middle]))
    upper = median_sigma(sorted_sizes(octave[:, middle:]))
    by_cosines = xp.maximum(lower, upper)
    return xp.where(sigma > OCTAVE_SLACK * by_cosines, by_cosines, sigma)


def _without_signal(measured: Sequence[Tensor], errors: Sequence[Tensor]) -> list[Tensor]:
    """Follows the levels' measured log sds, from the finest, for as long as they look like noise.

    A change within a standard error is chance. A rise is held to half the one before, since too
    small a sigma only leaves some noise, while too large a one removes signal. A level that
    overshoots that by two standard errors holds signal, and gets only half of that rise.
    """
    xp = namespace(measured)
    found = [measured[0]]
    allowed = xp.full_like(measured[0], np.inf)
    for level in range(1, len(measured)):
        error = errors[level]
        change = measured[level] - found[-1]
        rise = xp.clip(change - error, 0, allowed)
        rise = xp.where(change > allowed + 2 * error, rise / 2, rise)
        fall = xp.minimum(change + 2 * error, 0)
        found.append(found[-1] + rise + fall)
        allowed = rise / 2
        if level == 1:
            allowed = xp.maximum(allowed, xp.minimum(SECOND_RISE * rise, STEEPEST_RISE))
    return found


@functools.cache
def _models(wavelet: str, levels: int) -> tuple[np.ndarray, np.ndarray]:
    """Each model's (models, levels) log sds over that of the finest level, and its log prior."""
    windows = level_windows(wavelet, MODELLED_LEVELS, (2 ** (MODELLED_LEVELS + 4),))[:-1]
    lag = np.exp(-1j * np.linspace(0, np.pi, windows.shape[1]))
    memory, smoothing = (grid.reshape(-1, 1) for grid in np.meshgrid(MEMORIES, SMOOTHINGS))
    spectra = abs((1 + smoothing * lag) ** 2 / (1 - memory * lag)) ** 2
    logs = np.log(spectra @ windows.T / windows.sum(axis=1)) / 2
    rises = logs[:, np.minimum(np.arange(levels), MODELLED_LEVELS - 1)] - logs[:, :1]
    return rises, np.where(smoothing[:, 0] > 0, math.log(SMOOTHING_ODDS), 0)


def _by_models(measured: Tensor, errors: Tensor, wavelet: str) -> Tensor:
    """(signals, levels): the posterior mean of the models' log sds, given the measured ones.

    Signal only adds to a level. So a level below a model counts against it as a normal error, and
    one above it as a Student's t error, which is ever wider in coarser levels.
    """
    xp = namespace(measured)
    levels = measured.shape[1]
    rises, log_prior = (part.astype(measured.dtype) for part in _models(wavelet, levels))
    signal = (LIKELY_SIGNAL * SIGNAL_GROWTH ** np.arange(levels)).astype(measured.dtype)
    variance = errors**2 + errors[:, :1] ** 2
    excess = (measured - measured[:, :1])[:, None] - rises
    below = -(excess**2) / (2 * variance[:, None])
    above = -2 * xp.log1p(excess**2 / (3 * (variance[:, None] + signal**2)))
    scores = log_prior + xp.where(excess < 0, below, above).sum(axis=2)
    expected = measured[:, :1] + softmax(scores) @ rises
    return xp.minimum(expected, measured + 2 * xp.sqrt(variance))


def level_sigmas(x: Tensor, details: Sequence[Tensor], white: WhiteNoise, wavelet: str) -> Tensor:
    """(signals, levels): the noise's sd in each level, from the finest.

    Args:
        x: (signals, ...), centred.
        details: for each level from the finest, its (signals, coefficients).
        white: the noise if it were white, which says where it is and whether there is any.
        wavelet: of the details.
    """
    xp = namespace(x)
    measured = [_measured(sorted_sizes(coefficients), white) for coefficients in details]
    if x.ndim == 2:
        cosines = _tapered_cosines(x)
        for level, sigma in enumerate(measured[:2]):  # No earlier rise bounds these two.
            # Flat stretches would quieten the cosines.
            measured[level] = xp.where(
                white.share < 1, sigma, _without_cycle(sigma, cosines, level)
            )
    # A median misses sparse noise, which `white` has measured.
    floor = xp.maximum(xp.where(white.has_ties, white.sigma, 0), np.finfo(x.dtype).tiny)
    logs = [xp.log(xp.maximum(sigma, floor)) for sigma in measured]
    errors = [MEDIAN_ERROR / xp.sqrt(white.share * level.shape[1]) for level in details]
    found = xp.stack(_without_signal(logs, errors), axis=1)
    if x.ndim == 2:
        modelled = _by_models(xp.stack(logs, axis=1), xp.stack(errors, axis=1), wavelet)
        found = xp.maximum(found, modelled)
    sigmas = xp.exp(found)
    is_all_signal = white.repeats | (white.sigma == 0)  # Then no level shows its own noise.
    return xp.where(is_all_signal[:, None], white.sigma[:, None], sigmas)
