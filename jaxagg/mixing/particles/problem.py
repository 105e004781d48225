"""What the sampler is given, and the errors of a lattice point's blend."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg._numerics import contract, dot
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.densities import log_densities
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles.prior import Points, Prior
from jaxagg.mixing.particles.proposals import fresh_chances

ISLANDS = 4


class Rivals(NamedTuple):
    """Further candidates that are mixed exactly, alongside the lattice."""

    errors: Array  # (rows, rivals)
    log_prior: Array  # On the scale of `Prior.parts`.


class Constants(NamedTuple):
    """What is computed once from a problem."""

    variance_weight: Array  # By position in the order of rows: sums to 1 over the variance stage.
    variance_floor: Array  # The least variance that sums of products can tell from 0.
    log_prior: Array  # (last, count): of all the prior's parts together.
    fresh_chances: Array


class Problem(NamedTuple):
    """Everything that stays fixed while the sampler runs."""

    errors: Array  # (rows, candidates): predictions minus y.
    y: Array
    stages: Stages
    prior: Prior
    rivals: Rivals
    likelihood: Likelihood
    constants: Constants


def no_rivals(y: Array) -> Rivals:
    """An empty set of rivals."""
    return Rivals(*jax.device_put((np.zeros((len(y), 0), y.dtype), np.zeros(0, y.dtype))))


def derive_constants(y: Array, stages: Stages, prior: Prior) -> Constants:
    """The constants of the problem that has these parts."""
    weight = stages.variance_weights()
    weight /= weight.sum()
    ordered = y[stages.order]
    variance = dot(weight, (ordered - dot(weight, ordered)) ** 2)
    limits = jnp.finfo(y.dtype)
    return Constants(
        variance_weight=weight,
        variance_floor=100 * limits.eps * variance + limits.tiny**0.25,
        log_prior=jax.nn.logsumexp(prior.parts, axis=0),
        fresh_chances=fresh_chances(len(prior.masses) - 1, y.dtype),
    )


def by_island(values: Array) -> Array:
    """(..., particles) as (..., islands, particles of an island)."""
    return values.reshape(*values.shape[:-1], ISLANDS, -1)


def error_coefficients(problem: Problem, points: Points) -> Array:
    """(particles, candidates + 1): each point theta, followed by sum(theta) - 1.

    The blend's error is predictions @ theta - y = errors @ theta + (sum(theta) - 1) y. The second
    form keeps its digits where the candidates are far from 0 and close to y.
    """
    particles = points.z.shape[1]
    resolution = problem.prior.resolution
    z = jnp.zeros((particles, problem.errors.shape[1]), points.z.dtype)
    z = z.at[jnp.arange(particles), points.columns].add(points.z)
    return jnp.column_stack([z, points.z.sum(axis=0) - resolution]) / resolution


def blend_errors(problem: Problem, rows: Array, coefficients: Array) -> Array:
    """(rows, particles): the errors of the blends that have these `error_coefficients`."""
    features = jnp.column_stack([problem.errors[rows], problem.y[rows]])
    return contract(features, coefficients, 1, 1)


def noise_variance(problem: Problem, mean_squares: Array) -> Array:
    """sigma^2 for blends that have these mean squared errors in the variance stage."""
    if problem.likelihood.is_standardised:
        return jnp.ones_like(mean_squares)
    return jnp.maximum(mean_squares, problem.constants.variance_floor)


def log_likelihoods(problem: Problem, errors: Array, mean_squares: Array) -> list[Array]:
    """log(h(residual / sigma) / sigma) of (rows, blends) errors, for each density h."""
    sigma = jnp.sqrt(noise_variance(problem, mean_squares))
    terms = log_densities(problem.likelihood.densities, errors * (-1 / sigma))
    return [term - jnp.log(sigma) for term in terms]


def gaussian_log_likelihood(rows: Array, squares: Array, variance: Array) -> Array:
    """The sum of Gaussian `log_likelihoods` over rows whose squared errors add to `squares`."""
    return -(rows * jnp.log(2 * np.pi * variance) + jnp.maximum(squares, 0) / variance) / 2
