"""One pass over the rows: `init`, then a `step` of reweighting, resampling and moving."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg._arrays import Tensor, compiled, namespace
from jaxagg._numerics import dot
from jaxagg.mixing.particles import chunks, moves, reweighting
from jaxagg.mixing.particles.chances import branch
from jaxagg.mixing.particles.compiling import matmul, unless_numpy
from jaxagg.mixing.particles.history import History
from jaxagg.mixing.particles.moves import Particles, Target
from jaxagg.mixing.particles.prior import classes, draw
from jaxagg.mixing.particles.problem import (
    Problem,
    VarianceStage,
    as_points,
    by_island,
    features,
    gaussian_log_likelihood,
    noise_variance,
)
from jaxagg.mixing.particles.resampling import resample
from jaxagg.mixing.particles.reweighting import Course, Posterior, Sweep

LEAST_MOVES = 32  # Particles move at least this often: a new mode may arise where none of them is.
MOST_MOVES = 1000


class Totals(NamedTuple):
    """Each island's posterior means, summed over the rows so far."""

    z: Tensor  # (islands, candidates)
    rivals: Tensor  # (islands, densities * rivals)
    parts: Tensor  # (islands, parts)


class Run(NamedTuple):
    """What stays fixed during one pass over the rows."""

    problem: Problem
    stage: VarianceStage
    seed: Tensor
    effort: Tensor  # See `moves.planned_steps`.


class State(NamedTuple):
    """The sampler between two steps."""

    particles: Particles
    posterior: Posterior
    totals: Totals
    number: Tensor  # Of the next step, from 1.


def _burn_in(run: Run, errors_at: Callable[[Array], Array], mean_squares: Tensor) -> Tensor:
    """(densities, blends): the log likelihood of the variance stage, or 0 without a burn-in."""
    problem = run.problem
    likelihood = problem.likelihood
    if not likelihood.burns_in:
        shape = len(likelihood.densities), len(mean_squares)
        return namespace(mean_squares).zeros(shape, mean_squares.dtype)
    variance = noise_variance(problem, run.stage, mean_squares)
    if likelihood.is_gaussian:
        rows = run.stage.rows
        return gaussian_log_likelihood(rows, rows * mean_squares, variance)[None]
    return History(problem.stages.split - 1, 0).log_likelihood(problem, errors_at, variance)


def _rivals_burn_in(run: Run) -> Tensor:
    """(densities, rivals). Rivals are exact, so they take the whole stage at once."""
    return _burn_in(run, lambda rows: run.problem.rivals.errors[rows], run.stage.rival_mean_squares)


_compiled_rivals_burn_in = compiled(_rivals_burn_in)  # Densities take only JAX arrays.


@partial(unless_numpy, static_argnames="particles")
def init(run: Run, particles: int) -> State:
    """Particles from the prior, and empty sums."""
    xp = namespace(run)
    problem = run.problem
    likelihood = problem.likelihood
    prior = problem.prior
    dtype = problem.y.dtype
    densities = len(likelihood.densities)
    points = as_points(draw(branch(run.seed, 0), prior, particles), prior.resolution)
    mean_squares = (points * matmul(run.stage.products, points)).sum(axis=0)
    islands, size = by_island(mean_squares).shape
    burn_in = _rivals_burn_in if likelihood.is_gaussian else _compiled_rivals_burn_in
    rival_log_weights = problem.rivals.log_prior - math.log(densities) + burn_in(run)
    density = xp.arange(particles, dtype=np.int32) % densities
    position = likelihood.first_mixed(problem.stages) - likelihood.burns_in
    widths = (len(points) - 1, rival_log_weights.size, len(prior.parts))
    return State(
        particles=Particles(points, mean_squares, density, are_settled=xp.asarray(True)),
        posterior=Posterior(
            history=History(xp.asarray(position, np.int32), xp.ones((), dtype)),
            rows=xp.zeros((), dtype),
            products=xp.zeros_like(run.stage.products),
            log_weights=xp.full((islands, size), xp.log(prior.masses.sum() / size), dtype),
            rival_log_weights=rival_log_weights.ravel().astype(dtype),
        ),
        totals=Totals(*(xp.zeros((islands, width), dtype) for width in widths)),
        number=xp.int32(1),
    )


