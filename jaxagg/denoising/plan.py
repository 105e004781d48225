"""The settings of one call, checked. They depend on shapes alone, so tracers have them too."""

import math
from typing import NamedTuple

from jaxagg import _host
from jaxagg._arrays import Tensor
from jaxagg.denoising.borders import padded_length
from jaxagg.wavelets.filters import Axes, positive_axes, taps

METHODS = ("auto", "universal", "minimax", "sure", "bayes", "james_stein")
MIN_LENGTH = 8
MAX_AXES = 4
MAX_AUTO_SAMPLES = 2**25  # auto holds some 50 spectra of each signal.


class Layout(NamedTuple):
    """What each axis of the input is: part of a signal, its colours, or else the batch."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]
    channel_axes: tuple[int, ...]  # One or none.

    @property
    def signal_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.axes)

    @property
    def colours(self) -> int:
        return math.prod(self.shape[axis] for axis in self.channel_axes)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        return tuple(self.shape[axis] for axis in self.batch_axes)

    @property
    def batch_axes(self) -> tuple[int, ...]:
        taken = (*self.channel_axes, *self.axes)
        return tuple(axis for axis in range(len(self.shape)) if axis not in taken)

    @property
    def _order(self) -> tuple[int, ...]:
        return (*self.batch_axes, *self.channel_axes, *self.axes)

    def rebatched(self, shape: tuple[int, ...]) -> "Layout":
        """The layout of the same signals with more or fewer leading axes, as after `vmap`."""
        added = len(shape) - len(self.shape)
        axes = tuple(axis + added for axis in self.axes)
        return Layout(shape, axes, tuple(axis + added for axis in self.channel_axes))

    def gather(self, x: Tensor) -> Tensor:
        """The input as (signals, ...), in which the colours of an image are neighbours."""
        return x.transpose(self._order).reshape(-1, *self.signal_shape)

    def scatter(self, signals: Tensor) -> Tensor:
        """The inverse of `gather`."""
        order = self._order
        ordered = signals.reshape([self.shape[axis] for axis in order])
        return ordered.transpose([order.index(axis) for axis in range(len(order))])


class Plan(NamedTuple):
    """How to denoise each signal of one shape.

    Attributes:
        colours: how many signals make an image.
        levelwise: whether sigma differs between levels.
        has_gaps: whether NaN marks gaps.
        inserted: how many of a signal's samples only space out an uneven time index.
    """

    method: str
    wavelet: str | None
    levels: int
    shape: tuple[int, ...]
    colours: int
    levelwise: bool = False
    is_sigma_given: bool = False
    has_gaps: bool = False
    inserted: int = 0

    @property
    def orthonormal_wavelet(self) -> str:
        """The wavelet of the methods with one basis, whose levels are those of sigma."""
        if self.wavelet is not None:
            return self.wavelet
        return "sym8" if len(self.shape) == 1 else "sym4"

    @property
    def samples(self) -> int:
        return math.prod(self.shape)

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple(padded_length(length, self.levels) for length in self.shape)


def _default_axes(shape: tuple[int, ...], channel_axes: tuple[int, ...]) -> tuple[int, ...]:
    free = tuple(axis for axis in range(len(shape)) if axis not in channel_axes)
    axes = tuple(axis for axis in free if shape[axis] > 1) or free
    if len(axes) > 1 + len(channel_axes):
        raise ValueError(
            f"An array of shape {shape} can be read in two ways. For a batch of signals pass "
            "axes=-1 (or axes=0 if time runs down the rows). For one image or volume pass "
            f"axes={axes}, or channel_axis=-1 for colour."
        )
    return axes


def make_layout(shape: tuple[int, ...], axes: Axes | None, channel_axis: int | None) -> Layout:
    """Reads the axes, and refuses a shape that is ambiguous or too small."""
    if not shape or not math.prod(shape):
        raise ValueError(f"x must be a non-empty array, not of shape {shape}.")
    channel_axes: tuple[int, ...] = ()
    if channel_axis is not None:
        channel_axes = positive_axes(channel_axis, len(shape))
    if axes is None:
        axes = _default_axes(shape, channel_axes)
    axes = positive_axes(axes, len(shape))
    if set(axes) & set(channel_axes) or len(axes) > MAX_AXES:
        raise ValueError(f"axes={axes} must be at most {MAX_AXES}, and not include channel_axis.")
    if min(shape[axis] for axis in axes) < MIN_LENGTH:
        raise ValueError(
            f"Each axis to denoise needs at least {MIN_LENGTH} samples, but axes={axes} of shape "
            f"{shape} has fewer. For colours use channel_axis."
        )
    return Layout(shape, axes, channel_axes)


def most_levels(shape: tuple[int, ...]) -> int:
    """How often the shortest axis can be halved."""
    return min(shape).bit_length() - 1


def make_plan(method: str, wavelet: str | None, levels: int | None, layout: Layout) -> Plan:
    """Checks the settings for the layout's signals, and chooses the levels."""
    shape = layout.signal_shape
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}. Use one of {', '.join(METHODS)}.")
    if method == "auto" and math.prod(shape) > MAX_AUTO_SAMPLES:
        raise ValueError(
            f"auto takes signals of up to {MAX_AUTO_SAMPLES:,} samples, not {math.prod(shape):,}. "
            'Denoise it in pieces, or use method="bayes".'
        )
    if wavelet is not None:
        taps(wavelet)
    deepest = most_levels(shape)
    if levels is None:
        most_by_axes = {1: 12, 2: 4, 3: 3, 4: 3}
        levels = min(max(deepest - 3, 2), most_by_axes[len(shape)])
    _host.check_count("levels", levels, 1, deepest)
    return Plan(method, wavelet, int(levels), shape, layout.colours)
