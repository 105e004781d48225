"""Indexing for arrays whose last axis is the particles, each with an index of its own."""

import jax.numpy as jnp
from jax import Array


def unit(index: Array | int, size: int) -> Array:
    """(size, particles): whether each entry is the particle's `index`."""
    return jnp.arange(size, dtype=jnp.int32)[:, None] == index


def look_up(table: Array, index: Array) -> Array:
    """`table[..., index]`, for indexes that are known to be in bounds."""
    return table.at[..., index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def entry(vectors: Array, index: Array) -> Array:
    """Of (..., size, particles) vectors: each particle's own entry, at any shape of index."""
    *leading, _, particles = vectors.shape
    flat_index = index * particles + jnp.arange(particles, dtype=jnp.int32)
    return look_up(vectors.reshape(*leading, -1), flat_index)
