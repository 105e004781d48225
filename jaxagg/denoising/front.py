"""The front door for denoising."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from jaxagg import _host
from jaxagg._display import Displayed, Listing
from jaxagg._tables import as_numbers, like
from jaxagg.denoising import borders, noise, rules
from jaxagg.wavelets.filters import positive_axes, taps

MIN_LENGTH = 8
MAX_AUTO_SAMPLES, MAX_AXES = 2**25, 4  # auto holds some 50 spectra of each signal.
CHUNK = 2**18  # Samples that go through a kernel together.
FAINT = 1e-15  # Noise this far below the signal is none, and its square would underflow.


@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Displayed):
    """The result of `denoise`.

    Attributes:
        signal: of the input's shape and scale: float32 for float32, and otherwise float64.
        sigma: the noise's sd: a number, or one for each signal of a batch. With
            `sigma="levelwise"` it has a last axis of levels, from the finest.
        method: the name of the method.
    """

    signal: Any
    sigma: Any
    method: str

    def _listing(self) -> Listing:
        rows = [("shape", np.shape(self.signal)), ("mean sigma", float(np.mean(self.sigma)))]
        return Listing(f"Denoised by {self.method}", ["", ""], rows)


def _signal_axes(shape: tuple[int, ...], axes: Any, channels: tuple[int, ...]) -> tuple[int, ...]:
    free = tuple(axis for axis in range(len(shape)) if axis not in channels)
    if axes is None:
        axes = tuple(axis for axis in free if shape[axis] > 1) or free
        if len(axes) > (2 if channels else 1):
            raise ValueError(
                f"An array of shape {shape} can be read in two ways. For a batch of signals pass "
                "axes=-1 (or axes=0 if time runs down the rows). For one image or volume pass "
                f"axes={axes}, or channel_axis=-1 for colour."
            )
    axes = positive_axes(axes, len(shape))
    if set(axes) & set(channels) or len(axes) > MAX_AXES:
        raise ValueError(f"axes={axes} must be at most {MAX_AXES}, and not include channel_axis.")
    if min(shape[axis] for axis in axes) < MIN_LENGTH:
        raise ValueError(
            f"Each axis to denoise needs at least {MIN_LENGTH} samples, but axes={axes} of shape "
            f"{shape} has fewer. For colours use channel_axis."
        )
    return axes


def _plan(
    method: str, wavelet: str | None, levels: int | None, shape: tuple[int, ...]
) -> rules.Plan:
    if method not in rules.METHODS:
        raise ValueError(f"Unknown method {method!r}. Use one of {', '.join(rules.METHODS)}.")
    if method == "auto" and math.prod(shape) > MAX_AUTO_SAMPLES:
        raise ValueError(
            f"auto takes signals of up to {MAX_AUTO_SAMPLES:,} samples, not {math.prod(shape):,}. "
            'Denoise it in pieces, or use method="bayes".'
        )
    if wavelet is not None:
        taps(wavelet)
    deepest = min(shape).bit_length() - 1
    if levels is None:
        levels = min(max(deepest - 3, 2), {1: 12, 2: 4}.get(len(shape), 3))
    _host.check_count("levels", levels, 1, deepest)
    return rules.Plan(method, wavelet, int(levels), math.prod(shape))


def _given_sigma(sigma: Any, batch: tuple[int, ...]) -> np.ndarray:
    values = as_numbers(sigma, 'sigma, unless it is "levelwise",')
    if values.shape not in ((), batch) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"sigma must be finite, not negative, and a number or of shape {batch}.")
    return np.broadcast_to(values, batch)


def _colour_rotation(channels: int) -> np.ndarray:
    """The orthonormal cosine transform. Its first output is brightness, with most detail."""
    rotation = np.cos(np.pi / channels * np.outer(np.arange(channels), np.arange(channels) + 0.5))
    return rotation / np.linalg.norm(rotation, axis=1, keepdims=True)


def _denoise_chunk(x: np.ndarray, out: np.ndarray, sigma: Any, plan: rules.Plan) -> np.ndarray:
    """Denoises (signals, ...) into `out`, and returns the (signals, levels) sigmas."""
    shape, dtype = x.shape[1:], min(out.dtype, _host.widest())
    lengths = [borders.padded_length(length, plan.levels) for length in shape]
    buffer = _host.aligned((len(x), *lengths), dtype)
    corner, axes = (slice(None), *map(slice, shape)), tuple(range(1, x.ndim))
    low, high = (extreme(x, axes, keepdims=True).astype(out.dtype) for extreme in (np.min, np.max))
    spread = (high - low).ravel()
    if not np.isfinite(spread).all():
        raise FloatingPointError
    offset = low + (high - low) / 2
    np.subtract(x, offset, out=buffer[corner])
    sigma = noise.white_sigma(buffer[corner]) if sigma is None else sigma
    if (line := borders.trend(buffer[corner])) is not None:
        buffer[corner] -= line
    borders.bridge(buffer, shape)
    if isinstance(sigma, str):
        details = jax.device_get(rules.transform(buffer, plan)[:0:-1])
        sigma = noise.level_sigmas([list(level.values()) for level in details])
    else:
        sigma = sigma[:, None].repeat(plan.levels, axis=1)
    clean = (sigma.max(axis=1) <= FAINT * spread) | (spread == 0)
    if plan.method == "auto" and plan.samples > 2**16 and (spread < 1e3 * sigma.min(axis=1)).all():
        dtype = np.dtype(np.float32)  # Twice as fast, and its rounding is far below this noise.
    result = rules.apply(
        buffer.astype(dtype, copy=False), np.where(clean[:, None], 1, sigma).astype(dtype), plan
    )
    np.add(np.asarray(result)[corner], offset, out=out)
    if line is not None:
        out += line
    out[clean] = x[clean]
    return sigma


def _denoise_all(x: np.ndarray, sigma: Any, plan: rules.Plan) -> tuple[np.ndarray, np.ndarray]:
    out = np.empty(x.shape, np.float32 if x.dtype.kind == "f" and x.itemsize <= 4 else float)
    fitting = max(CHUNK // plan.samples // (8 if plan.method == "auto" else 1), 1)
    size = -(-len(x) // -(-len(x) // fitting))

    def chunk(start: int) -> np.ndarray:
        first = min(start, len(x) - size)  # The last overlaps, to keep the shape.
        rows, target = slice(first, first + size), out[first : first + size]
        part = np.empty_like(target) if first < start else target
        found = _denoise_chunk(x[rows], part, sigma[rows] if np.ndim(sigma) else sigma, plan)
        if first < start:
            out[start:] = part[start - first :]
        return found[start - first :]

    with _host.full_precision():
        return out, np.concatenate(list(_host.threaded(chunk, range(0, len(x), size))))


def denoise(
    x: Any,
    method: str = "auto",
    *,
    sigma: Any = None,
    axes: int | tuple[int, ...] | None = None,
    channel_axis: int | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
) -> Denoised:
    """Removes Gaussian noise from signals, images or volumes of any size.

    Args:
        x: an array, a list, or a series or frame. pandas input keeps its index.
        method: "auto" mixes translation-invariant denoisers in several bases by their unbiased
            risk. "universal", "minimax", "sure" (SureShrink) and "bayes" soft-threshold one
            orthonormal transform, and "james_stein" shrinks each of its bands.
        sigma: the noise's sd in the units of x, or one for each signal of a batch. By default it
            is estimated. "levelwise" estimates it for each level, for correlated noise.
        axes: the axes of one signal. The others are a batch. Needed if x has more than one.
        channel_axis: the axis of colours, which are decorrelated first.
        wavelet: an orthonormal PyWavelets name. By default auto uses several, and the others
            sym8 for signals and sym4 for images.
        levels: of the transform. The default follows from the length.

    >>> noisy = np.repeat([0.0, 5.0], 500) + np.random.default_rng(0).normal(size=1000)
    >>> print(denoise(noisy).signal[[250, 750]].round() + 0)
    [0. 5.]
    """
    values = as_numbers(x, "x")
    if not values.ndim or not values.size:
        raise ValueError(f"x must be a non-empty array, not of shape {values.shape}.")
    channels = () if channel_axis is None else positive_axes(channel_axis, values.ndim)
    axes = _signal_axes(values.shape, axes, channels)
    shape, moved = tuple(values.shape[axis] for axis in axes), (*channels, *axes)
    plan, places = _plan(method, wavelet, levels, shape), range(-len(moved), 0)
    signals = np.moveaxis(values, moved, places)
    batch, colours = signals.shape[: -len(moved)], values.shape[channels[0]] if channels else 1
    levelwise = isinstance(sigma, str) and sigma == "levelwise"
    if sigma is not None and not levelwise:
        sigma = _given_sigma(sigma, batch).repeat(colours)
    flat = source = signals.reshape(-1, colours, plan.samples)
    rotation = _colour_rotation(colours).astype(np.float32 if values.dtype == np.float32 else float)
    with np.errstate(invalid="ignore"):
        flat = rotation @ flat if channels else flat
        try:
            result, found = _denoise_all(flat.reshape(-1, *shape), sigma, plan)
        except FloatingPointError:
            place = np.unravel_index(np.isfinite(values).argmin(), values.shape)
            raise ValueError(
                f"x is {values[place]} at position {[*map(int, place)]}. Fill it in or trim it."
            ) from None
    if channels:  # Only the change is rotated back, so that what needs none stays exact.
        result = source + rotation.T @ (result.reshape(flat.shape) - flat)
    found = np.sqrt((found.astype(float).reshape(*batch, colours, -1) ** 2).mean(axis=-2))
    signal = np.moveaxis(result.reshape(signals.shape), places, moved)
    return Denoised(like(x, signal), found if levelwise else found[..., 0][()], method)
