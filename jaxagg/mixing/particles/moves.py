"""Metropolis-Hastings steps that leave ARM's current posterior on the lattice unchanged.

With v(theta) a point's mean squared error in the variance stage, and S(theta) its sum of squared
errors over the n rows mixed so far, that posterior under Gaussian errors is

    log p(theta) = log prior(theta) - (n log v(theta) + S(theta) / v(theta)) / 2 + constant.

Both v and S are quadratic in theta, so a step updates them from products, and reads no rows.
Under other densities it reads the rows' `History`, and sums the posterior over the densities.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg.mixing.particles.chunks import ELEMENT_WORK, repeat
from jaxagg.mixing.particles.history import History
from jaxagg.mixing.particles.prior import Points, classes
from jaxagg.mixing.particles.problem import Problem, gaussian_log_likelihood, noise_variance
from jaxagg.mixing.particles.products import Products, Span
from jaxagg.mixing.particles.proposals import Proposal, draw_chances, proposal_chance, propose
from jaxagg.mixing.particles.reweighting import row_work


class Particles(NamedTuple):
    """Lattice points, and their squared errors."""

    points: Points
    squares: Array  # (2, particles): v and S. One array, so that XLA updates both in one pass.
    density: Array  # (particles,): which of the error densities each one holds to.


class Target(NamedTuple):
    """The posterior that the steps preserve."""

    problem: Problem
    variance_products: Products
    mixed_products: Products
    mixed_rows: Array  # n
    powers: Array  # What n is the sum of, by position in the order of rows.
    stop: Array  # The position from which those are 0.


class Plan(NamedTuple):
    """How to move."""

    key: Array
    steps: Array
    fresh: Array  # `fresh_chances` of the candidates.


class _Place(NamedTuple):
    """All that the prior asks of points."""

    last: Array
    non_zeros: Array
    ball: Array  # The least that holds them.


class Chain(NamedTuple):
    """The particles after some steps, and what the next step would otherwise compute again."""

    particles: Particles
    log_density: Array  # (densities, particles)
    place: _Place
    steps: Array


def _log_density(target: Target, place: _Place, points: Points, squares: Array) -> Array:
    """(densities, particles): the log posterior of each point with each density of errors."""
    problem = target.problem
    count = jnp.minimum(place.non_zeros, len(points.z))
    log_prior = problem.constants.log_prior[place.last, count]
    log_prior += problem.prior.balls.log_dilutions[place.ball, count]
    if problem.likelihood.is_gaussian:
        variance = noise_variance(problem, squares[0])
        return log_prior + gaussian_log_likelihood(target.mixed_rows, squares[1], variance)[None]
    history = History(Span(problem, target.powers, target.stop))
    return log_prior + history.log_likelihood(points, squares[0])


def _over_densities(log_density: Array) -> Array:
    if len(log_density) == 1:
        return log_density[0]
    return jax.nn.logsumexp(log_density, axis=0)


def _change_in_squares(
    products: Products, points: Points, proposal: Proposal, resolution: Array
) -> Array:
    """How a sum of squared errors changes when the blend gains a P_i + b P_j.

    With d = a e_i + b e_j, G = `products.errors` and g = `products.y`, the change is
    2 d'G theta + d'G d + (a + b - 2 (1 - sum(theta))) d'g.
    """
    candidates = len(products.y)
    flat = products.errors.ravel()

    def gram(row: Array, column: Array) -> Array:
        return flat.at[row * candidates + column].get(mode="promise_in_bounds")

    i = proposal.i
    j = proposal.j
    a = proposal.delta / resolution
    b = proposal.along * proposal.delta / resolution
    pulls = a * gram(i, points.columns) + b * gram(j, points.columns)
    slope = (points.z * pulls).sum(axis=0) / resolution
    curvature = a * (a * gram(i, i) + b * gram(i, j)) + b * (a * gram(j, i) + b * gram(j, j))
    shortfall = 1 - points.z.sum(axis=0) / resolution
    y_pull = a * products.y[i] + b * products.y[j]
    return 2 * slope + curvature + (a + b - 2 * shortfall) * y_pull


class _Destination(NamedTuple):
    """The point that a proposal leads to."""

    rest: Array  # (slots, particles): z without coordinates i and j.
    has_i: Array
    has_j: Array
    last: Array
    non_zeros: Array
    norm: Array


def _destination(points: Points, proposal: Proposal) -> _Destination:
    is_changed = (points.columns == proposal.i) | (points.columns == proposal.j)
    rest = jnp.where(is_changed, 0, points.z)
    has_i = proposal.new_i != 0
    has_j = (proposal.new_j != 0) & (proposal.i != proposal.j)
    last, count = classes(Points(points.columns, rest))
    last_changed = jnp.maximum((proposal.i + 1) * has_i, (proposal.j + 1) * has_j)
    norm = jnp.abs(rest).sum(axis=0) + jnp.abs(proposal.new_i) + jnp.abs(proposal.new_j) * has_j
    return _Destination(
        rest, has_i, has_j, jnp.maximum(last, last_changed), count + has_i + has_j, norm
    )


def _go(
    points: Points, proposal: Proposal, destination: _Destination, accept: Array | bool
) -> Points:
    """The accepted points. Coordinate i takes the first free slot, and j the last."""
    slots = len(points.z)
    slot = jnp.arange(slots, dtype=jnp.int32)[:, None]
    is_free = destination.rest == 0
    to_i = accept & destination.has_i & (slot == jnp.where(is_free, slot, slots).min(axis=0))
    to_j = accept & destination.has_j & (slot == jnp.where(is_free, slot, -1).max(axis=0))
    z = jnp.where(accept, destination.rest, points.z)
    return Points(
        columns=jnp.where(to_i, proposal.i, jnp.where(to_j, proposal.j, points.columns)),
        z=jnp.where(to_i, proposal.new_i, jnp.where(to_j, proposal.new_j, z)),
    )


@partial(jax.jit, inline=True)
def init(target: Target, particles: Particles) -> Chain:
    """A chain that starts at these particles."""
    points = particles.points
    ball = target.problem.prior.balls.least_holding(jnp.abs(points.z).sum(axis=0))
    place = _Place(*classes(points), ball)
    log_density = _log_density(target, place, points, particles.squares)
    return Chain(particles, log_density, place, steps=jnp.int32(0))


def step(data: tuple[Target, Plan], chain: Chain) -> Chain:
    """One Metropolis-Hastings step of every particle."""
    target, plan = data
    points, squares, density = chain.particles
    candidates = len(plan.fresh)
    resolution = target.problem.prior.resolution
    balls = target.problem.prior.balls
    limits = balls.limits
    here = chain.place
    chances = draw_chances(jax.random.fold_in(plan.key, chain.steps), points, candidates)
    proposal = propose(chances, points, here.non_zeros, candidates, limits[here.ball])

    destination = _destination(points, proposal)
    changes = [
        _change_in_squares(products, points, proposal, resolution)
        for products in (target.variance_products, target.mixed_products)
    ]
    new_squares = squares + jnp.stack(changes)
    ball = balls.least_holding(destination.norm)
    there = _Place(destination.last, destination.non_zeros, ball)
    proposed = _go(points, proposal, destination, accept=True)
    log_density = _log_density(target, there, proposed, new_squares)

    forth = proposal_chance(proposal, here.non_zeros, plan.fresh, limits[here.ball])
    back = proposal_chance(proposal.reversed(), there.non_zeros, plan.fresh, limits[there.ball])
    odds = jnp.exp(_over_densities(log_density) - _over_densities(chain.log_density))
    is_on_lattice = (destination.norm <= limits[-1]) & (there.non_zeros <= len(points.z))
    is_lucky = chances.fine[3] * forth < back * odds
    accept = is_on_lattice & (proposal.delta != 0) & is_lucky
    return Chain(
        particles=Particles(
            points=_go(points, proposal, destination, accept),
            squares=jnp.where(accept, new_squares, squares),
            density=density,
        ),
        log_density=jnp.where(accept, log_density, chain.log_density),
        place=jax.tree.map(partial(jnp.where, accept), there, here),
        steps=chain.steps + 1,
    )


@partial(jax.jit, inline=True)
def _redraw_densities(plan: Plan, chain: Chain) -> Particles:
    """The particles, each with a density drawn from its posterior given the point."""
    key = jax.random.fold_in(plan.key, chain.steps)
    density = jax.random.categorical(key, chain.log_density, axis=0)
    return chain.particles._replace(density=density.astype(jnp.int32))


def _has_steps_left(data: tuple[Target, Plan], chain: Chain) -> Array:
    _, plan = data
    return chain.steps < plan.steps


def step_work(problem: Problem, points: Points) -> int:
    """What one step costs. A proposal takes about as long as eight slots do."""
    slots, particles = points.z.shape
    work = particles * (slots + 8) * ELEMENT_WORK
    if problem.likelihood.is_gaussian:
        return work
    return work + len(problem.y) * row_work(problem, particles)


def move(target: Target, plan: Plan, particles: Particles) -> Particles:
    """The particles after all the planned steps."""
    work = step_work(target.problem, particles.points)
    chain = repeat(_has_steps_left, step, (target, plan), init(target, particles), work)
    if len(chain.log_density) == 1:
        return chain.particles
    return _redraw_densities(plan, chain)
