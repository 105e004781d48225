"""How to make the particles' weights equal again."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg.mixing.particles.chances import uniforms


def resample(seed: Array, log_weights: Array) -> tuple[Array, Array]:
    """Systematic resampling within each island.

    Args:
        seed: of `chances`.
        log_weights: (islands, particles of an island).

    Returns:
        Each new particle's parent, as an index among all particles, and the new log weights. They
        are equal within an island and keep its total, which is the evidence for the lattice.
    """
    islands, size = log_weights.shape
    tops = log_weights.max(axis=1, keepdims=True)
    edges = jnp.cumsum(jnp.exp(log_weights - tops), axis=1)
    means = edges[:, -1:] / size
    marks = (jnp.arange(size) + uniforms(seed, (islands, 1), edges.dtype)) * means
    parents = jax.vmap(jnp.searchsorted)(edges, marks)
    parents = jnp.minimum(parents, size - 1) + size * jnp.arange(islands)[:, None]
    return parents.ravel(), jnp.broadcast_to(tops + jnp.log(means), log_weights.shape)
