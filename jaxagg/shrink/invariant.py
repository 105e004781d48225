"""An aggregate of translation-invariant denoisers, weighted by Stein's unbiased risk.

Each candidate takes away the small coefficients of one stationary transform: d exp(-(d/t)^8), a
smooth hard threshold. With r the part taken away and noise of sd 1, the unbiased risk is
|r|^2 - 2 div r + n, which is a quadratic in the weights of a mixture.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxagg._numerics import contract, dot
from jaxagg.mixing.simplex import solve_simplex
from jaxagg.wavelets.stationary import band_factors, outer

POOLING = 300.0  # How hard each level's weights are pulled to the overall ones, in sigma^2.
FOURIER_THRESHOLDS = (2.5,)


class Bank(NamedTuple):
    """The candidates' filters and thresholds, for one shape."""

    factors: list[np.ndarray]  # For each axis: (bases, levels, bands, frequencies).
    variances: np.ndarray  # (bases, levels, bands): of unit white noise in each band.
    thresholds: np.ndarray  # (levels, thresholds), in sds of the band's noise.


def _multiplicity(shape: Sequence[int]) -> np.ndarray:
    """How many frequencies each entry on the last axis of an `rfftn` stands for."""
    return np.where(np.arange(shape[-1] // 2 + 1) * 2 % shape[-1], 2.0, 1.0)


def filter_bank(shape: tuple[int, ...], levels: int, wavelet: str | None, dtype: DTypeLike) -> Bank:
    """The default bases for a signal of this shape, or the one wavelet given."""
    names = ["haar", "db2", "sym4", "sym8"] if len(shape) == 1 else ["haar", "sym4"]
    bases = [band_factors(name, levels, shape) for name in ([wavelet] if wavelet else names)]
    if len(shape) == 1 and wavelet is None:
        # Haar takes a slope for a run of jumps, so it also gets a turn with the trend left out.
        trend = np.abs(bases[-1][0][max(levels - 2, 0), 0]) ** 2
        bases.insert(0, [bases[0][0] * np.sqrt(np.maximum(1 - trend, 0))])
    factors = [np.stack(axis)[:, :, 1:] for axis in zip(*bases, strict=True)]
    counts = [*[1.0] * (len(shape) - 1), _multiplicity(shape)]
    energies = [(np.abs(x) ** 2 * n).sum(axis=-1) for x, n in zip(factors, counts, strict=True)]
    if len(shape) == 1:  # Signals tend to be sparser than images.
        sizes = np.maximum(shape[0] / 2.0 ** np.arange(1, levels + 1), 2)
        thresholds = np.outer(np.sqrt(2 * np.log(sizes)), [1.15, 1.6])
    else:
        thresholds = np.tile([1.7, 2.6, 3.8], (levels, 1))
    return Bank(
        [x.astype(np.result_type(dtype, np.complex64)) for x in factors],
        np.maximum(np.prod(energies, axis=0) / math.prod(shape), 1e-12).astype(dtype),
        thresholds.astype(dtype),
    )


def _gate(squares: Array, parts: int) -> tuple[Array, Array]:
    """The share taken away at (d/t)^2, and d times it differentiated by each real part of d."""
    power = jnp.minimum(squares, 2.5) ** 4  # Beyond that the share is below 1e-16.
    share = jnp.exp(-power)
    return share, share * (1 - 8 / parts * power)


def _candidates(x: Array, bank: Bank, sigma: Array) -> tuple[Array, Array]:
    """(levels, candidates, ...) spectra of the parts taken away, and sigma^2 times their div."""
    spectrum, axes = jnp.fft.rfftn(x), tuple(range(-x.ndim, 0))
    counts = _multiplicity(x.shape).astype(x.dtype)
    bases, levels, bands = bank.variances.shape
    per_threshold = (-1, *[1] * x.ndim)

    def wavelet_part(level: Array, basis: Array) -> tuple[Array, Array]:
        removed = divergence = jnp.zeros((), x.dtype)
        for band in range(bands):
            response = outer([factor[basis, level, band] for factor in bank.factors])
            noise = sigma[level] ** 2 * bank.variances[basis, level, band]
            d = jnp.fft.irfftn(spectrum * response, x.shape)
            scale = 1 / (noise * bank.thresholds[level] ** 2)
            share, slope = _gate(d**2 * scale.reshape(per_threshold), 1)
            removed += jnp.fft.rfftn(d * share, axes=axes) * response.conj()
            divergence += noise * slope.sum(axis=axes)
        return removed, divergence

    def fourier_part(level: Array) -> tuple[Array, Array]:
        """Thresholds the spectrum itself, which suits cycles, within the last basis's level."""
        gains = [jnp.abs(factor[-1, level]) ** 2 for factor in bank.factors]
        window = sum(outer([gain[band] for gain in gains]) for band in range(bands))
        noise = x.size * sigma[level] ** 2 * np.square(FOURIER_THRESHOLDS).astype(x.dtype)
        share, slope = _gate((spectrum.real**2 + spectrum.imag**2) / noise[:, None], 2)
        return spectrum * (share * window), sigma[level] ** 2 * (slope * window * counts).sum(
            axis=1
        )

    def level_parts(level: Array) -> tuple[Array, Array]:
        parts = lax.map(lambda basis: wavelet_part(level, basis), jnp.arange(bases))
        parts = jax.tree.map(lambda part: lax.collapse(part, 0, 2), parts)
        if x.ndim > 1 or bases == 1:
            return parts
        return jax.tree.map(lambda *both: jnp.concatenate(both), parts, fourier_part(level))

    return lax.map(level_parts, jnp.arange(levels))


def _weights(gram: Array, divergence: Array, pooling: Array) -> Array:
    """Minimises the unbiased risk over one convex mixture, then over one for each level."""
    levels, size = divergence.shape
    # One more candidate takes nothing away, so that the input itself is within reach.
    gram = jnp.pad(gram.reshape(levels, size, levels, size), [(0, 0), (0, 1)] * 2)
    divergence, size = jnp.pad(divergence, [(0, 0), (0, 1)]), size + 1
    level = np.arange(levels * size) // size
    overall = jnp.pad(gram.sum(axis=(0, 2)), (0, (levels - 1) * size))
    overall_linear = jnp.pad(divergence.sum(axis=0), (0, (levels - 1) * size))
    gram = gram.reshape(levels * size, -1)
    # All levels' weights lie on one simplex, and a penalty holds each level to an equal share.
    apart = gram + 4 * gram.max() * (level[:, None] == level) + jnp.diag(pooling[level])

    def solve(weights: Array, pooled: Array) -> tuple[Array, None]:
        matrix = jnp.where(pooled, overall, levels * apart)
        linear = jnp.where(pooled, overall_linear, divergence.ravel() + pooling[level] * weights)
        found = solve_simplex(matrix, -linear, ~pooled | (level == 0)).weights
        return jnp.where(pooled, jnp.tile(found[:size], levels), levels * found), None

    weights, _ = lax.scan(solve, jnp.zeros_like(overall_linear), jnp.array([True, False]))
    return weights.reshape(levels, size)[:, :-1]


def aggregate(x: Array, bank: Bank, sigma: Array) -> Array:
    """Denoises one periodic signal over all its axes, given the (levels,) sd of its noise."""
    unit = sigma.max()
    sigma = jnp.maximum(sigma / unit, 1e-3)
    removed, divergence = _candidates(x / unit, bank, sigma)
    removed = removed.reshape(divergence.size, *removed.shape[2:])
    scaled = removed * np.sqrt(_multiplicity(x.shape) / x.size).astype(x.dtype)
    parts = (part.reshape(len(removed), -1) for part in (scaled.real, scaled.imag))
    gram = jnp.add(*(contract(part, part, 1, 1).astype(float) for part in parts))
    weights = _weights(gram, divergence.astype(float), POOLING * sigma.astype(float) ** 2)
    total = dot(weights.ravel().astype(removed.dtype), removed.reshape(len(removed), -1))
    return x - unit * jnp.fft.irfftn(total.reshape(removed.shape[1:]), x.shape)
