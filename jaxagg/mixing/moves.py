"""Particles on the l1 lattice: how they are drawn from a prior, and moved by Metropolis steps.

A particle keeps only its non-zero coordinates, in slots, so a step costs the same for any number
of candidates. Arrays have the particles on their last axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

FROM_SUPPORT = 0.625  # The chance that a step picks a coordinate among the non-zero ones.
TO_ZERO = 0.125  # The chance that it empties its first coordinate; likewise its second.


class Prior(NamedTuple):
    """A prior on the points z / resolution, as tables from `lattice_priors`."""

    parts: Array  # (parts, last, count): the log probabilities of parts that add up to the prior.
    masses: Array  # (last, count): the probability of each class of points.
    resolution: Array


class Particles(NamedTuple):
    """Lattice points, and their squared errors."""

    columns: Array  # (slots, particles): candidates. Meaningless where z is 0.
    z: Array  # (slots, particles)
    squares: Array  # (2, particles): the variance stage's mean, and the mixed rows' sum so far.


class Products(NamedTuple):
    """What a step needs of the two stages. Against errors, not predictions, to keep digits."""

    errors: tuple[Array, Array]  # Each is predictions.T @ (predictions - y)
    y: Array  # (2, candidates): predictions.T @ y
    rows: Array  # The weight of the rows mixed so far.
    floor: Array


def classes(index: Array, z: Array) -> tuple[Array, Array]:
    """The last non-zero position, from 1, and the number of non-zeros."""
    return jnp.where(z != 0, index + 1, 0).max(axis=0), (z != 0).sum(axis=0, dtype=index.dtype)


def _distinct(key: Array, count: Array, among: Array, slots: int) -> Array:
    """Floyd's algorithm: `count` distinct integers below `among`, then -1s."""

    def add(chosen: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        slot, u = step
        top = among - count + slot
        draw = jnp.minimum(u * (top + 1), top).astype(chosen.dtype)
        draw = jnp.where((chosen == draw).any(axis=0), top, draw)
        return chosen.at[slot].set(jnp.where(slot < count, draw, -1)), None

    u = jax.random.uniform(key, (slots, len(count)), jnp.float32)
    start = jnp.full(u.shape, -1, jnp.int32)
    return lax.scan(add, start, (jnp.arange(slots, dtype=jnp.int32), u))[0]


def draw(key: Array, prior: Prior, particles: int) -> tuple[Array, Array]:
    """The `index` and `z` of independent draws from the prior."""
    keys = jax.random.split(key, 4)
    slots = prior.masses.shape[1] - 1
    kind = jax.random.choice(keys[0], prior.masses.size, (particles,), p=prior.masses.ravel())
    last, count = jnp.divmod(kind.astype(jnp.int32), slots + 1)
    slot = jnp.arange(slots)[:, None]
    index = jnp.where(slot == count - 1, last - 1, _distinct(keys[1], count - 1, last - 1, slots))
    # The gaps between distinct cuts of 1..resolution are uniform sizes with a sum within it.
    cuts = -jnp.sort(-_distinct(keys[2], count, prior.resolution.astype(jnp.int32), slots), axis=0)
    sizes = -jnp.diff(cuts, axis=0, append=-1)
    signs = jax.random.rademacher(keys[3], sizes.shape)
    return jnp.maximum(index, 0), (sizes * signs).astype(prior.masses.dtype)


def _log_uniform(u: Array, top: Array | int) -> Array:
    """An integer from 1 to `top`, with every order of magnitude about as likely."""
    return jnp.clip(jnp.floor((top + 1.0) ** u), 1, top)


def _log_uniform_chance(value: Array, top: Array | int) -> Array:
    return jnp.where(value <= top, jnp.log1p(1 / value) / jnp.log1p(top * 1.0), 0)


def move(
    key: Array, particles: Particles, moments: Products, prior: Prior, steps: Array
) -> Particles:
    """Metropolis-Hastings steps that leave ARM's current posterior unchanged.

    A step changes two coordinates by the same amount, mostly in opposite directions: candidates
    are nearly collinear, so their sum is pinned down far more tightly than their differences.
    """
    slots, size = particles.z.shape
    candidates, resolution, dtype = moments.y.shape[1], prior.resolution, particles.z.dtype
    table = jax.nn.logsumexp(prior.parts, axis=0)
    slot = jnp.arange(slots, dtype=jnp.int32)[:, None]
    # Early candidates are proposed more often, as the priors of section 3 favour them.
    early = _log_uniform_chance(jnp.arange(1, candidates + 1, dtype=dtype), candidates)
    fresh = (early + 1 / candidates) / 2
    products = [x.ravel() for x in moments.errors]

    def product(i: Array, j: Array) -> list[Array]:
        return [x.at[i * candidates + j].get(mode="promise_in_bounds") for x in products]

    def log_target(last: Array, count: Array, squares: Array) -> Array:
        variance = jnp.maximum(squares[0], moments.floor)
        fit = moments.rows * jnp.log(variance) + jnp.maximum(squares[1], 0) / variance
        return table[last, jnp.minimum(count, slots)] - fit / 2

    def pick_chance(j: Array, value: Array, count: Array) -> Array:
        held = FROM_SUPPORT * (value != 0) / jnp.maximum(count, 1) + (1 - FROM_SUPPORT) * fresh[j]
        return jnp.where(count > 0, held, fresh[j]).astype(dtype)

    def step_chance(delta: Array, first: Array, second: Array, along: Array) -> Array:
        zeroes = (delta == -first).astype(dtype) + (delta == -along * second)
        return TO_ZERO * zeroes + (0.5 - TO_ZERO) * _log_uniform_chance(jnp.abs(delta), resolution)

    def step(
        number: Array, state: tuple[Particles, Array, Array]
    ) -> tuple[Particles, Array, Array]:
        (index, z, squares), current, count = state
        bits = jax.random.bits(jax.random.fold_in(key, number), (4, size + slots), jnp.uint32)
        # Each word gives a 24-bit uniform and an 8-bit one.
        fine = (bits[:, :size] >> 8).astype(dtype) / 2**24
        coarse = (bits[:, :size] & 255).astype(dtype) / 256
        lottery = (bits[:2, size:] % (2**31 // candidates)).astype(jnp.int32) * candidates

        def pick(side: int) -> Array:
            held = jnp.where(z != 0, lottery[side, :, None] + index, -1).max(axis=0) % candidates
            u = 2 * fine[side]
            any_one = jnp.where(u < 1, u * candidates, _log_uniform(u - 1, candidates) - 1)
            any_one = jnp.minimum(any_one.astype(jnp.int32), candidates - 1)
            return jnp.where((coarse[side] < FROM_SUPPORT) & (count > 0), held, any_one)

        i, j = lax.optimization_barrier((pick(0), pick(1)))
        old_i, old_j = (jnp.where(index == k, z, 0).sum(axis=0) for k in (i, j))
        along = jnp.where(coarse[2] < 0.6, -1, jnp.where(coarse[2] < 0.8, 1, 0)) * (i != j)
        along, u = along.astype(dtype), 2 * fine[2]
        delta = jnp.where(u < 1, -1, 1) * _log_uniform(u % 1, resolution)
        delta = jnp.where(coarse[3] < 2 * TO_ZERO, -along * old_j, delta)
        delta = jnp.where(coarse[3] < TO_ZERO, -old_i, delta)
        new_i = old_i + delta
        new_j = jnp.where(i == j, new_i, old_j + along * delta)

        # Moving to theta + a e_i + b e_j adds a P_i + b P_j to the blend's errors.
        a, b = delta / resolution, along * delta / resolution
        shortfall = 1 - z.sum(axis=0) / resolution
        y_pull = a * moments.y[:, i] + b * moments.y[:, j]
        pulls = zip(product(i, index), product(j, index), strict=True)
        slope = jnp.stack([(z * (a * x + b * y)).sum(axis=0) for x, y in pulls]) / resolution
        ii, ij, ji, jj = (jnp.stack(product(*pair)) for pair in [(i, i), (i, j), (j, i), (j, j)])
        curve = a * (a * ii + b * ij) + b * (a * ji + b * jj)
        new_squares = squares + 2 * slope + curve + (a + b - 2 * shortfall) * y_pull

        rest = jnp.where((index == i) | (index == j), 0, z)
        has_i, has_j = new_i != 0, (new_j != 0) & (i != j)
        last, new_count = classes(index, rest)
        last = jnp.maximum(last, jnp.maximum((i + 1) * has_i, (j + 1) * has_j))
        new_count = new_count + has_i + has_j
        norm = jnp.abs(rest).sum(axis=0) + jnp.abs(new_i) + jnp.abs(new_j) * has_j
        proposed = log_target(last, new_count, new_squares)
        forth = pick_chance(i, old_i, count) * pick_chance(j, old_j, count)
        back = pick_chance(i, new_i, new_count) * pick_chance(j, new_j, new_count)
        forth *= step_chance(delta, old_i, old_j, along)
        back *= step_chance(-delta, new_i, new_j, along)
        accept = (norm <= resolution) & (new_count <= slots) & (delta != 0)
        accept &= fine[3] * forth < back * jnp.exp(proposed - current)

        to_i = accept & has_i & (slot == jnp.where(rest == 0, slot, slots).min(axis=0))
        to_j = accept & has_j & (slot == jnp.where(rest == 0, slot, -1).max(axis=0))
        moved = Particles(
            jnp.where(to_i, i, jnp.where(to_j, j, index)),
            jnp.where(to_i, new_i, jnp.where(to_j, new_j, jnp.where(accept, rest, z))),
            jnp.where(accept, new_squares, squares),
        )
        return moved, jnp.where(accept, proposed, current), jnp.where(accept, new_count, count)

    last, count = classes(particles.columns, particles.z)
    start = (particles, log_target(last, count, particles.squares), count)
    return lax.fori_loop(0, steps, step, start)[0]
