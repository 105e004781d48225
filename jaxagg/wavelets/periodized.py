"""The orthonormal wavelet transform of periodic signals.

Even and odd samples are filtered by shifted multiply-adds, which XLA fuses into one pass. A
strided convolution is ten times slower on the CPU.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion
from jaxagg.wavelets.filters import Axes, Coefficients, pack, positive_axes, taps, unpack


class Term(NamedTuple):
    """`tap * sources[source][i + shift]`: one term of a filter's output i."""

    source: int
    shift: int
    tap: float


def _filter(sources: Sequence[Array], outputs: Sequence[Sequence[Term]], axis: int) -> list[Array]:
    """Each output is the sum of its terms along the axis, circularly."""
    size = sources[0].shape[axis]
    reach = max(abs(term.shift) for terms in outputs for term in terms)
    padding = [(0, 0)] * sources[0].ndim
    padding[axis] = (reach, reach)
    # Without the barrier, XLA would recompute every earlier level for each tap.
    padded = lax.optimization_barrier([jnp.pad(x, padding, mode="wrap") for x in sources])

    def value(term: Term) -> Array:
        start = reach + term.shift
        return term.tap * lax.dynamic_slice_in_dim(padded[term.source], start, size, axis)

    return lax.optimization_barrier([sum(map(value, terms)) for terms in outputs])


def _analysis_terms(wavelet: str) -> list[list[Term]]:
    """For the low and the high band, its terms in the even (0) and the odd (1) samples."""
    bands = []
    for band_taps in taps(wavelet).tolist():
        offsets = [len(band_taps) // 2 - j for j in range(len(band_taps))]
        pairs = zip(offsets, band_taps, strict=True)
        bands.append([Term(offset % 2, offset // 2, tap) for offset, tap in pairs])
    return bands


def _synthesis_terms(wavelet: str) -> list[list[Term]]:
    """For the even and the odd samples, their terms in the two bands: the transpose."""
    phases: list[list[Term]] = [[], []]
    for band, terms in enumerate(_analysis_terms(wavelet)):
        for term in terms:
            phases[term.source].append(Term(band, -term.shift, term.tap))
    return phases


def _split(x: Array, wavelet: str, axis: int) -> list[Array]:
    phases = [lax.slice_in_dim(x, phase, None, 2, axis) for phase in (0, 1)]
    return _filter(phases, _analysis_terms(wavelet), axis)


def _merge(bands: Sequence[Array], wavelet: str, axis: int) -> Array:
    phases = _filter(bands, _synthesis_terms(wavelet), axis)
    return lax.collapse(jnp.stack(phases, axis + 1), axis, axis + 2)


@partial(jax.jit, static_argnames=("wavelet", "levels", "axes"))
@standard_promotion()
def dwt(x: ArrayLike, wavelet: str, levels: int, axes: Axes = -1) -> Coefficients:
    """`[approximation, coarsest details, ..., finest details]`, with the same energy as `x`.

    For one axis it equals `pywt.wavedec(mode="periodization")`. For a tuple of axes it equals
    `pywt.wavedecn`, whose details are dicts. Lengths must be multiples of 2^levels.

    >>> [band.shape for band in dwt(jnp.ones(8), "haar", 2)]
    [(2,), (2,), (4,)]
    """
    (x,) = floats(x)
    chosen = positive_axes(axes, x.ndim)
    if levels < 0 or any(x.shape[axis] % 2**levels for axis in chosen):
        raise ValueError(
            f"{levels} levels need lengths that are multiples of 2^{levels}, not {x.shape}. "
            "Use swt or jaxagg.denoise, which take any length."
        )
    details = []
    for _ in range(levels):
        bands = [x]
        for axis in chosen:
            bands = [part for band in bands for part in _split(band, wavelet, axis)]
        x = bands[0]
        details.append(pack(bands[1:], axes))
    return [x, *details[::-1]]


@partial(jax.jit, static_argnames=("wavelet", "axes"))
@standard_promotion()
def idwt(coefficients: Coefficients, wavelet: str, axes: Axes = -1) -> Array:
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
