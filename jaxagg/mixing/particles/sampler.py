"""The sampler: `init`, then a `step` of reweighting, resampling and moving until the rows end."""

import math
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._numerics import contract, dot
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles import burn_in, chunks, moves, products, reweighting
from jaxagg.mixing.particles.moves import Particles, Plan, Target
from jaxagg.mixing.particles.prior import Points, Prior, classes, draw
from jaxagg.mixing.particles.problem import (
    ISLANDS,
    Constants,
    Problem,
    Rivals,
    by_island,
    derive_constants,
    error_coefficients,
    no_rivals,
)
from jaxagg.mixing.particles.products import Products, VarianceSums
from jaxagg.mixing.particles.resampling import resample
from jaxagg.mixing.particles.reweighting import Course, Posterior, Sweep

LEAST_MOVES = 32  # Particles move at least this often: a new mode may arise where none of them is.
MOST_MOVES = 1000
FIRST_STEPS = 16  # Metropolis steps per move, in the first attempt.
STEP_GROWTH = 3  # Each further attempt takes this many times as many.
MOST_STEPS = 144


class Mixture(NamedTuple):
    """ARM's weights, averaged over the mixed rows."""

    coefficients: Array  # (candidates,), from the lattice's share.
    rivals: Array  # (rivals,)
    parts: Array  # (parts,): the share of each part of the lattice's prior.
    error: Array  # The standard error of the predictions, over the residuals' root mean square.


class Totals(NamedTuple):
    """Each island's posterior means, summed over the rows so far."""

    coefficients: Array  # (islands, candidates)
    rivals: Array  # (islands, densities * rivals)
    parts: Array  # (islands, parts)


class Run(NamedTuple):
    """What stays fixed during one pass over the rows."""

    problem: Problem
    key: Array
    steps: Array  # Metropolis steps per move.
    variance_products: Products
    rival_variances: Array


class State(NamedTuple):
    """The sampler between two steps."""

    particles: Particles
    posterior: Posterior
    mixed_products: Products
    mixed_rows: Array  # The weight of the rows mixed so far.
    powers: Array  # That weight, by position in the order of rows.
    totals: Totals
    number: Array  # Of the next step, from 1.


class _Start(NamedTuple):
    key: Array
    state: State
    coefficients: Array
    sums: VarianceSums
    position: Array


