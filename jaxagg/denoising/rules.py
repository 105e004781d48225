"""The methods that shrink each band of one orthonormal transform of periodic signals."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
from jax import Array

from jaxagg import shrink
from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising.plan import Plan
from jaxagg.shrink.scale import sorted_sizes
from jaxagg.shrink.thresholds import hybrid_from_sorted
from jaxagg.wavelets import dwt, idwt
from jaxagg.wavelets.filters import Coefficients


class Band(NamedTuple):
    """One band of a batch of signals.

    Attributes:
        values: (signals, coefficients).
        sigma: (signals,): the sd of their noise.
        samples: in one whole signal, before padding.
        sizes: the values' sorted magnitudes, which only "sure" is given.
    """

    values: Array
    sigma: Array
    samples: Array
    sizes: Tensor


def _universal(band: Band) -> Array:
    threshold = shrink.universal_threshold(band.samples, band.sigma)
    return shrink.soft(band.values, threshold[:, None])


def _minimax(band: Band) -> Array:
    threshold = shrink.minimax_threshold(band.samples) * band.sigma
    return shrink.soft(band.values, threshold[:, None])


def _sure(band: Band) -> Array:
    threshold = hybrid_from_sorted(band.sizes, band.sigma[:, None])
    return shrink.soft(band.values, threshold[:, None])


def _bayes(band: Band) -> Array:
    threshold = shrink.bayes_threshold(band.values, band.sigma)
    return shrink.soft(band.values, threshold[:, None])


def _james_stein(band: Band) -> Array:
    return shrink.james_stein(band.values, band.sigma)


RULES: dict[str, Callable[[Band], Array]] = {
    "universal": _universal,
    "minimax": _minimax,
    "sure": _sure,
    "bayes": _bayes,
    "james_stein": _james_stein,
}


def transform(x: Tensor, plan: Plan) -> Coefficients:
    """The orthonormal transform of each of (signals, ...)."""
    return dwt(x, plan.orthonormal_wavelet, plan.levels, tuple(range(1, x.ndim)))


@partial(jax.jit, static_argnames=("method", "wavelet"))
def _shrink_and_invert(
    coefficients: Coefficients,
    sizes: list[dict[str, Tensor]],
    sigma: Array,
    samples: Array,
    method: str,
    wavelet: str,
) -> Array:
    approximation, *details = coefficients
    shrunk = [approximation]
    for i, level in enumerate(details):
        bands = {}
        for key, values in level.items():
            flat = values.reshape(len(values), -1)
            band = Band(flat, sigma[:, -1 - i], samples, sizes[i].get(key))
            bands[key] = RULES[method](band).reshape(values.shape)
        shrunk.append(bands)
    return idwt(shrunk, wavelet, tuple(range(1, approximation.ndim)))


def shrink_bands(coefficients: Coefficients, sigma: Tensor, plan: Plan) -> Array:
    """The signals whose `transform` is given, shrunk for (signals, levels) sigmas, finest first."""
    xp = namespace(sigma)
    sizes: list[dict[str, Tensor]] = [{} for _ in range(plan.levels)]
    if plan.method == "sure":  # Sorted outside the kernel, so that on the host NumPy does it.
        sizes = jax.tree.map(lambda band: sorted_sizes(xp.asarray(band)), coefficients[1:])
    samples = sigma.dtype.type(plan.samples)
    return _shrink_and_invert(
        coefficients, sizes, sigma, samples, plan.method, plan.orthonormal_wavelet
    )
