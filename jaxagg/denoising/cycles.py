"""The noise in signals that repeat, from the differences between one period and the next.

A cycle fills the finest wavelet details, and leaks into every cosine unless it fits the record.
"""

import math

import numpy as np

from jaxagg._arrays import Tensor, namespace, when
from jaxagg.shrink.scale import along, count, per_signal

SEARCHED_LINES = 8  # The period is sought in this many lines of an image,
SEARCHED_SAMPLES = 2**13  # and in this many samples of each.
OPENING = 32  # A signal may repeat exactly if this many of its first rises and falls come again.


def opening_recurs(x: Tensor) -> Tensor:
    """(signals,): whether the first line's first value, and the rises after it, come again."""
    line = x.reshape(len(x), -1)[:, : min(x.shape[-1], SEARCHED_SAMPLES)]
    lags = line.shape[1] // 2
    same_start = line[:, 1 : 1 + lags] == line[:, :1]

    def with_same_rises() -> Tensor:
        rises = line[:, 1:] > line[:, :-1]
        recurs = same_start
        for i in range(min(OPENING, lags - 1)):
            recurs = recurs & (rises[:, 1 + i : 1 + i + lags] == rises[:, i : i + 1])
        return recurs

    return when(same_start.any(), with_same_rises, same_start).any(axis=1)


def _best_lag(steps: Tensor) -> Tensor:
    """(signals,): the lag p, up to half the last axis, with the least mean (s[i + p] - s[i])^2."""
    xp = namespace(steps)
    lines = steps[..., :SEARCHED_SAMPLES]
    lines = lines.reshape(len(lines), -1, lines.shape[-1])
    lines = lines[:, :: math.ceil(lines.shape[1] / SEARCHED_LINES)]
    n = lines.shape[-1]
    most = (n + 1) // 2
    size = 2 ** (n + most - 1).bit_length()
    power = (abs(xp.fft.rfft(lines, size)) ** 2).sum(axis=1)
    products = xp.fft.irfft(power, size)[:, 1 : most + 1]
    energy = xp.cumsum((lines**2).sum(axis=1), axis=1)
    total = energy[:, -1:]
    without_head = total - energy[:, :most]
    without_tail = energy[:, ::-1][:, 1 : most + 1]
    pairs = n - xp.arange(1, most + 1, dtype=steps.dtype)
    mismatch = (without_head + without_tail - 2 * products) / pairs
    # Multiples of a period differ only by rounding, which must not choose among them.
    rounding = 64 * np.finfo(steps.dtype).eps * total / n
    return 1 + (mismatch <= mismatch.min(axis=1, keepdims=True) + rounding).argmax(axis=1)


def _unrepeated(steps: Tensor) -> Tensor:
    """(signals,): half the rms of s[i + p] - s[i] along the last axis, at the best lag p."""
    xp = namespace(steps)
    n = steps.shape[-1]
    lag = _best_lag(steps)
    later = xp.arange(n) + per_signal(lag, steps)
    change = xp.take_along_axis(steps, xp.minimum(later, n - 1), axis=-1) - steps
    squares = xp.where(later < n, change**2, 0).reshape(len(steps), -1)
    pairs = (n - lag).astype(steps.dtype) * math.prod(steps.shape[1:-1])
    return xp.sqrt(squares.sum(axis=1) / pairs) / 2


def without_cycles(x: Tensor, unit: Tensor, sigma: Tensor) -> Tensor:
    """(signals,): `sigma`, or the sd of what does not repeat along an axis, if clearly smaller.

    The steps s = diff(x) lose any trend, and white noise gives s[i + p] - s[i] a variance of
    4 sigma^2. `unit` is each signal's range, which keeps squares from overflowing.
    """
    xp = namespace(x)
    for axis in range(1, x.ndim):
        steps = x[along(axis, slice(1, None))] - x[along(axis, slice(None, -1))]
        steps = xp.moveaxis(steps, axis, -1) / per_signal(unit, x)
        found = unit * _unrepeated(steps)
        # Noise at one end is in half as many pairs, and the best of many lags is low by chance.
        evidence = xp.maximum(count(steps != 0), 1).astype(x.dtype)
        margin = math.sqrt(2) * xp.exp(4 / xp.sqrt(evidence))
        sigma = xp.where(margin * found < sigma, found, sigma)
    return sigma
