"""The mean squared error of a denoiser on the signals at hand, by rerunning it with more noise.

With residuals r = x - f(x) and noise z, Stein's estimate of |f(x) - mu|^2 is

    |r|^2 - E|z|^2 + 2 E <z, f'(x) z>.

It is unbiased, but its sd, sigma^2 sqrt(2 n), is often as large as the error of a good denoiser.
The bootstrap's |f(f(x) + z) - f(x)|^2 is steady, but misses the signal that f removed. So each
band of frequencies gets the bootstrap's error, plus the share of Stein's excess that is not chance.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, divide, map_items, namespace
from jaxagg.denoising.draws import fingerprint, moved, simulated_noise
from jaxagg.denoising.gaps import observed_range
from jaxagg.denoising.plan import Plan
from jaxagg.denoising.program import SignalDenoiser
from jaxagg.denoising.recalibration import band_ratios, capped, white_ratio
from jaxagg.denoising.spectrum import Bands, level_windows, noise_spectrum, observed_spectrum
from jaxagg.shrink.scale import count, per_signal, total
from jaxagg.wavelets.stationary import band_factors, outer

MOST_DRAWS = 8
SIMULATED_SAMPLES = 2**19  # Longer signals get fewer draws, down to one.
PROBE = 0.1  # The step of the finite difference, in sds. It spans the jumps of a rule like "sure".
LIKELY_EXCESS = 0.2  # The prior sd of a band's excess, as a share of the whole error.
EVIDENT = 3.0  # An excess of this many standard errors is signal that the denoiser removed.
LEAST_SHARE = 0.5  # Of the bootstrap's error. The truth is hardly ever lower.


class Simulated(NamedTuple):
    """What a draw of the noise z shows. Squares are in units of the loudest level's variance.

    Attributes:
        covariance: (signals, bands): <z, f'(x) z>, over the observed samples.
        bootstrap: (signals, bands): |f(f(x) + z) - f(x)|^2, likewise.
        in_gaps: (signals,): the same over gaps that were moved onto observed samples.
        gaps: (signals,): how many samples those were.
    """

    covariance: Tensor
    bootstrap: Tensor
    in_gaps: Tensor
    gaps: Tensor


def _bands(plan: Plan) -> Bands:
    """The `level_windows`, with an image's finest split in two: its diagonal details come first."""
    finest, *others = level_windows(plan.orthonormal_wavelet, plan.levels, plan.shape)
    factors = band_factors(plan.orthonormal_wavelet, 1, plan.shape)
    diagonal = outer([abs(factor[0, -1]) ** 2 for factor in factors])
    return Bands(np.stack([diagonal, np.maximum(finest - diagonal, 0), *others]), plan.shape)


def _simulate(
    x: Tensor, fit: Tensor, z: Tensor, draw: Tensor, f: Callable[[Tensor], Tensor], bands: Bands
) -> Simulated:
    """Reruns the denoiser f, whose result for x is `fit`, with one draw of noise."""
    xp = namespace(x)
    observed = ~xp.isnan(x)
    derivative = (f(x + PROBE * z) - fit) / PROBE
    # In its own gaps the fit is a smooth guess, which would be too easy to guess again.
    kept = moved(observed, draw)
    errors = f(xp.where(kept, fit + z, np.nan)) - fit
    is_held_out = observed & ~kept
    return Simulated(
        covariance=bands.products(z * observed, derivative * observed),
        bootstrap=bands.products(errors * kept, errors * kept),
        in_gaps=total(errors**2 * is_held_out),
        gaps=count(is_held_out).astype(x.dtype),
    )


