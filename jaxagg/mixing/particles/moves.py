"""Metropolis-Hastings steps that leave ARM's current posterior on the lattice unchanged.

With v(theta) a point's mean squared error in the variance stage, and S(theta) its sum of squared
errors over the n rows applied so far, that posterior under Gaussian errors is

    log p(theta) = log prior(theta) - (n log v(theta) + S(theta) / v(theta)) / 2 + constant.

Both v and S are quadratic in theta, so a step updates them from products, and reads no rows.
Under other densities it reads the rows' `History`, and sums the posterior over the densities.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._arrays import Tensor
from jaxagg._numerics import dot
from jaxagg.mixing.particles.chances import branch, uniforms
from jaxagg.mixing.particles.chunks import ELEMENT_WORK, repeat
from jaxagg.mixing.particles.compiling import stored
from jaxagg.mixing.particles.lanes import entry, look_up, unit
from jaxagg.mixing.particles.prior import classes
from jaxagg.mixing.particles.problem import (
    Problem,
    VarianceStage,
    by_island,
    features,
    gaussian_log_likelihood,
    noise_variance,
)
from jaxagg.mixing.particles.proposals import ROUGH, Guide, Luck, Place, Proposal, propose
from jaxagg.mixing.particles.reweighting import Posterior, row_work

FLATTEST = 0.3  # Of the curvature of S, the least that a guide keeps.
MOST_RISE = 1.0  # Of the mean log posterior, in a move that began in equilibrium.
WIDE = 64  # A step weighs every candidate. Past this many, a move takes fewer steps.


class Particles(NamedTuple):
    """Lattice points, and what they say of the noise."""

    points: Tensor
    mean_squares: Tensor  # v
    density: Tensor  # Which of the error densities each one holds to.
    are_settled: Tensor  # False if their last move raised the posterior: they were lagging it.


class Target(NamedTuple):
    """The posterior that the steps preserve."""

    problem: Problem
    stage: VarianceStage
    posterior: Posterior


class Move(NamedTuple):
    """What stays fixed while the particles move."""

    products: Array  # (2, candidates + 1, candidates + 1): those of v and of S.
    blend: Array  # (2,): what each of them counts for in the guide.
    guide: Guide
    seed: Array
    steps: Array
    log_density: Array  # At the start.


class Chain(NamedTuple):
    """The points after some steps, and what the next step would otherwise compute again."""

    points: Array
    gradients: Array  # products @ points
    squares: Array  # (2, particles): v and S.
    place: Place
    log_density: Array  # (densities, particles)
    steps: Array


def _log_density(
    target: Target, guide: Guide, place: Place, points: Array, squares: Array
) -> Array:
    """(densities, particles): the log posterior of each point with each density of errors."""
    problem, stage, posterior = target
    balls = problem.prior.balls
    log_prior = guide.log_prior[place.last, place.non_zeros]
    log_prior += balls.log_dilutions[balls.least_holding(place.norm), place.non_zeros]
    log_prior = jnp.where(place.norm <= balls.limits[-1], log_prior, -jnp.inf)
    variance = noise_variance(problem, stage, squares[0])
    if problem.likelihood.is_gaussian:
        return log_prior + gaussian_log_likelihood(posterior.rows, squares[1], variance)[None]
    return log_prior + posterior.history.log_likelihood(
        problem, lambda rows: dot(features(problem, rows), points), variance
    )


def _over_densities(log_density: Array) -> Array:
    if len(log_density) == 1:
        return log_density[0]
    return jax.nn.logsumexp(log_density, axis=0)


def _tangent(target: Target, squares: Array) -> tuple[Array, Array]:
    """Near a typical particle, n log v + S / v changes as precision * blend @ (v, S) does.

    Returns that (2,) blend, and for each particle the precision that is typical of its island.
    """
    problem, stage, posterior = target
    variances = noise_variance(problem, stage, squares[0])
    misfit = jnp.zeros((), squares.dtype)
    if not problem.likelihood.is_standardised:
        misfit = posterior.rows - (squares[1] / variances).mean()
        misfit = jnp.maximum(misfit, (FLATTEST - 1) * posterior.rows)
    log_variances = by_island(jnp.log(variances))
    precision = jnp.exp(-log_variances.mean(axis=1))
    return jnp.stack([misfit, 1]), jnp.repeat(precision, log_variances.shape[1])


def _pair(first: Array, second: Array) -> Array:
    """`jnp.stack` of two matrices, which on a CPU takes several times as long."""
    return jnp.where(jnp.arange(2)[:, None, None] == 0, first, second)


def planned_steps(effort: Tensor, non_zeros: Tensor, candidates: int) -> Tensor:
    """How long a move is: about `effort` steps for each non-zero of a typical point."""
    return effort * (non_zeros + 6) * min(WIDE / candidates, 1) ** 0.5


@partial(jax.jit, inline=True)
def init(target: Target, points: Array, seed: Array, effort: Array) -> tuple[Move, Chain]:
    """A move, and a chain that starts at these points."""
    prior = target.problem.prior
    both = target.stage.products, target.posterior.products
    gradients = _pair(*(dot(products, points) for products in both))
    squares = (gradients * points).sum(axis=1)
    place = Place(*classes(points[:-1]), jnp.abs(points[:-1]).sum(axis=0))

    blend, precision = _tangent(target, squares)
    log_prior = jnp.logaddexp.reduce(prior.parts, axis=0)
    most = jnp.isfinite(log_prior[0]).sum(dtype=jnp.int32) - 1
    matrix = blend[0] * both[0] + blend[1] * both[1]
    guide = Guide(matrix.astype(ROUGH), precision.astype(ROUGH), prior, log_prior, most)
    steps = planned_steps(effort, place.non_zeros.mean(dtype=points.dtype), len(points) - 1)
    log_density = _log_density(target, guide, place, points, squares)
    move = Move(_pair(*both), blend, guide, seed, steps, log_density)
    return move, Chain(points, gradients, squares, place, log_density, steps=jnp.int32(0))


def _shift(points: Array, entries: Array, amounts: Array) -> Array:
    for index, amount in zip(entries, amounts, strict=True):
        points += amount * unit(index, len(points))
    return points


@stored
def _luck(seed: Array, points: Array) -> Array:
    return uniforms(seed, (len(Luck._fields), points.shape[1]))


@stored
def _judge(target: Target, move: Move, chain: Chain, proposal: Proposal) -> tuple[Array, Array]:
    """The `squares` and `log_density` of the proposed points."""
    entries, amounts, place, _ = proposal
    pairs = entries[:, None] * len(chain.points) + entries
    bend = (amounts * look_up(move.products.reshape(2, -1), pairs)).sum(axis=2)
    squares = chain.squares + (amounts * (2 * entry(chain.gradients, entries) + bend)).sum(axis=1)
    points = _shift(chain.points, entries, amounts)
    return squares, _log_density(target, move.guide, place, points, squares)


@stored
def _is_accepted(luck: Luck, before: Array, after: Array, log_ratio: Array) -> Array:
    return jnp.log(luck.acceptance) < _over_densities(after) - _over_densities(before) + log_ratio


def step(fixed: tuple[Target, Move], chain: Chain) -> Chain:
    """One Metropolis-Hastings step of every particle."""
    target, move = fixed
    seed = branch(move.seed, chain.steps)
    luck = Luck(*_luck(branch(seed, 0), chain.points))
    gradient = move.blend[0] * chain.gradients[0] + move.blend[1] * chain.gradients[1]
    proposal = propose(seed, luck, move.guide, chain.points, gradient, chain.place)
    squares, log_density = _judge(target, move, chain, proposal)
    accept = _is_accepted(luck, chain.log_density, log_density, proposal.log_ratio)

    amounts = jnp.where(accept, proposal.amounts, 0)
    gradients = chain.gradients + amounts[-1] * move.products[..., -1:]
    for column, amount in zip(proposal.entries[:-1], amounts[:-1], strict=True):
        gradients += amount * look_up(move.products, column)
    return Chain(
        points=_shift(chain.points, proposal.entries, amounts),
        gradients=gradients,
        squares=jnp.where(accept, squares, chain.squares),
        place=jax.tree.map(partial(jnp.where, accept), proposal.place, chain.place),
        log_density=jnp.where(accept, log_density, chain.log_density),
        steps=chain.steps + 1,
    )


@partial(jax.jit, inline=True)
def _as_particles(move: Move, chain: Chain) -> Particles:
    """The points, each with a density drawn from its posterior given the point."""
    uniform = uniforms(branch(move.seed, chain.steps), chain.log_density.shape)
    density = jnp.argmax(chain.log_density - jnp.log(-jnp.log(uniform)), axis=0)
    rise = (_over_densities(chain.log_density) - _over_densities(move.log_density)).mean()
    return Particles(chain.points, chain.squares[0], density.astype(jnp.int32), rise < MOST_RISE)


def _has_steps_left(fixed: tuple[Target, Move], chain: Chain) -> Array:
    _, move = fixed
    return chain.steps < move.steps


def step_work(problem: Problem, particles: int) -> int:
    """What one step costs."""
    work = particles * (problem.errors.shape[1] + 8) * ELEMENT_WORK
    if problem.likelihood.is_gaussian:
        return work
    return work + len(problem.y) * row_work(problem, particles)


def move_particles(target: Target, points: Array, seed: Array, effort: Array) -> Particles:
    """The particles after all the steps of one move."""
    move, chain = init(target, points, seed, effort)
    work = step_work(target.problem, points.shape[1])
    return _as_particles(move, repeat(_has_steps_left, step, (target, move), chain, work))
