"""The noise in signals whose finest details are often exactly zero.

Such a signal is clean and piecewise smooth, or has flat stretches, or has quantised or sparse
noise. What tells noise from edges is that a sample departs from its neighbours on every side.
"""

import itertools

from jaxagg._arrays import Tensor, namespace
from jaxagg.shrink.scale import FEWEST_EVENTS, Noise, count, noise_among_zeros, per_signal

# Spikes must account for this share of the non-zero details. Most noise gives 1 or more, an
# image of coin tosses 0.06, and the stray pixels at the tips of clean shapes far less.
LEAST_EXPLAINED = 0.02
OUTLIER = 6.0  # A detail of this many typical spike heights is an edge.


def _directions(axes: int) -> list[tuple[int, ...]]:
    """One step along each axis, and along each diagonal of two axes."""
    steps = itertools.product((-1, 0, 1), repeat=axes)
    return [step for step in steps if step > (0,) * axes and sum(map(abs, step)) <= 2]


def _neighbours(x: Tensor, direction: tuple[int, ...]) -> list[Tensor]:
    """The samples a step back, the samples, and those a step on, within a margin of one."""
    views = []
    for sign in (-1, 0, 1):
        shifts = zip(direction, x.shape[1:], strict=True)
        index = [slice(1 + sign * step, length - 1 + sign * step) for step, length in shifts]
        views.append(x[:, *index])
    return views


def _spikes(x: Tensor, rounding: Tensor) -> Tensor:
    """Where second differences go up, down and up, or the reverse, in every direction.

    A spike's are (1, -2, 1). A jump's are (1, -1) and a kink's (1), and a line has none along it.
    """
    tolerance = 4 * per_signal(rounding, x)
    found = True
    for direction in _directions(x.ndim - 1):
        before, here, after = _neighbours(x, direction)
        bend = (before - here) + (after - here)
        up_before, up, up_after = _neighbours(bend > tolerance, direction)
        down_before, down, down_after = _neighbours(bend < -tolerance, direction)
        found = found & ((up_before & down & up_after) | (down_before & up & down_after))
    return found


def _typical_height(x: Tensor, spikes: Tensor) -> Tensor:
    """(signals,): the geometric mean of the spikes' heights over their two neighbours in a line."""
    xp = namespace(x)
    inner = x[:, *[slice(1, -1)] * (x.ndim - 1)]
    before, here, after = _neighbours(inner, _directions(x.ndim - 1)[0])
    heights = abs((before - here) + (after - here)) / 2
    logs = xp.log(xp.where(spikes, heights, 1)).reshape(len(x), -1)
    return xp.exp(logs.sum(axis=1) / xp.maximum(count(spikes), 1).astype(x.dtype))


def tied_noise(x: Tensor, details: Tensor, sizes: Tensor, rounding: Tensor) -> Noise:
    """The noise in each of (signals, ...), which is 0 unless enough of its detail is spikes.

    Args:
        x: the signals.
        details: their finest db2 details, of which each sample touches two on each axis.
        sizes: (signals, details): the same, as sorted magnitudes.
        rounding: (signals,): the size up to which a detail is zero.
    """
    xp = namespace(x)
    magnitudes = abs(details)
    active = magnitudes > per_signal(rounding, details)
    spikes = _spikes(x, rounding)
    limit = OUTLIER * _typical_height(x, spikes)
    noise = noise_among_zeros(magnitudes, sizes, active, limit, reach=2)
    events = count(spikes)
    explained = events * 2.0 ** (x.ndim - 1)
    is_noisy = (events >= FEWEST_EVENTS) & (explained >= LEAST_EXPLAINED * count(active))
    return Noise(xp.where(is_noisy, noise.sigma, 0), noise.share)
