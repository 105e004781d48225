"""The ways to denoise a batch of periodic signals. Each takes (signals, levels) sigmas."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host, shrink
from jaxagg.denoising.noise import sorted_sizes
from jaxagg.shrink.invariant import Bank, aggregate, filter_bank
from jaxagg.shrink.thresholds import hybrid_from_sorted
from jaxagg.wavelets import dwt, idwt


class Plan(NamedTuple):
    """The settings of one call."""

    method: str
    wavelet: str | None
    levels: int
    samples: int  # In one signal, before padding.


def _soft(band: Array, threshold: Array) -> Array:
    return shrink.soft(band, threshold[:, None])


# Each maps (signals, coefficients) of one band, its (signals,) sigma, the samples in a signal,
# and the band's sorted sizes if it is in SORTED.
BAND_RULES: dict[str, Callable[[Array, Array, Array, Any], Array]] = {
    "universal": lambda y, sigma, n, _: _soft(y, shrink.universal_threshold(n, sigma)),
    "minimax": lambda y, sigma, n, _: _soft(y, shrink.minimax_threshold(n) * sigma),
    "sure": lambda y, sigma, _, sizes: _soft(y, hybrid_from_sorted(sizes, sigma[:, None])),
    "bayes": lambda y, sigma, *_: _soft(y, shrink.bayes_threshold(y, sigma)),
    "james_stein": lambda y, sigma, *_: shrink.james_stein(y, sigma),
}
SORTED = {"sure"}
METHODS = ("auto", *BAND_RULES)


def _basis(x: Any, wavelet: str | None) -> dict[str, Any]:
    default = "sym8" if x.ndim == 2 else "sym4"
    return {"wavelet": wavelet or default, "axes": tuple(range(1, x.ndim))}


def transform(x: np.ndarray, plan: Plan) -> list[Any]:
    """The orthonormal transform that the band rules and the estimates of noise by level use."""
    return dwt(x, levels=plan.levels, **_basis(x, plan.wavelet))


@functools.partial(jax.jit, static_argnames=("method", "wavelet"))
def _shrink_bands(
    coefficients: list[Any], sizes: Any, sigma: Array, samples: Array, method: str, wavelet: Any
) -> Array:
    approximation, *details = coefficients
    shrunk = [approximation]
    for i, level in enumerate(details):
        shrunk.append({})
        for key, band in level.items():
            flat, ordered = band.reshape(len(band), -1), sizes and sizes[i][key]
            rule = BAND_RULES[method](flat, sigma[:, -1 - i], samples, ordered)
            shrunk[-1][key] = rule.reshape(band.shape)
    return idwt(shrunk, **_basis(approximation, wavelet))


@functools.lru_cache(maxsize=4)
def _bank(shape: tuple[int, ...], levels: int, wavelet: str | None, dtype: np.dtype) -> Bank:
    return filter_bank(shape, levels, wavelet, dtype)


@jax.jit
def _aggregate(x: Array, bank: Bank, sigma: Array) -> Array:
    return _host.each_problem(lambda one, sd: aggregate(one, bank, sd))(x, jnp.asarray(sigma))


def apply(x: np.ndarray, sigma: np.ndarray, plan: Plan) -> Array:
    """Denoises (signals, ...) periodic signals. Levels of `sigma` run from the finest."""
    if plan.method not in BAND_RULES:
        return _aggregate(x, _bank(x.shape[1:], plan.levels, plan.wavelet, x.dtype), sigma)
    coefficients, sizes = transform(x, plan), None
    if plan.method in SORTED:
        sizes = jax.tree.map(lambda band: sorted_sizes(np.asarray(band)), coefficients[1:])
    samples = x.dtype.type(plan.samples)
    return _shrink_bands(coefficients, sizes, sigma, samples, plan.method, plan.wavelet)
