"""Yang's linear aggregation (section 2.2): ARM over a lattice in the l1 ball."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxagg._numerics import dot, regression_inputs
from jaxagg.mixing.arm import Stages, in_order, net_sigma, progressive_weights, variance_floor
from jaxagg.mixing.densities import Gaussian
from jaxagg.mixing.lattice import l1_lattice, lattice_size
from jaxagg.mixing.lattice_priors import class_masses, paper_resolution, support_size, uniform_prior
from jaxagg.mixing.moves import Prior, classes
from jaxagg.mixing.particles import sample_mixture

LISTED_POINTS = 2**17  # Up to here, listing the lattice is faster than sampling it.
MAX_RESOLUTION = 2**20
TOLERANCE = 0.025


class L1Estimate(NamedTuple):
    """The estimate is `predictions @ coefficients + intercept`.

    `error` is the Monte Carlo standard error of that estimate, as a root mean square over rows
    and relative to the residuals'. It is 0 where the lattice was listed.
    """

    coefficients: Array
    intercept: Array
    error: Array
    converged: Array


def as_prior(parts: Sequence[np.ndarray], resolution: int, dtype: DTypeLike) -> Prior:
    """The prior that is the sum of some tables, padded to a few numbers of slots."""
    slots = min(parts[0].shape[1] - 1, resolution)
    padding = ((0, 0), (0, 0), (0, -slots % (2 if slots < 8 else 4)))
    tables = np.pad(np.stack(parts)[..., : slots + 1], padding, constant_values=-np.inf)
    masses = class_masses(np.logaddexp.reduce(tables, axis=0), resolution)
    return Prior(*(np.asarray(x, dtype) for x in (tables, masses, resolution)))  # type: ignore[arg-type]


def theorem_prior(
    rows: int, candidates: int, radius: float, resolution: int | None, dtype: DTypeLike
) -> tuple[Prior, int]:
    """Theorem 1's prior, and its resolution if it is small enough to list, or else 0."""
    support = support_size(rows, candidates)
    resolution = paper_resolution(rows, support, radius) if resolution is None else resolution
    prior = _uniform(candidates, support, resolution, dtype)
    listable = candidates <= 64 and lattice_size(candidates, resolution) <= LISTED_POINTS
    return prior, resolution * listable


def _uniform(candidates: int, support: int, resolution: int, dtype: DTypeLike) -> Prior:
    if not (1 <= resolution <= MAX_RESOLUTION and 1 <= support <= candidates):
        raise ValueError(
            f"resolution must be from 1 to {MAX_RESOLUTION:,} and support from 1 to {candidates}, "
            f"not {resolution} and {support}. A larger radius needs a larger resolution."
        )
    return as_prior([uniform_prior(candidates, support, resolution)], resolution, dtype)


def lattice_mixture(
    key: Array,
    errors: Array,
    y: Array,
    stages: Stages,
    prior: Prior,
    tolerance: Array | float,
    particles: int,
    listed: int,
) -> tuple[Array, Array]:
    """ARM's mean point and its error: exact if the resolution is `listed`, and else sampled."""
    if not listed:
        mixture = sample_mixture(key, errors, y, stages, prior, None, tolerance, particles)
        return mixture.coefficients, mixture.error
    net = l1_lattice(errors.shape[1], listed).astype(y.dtype).T
    last, count = classes(jnp.arange(len(net))[:, None], net)
    log_prior = prior.parts[0].at[last, count].get(mode="fill", fill_value=-np.inf)
    features, points = jnp.column_stack([errors, y]), jnp.vstack([net, net.sum(axis=0) - 1])
    sigma = net_sigma(features, points, stages, variance_floor(y.var()))
    weights = progressive_weights(
        lambda rows: dot(features[rows], points), stages, log_prior, Gaussian(), sigma
    )
    return dot(net, weights), jnp.zeros((), y.dtype)


@partial(jax.jit, static_argnames=("resolution", "particles", "support"))
def sample_lattice(
    key: Array,
    predictions: ArrayLike,
    y: ArrayLike,
    resolution: int,
    *,
    particles: int = 4096,
    support: int | None = None,
    tolerance: float | None = None,
) -> L1Estimate:
    """Estimates `net_weights(predictions, y, lattice) @ lattice` without building the lattice.

    Rows are taken in the order given, errors are Gaussian, and nothing is centred.

    Args:
        key: a JAX random key.
        predictions: (rows, candidates), held out.
        y: (rows,).
        resolution: the lattice is `l1_lattice(candidates, resolution)`.
        particles: a multiple of 4.
        support: if given, the prior first draws this many candidates, then a point on them.
        tolerance: while `error` is above this, it tries again with longer moves, at most twice.
            The default is 0.0005 times the root of the number of non-zeros of a point, or of 10.
    """
    predictions, y = regression_inputs(predictions, y)
    candidates = predictions.shape[1]
    prior = _uniform(candidates, candidates if support is None else support, resolution, y.dtype)
    if tolerance is None:
        tolerance = 0.0005 * max(min(support or candidates, resolution), 10) ** 0.5
    unit = _unit(y)
    data = (
        (predictions - y[:, None]) / unit,
        y / unit,
        in_order(y),
        jax.tree.map(jnp.asarray, prior),
    )
    coefficients, error = lattice_mixture(key, *data, tolerance, particles, listed=0)
    return L1Estimate(coefficients, jnp.zeros_like(error), error, error <= tolerance)


def _unit(y: Array) -> Array:
    return jnp.where(jnp.ptp(y) > 0, jnp.ptp(y), 1)


def widen(errors: Array, y: Array, radius: Array | float) -> Array:
    """The errors of the candidates times `radius`, whose unit ball is their ball of that radius."""
    return radius * errors + (radius - 1) * y[:, None]


@partial(jax.jit, static_argnames=("radius", "resolution", "particles"))
def l1_mixture(
    key: Array,
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    radius: float = 1.0,
    resolution: int | None = None,
    particles: int = 1024,
    tolerance: float = TOLERANCE,
) -> L1Estimate:
    """The estimator of Yang's Theorem 1, for rows in the order given, centred on y's mean.

    With n rows and M < sqrt(n) candidates it is ARM over a lattice in the l1 ball. With more, it
    is ARM over every support of ceil(sqrt(n / log n)) candidates, each with its lattice.

    Args:
        key: a JAX random key, used where the lattice is too large to list.
        predictions: (rows, candidates), held out.
        y: (rows,).
        radius: of the l1 ball (Remark 11).
        resolution: steps from the centre to a corner. The default gives the paper's 2^k points.
        particles, tolerance: as for `sample_lattice`, with smaller effort by default.
    """
    predictions, y = regression_inputs(predictions, y)
    if not 0 < radius < np.inf:
        raise ValueError(f"radius must be positive and finite, not {radius}.")
    stages = in_order(y)
    prior, listed = theorem_prior(len(y), predictions.shape[1], radius, resolution, y.dtype)
    offsets = y - y[0]
    centred, unit = (offsets - offsets.mean()) / _unit(y), _unit(y)
    errors = widen((predictions - y[:, None]) / unit, centred, radius)
    prior = jax.tree.map(jnp.asarray, prior)
    point, error = lattice_mixture(
        key, errors, centred, stages, prior, tolerance, particles, listed
    )
    intercept = (y[0] + offsets.mean()) * (1 - radius * point.sum())
    return L1Estimate(radius * point, intercept, error, error <= tolerance)
