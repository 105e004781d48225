"""Applies the rows' likelihoods to the particles in turn, until their weights grow uneven.

A row that would make them uneven by itself is tempered: a power of its likelihood goes in now, and
the rest after the particles have moved.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg._arrays import Tensor
from jaxagg._numerics import contract, dot
from jaxagg.mixing.particles.chunks import ELEMENT_WORK, repeat
from jaxagg.mixing.particles.history import History
from jaxagg.mixing.particles.problem import (
    Problem,
    VarianceStage,
    by_island,
    features,
    log_likelihoods,
    noise_variance,
)

BLOCK = 32  # Rows per step.
EVENNESS = 0.5  # Particles move before their effective number falls below this share.
# The powers of one row that are tried, as the range of the log weights that each would add.
LADDER = np.r_[0, 0.3 * 1.5 ** np.arange(15)]


class Posterior(NamedTuple):
    """ARM's posterior after the rows so far. Both sets of weights share one unknown factor."""

    history: History
    rows: Tensor  # The sum of the rows' powers.
    products: Tensor  # Of the rows' `features`, summed with those powers.
    log_weights: Tensor  # (islands, particles of an island)
    rival_log_weights: Tensor  # (densities * rivals,)


class Sweep(NamedTuple):
    """The posterior, and what has been gathered since the particles last moved."""

    posterior: Posterior
    credit: Array  # (islands, particles of an island): posterior probabilities, summed over rows.
    rival_credit: Array  # (islands, densities * rivals), likewise.
    must_move: Array


class Course(NamedTuple):
    """What stays fixed during a sweep."""

    points: Array
    variance: Array  # (particles,)
    density: Array  # (particles,): which of the densities each one holds to.
    burn_in: Array  # (particles,): the log likelihood of the whole variance stage.
    until: Array  # The position at which the sweep ends even if the weights are even.
    may_advance: Array  # Otherwise the particles move again first.
    may_stop_early: Array


_Fixed = tuple[Problem, VarianceStage, Course]


def _stops(first_terms: Array, most: Array) -> Array:
    """(stops, rows): the share of each row that is in, at each place where a block may stop.

    These are the `LADDER` of fractions of the first row, up to `most`, and then whole rows.
    """
    dtype = first_terms.dtype
    ladder = LADDER.astype(dtype)
    fractions = jnp.minimum(ladder / jnp.maximum(jnp.ptp(first_terms), ladder[1]), most)
    of_first_row = fractions[:, None] * np.eye(1, BLOCK, dtype=dtype)
    return jnp.vstack([of_first_row, np.tri(BLOCK, dtype=dtype)])


def _apply_block(fixed: _Fixed, sweep: Sweep) -> Sweep:
    """Applies as much of a block of rows as keeps the weights even."""
    problem, stage, course = fixed
    stages = problem.stages
    posterior = sweep.posterior
    position, left = posterior.history
    place = jnp.arange(BLOCK)
    rows, weight = stages.rows_from(position, stages.stop, BLOCK)
    is_burn_in = position + place < problem.likelihood.first_mixed(stages)
    weight = jnp.where(is_burn_in, 0, weight)
    unapplied = jnp.where(place == 0, left, 1)

    block = features(problem, rows)
    errors = dot(block, course.points)
    terms = lax.select_n(
        jnp.broadcast_to(course.density, errors.shape),
        *log_likelihoods(problem.likelihood, errors, course.variance),
    )
    terms = jnp.where(is_burn_in[:, None], course.burn_in, weight[:, None] * terms)
    rival_variance = noise_variance(problem, stage, stage.rival_mean_squares)
    rival_terms = log_likelihoods(problem.likelihood, problem.rivals.errors[rows], rival_variance)

    # A burn-in at most doubles between moves. Even weights may only mean that all are far off.
    most = jnp.where(is_burn_in[0], (posterior.rows + 1) / (left * stage.rows), 1)
    shares = _stops(left * terms[0], jnp.minimum(most, 1)) * unapplied
    logits = posterior.log_weights + by_island(dot(shares, terms))
    rival_logits = posterior.rival_log_weights + dot(shares * weight, jnp.hstack(rival_terms))
    tops = logits.max(axis=2, keepdims=True)
    odds = jnp.exp(logits - tops)
    totals = odds.sum(axis=2, keepdims=True)
    evenness = (totals**2 / (odds**2).sum(axis=2, keepdims=True)).mean(axis=(1, 2)) / odds.shape[2]

    stops = jnp.arange(len(shares), dtype=jnp.int32)
    most_rows = jnp.where(most < 1, 0, course.until - position)
    is_bearable = (evenness >= EVENNESS) & (stops < len(LADDER) + most_rows) & course.may_advance
    is_bearable |= (stops == 0) | ~course.may_stop_early
    stop = jnp.where(is_bearable, len(stops), stops).min() - 1
    whole_rows = jnp.maximum(stop + 1 - len(LADDER), 0)
    applied = shares[stop]
    burned = applied[0] * is_burn_in[0] * stage.rows
    products = contract(block * (applied * weight)[:, None], block, 0, 0)
    level = tops[stop].max()

    # Step 5 of ARM. Each island stands for the whole lattice, and faces the rivals by itself.
    credited = jnp.where(stops <= stop, jnp.pad(weight, (len(LADDER), 0)), 0)[:, None, None]
    rival_evidence = jax.nn.logsumexp(rival_logits, axis=1)[:, None, None]
    evidence = jnp.logaddexp(tops + jnp.log(totals), rival_evidence)
    credit = (credited * jnp.exp(tops - evidence) * odds).sum(axis=0)
    rival_credit = (credited * jnp.exp(rival_logits[:, None] - evidence)).sum(axis=0)
    return Sweep(
        posterior=Posterior(
            history=History(position + whole_rows, jnp.where(whole_rows > 0, 1, left - applied[0])),
            rows=posterior.rows + dot(applied, weight) + burned,
            products=posterior.products + products + burned * stage.products,
            log_weights=logits[stop] - level,
            rival_log_weights=rival_logits[stop] - level,
        ),
        credit=sweep.credit + credit,
        rival_credit=sweep.rival_credit + rival_credit,
        must_move=whole_rows < BLOCK,
    )


def _goes_on(fixed: _Fixed, sweep: Sweep) -> Array:
    *_, course = fixed
    return ~sweep.must_move & (sweep.posterior.history.position < course.until)


def row_work(problem: Problem, particles: int) -> int:
    """What scoring one row costs."""
    candidates = problem.errors.shape[1]
    terms = (particles + len(problem.rivals.log_prior)) * len(problem.likelihood.densities)
    return particles * candidates + terms * ELEMENT_WORK


def block_work(problem: Problem, particles: int) -> int:
    """What applying one block costs."""
    return BLOCK * (row_work(problem, particles) + 2 * problem.errors.shape[1] ** 2)


def reweight(problem: Problem, stage: VarianceStage, course: Course, sweep: Sweep) -> Sweep:
    """Applies rows until the weights are uneven, or the course ends."""
    work = block_work(problem, len(course.variance))
    return repeat(_goes_on, _apply_block, (problem, stage, course), sweep, work)
