"""The stationary (translation-invariant) wavelet transform, in the Fourier domain.

Each band is one circular convolution, so any length works and long filters cost nothing extra.
"""

import functools
import itertools
from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor
from jaxagg._numerics import floats, standard_promotion
from jaxagg.wavelets.filters import Axes, Coefficients, pack, positive_axes, taps, unpack


def _axis_responses(wavelet: str, levels: int, size: int) -> np.ndarray:
    """(levels, 2, size): the low and high bands of each level, finest first.

    With H the two filters' response, level j's is H(2^j w) times the low band of level j - 1.
    """
    bank = taps(wavelet)
    length = bank.shape[1]
    impulse = np.zeros((size, 2))
    np.add.at(impulse, (np.arange(length) - length // 2) % size, bank.T / 2**0.5)
    response = np.fft.fft(impulse.T)
    low = np.ones(size)
    found = []
    for level in range(levels):
        dilated = np.arange(size) * pow(2, level, size) % size
        bands = low * response[:, dilated]
        found.append(bands)
        low = bands[0]
    return np.array(found)


def band_factors(wavelet: str, levels: int, shape: Sequence[int]) -> list[np.ndarray]:
    """For each axis, (levels, 2^axes, frequencies) factors of the bands' `rfftn` responses.

    Band 0 of each level is its approximation.
    """
    bands = np.array(list(itertools.product((0, 1), repeat=len(shape))))
    factors = [_axis_responses(wavelet, levels, n)[:, bands[:, i]] for i, n in enumerate(shape)]
    return [*factors[:-1], factors[-1][..., : shape[-1] // 2 + 1]]


def outer(factors: Sequence[Tensor]) -> Tensor:
    """One band's response, from its factor on each axis."""
    return functools.reduce(lambda a, b: a[..., None] * b, factors)


def _responses(wavelet: str, levels: int, x: Array, axes: tuple[int, ...]) -> list[list[Array]]:
    """The responses of each level's bands, in the order of `swt`, to multiply `rfftn(x)` by."""
    if levels < 1 or jnp.iscomplexobj(x):
        raise ValueError(f"The stationary transform needs real input and a level, not {levels}.")
    factors = band_factors(wavelet, levels, [x.shape[axis] for axis in axes])
    others = tuple(range(len(axes), x.ndim))
    dtype = jnp.result_type(x.dtype, jnp.complex64)

    def response(level: int, band: int) -> Array:
        product = outer([jnp.asarray(factor[level, band], dtype) for factor in factors])
        return jnp.moveaxis(jnp.expand_dims(product, others), range(len(axes)), axes)

    bands = range(1, 2 ** len(axes))
    details = [[response(level, band) for band in bands] for level in reversed(range(levels))]
    return [[response(levels - 1, 0)], *details]


@partial(jax.jit, static_argnames=("wavelet", "levels", "axes"))
@standard_promotion()
def swt(x: ArrayLike, wavelet: str, levels: int, axes: Axes = -1) -> Coefficients:
    """`[approximation, coarsest details, ..., finest details]`, each of the shape of `x`.

    It keeps the energy of `x`, and equals `pywt.swt(trim_approx=True, norm=True)` for one axis
    and `pywt.swtn` for a tuple of them.
    """
    (x,) = floats(x)
    chosen = positive_axes(axes, x.ndim)
    shape = [x.shape[axis] for axis in chosen]
    responses = _responses(wavelet, levels, x, chosen)
    spectrum = jnp.fft.rfftn(x, axes=chosen)

    def band(response: Array) -> Array:
        return jnp.fft.irfftn(spectrum * response, shape, chosen)

    (approximation,), *details = jax.tree.map(band, responses)
    return [approximation, *(pack(level, axes) for level in details)]


@partial(jax.jit, static_argnames=("wavelet", "axes"))
@standard_promotion()
def iswt(coefficients: Coefficients, wavelet: str, axes: Axes = -1) -> Array:
    """The inverse of `swt`: the mean of the inverse transforms of all shifts."""
    details = [band for level in coefficients[1:] for band in unpack(level, axes)]
    x, *bands = floats(coefficients[0], *details)
    if any(band.shape != x.shape for band in bands):
        raise ValueError(f"Every band must have the approximation's shape {x.shape}.")
    chosen = positive_axes(axes, x.ndim)
    responses = itertools.chain(*_responses(wavelet, len(coefficients) - 1, x, chosen))
    pairs = zip([x, *bands], responses, strict=True)
    spectrum = sum(jnp.fft.rfftn(band, axes=chosen) * response.conj() for band, response in pairs)
    return jnp.fft.irfftn(spectrum, [x.shape[axis] for axis in chosen], chosen)
