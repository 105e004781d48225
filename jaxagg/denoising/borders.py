"""Makes signals periodic without a jump or a kink, by bridging their two ends."""

import numpy as np

from jaxagg import _host
from jaxagg._arrays import Tensor, namespace


def padded_length(length: int, levels: int) -> int:
    """A length with room for a bridge, chosen from a few, that can be halved `levels` times."""
    size = _host.bucket(length + max(16, min(length // 8, 4 * 2**levels)), 8)
    return size + -size % 2**levels


def end_slopes(x: Tensor, spread: Tensor) -> Tensor:
    """(2, signals): the slope at the start and at the end of each of (signals, samples).

    It is that of a least-squares line, shrunk by four times its variance, and 0 where the line
    does not fit. `spread` is each signal's range, which keeps squares from overflowing.
    """
    xp = namespace(x)
    size = max(x.shape[1] // 32, 8)
    unit = xp.where(spread > 0, spread, 1)
    ends = xp.stack([x[:, :size], x[:, -size:]])
    ends = (ends - ends[..., :1]) / unit[:, None]
    time = xp.arange(size, dtype=x.dtype) - (size - 1) / 2
    time_squares = size * (size**2 - 1) / 12
    slope = xp.vecdot(ends, time) / time_squares
    residuals = ends - ends.mean(axis=-1, keepdims=True) - slope[..., None] * time
    steps = ends[..., 1:] - ends[..., :-1]
    noise = xp.vecdot(steps, steps) / (2 * (size - 1))
    explained = slope**2 * time_squares
    is_straight = xp.vecdot(residuals, residuals) / size < 1.5 * noise
    is_clear = is_straight & (explained > 4 * noise)
    shrunk = slope * (1 - 4 * noise / xp.where(is_clear, explained, 1))
    return unit * xp.where(is_clear, shrunk, 0)


def trend_slope(x: Tensor, slopes: Tensor) -> Tensor:
    """(signals,): the slope from end to end if both `end_slopes` are like it, and else 0.

    Taking that line out keeps the bridge low.
    """
    xp = namespace(x)
    overall = (x[:, -1] - x[:, 0]) / x.shape[1]
    is_alike = abs(slopes - overall) < xp.minimum(abs(overall), abs(slopes))
    return xp.where(is_alike.all(axis=0), overall, 0)


def line(slope: Tensor, length: int) -> Tensor:
    """(signals, length): lines of these slopes, through 0 in the middle."""
    xp = namespace(slope)
    return slope[:, None] * (xp.arange(length, dtype=slope.dtype) - length / 2)


def _mirror(x: Tensor, count: int) -> Tensor:
    """The next `count` samples past the end of the last axis, by reflection."""
    image = x[..., ::-1]
    missing = count - x.shape[-1]
    if missing > 0:
        return namespace(x).pad(image, [(0, 0)] * (x.ndim - 1) + [(0, missing)], "symmetric")
    return image[..., :count]


def _gap(x: Tensor, size: int, slopes: Tensor | None) -> Tensor:
    """`size` samples that lead from the end of the last axis round to its start.

    Each end is mirrored, and the two images are cross-faded over the middle third.
    """
    xp = namespace(x)
    third = size // 3
    reach = size - third
    after_end = _mirror(x, reach)
    before_start = _mirror(x[..., ::-1], reach)
    if slopes is not None:  # A mirror reverses a slope, and this restores it.
        distances = xp.arange(1, 2 * reach, 2, dtype=x.dtype)
        after_end = after_end + slopes[1, :, None] * distances
        before_start = before_start - slopes[0, :, None] * distances
    before_start = before_start[..., ::-1]
    middle = reach - third
    fade = np.sin(np.pi / 2 / (middle - 1) * np.arange(middle, dtype=x.dtype)) ** 2
    leaving = after_end[..., third:]
    faded = leaving + fade * (before_start[..., :middle] - leaving)
    return xp.concatenate([after_end[..., :third], faded, before_start[..., middle:]], axis=-1)


def _append(x: Tensor, gap: Tensor, axis: int) -> Tensor:
    """The two joined along an axis. NumPy's result is aligned, so that XLA need not copy it."""
    xp = namespace(x)
    if xp is not np:
        return xp.concatenate([x, gap], axis)
    shape = list(x.shape)
    shape[axis] += gap.shape[axis]
    return np.concatenate([x, gap], axis, out=_host.aligned(tuple(shape), x.dtype))


def bridge(x: Tensor, lengths: tuple[int, ...], slopes: Tensor | None) -> Tensor:
    """Extends each of (signals, ...) to a periodic signal of these lengths.

    Signals of one axis have `end_slopes`. An image's lines are not given slopes of their own,
    since their noise would show as streaks.
    """
    for axis, length in enumerate(lengths, 1):
        gap = _gap(x.swapaxes(axis, -1), length - x.shape[axis], slopes)
        x = _append(x, gap.swapaxes(axis, -1), axis)
    return x
