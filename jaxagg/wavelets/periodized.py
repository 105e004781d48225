"""The orthonormal wavelet transform of periodic signals.

Even and odd samples are filtered by shifted multiply-adds, which XLA fuses into one pass. A
strided convolution is ten times slower on the CPU.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats
from jaxagg.wavelets.filters import Axes, pack, positive_axes, taps, unpack


def _filter(
    sources: Sequence[Array], outputs: Sequence[Sequence[tuple[int, int, float]]], axis: int
) -> list[Array]:
    """Each output is the sum of `tap * sources[source][i + shift]` over its terms, circularly."""
    size = sources[0].shape[axis]
    reach = max(abs(shift) for terms in outputs for _, shift, _ in terms)
    padding = [(reach, reach) if i == axis else (0, 0) for i in range(sources[0].ndim)]
    # Without the barrier, XLA would recompute every earlier level for each tap.
    padded = lax.optimization_barrier([jnp.pad(x, padding, mode="wrap") for x in sources])
    shifted = partial(lax.dynamic_slice_in_dim, slice_size=size, axis=axis)
    return lax.optimization_barrier(
        [
            sum(tap * shifted(padded[source], reach + shift) for source, shift, tap in terms)
            for terms in outputs
        ]
    )


def _terms(wavelet: str) -> list[tuple[int, int, int, float]]:
    """(band, phase, shift, tap): band[i] is the sum of tap * x[2 (i + shift) + phase]."""
    bank = taps(wavelet).tolist()
    half = len(bank[0]) // 2
    return [
        (band, (half - j) % 2, (half - j) // 2, tap)
        for band, filter_ in enumerate(bank)
        for j, tap in enumerate(filter_)
    ]


def _split(x: Array, wavelet: str, axis: int) -> list[Array]:
    phases = [lax.slice_in_dim(x, phase, None, 2, axis) for phase in (0, 1)]
    bands = [[(p, s, tap) for b, p, s, tap in _terms(wavelet) if b == band] for band in (0, 1)]
    return _filter(phases, bands, axis)


def _merge(bands: Sequence[Array], wavelet: str, axis: int) -> Array:
    phases = [[(b, -s, tap) for b, p, s, tap in _terms(wavelet) if p == phase] for phase in (0, 1)]
    return lax.collapse(jnp.stack(_filter(bands, phases, axis), axis + 1), axis, axis + 2)


@partial(jax.jit, static_argnames=("wavelet", "levels", "axes"))
def dwt(x: ArrayLike, wavelet: str, levels: int, axes: Axes = -1) -> list[Any]:
    """`[approximation, coarsest details, ..., finest details]`, with the same energy as `x`.

    For one axis it equals `pywt.wavedec(mode="periodization")`. For a tuple of axes it equals
    `pywt.wavedecn`, whose details are dicts. Lengths must be multiples of 2^levels.

    >>> [band.shape for band in dwt(jnp.ones(8), "haar", 2)]
    [(2,), (2,), (4,)]
    """
    (x,) = floats(x)
    chosen, details = positive_axes(axes, x.ndim), []
    if levels < 0 or any(x.shape[axis] % 2**levels for axis in chosen):
        raise ValueError(
            f"{levels} levels need lengths that are multiples of 2^{levels}, not {x.shape}. "
            "Use swt or jaxagg.denoise, which take any length."
        )
    for _ in range(levels):
        bands = [x]
        for axis in chosen:
            bands = [part for band in bands for part in _split(band, wavelet, axis)]
        x = bands[0]
        details.append(pack(bands[1:], axes))
    return [x, *details[::-1]]


@partial(jax.jit, static_argnames=("wavelet", "axes"))
def idwt(coefficients: Sequence[Any], wavelet: str, axes: Axes = -1) -> Array:
    """The inverse of `dwt`."""
    x = coefficients[0]
    for level in coefficients[1:]:
        bands = floats(x, *unpack(level, axes))
        if any(band.shape != x.shape for band in bands):
            raise ValueError(f"Expected details of shape {x.shape}, not {bands[-1].shape}.")
        for axis in positive_axes(axes, x.ndim)[::-1]:
            bands = [_merge(bands[i : i + 2], wavelet, axis) for i in range(0, len(bands), 2)]
        (x,) = bands
    return x
