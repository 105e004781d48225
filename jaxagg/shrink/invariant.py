"""An aggregate of translation-invariant denoisers, weighted by Stein's unbiased risk.

Each candidate takes away the small coefficients of one stationary transform: d exp(-(d/t)^8), a
smooth hard threshold. With r the part taken away and noise of sd 1, the unbiased risk is
|r|^2 - 2 div r + n, which is a quadratic in the weights of a mixture.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg._numerics import contract, dot
from jaxagg.mixing.simplex import solve_simplex
from jaxagg.shrink.bank import Bank, multiplicity
from jaxagg.wavelets.stationary import outer

POOLING = 300.0  # How hard each level's weights are pulled to the overall ones, in sigma^2.
FOURIER_THRESHOLD = 2.5  # In sds.
QUIETEST_LEVEL = 1e-3  # Of the loudest level's sd, so that no threshold is 0.


class Candidates(NamedTuple):
    """The `_coordinates` of the part r that each candidate takes away, and sigma^2 div r."""

    removed: Array
    divergence: Array


def _gate(squares: Array, parts: int) -> tuple[Array, Array]:
    """The share taken away at (d/t)^2, and d times it differentiated by each real part of d."""
    power = jnp.minimum(squares, 2.5) ** 4  # Beyond that the share is below 1e-16.
    share = jnp.exp(-power)
    return share, share * (1 - 8 / parts * power)


def _parseval_factors(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.sqrt(multiplicity(shape) / np.prod(shape)).astype(dtype)


def _coordinates(spectrum: Array, shape: tuple[int, ...]) -> Array:
    """(2, ...): real numbers from a signal's `rfftn`, which keep its inner products."""
    parts = jnp.stack([spectrum.real, spectrum.imag])
    return parts * _parseval_factors(shape, parts.dtype)


def _from_coordinates(coordinates: Array, shape: tuple[int, ...]) -> Array:
    real, imaginary = coordinates / _parseval_factors(shape, coordinates.dtype)
    return jnp.fft.irfftn(lax.complex(real, imaginary), shape)


def _wavelet_candidates(
    spectrum: Array, shape: tuple[int, ...], bank: Bank, basis: Array, level: Array, sigma: Array
) -> Candidates:
    """(thresholds, ...): the candidates that threshold one level of one basis."""
    variances = sigma**2 * bank.variances[basis, level]
    responses = [
        outer([factor[basis, level, band] for factor in bank.factors])
        for band in range(len(variances))
    ]
    bands = [jnp.fft.irfftn(spectrum * response, shape) for response in responses]

    def at_threshold(threshold: Array) -> Candidates:
        removed = jnp.zeros_like(spectrum)
        divergence = jnp.zeros_like(sigma)
        for details, response, variance in zip(bands, responses, variances, strict=True):
            scale = 1 / (variance * threshold**2)
            share, slope = _gate(details**2 * scale, parts=1)
            removed += jnp.fft.rfftn(details * share) * response.conj()
            divergence += variance * slope.sum()
        return Candidates(_coordinates(removed, shape), divergence)

    return jax.vmap(at_threshold)(bank.thresholds[level])


def _fourier_candidate(
    spectrum: Array, length: int, bank: Bank, level: Array, sigma: Array
) -> Candidates:
    """(1, ...): thresholds a signal's spectrum, which suits cycles, in the last basis's level."""
    (responses,) = bank.factors
    window = jnp.abs(responses[-1, level, 0]) ** 2
    power = spectrum.real**2 + spectrum.imag**2
    share, slope = _gate(power / (length * (sigma * FOURIER_THRESHOLD) ** 2), parts=2)
    counts = multiplicity((length,)).astype(sigma.dtype)
    divergence = sigma**2 * (slope * window * counts).sum()
    removed = _coordinates(spectrum * (share * window), (length,))
    return Candidates(removed[None], divergence[None])


def _candidates(x: Array, bank: Bank, sigma: Array) -> Candidates:
    """(levels, candidates, ...): every basis and threshold, at every level."""
    spectrum = jnp.fft.rfftn(x)
    bases, levels, _ = bank.variances.shape

    def of_level(level: Array) -> Candidates:
        def of_basis(basis: Array) -> Candidates:
            return _wavelet_candidates(spectrum, x.shape, bank, basis, level, sigma[level])

        by_basis = lax.map(of_basis, jnp.arange(bases))
        wavelets = jax.tree.map(lambda part: lax.collapse(part, 0, 2), by_basis)
        if x.ndim > 1 or bases == 1:
            return wavelets
        fourier = _fourier_candidate(spectrum, len(x), bank, level, sigma[level])
        return jax.tree.map(lambda *both: jnp.concatenate(both), wavelets, fourier)

    return lax.map(of_level, jnp.arange(levels))


def _weights(gram: Array, divergence: Array, pooling: Array) -> Array:
    """(levels, candidates): minimises w'Gw - 2 div'w + sum_l pooling_l |w_l - v|^2.

    Each level's weights w_l are convex, and v is the best convex mixture that all levels share.
    """
    levels, candidates = divergence.shape
    # One more candidate takes nothing away, so that the input itself is within reach.
    size = candidates + 1
    gram = jnp.pad(gram.reshape(levels, candidates, levels, candidates), [(0, 0), (0, 1)] * 2)
    divergence = jnp.pad(divergence, [(0, 0), (0, 1)])
    level = np.arange(levels * size) // size

    # The shared problem is padded to the size of the other, so that one solver is compiled.
    padding = (0, (levels - 1) * size)
    shared_gram = jnp.pad(gram.sum(axis=(0, 2)), padding)
    shared_linear = jnp.pad(divergence.sum(axis=0), padding)

    # All levels' weights lie on one simplex, and a penalty holds each level to an equal share.
    gram = gram.reshape(levels * size, -1)
    equal_shares = 4 * gram.max() * (level[:, None] == level)
    level_gram = levels * (gram + equal_shares + jnp.diag(pooling[level]))

    def solve(earlier: Array, is_shared: Array) -> tuple[Array, None]:
        matrix = jnp.where(is_shared, shared_gram, level_gram)
        linear = jnp.where(is_shared, shared_linear, divergence.ravel() + pooling[level] * earlier)
        found = solve_simplex(matrix, -linear, ~is_shared | (level == 0)).weights
        return jnp.where(is_shared, jnp.tile(found[:size], levels), levels * found), None

    weights, _ = lax.scan(solve, jnp.zeros_like(shared_linear), jnp.array([True, False]))
    return weights.reshape(levels, size)[:, :-1]


def aggregate(x: Array, bank: Bank, sigma: Array) -> Array:
    """Denoises one periodic signal over all its axes, given the (levels,) sd of its noise."""
    unit = sigma.max()
    sigma = jnp.maximum(sigma / unit, QUIETEST_LEVEL)
    removed, divergence = _candidates(x / unit, bank, sigma)
    vectors = removed.reshape(divergence.size, -1)
    gram = contract(vectors, vectors, 1, 1).astype(float)
    pooling = POOLING * sigma.astype(float) ** 2
    weights = _weights(gram, divergence.astype(float), pooling)
    total = dot(weights.ravel().astype(removed.dtype), vectors)
    return x - unit * _from_coordinates(total.reshape(removed.shape[2:]), x.shape)
