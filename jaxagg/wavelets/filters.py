"""Orthonormal filters from PyWavelets, and the layout of coefficients."""

import functools
import itertools
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pywt
from numpy.lib.array_utils import normalize_axis_tuple

from jaxagg._arrays import Tensor

Axes: TypeAlias = int | tuple[int, ...]
# The approximation, then each level's details from the coarsest: an array, or a dict of arrays.
Coefficients: TypeAlias = list[Tensor]


@functools.cache
def taps(wavelet: str) -> np.ndarray:
    """(2, length): the low-pass and high-pass filters of an orthonormal wavelet."""
    known = wavelet in pywt.wavelist(kind="discrete") and wavelet != "dmey"
    if not known or not pywt.Wavelet(wavelet).orthogonal:
        raise ValueError(
            f'wavelet must be orthonormal: "haar", "dbN", "symN" or "coifN", not {wavelet!r}.'
        )
    return np.array(pywt.Wavelet(wavelet).filter_bank[:2])


def positive_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """The axes as a tuple of distinct non-negative numbers."""
    found = normalize_axis_tuple(axes, ndim)
    if not found:
        raise ValueError("axes must name at least one axis.")
    return found


def _keys(count: int) -> list[str]:
    """The names of the detail bands of `count` axes, such as "ad", "da" and "dd"."""
    return ["".join(key) for key in itertools.product("ad", repeat=count)][1:]


def pack(details: Sequence[Tensor], axes: Axes) -> Tensor | dict[str, Tensor]:
    """One level's details as PyWavelets holds them: an array for one axis, else a dict."""
    if isinstance(axes, tuple):
        return dict(zip(_keys(len(axes)), details, strict=True))
    return details[0]


def unpack(level: Tensor | dict[str, Tensor], axes: Axes) -> list[Tensor]:
    """The inverse of `pack`."""
    if isinstance(axes, tuple):
        return [level[key] for key in _keys(len(axes))]
    return [level]
