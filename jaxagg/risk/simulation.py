"""The risk of any estimator, by simulation."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, spread

BATCH_ENTRIES = 2**18


class SimulatedRisk(NamedTuple):
    """A mean loss and its standard error."""

    risk: Array
    standard_error: Array


def monte_carlo(
    key: Array,
    estimator: Callable[[Array], Array],
    mu: ArrayLike,
    sigma: ArrayLike = 1.0,
    draws: int = 1000,
    devices: tuple[Any, ...] | None = None,
) -> SimulatedRisk:
    """The mean of |estimator(mu + sigma z) - mu|^2, summed over all of `mu`.

    Draws are vmapped in batches, so memory does not grow with their number. Each batch is
    divided among `devices`, if given, with the same result.
    """
    mu, sigma = floats(mu, sigma)
    if draws < 2:
        raise ValueError(f"A standard error needs at least 2 draws, not {draws}.")
    batches = -(-draws // max(BATCH_ENTRIES // mu.size, 1))
    size = -(-draws // batches)

    def loss(number: Array) -> Array:
        y = mu + sigma * jax.random.normal(jax.random.fold_in(key, number), mu.shape, mu.dtype)
        estimate = estimator(y)
        if estimate.shape != mu.shape:
            raise ValueError(f"The estimator returned shape {estimate.shape}, not {mu.shape}.")
        return (jnp.abs(estimate - mu) ** 2).sum()

    def merge(batch: Array, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, mean, squares = state
        numbers = spread(batch * size + jnp.arange(size), devices)
        losses, counted = jax.vmap(loss)(numbers), numbers < draws
        count += counted.sum()
        new_mean = mean + (losses - mean).sum(where=counted) / count
        return count, new_mean, squares + ((losses - mean) * (losses - new_mean)).sum(where=counted)

    first = loss(jnp.array(0))  # Sums are taken about a typical loss, to keep their digits.
    _, mean, squares = lax.fori_loop(0, batches, merge, (0 * first, first, 0 * first))
    return SimulatedRisk(mean, jnp.sqrt(jnp.maximum(squares, 0) / (draws - 1.0) / float(draws)))
