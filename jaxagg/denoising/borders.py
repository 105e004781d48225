"""Makes signals periodic without a jump or a kink, by bridging their two ends."""

import numpy as np

from jaxagg import _host


def padded_length(length: int, levels: int) -> int:
    """A length with room for a bridge, chosen from a few, that can be halved `levels` times."""
    size = _host.bucket(length + max(16, min(length // 8, 4 * 2**levels)), 8)
    return size + -size % 2**levels


def _end_slope(x: np.ndarray) -> np.ndarray:
    """The slope at the end of each row, where a straight line fits and its slope is clear."""
    tail = x[:, -max(x.shape[1] // 32, 8) :].astype(float)
    time = np.arange(tail.shape[1]) - (tail.shape[1] - 1) / 2
    slope, noise = tail @ time / (time @ time), (np.diff(tail) ** 2).mean(axis=1) / 2
    explained = slope**2 * (time @ time)
    clear = (tail.var(axis=1) - explained / len(time) < 1.5 * noise) & (explained > 4 * noise)
    return (slope * clear * (1 - 4 * noise / np.where(clear, explained, 1)))[:, None].astype(
        x.dtype
    )


def trend(x: np.ndarray) -> np.ndarray | None:
    """A line for each of (signals, samples) that slopes alike at both ends and overall.

    Taking it out keeps the bridge low. None where there is no such line, and for images.
    """
    if x.ndim > 2:
        return None
    slope = (x[:, -1:] - x[:, :1]) / x.shape[1]
    for end in (_end_slope(x), -_end_slope(x[:, ::-1])):
        slope *= np.abs(end - slope) < np.minimum(np.abs(slope), np.abs(end))
        if not slope.any():
            return None
    return slope * (np.arange(x.shape[1], dtype=x.dtype) - x.shape[1] / 2)


def _mirror(x: np.ndarray, count: int) -> np.ndarray:
    """The next `count` samples past the end of the last axis."""
    extra = [(0, 0)] * (x.ndim - 1) + [(0, max(count - x.shape[-1], 0))]
    image = x[..., ::-1] if count <= x.shape[-1] else np.pad(x[..., ::-1], extra, "symmetric")
    image = image[..., :count]
    # An image's lines are not given slopes of their own: their noise would show as streaks.
    return (
        image + _end_slope(x) * np.arange(1, 2 * count, 2, dtype=x.dtype) if x.ndim == 2 else image
    )


def bridge(buffer: np.ndarray, shape: tuple[int, ...]) -> None:
    """Fills the rest of a (signals, ...) buffer whose leading corner of `shape` holds the data.

    Each end is mirrored, and the two images are cross-faded over the middle third of the gap.
    """
    for axis, length in enumerate(shape, 1):
        filled = buffer[(slice(None),) * (axis + 1) + tuple(map(slice, shape[axis:]))]
        lines = np.moveaxis(filled, axis, -1)
        data, gap = lines[..., :length], lines[..., length:]
        size = gap.shape[-1]
        start, stop = size // 3, size - size // 3
        fade = np.sin(np.linspace(0, np.pi / 2, stop - start, dtype=buffer.dtype)) ** 2
        gap[..., :stop] = _mirror(data, stop)
        other = _mirror(data[..., ::-1], stop)[..., ::-1]
        gap[..., start:stop] += fade * (other[..., : stop - start] - gap[..., start:stop])
        gap[..., stop:] = other[..., stop - start :]