def _error(bootstrap: Tensor, excess: Tensor, variance: Tensor) -> Tensor:
    """(signals,): the bootstrap's error plus each band's excess, shrunk for its `variance`.

    The shrinkage is linear, as for a normal prior. That prior is widened for an evident excess.
    """
    xp = namespace(bootstrap)
    simulated = bootstrap.sum(axis=1, keepdims=True)
    evident = xp.maximum(xp.maximum(excess, 0) ** 2 - EVIDENT**2 * variance, 0)
    error = simulated
    for _ in range(3):  # The prior's width depends on the answer.
        prior = (LIKELY_EXCESS * xp.maximum(error, simulated)) ** 2 + evident
        error = simulated + (divide(prior, prior + variance) * excess).sum(axis=1, keepdims=True)
    return xp.maximum(error, LEAST_SHARE * simulated)[:, 0]


def _risk_in_sds(
    x: Tensor, sigma: Tensor, seeds: Tensor, plan: Plan, denoiser: SignalDenoiser
) -> Tensor:
    """`estimate_risk`, for centred signals whose loudest level has noise of sd 1."""
    xp = namespace(x)
    bands = _bands(plan)
    spectrum = noise_spectrum(sigma, plan)
    noise_of = partial(simulated_noise, spectrum, plan.shape, seeds)

    def f(y: Tensor) -> Tensor:
        return denoiser(y, sigma).signal

    fit = f(x)
    draws = xp.arange(min(max(SIMULATED_SAMPLES // plan.samples, 1), MOST_DRAWS))
    each = map_items(lambda draw: _simulate(x, fit, noise_of(draw), draw, f, bands), draws)
    means = jax.tree.map(lambda values: values.mean(axis=0), each)

    observed = ~xp.isnan(x)
    known = count(observed).astype(x.dtype)
    simulated_error = divide(means.bootstrap.sum(axis=1), known)
    residuals = xp.where(observed, x - fit, 0)
    residual = bands.products(residuals, residuals)
    periodogram = observed_spectrum(spectrum, observed)
    noise = bands.sums(periodogram)
    variance = 2 * divide(bands.sums(periodogram**2), known[:, None] / plan.samples)  # Of |z|^2.
    expected = noise - 2 * means.covariance + means.bootstrap  # |r|^2, if there is no excess.

    ratio = band_ratios(residual, expected, noise)
    if plan.is_sigma_given:
        ratio = xp.ones_like(ratio)
    elif plan.levelwise:
        ratio = capped(ratio, plan.samples)
    else:
        whole = xp.where(observed, x, fit + noise_of(0))
        ratio = white_ratio(whole, ratio, simulated_error, bands)[:, None]
    error = _error(ratio * means.bootstrap, residual - ratio * expected, ratio**2 * variance)

    # What the bootstrap misses in an observed sample, it misses in a gap too.
    at_observed = divide(error, known)
    at_gaps = at_observed + xp.maximum(divide(means.in_gaps, means.gaps) - simulated_error, 0)
    observed_share = known / (plan.samples - plan.inserted)
    return observed_share * at_observed + (1 - observed_share) * at_gaps


def estimate_risk(x: Tensor, sigma: Tensor, plan: Plan, denoiser: SignalDenoiser) -> Tensor:
    """(signals,): the mean of (f(x) - mu)^2, for Gaussian noise of (signals, levels) sds.

    It is 0 where there is no noise and no gap, and NaN where sigma is.
    """
    xp = namespace(x)
    axes = tuple(range(1, x.ndim))
    loudest = sigma.max(axis=1)
    low, spread = observed_range(x)
    # Gaps in a clean signal have an error too, which noise near the rounding leaves as it is.
    least = 16 * np.finfo(x.dtype).eps * spread
    unit = xp.where(loudest > least, loudest, least)
    standard = (x - per_signal(low, x)) / per_signal(xp.where(unit > 0, unit, 1), x)
    relative = xp.where((loudest > least)[:, None], divide(sigma, unit[:, None]), 1)
    risk = unit**2 * _risk_in_sds(standard, relative, fingerprint(x), plan, denoiser)
    is_exact = (loudest <= least) & ~xp.isnan(x).any(axis=axes)
    return xp.where(is_exact | xp.isnan(loudest), loudest**2, risk)
