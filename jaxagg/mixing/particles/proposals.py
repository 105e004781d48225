"""Where a Metropolis step tries to go, and the chance that it tries to go there.

A step adds `delta` to coordinate i and `along * delta` to coordinate j, mostly in opposite
directions: candidates are nearly collinear, so their sum is pinned down far more tightly than
their differences.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxagg.mixing.particles.prior import Points

FROM_SUPPORT = 0.625  # The chance that a step picks a coordinate among the non-zero ones.
TO_ZERO = 0.125  # The chance that it empties its first coordinate; likewise its second.
OPPOSED = 0.6  # The chance that `along` is -1.
ALIGNED = 0.2  # The chance that it is 1. Otherwise only coordinate i changes.


class Chances(NamedTuple):
    """The random numbers of one step. Each 32-bit word gives a fine uniform and a coarse one."""

    fine: Array  # (4, particles), of 24 bits.
    coarse: Array  # (4, particles), of 8 bits.
    tickets: Array  # (2, slots): random multiples of the number of candidates.


class Proposal(NamedTuple):
    """A change of two coordinates of each particle. If they are the same one, `along` is 0."""

    i: Array
    j: Array
    old_i: Array  # z at coordinate i.
    old_j: Array
    new_i: Array
    new_j: Array
    delta: Array
    along: Array

    def reversed(self) -> "Proposal":
        """The proposal that would undo this one."""
        return Proposal(
            self.i, self.j, self.new_i, self.new_j, self.old_i, self.old_j, -self.delta, self.along
        )


def draw_chances(key: Array, points: Points, candidates: int) -> Chances:
    """All of a step's randomness from one call, since generating it is much of a step's cost."""
    slots, particles = points.z.shape
    bits = jax.random.bits(key, (4, particles + slots), jnp.uint32)
    return Chances(
        fine=(bits[:, :particles] >> 8).astype(points.z.dtype) / 2**24,
        coarse=(bits[:, :particles] & 255).astype(points.z.dtype) / 256,
        tickets=(bits[:2, particles:] % (2**31 // candidates)).astype(jnp.int32) * candidates,
    )


def _log_uniform(uniform: Array, top: Array | int) -> Array:
    """An integer from 1 to `top`, with every order of magnitude about as likely."""
    return jnp.clip(jnp.floor((top + 1.0) ** uniform), 1, top)


def _log_uniform_chance(value: Array, top: Array | int) -> Array:
    return jnp.where(value <= top, jnp.log1p(1 / value) / jnp.log1p(top * 1.0), 0)


def fresh_chances(candidates: int, dtype: jnp.dtype) -> Array:
    """(candidates,): the chance of each coordinate, for a pick that ignores the support.

    Half of these picks are uniform. The others favour early candidates, as section 3's priors do.
    """
    early = _log_uniform_chance(jnp.arange(1, candidates + 1, dtype=dtype), candidates)
    return (early + 1 / candidates) / 2


def _pick(chances: Chances, side: int, points: Points, count: Array, candidates: int) -> Array:
    """A coordinate for each particle: in the slot with the highest ticket, or else a fresh one."""
    tickets = jnp.where(points.z != 0, chances.tickets[side, :, None] + points.columns, -1)
    held = tickets.max(axis=0) % candidates
    uniform = 2 * chances.fine[side]
    early = _log_uniform(uniform - 1, candidates) - 1
    fresh = jnp.where(uniform < 1, uniform * candidates, early)
    fresh = jnp.minimum(fresh.astype(jnp.int32), candidates - 1)
    return jnp.where((chances.coarse[side] < FROM_SUPPORT) & (count > 0), held, fresh)


def _coordinate(points: Points, column: Array) -> Array:
    return jnp.where(points.columns == column, points.z, 0).sum(axis=0)


def propose(
    chances: Chances, points: Points, count: Array, candidates: int, reach: Array
) -> Proposal:
    """A proposal for each of the points, which have `count` non-zeros.

    A `delta` is at most the point's `reach`, unless it empties a coordinate.
    """
    i = _pick(chances, 0, points, count, candidates)
    j = _pick(chances, 1, points, count, candidates)
    i, j = lax.optimization_barrier((i, j))  # Or XLA would pick them again for every use.
    old_i = _coordinate(points, i)
    old_j = _coordinate(points, j)

    along = jnp.where(chances.coarse[2] < OPPOSED + ALIGNED, 1, 0)
    along = jnp.where(chances.coarse[2] < OPPOSED, -1, along)
    along = (along * (i != j)).astype(points.z.dtype)

    uniform = 2 * chances.fine[2]
    delta = jnp.where(uniform < 1, -1, 1) * _log_uniform(uniform % 1, reach)
    delta = jnp.where(chances.coarse[3] < 2 * TO_ZERO, -along * old_j, delta)
    delta = jnp.where(chances.coarse[3] < TO_ZERO, -old_i, delta)
    new_i = old_i + delta
    new_j = jnp.where(i == j, new_i, old_j + along * delta)
    return Proposal(i, j, old_i, old_j, new_i, new_j, delta, along)


def _pick_chance(fresh: Array, value: Array, count: Array) -> Array:
    held = (value != 0) / jnp.maximum(count, 1)
    either = FROM_SUPPORT * held + (1 - FROM_SUPPORT) * fresh
    return jnp.where(count > 0, either, fresh).astype(value.dtype)


def proposal_chance(proposal: Proposal, count: Array, fresh: Array, reach: Array) -> Array:
    """The chance of this proposal from a point with `count` non-zeros, given its `along`."""
    first = _pick_chance(fresh[proposal.i], proposal.old_i, count)
    second = _pick_chance(fresh[proposal.j], proposal.old_j, count)
    delta = proposal.delta
    empties_i = delta == -proposal.old_i
    empties_j = delta == -proposal.along * proposal.old_j
    emptying = TO_ZERO * (empties_i.astype(delta.dtype) + empties_j)
    free = (0.5 - TO_ZERO) * _log_uniform_chance(jnp.abs(delta), reach)
    return first * second * (emptying + free)
