"""A prior on the l1 lattice, and independent draws from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax


class Balls(NamedTuple):
    """The nested l1 balls that a prior mixes, from the least. There may be only the unit ball."""

    limits: Array  # (balls,): the largest |z|_1 in each.
    chances: Array  # (balls,)
    log_dilutions: Array  # (balls, count): see `lattice_priors.log_dilutions`.

    def least_holding(self, norm: Array) -> Array:
        """The first ball that holds points of each |z|_1, or else the last ball."""
        return (norm > self.limits[:-1, None]).sum(axis=0, dtype=jnp.int32)


class Prior(NamedTuple):
    """A prior on the points z / resolution, as tables from `lattice_priors`."""

    parts: Array  # (parts, last, count): the log probabilities of parts that add up to the prior.
    masses: Array  # (last, count): the probability of each class of points.
    resolution: Array
    balls: Balls


class Points(NamedTuple):
    """Lattice points, with the particles on the last axis.

    Each keeps only its non-zero coordinates, in slots, so that a move costs the same for any number
    of candidates.
    """

    columns: Array  # (slots, particles): candidates. Meaningless where z is 0.
    z: Array  # (slots, particles): whole numbers.


def classes(points: Points) -> tuple[Array, Array]:
    """Each point's last non-zero position, from 1, and its number of non-zeros."""
    is_used = points.z != 0
    last = jnp.where(is_used, points.columns + 1, 0).max(axis=0)
    count = is_used.sum(axis=0, dtype=points.columns.dtype)
    return last, count


def _distinct(key: Array, count: Array, among: Array, slots: int) -> Array:
    """(slots, particles): `count` distinct integers below `among`, then -1s (Floyd's algorithm)."""

    def add(chosen: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        slot, uniform = step
        top = among - count + slot
        drawn = jnp.minimum(uniform * (top + 1), top).astype(chosen.dtype)
        drawn = jnp.where((chosen == drawn).any(axis=0), top, drawn)
        return chosen.at[slot].set(jnp.where(slot < count, drawn, -1)), None

    uniforms = jax.random.uniform(key, (slots, len(count)), jnp.float32)
    empty = jnp.full(uniforms.shape, -1, jnp.int32)
    chosen, _ = lax.scan(add, empty, (jnp.arange(slots, dtype=jnp.int32), uniforms))
    return chosen


def draw(key: Array, prior: Prior, particles: int) -> Points:
    """Independent draws: a class and a ball, then a uniform point within them."""
    class_key, support_key, size_key, sign_key, ball_key = jax.random.split(key, 5)
    slots = prior.masses.shape[1] - 1
    drawn = jax.random.choice(class_key, prior.masses.size, (particles,), p=prior.masses.ravel())
    last, count = jnp.divmod(drawn.astype(jnp.int32), slots + 1)

    earlier = _distinct(support_key, count - 1, last - 1, slots)
    columns = jnp.where(jnp.arange(slots)[:, None] == count - 1, last - 1, earlier)

    # The gaps between distinct cuts of 1..limit are uniform sizes with a sum within it.
    limit = jax.random.choice(ball_key, prior.balls.limits, (particles,), p=prior.balls.chances)
    cuts = _distinct(size_key, count, limit.astype(jnp.int32), slots)
    descending = -jnp.sort(-cuts, axis=0)
    sizes = -jnp.diff(descending, axis=0, append=-1)
    signs = jax.random.rademacher(sign_key, sizes.shape)
    return Points(jnp.maximum(columns, 0), (sizes * signs).astype(prior.masses.dtype))
