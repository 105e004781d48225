"""What the sampler is given, and the errors of a lattice point's blend.

A point is held as whole numbers: z, followed by sum(z) - resolution. Its blend's error is

    predictions @ theta - y = errors @ theta + (sum(theta) - 1) y = features @ point,

where theta = z / resolution. This form keeps its digits where the candidates are far from 0 and
close to y. Arrays of points are (candidates + 1, particles).
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg._arrays import Tensor, namespace
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.densities import log_densities
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles.prior import Prior

ISLANDS = 4  # The fewest.
LEAST_ISLAND = 32  # There are twice as many, if each still has this many particles.


class Rivals(NamedTuple):
    """Further candidates that are mixed exactly, alongside the lattice."""

    errors: Tensor  # (rows, rivals)
    log_prior: Tensor  # On the scale of `Prior.parts`.


class Problem(NamedTuple):
    """What `sample_mixture` is given."""

    errors: Tensor  # (rows, candidates): predictions minus y.
    y: Tensor
    stages: Stages
    prior: Prior
    rivals: Rivals
    likelihood: Likelihood


class VarianceStage(NamedTuple):
    """Means over the rows that estimate variances (step 3 of ARM)."""

    rows: Tensor  # Their total weight.
    products: Tensor  # (candidates + 1, candidates + 1): of the `features`.
    rival_mean_squares: Tensor
    floor: Tensor  # The least variance that sums of products can tell from 0.


def by_island(values: Tensor) -> Tensor:
    """(..., particles) as (..., islands, particles of an island)."""
    *leading, particles = values.shape
    islands = 2 * ISLANDS
    if particles % islands or particles < islands * LEAST_ISLAND:
        islands = ISLANDS
    return values.reshape(*leading, islands, -1)


def as_points(z: Tensor, resolution: Tensor) -> Tensor:
    """(candidates + 1, particles): the points that have these coordinates."""
    return namespace(z).vstack([z, z.sum(axis=0) - resolution])


def features(problem: Problem, rows: Tensor) -> Tensor:
    """(rows, candidates + 1): what a point multiplies to give its errors."""
    columns = namespace(problem.y).column_stack([problem.errors[rows], problem.y[rows]])
    return columns / problem.prior.resolution


def noise_variance(problem: Problem, stage: VarianceStage, mean_squares: Tensor) -> Tensor:
    """sigma^2 for blends that have these mean squared errors in the variance stage."""
    xp = namespace(mean_squares)
    if problem.likelihood.is_standardised:
        return xp.ones_like(mean_squares)
    return xp.maximum(mean_squares, stage.floor)


def log_likelihoods(likelihood: Likelihood, errors: Array, variance: Array) -> list[Array]:
    """log(h(residual / sigma) / sigma) of (rows, blends) errors, for each density h."""
    sigma = jnp.sqrt(variance)
    terms = log_densities(likelihood.densities, errors * (-1 / sigma))
    return [term - jnp.log(sigma) for term in terms]


def gaussian_log_likelihood(rows: Tensor, squares: Tensor, variance: Tensor) -> Tensor:
    """The sum of Gaussian `log_likelihoods` over rows whose squared errors add to `squares`."""
    xp = namespace(variance)
    return -(rows * xp.log(2 * np.pi * variance) + xp.maximum(squares, 0) / variance) / 2
