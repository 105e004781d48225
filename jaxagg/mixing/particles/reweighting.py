"""Applies the rows' likelihoods to the particles in turn, until their weights grow uneven.

A row that would make them uneven by itself is tempered: a power of its likelihood goes in now, and
the rest after the particles have moved.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import dot
from jaxagg.mixing.particles.chunks import ELEMENT_WORK, repeat
from jaxagg.mixing.particles.problem import Problem, blend_errors, by_island, log_likelihoods
from jaxagg.mixing.particles.resampling import evenness

BLOCK = 16  # Rows per step.
EVENNESS = 0.5  # Particles move before their effective number falls below this share.


class Posterior(NamedTuple):
    """ARM's posterior after the rows so far. Both sets of weights share one unknown factor."""

    position: Array  # Of the next row, in the order of rows.
    left: Array  # The share of that row's likelihood that is still to be applied.
    unburned: Array  # Likewise, of the variance stage's likelihood.
    log_weights: Array  # (islands, particles of an island)
    rival_log_weights: Array  # (densities * rivals,)


class Sweep(NamedTuple):
    """The posterior, and what has been gathered since the particles last moved."""

    posterior: Posterior
    powers: Array  # By position: the power of each row's likelihood that was applied.
    squares: Array  # (particles,): squared errors, summed with those powers over all sweeps.
    credit: Array  # (islands, particles of an island): posterior probabilities, summed over rows.
    rival_credit: Array  # (islands, densities * rivals), likewise.
    is_uneven: Array


class Course(NamedTuple):
    """What stays fixed during a sweep."""

    coefficients: Array  # The particles' `error_coefficients`.
    mean_squares: Array  # (particles,), in the variance stage.
    density: Array  # (particles,): which of the densities each one holds to.
    rival_mean_squares: Array  # (rivals,)
    until: Array  # The position at which the sweep ends even if the weights are even.
    may_stop_early: Array


def bearable_fraction(log_weights: Array, log_likelihood: Array) -> Array:
    """The largest of a ladder of powers of the likelihood that leaves the weights even."""
    rungs = jnp.arange(1, BLOCK + 1, dtype=log_weights.dtype)
    fractions = jnp.exp2(-(rungs**1.25))
    tempered = log_weights + fractions[:, None, None] * log_likelihood
    return jnp.where(evenness(tempered) >= EVENNESS, fractions, 0).max()


def _credits(logits: Array, rival_logits: Array, weight: Array) -> tuple[Array, Array]:
    """Step 5 of ARM: the posteriors of particles and of rivals, summed over weighted rows.

    Each island stands for the whole lattice, and is weighed against the rivals by itself.
    """
    lattice_evidence = jax.nn.logsumexp(logits, axis=2)
    rival_evidence = jax.nn.logsumexp(rival_logits, axis=1, keepdims=True)
    evidence = jnp.logaddexp(lattice_evidence, rival_evidence)[..., None]
    weight = weight[:, None, None]
    credit = (weight * jnp.exp(logits - evidence)).sum(axis=0)
    rival_credit = (weight * jnp.exp(rival_logits[:, None] - evidence)).sum(axis=0)
    return credit, rival_credit


def _apply_block(data: tuple[Problem, Course], sweep: Sweep) -> Sweep:
    """Applies the leading rows of a block that keep the weights even, and part of the next."""
    problem, course = data
    stages = problem.stages
    posterior = sweep.posterior
    place = jnp.arange(BLOCK)
    positions = posterior.position + place
    rows = stages.order[jnp.minimum(positions, stages.stop - 1)]
    weight = jnp.where(positions < stages.stop, stages.weight[rows], 0)
    power = weight.at[0].mul(posterior.left)

    # The log weights after each row of the block, if all were applied whole.
    errors = blend_errors(problem, rows, course.coefficients)
    terms = lax.select_n(
        jnp.broadcast_to(course.density, errors.shape),
        *log_likelihoods(problem, errors, course.mean_squares),
    )
    rival_errors = problem.rivals.errors[rows]
    rival_terms = jnp.hstack(log_likelihoods(problem, rival_errors, course.rival_mean_squares))
    running_sum = jnp.tri(BLOCK, dtype=power.dtype) * power
    logits = posterior.log_weights + by_island(dot(running_sum, terms))
    rival_logits = posterior.rival_log_weights + dot(running_sum, rival_terms)

    is_bearable = (evenness(logits) >= EVENNESS) | ~course.may_stop_early
    whole_rows = jnp.cumprod(is_bearable).sum()
    is_uneven = whole_rows < BLOCK
    last = jnp.minimum(whole_rows, BLOCK - 1)
    before_last = jnp.where(last > 0, logits[last - 1], posterior.log_weights)
    last_term = by_island(power[last] * terms[last])
    fraction = jnp.where(is_uneven, bearable_fraction(before_last, last_term), 1)
    applied = power * jnp.where(place == last, fraction, place < last)
    left_of_last = (1 - fraction) * jnp.where(last == 0, posterior.left, 1)

    log_weights = before_last + fraction * last_term
    level = log_weights.max()
    credit, rival_credit = _credits(logits, rival_logits, weight * (place < whole_rows))
    return Sweep(
        posterior=posterior._replace(
            position=posterior.position + whole_rows.astype(jnp.int32),
            left=jnp.where(is_uneven, left_of_last, 1),
            log_weights=log_weights - level,
            rival_log_weights=posterior.rival_log_weights + dot(applied, rival_terms) - level,
        ),
        powers=sweep.powers.at[positions].add(applied, mode="drop"),
        squares=sweep.squares + dot(applied, errors**2),
        credit=sweep.credit + credit,
        rival_credit=sweep.rival_credit + rival_credit,
        is_uneven=is_uneven,
    )


def _goes_on(data: tuple[Problem, Course], sweep: Sweep) -> Array:
    _, course = data
    return ~sweep.is_uneven & (sweep.posterior.position < course.until)


def row_work(problem: Problem, particles: int) -> int:
    """What applying one row costs."""
    candidates = problem.errors.shape[1]
    terms = (particles + len(problem.rivals.log_prior)) * len(problem.likelihood.densities)
    return particles * candidates + terms * ELEMENT_WORK


def reweight(problem: Problem, course: Course, sweep: Sweep) -> Sweep:
    """Applies rows until the weights are uneven, or the course ends."""
    work = BLOCK * row_work(problem, len(course.mean_squares))
    return repeat(_goes_on, _apply_block, (problem, course), sweep, work)
