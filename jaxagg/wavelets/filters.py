"""Orthonormal filters from PyWavelets, and the layout of coefficients."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pywt
from numpy.lib.array_utils import normalize_axis_tuple

Axes = int | tuple[int, ...]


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
    if not (found := normalize_axis_tuple(axes, ndim)):
        raise ValueError("axes must name at least one axis.")
    return found


def _keys(count: int) -> list[str]:
    return ["".join(key) for key in itertools.product("ad", repeat=count)][1:]


def pack(details: Sequence[Any], axes: Axes) -> Any:
    """One level's details as PyWavelets holds them: an array for one axis, else a dict."""
    return (
        dict(zip(_keys(len(axes)), details, strict=True)) if isinstance(axes, tuple) else details[0]
    )


def unpack(level: Any, axes: Axes) -> list[Any]:
    """The inverse of `pack`."""
    return [level[key] for key in _keys(len(axes))] if isinstance(axes, tuple) else [level]
