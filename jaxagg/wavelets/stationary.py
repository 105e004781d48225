"""The stationary (translation-invariant) wavelet transform, in the Fourier domain.

Each band is one circular convolution, so any length works and long filters cost nothing extra.
"""

import functools
import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats
from jaxagg.wavelets.filters import Axes, pack, positive_axes, taps, unpack


def _axis_responses(wavelet: str, levels: int, size: int) -> np.ndarray:
    """(levels, 2, size): the low and high bands of each level, finest first."""
    bank = taps(wavelet)
    impulse = np.zeros((size, 2))
    np.add.at(impulse, (np.arange(bank.shape[1]) - bank.shape[1] // 2) % size, bank.T / 2**0.5)
    response, low, found = np.fft.fft(impulse.T), np.ones(size), []
    for level in range(levels):
        found.append(low * response[:, np.arange(size) * pow(2, level, size) % size])
        low = found[-1][0]
    return np.array(found)


def band_factors(wavelet: str, levels: int, shape: Sequence[int]) -> list[np.ndarray]:
    """For each axis, (levels, 2^axes, frequencies) factors of the bands' `rfftn` responses.

    Band 0 of each level is its approximation.
    """
    bands = np.array(list(itertools.product((0, 1), repeat=len(shape))))
    factors = [_axis_responses(wavelet, levels, n)[:, bands[:, i]] for i, n in enumerate(shape)]
    return [*factors[:-1], factors[-1][..., : shape[-1] // 2 + 1]]


def outer(factors: Sequence[Array]) -> Array:
    """One band's response, from its factor on each axis."""
    return functools.reduce(lambda a, b: a[..., None] * b, factors)


def _responses(wavelet: str, levels: int, x: Array, axes: tuple[int, ...]) -> list[list[Array]]:
    if levels < 1 or jnp.iscomplexobj(x):
        raise ValueError(f"The stationary transform needs real input and a level, not {levels}.")
    factors = band_factors(wavelet, levels, [x.shape[axis] for axis in axes])
    others, dtype = tuple(range(len(axes), x.ndim)), jnp.result_type(x.dtype, jnp.complex64)

    def response(level: int, band: int) -> Array:
        product = outer([jnp.asarray(factor[level, band], dtype) for factor in factors])
        return jnp.moveaxis(jnp.expand_dims(product, others), range(len(axes)), axes)

    bands = range(1, 2 ** len(axes))
    return [
        [response(levels - 1, 0)],
        *([response(j, b) for b in bands] for j in range(levels)[::-1]),
    ]


@partial(jax.jit, static_argnames=("wavelet", "levels", "axes"))
def swt(x: ArrayLike, wavelet: str, levels: int, axes: Axes = -1) -> list[Any]:
    """`[approximation, coarsest details, ..., finest details]`, each of the shape of `x`.

    It keeps the energy of `x`, and equals `pywt.swt(trim_approx=True, norm=True)` for one axis
    and `pywt.swtn` for a tuple of them.
    """
    (x,) = floats(x)
    chosen = positive_axes(axes, x.ndim)
    spectrum, shape = jnp.fft.rfftn(x, axes=chosen), [x.shape[axis] for axis in chosen]
    (approximation,), *details = (
        [jnp.fft.irfftn(spectrum * response, shape, chosen) for response in level]
        for level in _responses(wavelet, levels, x, chosen)
    )
    return [approximation, *(pack(level, axes) for level in details)]


@partial(jax.jit, static_argnames=("wavelet", "axes"))
def iswt(coefficients: Sequence[Any], wavelet: str, axes: Axes = -1) -> Array:
    """The inverse of `swt`: the mean of the inverse transforms of all shifts."""
    x, *bands = floats(coefficients[0], *(b for x in coefficients[1:] for b in unpack(x, axes)))
    if any(band.shape != x.shape for band in bands):
        raise ValueError(f"Every band must have the approximation's shape {x.shape}.")
    chosen = positive_axes(axes, x.ndim)
    responses = itertools.chain(*_responses(wavelet, len(coefficients) - 1, x, chosen))
    pairs = zip([x, *bands], responses, strict=True)
    spectrum = sum(jnp.fft.rfftn(band, axes=chosen) * response.conj() for band, response in pairs)
    return jnp.fft.irfftn(spectrum, [x.shape[axis] for axis in chosen], chosen)
