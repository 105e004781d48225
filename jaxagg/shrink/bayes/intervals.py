"""Quantiles of a mixture of normals for each row."""

from importlib import import_module
from types import ModuleType
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, loop, namespace, put, where_set
from jaxagg.shrink.bayes.mixtures import Mixture

NEGLIGIBLE = 1e-7  # A component's weight, as a share of the tail.
TOLERANCE = 1e-3  # Of the log of the mass. One more Newton step follows, which squares it.
MOST_STEPS = 100


def _special(values: Tensor) -> ModuleType:
    """SciPy's special functions or JAX's. Only intervals need to wait for their import."""
    return import_module("scipy.special" if namespace(values) is np else "jax.scipy.special")


def normal_quantile(mass: Tensor) -> Tensor:
    """The inverse of Phi."""
    return _special(mass).ndtri(mass)


class _Search(NamedTuple):
    """For each row: bounds on its quantile, a point between them, and whether to go on."""

    low: Tensor
    high: Tensor
    guess: Tensor
    is_open: Tensor


def _improve(search: _Search, weights: Tensor, means: Tensor, sds: Tensor, tail: Tensor) -> _Search:
    """A Newton step on the log of the mass below the guess, or bisection if that goes too far."""
    xp = namespace(search)
    limits = xp.finfo(means.dtype)
    scores = (search.guess - means) / sds
    mass = (weights * _special(scores).ndtr(scores)).sum(axis=0) + limits.tiny
    density = (weights / sds * xp.exp(-(scores**2) / 2)).sum(axis=0) / (2 * np.pi) ** 0.5
    excess = xp.log(mass) - xp.log(tail)
    low = xp.where(excess < 0, search.guess, search.low)
    high = xp.where(excess < 0, search.high, search.guess)

    is_near = abs(excess) * mass < density * (high - low) / 2
    newton = search.guess - divide(excess * mass, xp.where(is_near, density, 0))
    is_open = (abs(excess) > TOLERANCE) & (high - low > 4 * limits.eps * abs(search.guess))
    return _Search(low, high, xp.where(is_near | ~is_open, newton, (low + high) / 2), is_open)


def _lower_quantile(mixture: Mixture, tail: Tensor) -> Tensor:
    """(rows,): the point with `tail` of the mass below it, from within Cantelli's bounds."""
    xp = namespace(mixture)
    mean, variance = mixture.moments()
    sds = xp.sqrt(mixture.variances) + float(xp.finfo(mean.dtype).tiny) ** 0.25
    components = (mixture.weights, mixture.means, sds)

    def unfinished(state: tuple[_Search, Tensor]) -> Tensor:
        search, steps = state
        return search.is_open.any() & (steps < MOST_STEPS)

    def step(state: tuple[_Search, Tensor]) -> tuple[_Search, Tensor]:
        search, steps = state
        rows = where_set(search.is_open)
        weights, means, sds = (array[:, rows] for array in components)
        better = _improve(_Search(*(array[rows] for array in search)), weights, means, sds, tail)
        updated = (put(old, rows, new) for old, new in zip(search, better, strict=True))
        return _Search(*updated), steps + 1

    sd = xp.sqrt(variance)
    odds = xp.sqrt((1 - tail) / tail)
    guess = mean + sd * normal_quantile(tail)
    start = _Search(mean - sd * odds, mean + sd / odds, guess, variance > 0)
    end, _ = loop(unfinished, step, (start, 0))
    return end.guess


def equal_tailed(mixtures: list[Mixture], weights: Tensor, tail: Tensor) -> tuple[Tensor, Tensor]:
    """(rows,): the points with `tail` of a mixture of mixtures below them, and above them."""
    xp = namespace(weights)
    parts = []
    for j, mixture in enumerate(mixtures):
        shares = weights[j] * mixture.weights
        needed = where_set(~(shares.max(axis=1) < NEGLIGIBLE * tail))
        arrays = (shares, mixture.means, mixture.variances)
        parts.append(xp.broadcast_arrays(*(array[needed] for array in arrays)))
    shares, means, variances = map(xp.concatenate, zip(*parts, strict=True))
    pooled = Mixture(shares / shares.sum(axis=0), means, variances)
    mirrored = pooled._replace(means=-pooled.means)
    return _lower_quantile(pooled, tail), -_lower_quantile(mirrored, tail)