@partial(jax.jit, static_argnames="particles", inline=True)
def _start(key: Array, problem: Problem, steps: Array, particles: int) -> _Start:
    """Particles from the prior, and empty sums."""
    prior = problem.prior
    candidates = problem.errors.shape[1]
    rivals = len(problem.rivals.log_prior)
    densities = len(problem.likelihood.densities)
    zeros = partial(jnp.zeros, dtype=problem.y.dtype)
    key = jax.random.fold_in(key, steps)
    points = draw(jax.random.fold_in(key, 0), prior, particles)
    log_weight = jnp.log(prior.masses.sum() / (particles // ISLANDS))
    no_products = Products(zeros((candidates, candidates)), zeros(candidates))
    density = jnp.arange(particles, dtype=jnp.int32) % densities
    widths = (candidates, densities * rivals, len(prior.parts))
    state = State(
        particles=Particles(points, zeros((2, particles)), density),
        posterior=Posterior(
            position=jnp.asarray(problem.likelihood.first_mixed(problem.stages), jnp.int32),
            left=jnp.ones((), problem.y.dtype),
            unburned=jnp.asarray(problem.likelihood.burns_in, problem.y.dtype),
            log_weights=by_island(jnp.full(particles, log_weight)),
            rival_log_weights=jnp.tile(problem.rivals.log_prior, densities) - math.log(densities),
        ),
        mixed_products=no_products,
        mixed_rows=zeros(()),
        powers=jnp.zeros_like(problem.y),
        totals=Totals(*(zeros((ISLANDS, width)) for width in widths)),
        number=jnp.int32(1),
    )
    sums = VarianceSums(no_products, zeros(particles), zeros(rivals))
    return _Start(key, state, error_coefficients(problem, points), sums, jnp.int32(0))


@partial(jax.jit, inline=True)
def _with_variances(problem: Problem, state: State, sums: VarianceSums) -> State:
    squares = state.particles.squares.at[0].set(sums.particles)
    rivals = state.posterior.rival_log_weights
    if problem.likelihood.burns_in:
        rivals += burn_in.rival_log_likelihood(problem, sums.rivals)
    return state._replace(
        particles=state.particles._replace(squares=squares),
        posterior=state.posterior._replace(rival_log_weights=rivals),
    )


def init(key: Array, problem: Problem, steps: Array, particles: int) -> tuple[Run, State]:
    """Draws the particles, and estimates every variance from the first stage of rows."""
    start = _start(key, problem, steps, particles)
    sums = products.add_variances(problem, start.sums, start.coefficients, start.position)
    run = Run(problem, start.key, steps, sums.products, sums.rivals)
    return run, _with_variances(problem, start.state, sums)


@partial(jax.jit, inline=True)
def _begin_sweep(run: Run, state: State) -> tuple[Course, Sweep]:
    stages = run.problem.stages
    longest = (stages.stop - run.problem.likelihood.first_mixed(stages)) // LEAST_MOVES + 1
    variances, squares = state.particles.squares
    course = Course(
        coefficients=error_coefficients(run.problem, state.particles.points),
        mean_squares=variances,
        density=state.particles.density,
        rival_mean_squares=run.rival_variances,
        until=jnp.minimum(state.posterior.position + longest, stages.stop),
        may_stop_early=state.number < MOST_MOVES,
    )
    sweep = Sweep(
        posterior=state.posterior,
        powers=jnp.zeros_like(run.problem.y),
        squares=squares,
        credit=jnp.zeros_like(state.posterior.log_weights),
        rival_credit=state.totals.rivals,
        is_uneven=jnp.array(False),
    )
    if run.problem.likelihood.burns_in:
        sweep = burn_in.temper(run.problem, state.particles.points, course, sweep)
    return course, sweep


def _add_credit(
    totals: Totals, prior: Prior, points: Points, course: Course, sweep: Sweep
) -> Totals:
    """Shares the credit of each particle among its coefficients, and among the prior's parts."""
    last, count = classes(points)
    shares = by_island(jax.nn.softmax(prior.parts[:, last, count], axis=0))
    coefficients = course.coefficients.reshape(*sweep.credit.shape, -1)
    return Totals(
        coefficients=totals.coefficients + jax.vmap(dot)(sweep.credit, coefficients)[:, :-1],
        rivals=sweep.rival_credit,
        parts=totals.parts + (sweep.credit * shares).sum(axis=2).T,
    )


@partial(jax.jit, inline=True)
def _end_sweep(run: Run, state: State, course: Course, sweep: Sweep) -> tuple[State, Plan, Array]:
    """The resampled state, the plan for its move, and the position past the rows just applied."""
    problem = run.problem
    points = state.particles.points
    resample_key, move_key = jax.random.split(jax.random.fold_in(run.key, state.number))
    parents, log_weights = resample(resample_key, sweep.posterior.log_weights)
    weighted = Particles(points, jnp.stack([course.mean_squares, sweep.squares]), course.density)
    burned_share = state.posterior.unburned - sweep.posterior.unburned
    burned = burned_share * problem.stages.variance_weights().sum()
    state = state._replace(
        mixed_products=jax.tree.map(
            lambda mixed, mean: mixed + burned * mean, state.mixed_products, run.variance_products
        ),
        particles=jax.tree.map(lambda leaf: leaf[..., parents], weighted),
        posterior=sweep.posterior._replace(log_weights=log_weights),
        mixed_rows=state.mixed_rows + sweep.powers.sum(),
        powers=state.powers + sweep.powers,
        totals=_add_credit(state.totals, problem.prior, points, course, sweep),
        number=state.number + 1,
    )
    plan = Plan(move_key, run.steps, problem.constants.fresh_chances)
    return state, plan, sweep.posterior.position + 1


def step(run: Run, state: State) -> State:
    """Applies rows until the weights are uneven, then resamples the particles and moves them."""
    start = state.posterior.position
    course, sweep = _begin_sweep(run, state)
    sweep = reweighting.reweight(run.problem, course, sweep)
    state, plan, stop = _end_sweep(run, state, course, sweep)
    mixed = products.add_products(run.problem, state.mixed_products, sweep.powers, start, stop)
    state = state._replace(mixed_products=mixed)
    target = Target(run.problem, run.variance_products, mixed, state.mixed_rows, state.powers, stop)
    return state._replace(particles=moves.move(target, plan, state.particles))


@partial(jax.jit, inline=True)
def _has_rows_left(run: Run, state: State) -> Array:
    return state.posterior.position < run.problem.stages.stop


def _finish(run: Run, state: State) -> State:
    """Steps until the rows end. Short steps are compiled whole, and long ones piece by piece."""
    problem = run.problem
    points = state.particles.points
    most_rows = len(problem.y) // LEAST_MOVES + products.BLOCK
    row_work = products.row_work(problem) + reweighting.row_work(problem, points.z.shape[1])
    work = most_rows * row_work + MOST_STEPS * moves.step_work(problem, points)
    if work > 2 * chunks.CHUNK_WORK:  # Twice, since few steps come near this bound.
        return chunks.repeat_long_steps(_has_rows_left, step, run, state)
    return chunks.repeat(_has_rows_left, step, run, state, work)


def _monte_carlo_error(problem: Problem, islands: Totals) -> Array:
    """The standard error of the islands' mean blend, over that blend's root mean squared error."""
    weight = problem.stages.weight
    excess = islands.coefficients.sum(axis=1) + islands.rivals.sum(axis=1) - 1
    errors = contract(islands.coefficients, problem.errors, 1, 1)
    errors += contract(islands.rivals, problem.rivals.errors, 1, 1)
    errors += excess[:, None] * problem.y
    disagreement = dot(errors.var(axis=0, ddof=1), weight)
    size = dot(errors.mean(axis=0) ** 2, weight)
    # An exact fit has no residuals, but for rounding.
    size += 1e-3 * dot(weight, problem.errors**2).min()
    size += weight.sum() * problem.constants.variance_floor
    return jnp.sqrt(disagreement / ISLANDS / jnp.maximum(size, jnp.finfo(size.dtype).tiny))


class _Attempt(NamedTuple):
    mixture: Mixture
    next_steps: Array
    is_wanting: Array  # Whether to try again, with `next_steps` Metropolis steps per move.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Request:
    key: Array
    problem: Problem
    tolerance: Array | float
    particles: int = field(metadata={"static": True})


@partial(jax.jit, inline=True)
def _conclude(request: _Request, totals: Totals, steps: Array) -> _Attempt:
    densities = len(request.problem.likelihood.densities)
    by_density = jnp.stack(jnp.split(totals.rivals, densities, axis=1))
    totals = totals._replace(rivals=by_density.sum(axis=0))
    mass = totals.parts.sum(axis=1) + totals.rivals.sum(axis=1)
    islands = Totals(*(total / mass[:, None] for total in totals))
    error = _monte_carlo_error(request.problem, islands)
    mixture = Mixture(
        coefficients=islands.coefficients.mean(axis=0),
        rivals=islands.rivals.mean(axis=0),
        parts=islands.parts.mean(axis=0),
        error=error,
    )
    next_steps = steps * STEP_GROWTH
    return _Attempt(mixture, next_steps, (error > request.tolerance) & (next_steps <= MOST_STEPS))


def _try_again(request: _Request, attempt: _Attempt) -> _Attempt:
    run, state = init(request.key, request.problem, attempt.next_steps, request.particles)
    return _conclude(request, _finish(run, state).totals, attempt.next_steps)


def _is_wanting(request: _Request, attempt: _Attempt) -> Array:
    return attempt.is_wanting


@partial(jax.jit, inline=True)
def _before_any_attempt(
    errors: Array, y: Array, stages: Stages, prior: Prior, rivals: Rivals
) -> tuple[Constants, _Attempt]:
    zeros = partial(jnp.zeros, dtype=y.dtype)
    blank = Mixture(
        coefficients=zeros(errors.shape[1]),
        rivals=zeros(len(rivals.log_prior)),
        parts=zeros(len(prior.parts)),
        error=zeros(()),
    )
    attempt = _Attempt(blank, jnp.int32(FIRST_STEPS), is_wanting=jnp.array(True))
    return derive_constants(y, stages, prior), attempt


def sample_mixture(
    key: Array,
    errors: Array,
    y: Array,
    stages: Stages,
    prior: Prior,
    rivals: Rivals | None,
    tolerance: Array | float,
    particles: int,
    likelihood: Likelihood = Likelihood(),
) -> Mixture:
    """ARM over a lattice of combinations of `errors + y[:, None]`, and any rivals.

    Given tracers it is pure. Given concrete arrays it compiles its own pieces and runs them in
    short chunks, so that it can be interrupted: do not wrap it in `jit` for an eager call.

    Args:
        key: a JAX random key.
        errors: (rows, candidates), predictions minus y.
        y: (rows,).
        stages: which rows estimate variances, and the order in which the others are mixed.
        prior: on the lattice.
        rivals: further candidates, or None.
        tolerance: while the error is above this, it starts again with more Metropolis steps.
        particles: a multiple of `ISLANDS`.
        likelihood: how the rows are scored.
    """
    if particles < 8 * ISLANDS or particles % ISLANDS:
        raise ValueError(f"particles must be a multiple of {ISLANDS}, from 32, not {particles}.")
    if rivals is None:
        rivals = no_rivals(y)
    constants, attempt = _before_any_attempt(errors, y, stages, prior, rivals)
    problem = Problem(errors, y, stages, prior, rivals, likelihood, constants)
    request = _Request(key, problem, tolerance, particles)
    request, attempt = chunks.place_beside(attempt.next_steps, (request, attempt))
    return chunks.repeat_long_steps(_is_wanting, _try_again, request, attempt).mixture
