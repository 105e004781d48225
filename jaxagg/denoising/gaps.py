"""Denoises signals in which NaN marks gaps, by turns: fill the gaps, and denoise the whole.

The noise is measured in the same turns, by stochastic EM. The gaps are given simulated noise of
the last estimate, so that the estimators for whole signals apply.
"""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, namespace
from jaxagg.denoising import colours
from jaxagg.denoising.batches import repeat
from jaxagg.denoising.draws import fingerprint, simulated_noise
from jaxagg.denoising.interpolation import first_guess, kriged, trend
from jaxagg.denoising.plan import Plan
from jaxagg.denoising.program import Estimate, SignalDenoiser, measure_noise
from jaxagg.denoising.spectrum import noise_spectrum
from jaxagg.shrink.scale import count, per_signal

ROUNDS = 6
SETTLING = 2  # In these first rounds the gaps still echo their neighbours' noise, and hide it.
COMMON_TIES = 0.05  # Of samples that equal both neighbours, in counts, steps or flat stretches.


class Start(NamedTuple):
    """What the rounds start from.

    Attributes:
        signal: (signals, ...), with a first guess in the gaps.
        sigma: (signals, levels).
        is_settled: (signals,): whether that sigma is final.
    """

    signal: Tensor
    sigma: Tensor
    is_settled: Tensor


def observed_range(x: Tensor) -> tuple[Tensor, Tensor]:
    """(signals,) each: the least value that is not NaN and the range, or 0 if there is none."""
    xp = namespace(x)
    line = x.reshape(len(x), -1)
    line = xp.where(xp.isnan(line).all(axis=1, keepdims=True), 0, line)
    low = xp.nanmin(line, axis=1)
    return low, xp.nanmax(line, axis=1) - low


def _closed_up(x: Tensor, observed: Tensor) -> Tensor:
    """(signals, samples): the observed samples in a row, and then a flat stretch of the last."""
    xp = namespace(x)
    line = xp.where(observed, x, 0).reshape(len(x), -1)
    order = xp.argsort(~observed.reshape(line.shape), axis=1, stable=True)
    last = xp.maximum(count(observed) - 1, 0)
    places = xp.minimum(xp.arange(line.shape[1]), last[:, None])
    return xp.take_along_axis(line, xp.take_along_axis(order, places, axis=1), axis=1)


def _often_ties(line: Tensor, known: Tensor) -> Tensor:
    """(signals,): whether many of the first `known` samples of a line equal both neighbours."""
    is_tied = (line[:, 2:] == line[:, 1:-1]) & (line[:, 1:-1] == line[:, :-2])
    is_known = namespace(line).arange(2, line.shape[1]) < known[:, None]
    return count(is_tied & is_known) > COMMON_TIES * known


def _start(x: Tensor, observed: Tensor, sigma: Tensor | None, plan: Plan) -> Start:
    """Guesses the gaps, and unless sigma is given, measures the signals with their gaps closed up.

    That overstates the noise of a steep signal, which the rounds put right. It is final where
    samples often tie, since simulated Gaussian noise would hide the ties from the estimators.
    """
    xp = namespace(x)
    low, spread = observed_range(x)
    scaled = divide(x - per_signal(low, x), per_signal(spread, x))
    drift = trend(scaled, observed) if x.ndim == 2 else xp.zeros_like(x)
    is_settled = xp.ones(len(x), bool)
    if sigma is None:
        known = count(observed)
        line = _closed_up(x, observed)
        is_settled = _often_ties(line, known) & (known < plan.samples)
        level = _closed_up(per_signal(spread, x) * (scaled - drift), observed)
        line = xp.where(is_settled[:, None], line, level)
        sigma = measure_noise(line, plan._replace(shape=(plan.samples,)))
    sigma = sigma.astype(x.dtype)
    guess = drift + first_guess(scaled - drift, observed, divide(sigma.min(axis=1), spread))
    filled = xp.where(observed, x, per_signal(low, x) + per_signal(spread, x) * guess)
    return Start(filled, sigma, is_settled)


def _expected_noise(noise: Tensor, observed: Tensor, spectrum: Tensor, plan: Plan) -> Tensor:
    """The observed noise, and in the gaps what that says of it: nothing, if it is white."""
    noise = namespace(noise).where(observed, noise, 0)
    if plan.levelwise:
        return kriged(noise, observed, spectrum)
    return noise


def denoise_with_gaps(
    x: Tensor, sigma: Tensor | None, plan: Plan, denoiser: SignalDenoiser
) -> Estimate:
    """Denoises and fills each of (signals, ...). One that is all NaN stays so, with sigma NaN."""
    xp = namespace(x)
    observed = ~xp.isnan(x)
    start = _start(x, observed, sigma, plan)
    seeds = fingerprint(x)

    def step(number: Tensor, old: Estimate) -> Estimate:
        sigmas = colours.pooled(old.sigma, plan.colours).repeat(plan.colours, axis=0)
        loudest = sigmas.max(axis=1)
        unit = per_signal(loudest, x)
        spectrum = noise_spectrum(divide(sigmas, loudest[:, None]), plan)
        noise = _expected_noise(divide(x - old.signal, unit), observed, spectrum, plan)
        filled = xp.where(observed, x, old.signal + unit * noise)
        sigmas = start.sigma
        if sigma is None:
            simulated = simulated_noise(spectrum, plan.shape, seeds, number)
            surprise = simulated - _expected_noise(simulated, observed, spectrum, plan)
            measured = measure_noise(colours.rotated(filled + unit * surprise, plan.colours), plan)
            is_kept = start.is_settled | (number < SETTLING)
            sigmas = xp.where(is_kept[:, None], sigmas, measured)
        new = denoiser(filled, sigmas)
        return Estimate(new.signal.astype(x.dtype), sigmas, new.is_finite & old.is_finite)

    found = repeat(ROUNDS, step, Estimate(start.signal, start.sigma, xp.asarray(True)))
    is_empty = count(observed) == 0
    signal = xp.where(per_signal(is_empty, x), np.nan, found.signal)
    return Estimate(signal, xp.where(is_empty[:, None], np.nan, found.sigma), found.is_finite)