@partial(jax.jit, inline=True)
def _begin_sweep(run: Run, state: State) -> tuple[Course, Sweep]:
    problem = run.problem
    stages = problem.stages
    points, mean_squares, density, are_settled = state.particles
    longest = (stages.stop - problem.likelihood.first_mixed(stages)) // LEAST_MOVES + 1
    burn_in = _burn_in(run, lambda rows: dot(features(problem, rows), points), mean_squares)
    course = Course(
        points=points,
        variance=noise_variance(problem, run.stage, mean_squares),
        density=density,
        burn_in=jax.lax.select_n(density, *burn_in),
        until=jnp.minimum(state.posterior.history.position + longest, stages.stop),
        may_advance=are_settled,
        may_stop_early=state.number < MOST_MOVES,
    )
    credit = jnp.zeros_like(state.posterior.log_weights)
    return course, Sweep(state.posterior, credit, state.totals.rivals, must_move=jnp.array(False))


def _add_credit(run: Run, totals: Totals, z: Array, sweep: Sweep) -> Totals:
    """Shares the credit of each particle among its coordinates, and among the prior's parts."""
    parts = run.problem.prior.parts
    shares = jnp.ones_like(z[:1])
    if len(parts) > 1:
        last, count = classes(z)
        shares = jax.nn.softmax(parts[:, last, count], axis=0)
    return Totals(
        z=totals.z + (sweep.credit * by_island(z)).sum(axis=2).T,
        rivals=sweep.rival_credit,
        parts=totals.parts + (sweep.credit * by_island(shares)).sum(axis=2).T,
    )


@partial(jax.jit, inline=True)
def _end_sweep(run: Run, state: State, sweep: Sweep) -> tuple[State, Array]:
    """The state with resampled points, and the seed for their move."""
    points = state.particles.points
    seed = branch(run.seed, state.number)
    parents, log_weights = resample(branch(seed, 0), sweep.posterior.log_weights)
    resampled = State(
        particles=state.particles._replace(points=points[:, parents]),
        posterior=sweep.posterior._replace(log_weights=log_weights),
        totals=_add_credit(run, state.totals, points[:-1], sweep),
        number=state.number + 1,
    )
    return resampled, branch(seed, 1)


def step(run: Run, state: State) -> State:
    """Applies rows until the weights are uneven, then resamples the particles and moves them."""
    sweep = reweighting.reweight(run.problem, run.stage, *_begin_sweep(run, state))
    state, seed = _end_sweep(run, state, sweep)
    target = Target(run.problem, run.stage, state.posterior)
    particles = moves.move_particles(target, state.particles.points, seed, run.effort)
    return state._replace(particles=particles)


@partial(jax.jit, inline=True)
def _has_rows_left(run: Run, state: State) -> Array:
    return state.posterior.history.position < run.problem.stages.stop


def finish(run: Run, state: State, report: chunks.Report) -> State:
    """Steps until the rows end. Short steps are compiled whole, and long ones piece by piece."""
    problem = run.problem
    particles = len(state.particles.density)
    blocks = len(problem.y) // (LEAST_MOVES * reweighting.BLOCK) + 1
    work = blocks * reweighting.block_work(problem, particles)
    steps = moves.planned_steps(1, problem.prior.masses.shape[1], problem.errors.shape[1])
    work += math.ceil(steps) * moves.step_work(problem, particles)
    run, state = chunks.place_beside(state.number, (run, state))

    def watch(state: State) -> None:
        report(state.posterior.history.position)

    if work > 2 * chunks.CHUNK_WORK:  # Twice, since few steps come near this bound.
        return chunks.repeat_long_steps(_has_rows_left, step, run, state, watch)
    return chunks.repeat(_has_rows_left, step, run, state, work, watch)
