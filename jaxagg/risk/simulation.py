"""The risk of any estimator, by simulation."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, spread, standard_promotion
from jaxagg.risk._roots import safe_sqrt

BATCH_ENTRIES = 2**18


class SimulatedRisk(NamedTuple):
    """A mean loss and its standard error."""

    risk: Array
    standard_error: Array


class _Moments(NamedTuple):
    """Welford's running count, mean and sum of squared deviations."""

    draws: Array
    mean: Array
    squares: Array

    def add(self, losses: Array, counted: Array) -> "_Moments":
        draws = self.draws + counted.sum(dtype=losses.dtype)
        mean = self.mean + (losses - self.mean).sum(where=counted) / draws
        squares = self.squares + ((losses - self.mean) * (losses - mean)).sum(where=counted)
        return _Moments(draws, mean, squares)


@standard_promotion()
def monte_carlo(
    key: Array,
    estimator: Callable[[Array], Array],
    mu: ArrayLike,
    sigma: ArrayLike = 1.0,
    draws: int = 1000,
    devices: tuple[jax.Device, ...] | None = None,
) -> SimulatedRisk:
    """The mean of |estimator(mu + sigma z) - mu|^2, summed over all of `mu`.

    Draws are vmapped in batches, so memory does not grow with their number. Each batch is
    divided among `devices`, if given, with the same result.
    """
    mu, sigma = floats(mu, sigma)
    if draws < 2:
        raise ValueError(f"A standard error needs at least 2 draws, not {draws}.")
    largest_batch = max(BATCH_ENTRIES // mu.size, 1)
    batches = math.ceil(draws / largest_batch)
    batch_size = math.ceil(draws / batches)

    def loss(number: Array) -> Array:
        z = jax.random.normal(jax.random.fold_in(key, number), mu.shape, mu.dtype)
        estimate = estimator(mu + sigma * z)
        if estimate.shape != mu.shape:
            raise ValueError(f"The estimator returned shape {estimate.shape}, not {mu.shape}.")
        return (jnp.abs(estimate - mu) ** 2).sum()

    def add_batch(batch: Array, moments: _Moments) -> _Moments:
        numbers = spread(batch * batch_size + jnp.arange(batch_size), devices)
        return moments.add(jax.vmap(loss)(numbers), counted=numbers < draws)

    typical = loss(jnp.array(0))  # Sums are taken about a typical loss, to keep their digits.
    zero = jnp.zeros_like(typical)
    moments = lax.fori_loop(0, batches, add_batch, _Moments(zero, typical, zero))
    variance = jnp.maximum(moments.squares, 0) / (draws - 1.0)
    return SimulatedRisk(moments.mean, safe_sqrt(variance / float(draws)))
