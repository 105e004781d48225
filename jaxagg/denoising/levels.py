"""The sd of correlated noise in each level of a wavelet transform.

Fine levels are mostly noise, and coarse ones mostly signal. Going coarser, the log sd of
stationary or power-law noise rises at a steady or a falling rate, while signal makes it rise ever
faster. So each level is believed only as far as the rise before it allows.
"""

import math
from collections.abc import Sequence

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising.noise import WhiteNoise
from jaxagg.shrink.scale import median_sigma, sorted_sizes

MEDIAN_ERROR = 1.17  # The relative standard error of `median_sigma`, times sqrt(coefficients).
# Sampling flattens a spectrum in its top octave, so that the second rise can exceed the first. A
# random walk's does so by this factor, which is the most among first-order autoregressions.
SECOND_RISE = 1.4
STEEPEST_RISE = math.log(2)  # A random walk's, from one level to the next.
OCTAVE_SLACK = 1.5  # A level this far above the median of its octave's cosines holds a cycle.
OCTAVE_SAMPLE = 256  # Cosines enough to tell that: their median is within 7%.


def _measured(sizes: Tensor, white: WhiteNoise) -> Tensor:
    """The median estimate of one level, without the share of it that lies in flat stretches."""
    xp = namespace(sizes)
    skipped = xp.round((1 - white.share) * sizes.shape[1]).astype(np.int32)
    return median_sigma(sizes, skipped)


def _by_octave(cosines: Tensor, level: int, white: WhiteNoise) -> Tensor:
    """A level's noise from its octave of (signals, cosines), whose median cycles leave alone."""
    xp = namespace(cosines)
    length = cosines.shape[1]
    octave = cosines[:, length >> (level + 1) : length >> level]
    sample = octave[:, :: math.ceil(octave.shape[1] / OCTAVE_SAMPLE)]
    return median_sigma(sorted_sizes(sample)) / xp.sqrt(white.share)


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


def level_sigmas(details: Sequence[Tensor], cosines: Tensor, white: WhiteNoise) -> Tensor:
    """(signals, levels): the noise's sd in each level, from the finest.

    Args:
        details: for each level from the finest, its (signals, coefficients).
        cosines: the signals' cosine transform.
        white: their noise if it were white, which says where it is and whether there is any.
    """
    xp = namespace(cosines)
    # A median misses sparse noise, which `white` has measured.
    floor = xp.where(white.has_ties, white.sigma, 0)
    floor = xp.maximum(floor, np.finfo(cosines.dtype).tiny)
    measured = []
    errors = []
    for level, coefficients in enumerate(details):
        sigma = _measured(sorted_sizes(coefficients), white)
        if cosines.ndim == 2 and level < 2:  # No earlier rise bounds these two.
            by_octave = _by_octave(cosines, level, white)
            sigma = xp.where(sigma > OCTAVE_SLACK * by_octave, by_octave, sigma)
        measured.append(xp.log(xp.maximum(sigma, floor)))
        errors.append(MEDIAN_ERROR / math.sqrt(coefficients.shape[1]) / xp.sqrt(white.share))
    sigmas = xp.exp(xp.stack(_without_signal(measured, errors), axis=1))
    return xp.where(white.sigma[:, None] > 0, sigmas, 0)
