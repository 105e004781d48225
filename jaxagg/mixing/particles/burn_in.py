"""Applies the likelihood of the whole variance stage in powers, before any posterior is averaged.

Row by row, the posterior would wander with the noise, and the particles would have to follow it.
Under powers of one likelihood it only narrows, which takes far fewer moves.
"""

import jax.numpy as jnp
from jax import Array

from jaxagg._numerics import contract
from jaxagg.mixing.particles.history import History
from jaxagg.mixing.particles.prior import Points
from jaxagg.mixing.particles.problem import (
    Problem,
    by_island,
    gaussian_log_likelihood,
    log_likelihoods,
    noise_variance,
)
from jaxagg.mixing.particles.products import Span
from jaxagg.mixing.particles.resampling import evenness
from jaxagg.mixing.particles.reweighting import EVENNESS, Course, Sweep, bearable_fraction


def rival_log_likelihood(problem: Problem, mean_squares: Array) -> Array:
    """(densities * rivals,): of the whole stage. Rivals are exact, so they take it at once."""
    errors = problem.rivals.errors[problem.stages.order]
    weights = problem.stages.variance_weights()
    terms = log_likelihoods(problem, errors, mean_squares)
    return jnp.concatenate([contract(weights, term, 0, 0) for term in terms])


def _log_likelihood(problem: Problem, points: Points, course: Course) -> Array:
    """(particles,): of the whole stage, under each particle's own density."""
    weights = problem.stages.variance_weights()
    if problem.likelihood.is_gaussian:
        rows = weights.sum()
        variance = noise_variance(problem, course.mean_squares)
        return gaussian_log_likelihood(rows, rows * course.mean_squares, variance)
    stage = History(Span(problem, weights, problem.stages.split))
    by_density = stage.log_likelihood(points, course.mean_squares)
    return jnp.take_along_axis(by_density, course.density[None], axis=0)[0]


def temper(problem: Problem, points: Points, course: Course, sweep: Sweep) -> Sweep:
    """Applies as much of the stage as keeps the weights even. Once it is all in, does nothing."""
    posterior = sweep.posterior
    rest = by_island(posterior.unburned * _log_likelihood(problem, points, course))
    is_uneven = evenness(posterior.log_weights + rest) < EVENNESS
    is_uneven &= course.may_stop_early
    fraction = jnp.where(is_uneven, bearable_fraction(posterior.log_weights, rest), 1)
    log_weights = posterior.log_weights + fraction * rest
    level = log_weights.max()
    powers = fraction * posterior.unburned * problem.stages.variance_weights()
    return sweep._replace(
        posterior=posterior._replace(
            unburned=(1 - fraction) * posterior.unburned,
            log_weights=log_weights - level,
            rival_log_weights=posterior.rival_log_weights - level,
        ),
        powers=sweep.powers + powers,
        squares=sweep.squares + powers.sum() * course.mean_squares,
        is_uneven=is_uneven,
    )
