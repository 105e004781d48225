"""Runs the sampler, measures its Monte Carlo error, and tries harder while that is too large."""

from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, divide, namespace, select
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles import chunks, sampler
from jaxagg.mixing.particles.chances import branch, seed_of, words_of
from jaxagg.mixing.particles.compiling import matmul, unless_numpy
from jaxagg.mixing.particles.prior import Prior
from jaxagg.mixing.particles.problem import ISLANDS, Problem, Rivals, VarianceStage
from jaxagg.mixing.particles.sampler import Run, Totals
from jaxagg.mixing.particles.variance_stage import summarise

LEAST_EFFORT = 1 / 3  # See `moves.planned_steps`.
MOST_GROWTH = 3  # An attempt takes at most this many times the effort of all before it.
MOST_ATTEMPTS = 3
# An attempt that leaves more than this share of the error is the final one. Islands that have
# settled in different modes need more of them, not longer moves.
FUTILE = 0.85


class Mixture(NamedTuple):
    """ARM's weights, averaged over the mixed rows."""

    coefficients: Tensor  # (candidates,), from the lattice's share.
    rivals: Tensor  # (rivals,)
    parts: Tensor  # (parts,): the share of each part of the lattice's prior.
    error: Tensor  # The standard error of the predictions, over the residuals' root mean square.


class _Request(NamedTuple):
    problem: Problem
    stage: VarianceStage
    words: Tensor  # Of the key.
    tolerance: Tensor


class _Attempt(NamedTuple):
    mixture: Mixture  # Pooled over all of them so far.
    made: Tensor  # How many there have been.
    effort: Tensor  # In all.
    is_wanting: Tensor


def _monte_carlo_error(request: _Request, coefficients: Tensor, rivals: Tensor) -> Tensor:
    """The standard error of the islands' mean blend, over that blend's root mean squared error."""
    xp = namespace(coefficients)
    problem = request.problem
    weight = problem.stages.weight
    excess = coefficients.sum(axis=1) + rivals.sum(axis=1) - 1
    errors = matmul(problem.errors, coefficients.T) + matmul(problem.rivals.errors, rivals.T)
    errors += excess * problem.y[:, None]
    disagreement = matmul(weight, errors.var(axis=1, ddof=1))
    size = matmul(weight, errors.mean(axis=1) ** 2)
    # An exact fit has no residuals, but for rounding.
    best_single = request.stage.products.diagonal()[:-1].min() * problem.prior.resolution**2
    size += weight.sum() * (1e-3 * best_single + request.stage.floor)
    return xp.sqrt(disagreement / len(coefficients) / size)


def _pooled(earlier: Mixture, later: Mixture) -> Mixture:
    """The mean of two independent estimates, weighted by their precision."""
    share = divide(earlier.error**2, earlier.error**2 + later.error**2, 1)
    mean = jax.tree.map(lambda a, b: a + share * (b - a), earlier, later)
    return mean._replace(error=share**0.5 * later.error)


@unless_numpy
def _conclude(request: _Request, totals: Totals, effort: Tensor, previous: _Attempt) -> _Attempt:
    xp = namespace(totals)
    problem = request.problem
    rivals = sum(xp.split(totals.rivals, len(problem.likelihood.densities), axis=1))
    mass = (totals.parts.sum(axis=1) + totals.rivals.sum(axis=1))[:, None]
    coefficients = totals.z / problem.prior.resolution / mass
    error = _monte_carlo_error(request, coefficients, rivals / mass)
    mixture = Mixture(
        coefficients=coefficients.mean(axis=0),
        rivals=(rivals / mass).mean(axis=0),
        parts=(totals.parts / mass).mean(axis=0),
        error=error,
    )
    is_first = previous.made == 0
    mixture = select(is_first, mixture, _pooled(previous.mixture, mixture))
    made = previous.made + 1
    has_helped = is_first | (mixture.error < FUTILE * previous.mixture.error)
    is_wanting = (mixture.error > request.tolerance) & has_helped & (made < MOST_ATTEMPTS)
    return _Attempt(mixture, made, previous.effort + effort, is_wanting)


@unless_numpy
def _plan(request: _Request, attempt: _Attempt) -> tuple[Tensor, Tensor]:
    """The next seed, and the effort that should meet the tolerance: error^2 falls as 1 / effort."""
    xp = namespace(request, attempt)
    growth = divide(attempt.mixture.error, request.tolerance, MOST_GROWTH) ** 2 - 1
    effort = xp.maximum(attempt.effort * xp.clip(growth, 1, MOST_GROWTH), LEAST_EFFORT)
    return branch(seed_of(request.words), attempt.made), effort.astype(attempt.effort.dtype)


def _try_again(
    particles: int, report: chunks.Report, request: _Request, attempt: _Attempt
) -> _Attempt:
    run = Run(request.problem, request.stage, *_plan(request, attempt))
    totals = sampler.finish(run, sampler.init(run, particles=particles), report).totals
    if namespace(request) is np:
        totals = jax.device_get(totals)
    return _conclude(request, totals, run.effort, attempt)


def _is_wanting(request: _Request, attempt: _Attempt) -> Tensor:
    return attempt.is_wanting


def sample_mixture(
    key: Tensor,
    errors: Tensor,
    y: Tensor,
    stages: Stages,
    prior: Prior,
    rivals: Rivals | None,
    tolerance: Tensor | float,
    particles: int,
    likelihood: Likelihood = Likelihood(),
    report: chunks.Report = chunks.ignore,
) -> Mixture:
    """ARM over a lattice of combinations of `errors + y[:, None]`, and any rivals.

    Given tracers it is pure. Given concrete arrays it compiles its own pieces and runs them in
    short chunks, so that it can be interrupted: do not wrap it in `jit` for an eager call. NumPy
    arrays compile the least.

    Args:
        key: a JAX random key, or its words.
        errors: (rows, candidates), predictions minus y.
        y: (rows,).
        stages: which rows estimate variances, and the order in which the others are mixed.
        prior: on the lattice.
        rivals: further candidates, or None.
        tolerance: while the error is above this, it samples again and pools the results.
        particles: a multiple of `ISLANDS`.
        likelihood: how the rows are scored.
        report: an eager call tells it how many rows are done.
    """
    if particles < 8 * ISLANDS or particles % ISLANDS:
        raise ValueError(f"particles must be a multiple of {ISLANDS}, from 32, not {particles}.")
    zeros = partial(np.zeros, dtype=y.dtype)
    if rivals is None:
        rivals = Rivals(zeros((len(y), 0)), zeros(0))
    problem = Problem(errors, y, stages, prior, rivals, likelihood)
    request = _Request(problem, summarise(problem), words_of(key), tolerance)
    widths = errors.shape[1], len(rivals.log_prior), len(prior.parts), ()
    nothing = _Attempt(Mixture(*map(zeros, widths)), np.int32(0), zeros(()), is_wanting=np.True_)
    try_again = partial(_try_again, particles, report)
    return chunks.repeat_long_steps(_is_wanting, try_again, request, nothing).mixture
