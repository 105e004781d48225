"""A prior on the l1 lattice, and independent draws from it."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, loop, namespace, put
from jaxagg.mixing.particles.chances import branch, uniforms


class Balls(NamedTuple):
    """The nested l1 balls that a prior mixes, from the least. There may be only the unit ball."""

    limits: Tensor  # (balls,): the largest |z|_1 in each.
    chances: Tensor  # (balls,)
    log_dilutions: Tensor  # (balls, count): see `lattice_priors.log_dilutions`.

    def least_holding(self, norm: Tensor) -> Tensor:
        """The first ball that holds points of each |z|_1, or else the last ball."""
        return (norm > self.limits[:-1, None]).sum(axis=0, dtype=np.int32)


class Prior(NamedTuple):
    """A prior on the points z / resolution, as tables from `lattice_priors`."""

    parts: Tensor  # (parts, last, count): the log probabilities of parts that add up to the prior.
    masses: Tensor  # (last, count): the probability of each class of points.
    resolution: Tensor
    balls: Balls


def classes(z: Tensor) -> tuple[Tensor, Tensor]:
    """Of (candidates, points): each one's last non-zero position, from 1, and its non-zeros."""
    xp = namespace(z)
    position = xp.arange(1, len(z) + 1, dtype=np.int32)[:, None]
    return xp.where(z != 0, position, 0).max(axis=0), (z != 0).sum(axis=0, dtype=np.int32)


def _choose(uniform: Tensor, chances: Tensor) -> Tensor:
    """An index for each uniform number, in proportion to the chances."""
    xp = namespace(uniform, chances)
    edges = xp.cumsum(chances)
    return xp.searchsorted(edges, uniform * edges[-1]).astype(np.int32)


def _distinct(uniform: Tensor, count: Tensor, among: Tensor) -> Tensor:
    """(slots, particles): `count` distinct integers below `among`, then -1s (Floyd's algorithm)."""
    xp = namespace(uniform)

    def add(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        slot, chosen = state
        top = among - count + slot
        drawn = xp.minimum(uniform[slot] * (top + 1), top).astype(np.int32)
        drawn = xp.where((chosen == drawn).any(axis=0), top, drawn)
        return slot + 1, put(chosen, slot, xp.where(slot < count, drawn, -1))

    empty = xp.full(uniform.shape, -1, np.int32)
    return loop(lambda state: state[0] < len(uniform), add, (xp.int32(0), empty))[1]


def draw(seed: Tensor, prior: Prior, particles: int) -> Tensor:
    """(candidates, particles) draws of z: a class and a ball, then a uniform point within them."""
    xp = namespace(seed, prior)
    dtype = prior.masses.dtype
    candidates = len(prior.masses) - 1
    width = prior.masses.shape[1]
    slots = min(width - 1, candidates)
    for_class, for_ball = uniforms(branch(seed, 0), (2, particles), dtype)
    for_sizes, for_signs = uniforms(branch(seed, 1), (2, slots, particles), dtype)
    last, count = xp.divmod(_choose(for_class, prior.masses.ravel()), width)

    # The last position comes first, then the earlier ones in a random order.
    position = xp.arange(1, candidates + 1)[:, None]
    tickets = uniforms(branch(seed, 2), (candidates, particles))
    tickets = xp.where(position == last, -1, tickets + (position > last))
    columns = xp.argsort(tickets, axis=0)[:slots]

    # The gaps between distinct cuts of 1..limit are uniform sizes with a sum within it.
    limit = xp.asarray(prior.balls.limits)[_choose(for_ball, prior.balls.chances)]
    descending = -xp.sort(-_distinct(for_sizes, count, limit.astype(np.int32)), axis=0)
    sizes = -xp.diff(descending, axis=0, append=-1)
    values = xp.where(for_signs < 0.5, -sizes, sizes)
    return put(xp.zeros(tickets.shape, dtype), (columns, xp.arange(particles)), values)
