"""Denoises signals in which NaN marks gaps, by turns: fill the gaps, and denoise the whole.

The noise is measured in the same turns, by stochastic EM. The gaps are given simulated noise of
the last estimate, so that the estimators for whole signals apply.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, namespace, repeat, when
from jaxagg.denoising import colours
from jaxagg.denoising.draws import fingerprint, simulated_noise
from jaxagg.denoising.interpolation import first_guess, kriged, trend
from jaxagg.denoising.plan import MIN_LENGTH, Plan
from jaxagg.denoising.program import Estimate, SignalDenoiser, measure_noise
from jaxagg.denoising.spectrum import noise_spectrum
from jaxagg.shrink.scale import count, median_sigma, per_signal, sorted_sizes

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


def _survey(x: Tensor, drift: Tensor, observed: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
    """The sigma of the signals with their gaps closed up, and whether that is final.

    It overstates the noise of a steep signal, which the rounds put right. It is final where samples
    often tie, since simulated Gaussian noise would hide the ties from the estimators.
    """
    xp = namespace(x)
    known = count(observed)
    line = _closed_up(x, observed)
    is_settled = _often_ties(line, known) & (known < plan.samples)
    line = xp.where(is_settled[:, None], line, _closed_up(x - drift, observed))
    sigma = measure_noise(line, plan._replace(shape=(plan.samples,)))
    # Beside the flat stretch, a curve that bends by more than its noise looks clean.
    bends = sorted_sizes(xp.diff(line, 2, axis=1))
    by_bends = median_sigma(bends, xp.minimum(plan.samples - known, plan.samples - 3))
    is_misled = (sigma == 0) & ~is_settled[:, None]
    return xp.where(is_misled, by_bends[:, None] / math.sqrt(6), sigma), is_settled


def _start(x: Tensor, observed: Tensor, sigma: Tensor | None, plan: Plan) -> Start:
    """Guesses the gaps, about the signal's trend, and the noise unless it is given."""
    xp = namespace(x)
    low, spread = observed_range(x)
    unit = per_signal(spread, x)
    raised = xp.where(observed, x - per_signal(low, x), 0)
    scaled = divide(raised, unit)
    drift = trend(scaled, observed) if x.ndim == 2 else xp.zeros_like(x)
    is_settled = xp.ones(len(x), bool)
    if sigma is None:
        sigma, is_settled = _survey(raised, unit * drift, observed, plan)
    sigma = sigma.astype(x.dtype)
    guess = drift + first_guess(scaled - drift, observed, divide(sigma.min(axis=1), spread))
    return Start(xp.where(observed, x, per_signal(low, x) + unit * guess), sigma, is_settled)


def _expected_noise(noise: Tensor, observed: Tensor, spectrum: Tensor, plan: Plan) -> Tensor:
    """The observed noise, and in the gaps what that says of it: nothing, if it is white."""
    noise = namespace(noise).where(observed, noise, 0)
    if plan.levelwise:
        return kriged(noise, observed, spectrum)
    return noise


class Fill(NamedTuple):
    """Signals whose gaps hold their estimate, and a model of their noise.

    Attributes:
        signal: (signals, ...). The gaps also hold the `_expected_noise`.
        spectrum: of the noise, in units of its loudest level.
        unit: that level's sd, shaped to broadcast against `signal`.
    """

    signal: Tensor
    spectrum: Tensor
    unit: Tensor


def _fill(x: Tensor, observed: Tensor, estimate: Estimate, plan: Plan) -> Fill:
    xp = namespace(x)
    sigma = colours.pooled(estimate.sigma, plan.colours).repeat(plan.colours, axis=0)
    loudest = sigma.max(axis=1)
    unit = per_signal(loudest, x)
    spectrum = noise_spectrum(divide(sigma, loudest[:, None]), plan)
    residuals = xp.where(observed, x - estimate.signal, 0)
    noise = _expected_noise(divide(residuals, unit), observed, spectrum, plan)
    return Fill(xp.where(observed, x, estimate.signal + unit * noise), spectrum, unit)


def _measure_again(fill: Fill, observed: Tensor, seeds: Tensor, draw: Tensor, plan: Plan) -> Tensor:
    """The sigma of the filled signals, once the gaps have the rest of their noise, simulated."""
    noise = simulated_noise(fill.spectrum, plan.shape, seeds, draw)
    unexpected = noise - _expected_noise(noise, observed, fill.spectrum, plan)
    return measure_noise(colours.rotated(fill.signal + fill.unit * unexpected, plan.colours), plan)


def denoise_with_gaps(
    x: Tensor, sigma: Tensor | None, plan: Plan, denoiser: SignalDenoiser
) -> Estimate:
    """Denoises and fills each of (signals, ...).

    One that is all NaN stays so. Its sigma is NaN, as is one estimated from too few samples.
    """
    xp = namespace(x)
    observed = ~xp.isnan(x)
    start = _start(x, observed, sigma, plan)
    seeds = fingerprint(x)

    def step(number: Tensor, old: Estimate) -> Estimate:
        fill = _fill(x, observed, old, plan)
        sigmas = start.sigma
        if sigma is None:
            measure = partial(_measure_again, fill, observed, seeds, number, plan)
            measured = when(number >= SETTLING, measure, sigmas)
            sigmas = xp.where(start.is_settled[:, None], sigmas, measured)
        new = denoiser(fill.signal, sigmas)
        return Estimate(new.signal.astype(x.dtype), sigmas, new.is_finite & old.is_finite)

    found = repeat(ROUNDS, step, Estimate(start.signal, start.sigma, xp.asarray(True)))
    known = count(observed)
    least = MIN_LENGTH if sigma is None else 1
    signal = xp.where(per_signal(known > 0, x), found.signal, np.nan)
    return Estimate(signal, xp.where(known[:, None] >= least, found.sigma, np.nan), found.is_finite)
