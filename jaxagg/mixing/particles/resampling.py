"""How even the particles' weights are, and how to make them equal again."""

import jax
import jax.numpy as jnp
from jax import Array


def evenness(log_weights: Array) -> Array:
    """mean(w)^2 / mean(w^2), the effective share of particles, averaged over the islands.

    Args:
        log_weights: (..., islands, particles of an island).
    """
    weights = jnp.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    effective_share = weights.mean(axis=-1) ** 2 / (weights**2).mean(axis=-1)
    return effective_share.mean(axis=-1)


def resample(key: Array, log_weights: Array) -> tuple[Array, Array]:
    """Systematic resampling within each island.

    Args:
        key: a JAX random key.
        log_weights: (islands, particles of an island).

    Returns:
        Each new particle's parent, as an index among all particles, and the new log weights. They
        are equal within an island and keep its total, which is the evidence for the lattice.
    """
    islands, size = log_weights.shape
    edges = jnp.cumsum(jax.nn.softmax(log_weights), axis=1)
    offsets = jax.random.uniform(key, (islands, 1), edges.dtype)
    marks = (jnp.arange(size) + offsets) / size
    parents = jax.vmap(jnp.searchsorted)(edges, marks * edges[:, -1:])
    parents = jnp.minimum(parents, size - 1) + size * jnp.arange(islands)[:, None]
    log_mean = jax.nn.logsumexp(log_weights, axis=1, keepdims=True, b=1 / size)
    return parents.ravel(), jnp.broadcast_to(log_mean, log_weights.shape)
