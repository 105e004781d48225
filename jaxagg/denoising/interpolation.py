"""Guesses at the samples of (signals, ...) that were not observed."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, map_items, namespace, repeat, running_minimum
from jaxagg.denoising.batches import where_needed
from jaxagg.denoising.draws import moved
from jaxagg.denoising.spectrum import filtered, fourier, from_fourier
from jaxagg.shrink.scale import count, per_signal, total

KRIGING_STEPS = 15  # Of conjugate gradients.
SPECTRAL_ROUNDS = 6
# Shares of a signal's length over which to believe its autocovariance: for peaks, and for cycles.
MEMORIES = (0.01, 0.1)
CLEARLY_BETTER = 0.8  # Of the held-out error of straight lines.


def _next_observed(x: Tensor, observed: Tensor) -> tuple[Tensor, Tensor]:
    """The next observed value along the first axis, and 1 / its distance, or 0 if there is none."""
    xp = namespace(x, observed)
    length = len(x)
    places = xp.arange(length).reshape(-1, *[1] * (x.ndim - 1))
    following = running_minimum(xp.where(observed, places, length)[::-1])[::-1]
    values = xp.take_along_axis(x, xp.minimum(following, length - 1), axis=0)
    distance = xp.maximum(following - places, 1).astype(x.dtype)
    return values, (following < length) / distance


def linear(x: Tensor, observed: Tensor) -> Tensor:
    """Fills each gap with the mean of the nearest samples on each axis, weighted by 1 / distance.

    On one axis that is a straight line, which is level past either end.
    """
    xp = namespace(x, observed)
    x = xp.where(observed, x, 0)
    for _ in range(x.ndim - 1):  # A pixel may have nothing in its row or its column at first.
        sums = weights = xp.zeros_like(x)
        for axis in range(1, x.ndim):
            for way in (slice(None), slice(None, None, -1)):
                lines = (array.swapaxes(0, axis)[way] for array in (x, observed))
                values, nearness = (part[way].swapaxes(0, axis) for part in _next_observed(*lines))
                sums = sums + nearness * values
                weights = weights + nearness
        x = xp.where(observed, x, divide(sums, weights))
        observed = observed | (weights > 0)
    return x


def trend(x: Tensor, observed: Tensor) -> Tensor:
    """The least-squares slope of each of (signals, samples) times time, as far as it explains them.

    It is weighted by its R^2, so that only a dominant trend is carried past the ends.
    """
    xp = namespace(x, observed)
    weights = divide(observed.astype(x.dtype), count(observed).astype(x.dtype)[:, None])
    time = xp.arange(x.shape[1], dtype=x.dtype) / x.shape[1]
    time = time - xp.vecdot(weights, time)[:, None]
    x = xp.where(observed, x, 0)
    x = x - xp.vecdot(weights, x)[:, None]
    covariance = xp.vecdot(weights, time * x)
    slope = divide(covariance, xp.vecdot(weights, time**2))
    explained = divide(slope * covariance, xp.vecdot(weights, x**2))
    return (explained * slope)[:, None] * time


class _Descent(NamedTuple):
    x: Tensor
    residual: Tensor
    direction: Tensor


def kriged(x: Tensor, observed: Tensor, spectrum: Tensor) -> Tensor:
    """Fills gaps with their conditional mean, for a Gaussian process of mean 0 with this spectrum.

    It minimises sum |fourier(x)|^2 / spectrum by conjugate gradients, from what the gaps hold.
    """

    def gradient(values: Tensor) -> Tensor:
        return filtered(values, 1 / spectrum) * ~observed

    def step(_: Tensor, old: _Descent) -> _Descent:
        change = gradient(old.direction)
        norm = total(old.residual**2)
        length = per_signal(divide(norm, total(old.direction * change)), x)
        residual = old.residual - length * change
        momentum = per_signal(divide(total(residual**2), norm), x)
        return _Descent(
            old.x + length * old.direction, residual, residual + momentum * old.direction
        )

    downhill = -gradient(x)
    return repeat(KRIGING_STEPS, step, _Descent(x, downhill, downhill)).x


def _by_own_spectrum(x: Tensor, observed: Tensor, floor: Tensor, memory: Tensor) -> Tensor:
    """Fills (signals, samples) by kriging, in turns with a smoothed periodogram of the result.

    A further gap joins the two ends. Each signal has its spectrum's `floor`, and one of MEMORIES.
    """
    xp = namespace(x, observed)
    samples = x.shape[1]
    size = samples + samples // 4
    joint = [(0, 0), (0, size - samples)]
    lags = np.minimum(np.arange(size), np.arange(size, 0, -1)).astype(x.dtype)
    taper = xp.exp(-((lags / (size * memory[:, None])) ** 2))
    is_known = xp.pad(observed, joint)

    def step(_: Tensor, filled: Tensor) -> Tensor:
        autocovariance = from_fourier(abs(fourier(filled)) ** 2, (size,)) / size
        spectrum = abs(fourier(autocovariance * taper))
        return kriged(filled, is_known, spectrum + floor[:, None])

    closed = xp.concatenate([xp.pad(x, joint), x[:, :1]], axis=1)
    is_end = xp.concatenate([is_known, observed[:, :1]], axis=1)
    start = linear(closed, is_end)[:, :size]
    mean = start.mean(axis=1, keepdims=True)
    return repeat(SPECTRAL_ROUNDS, step, start - mean)[:, :samples] + mean


def first_guess(x: Tensor, observed: Tensor, sigma: Tensor) -> Tensor:
    """Fills gaps with straight lines, or by the signal's spectrum if that is clearly better.

    The spectrum carries a cycle across a gap, and rounds a peak. The two are compared on gaps of
    the same pattern, made where the signal is known. Images always get `linear`.

    Args:
        x: (signals, ...), with a range of at most 1.
        observed: where it is known.
        sigma: (signals,): roughly the sd of its noise.
    """
    xp = namespace(x, observed)
    straight = linear(x, observed)
    if x.ndim > 2:
        return straight
    floor = sigma**2 / 2 + 1e-6
    kept = observed & moved(observed, 0)

    def held_out_error(guess: Tensor) -> Tensor:
        return total(xp.where(observed, guess - straight, 0) ** 2)

    def error_by_spectrum(memory: Tensor) -> Tensor:
        return held_out_error(_by_own_spectrum(straight, kept, floor, xp.full_like(floor, memory)))

    memories = xp.asarray(MEMORIES, x.dtype)
    errors = map_items(error_by_spectrum, memories)
    is_better = errors.min(axis=0) < CLEARLY_BETTER * held_out_error(linear(x, kept))
    best = (straight, observed, floor, memories[errors.argmin(axis=0)])
    return where_needed(is_better, _by_own_spectrum, best, straight)
