"""Yang's linear aggregation (section 2.2): ARM over a lattice in the l1 ball."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxagg._numerics import regression_inputs, standard_promotion
from jaxagg.mixing import lattice_priors
from jaxagg.mixing.arm import Stages, in_order
from jaxagg.mixing.lattice import lattice_size
from jaxagg.mixing.listing import listed_mixture
from jaxagg.mixing.particles import Prior, sample_mixture
from jaxagg.mixing.priors import log_star_prior

LISTED_POINTS = 2**17  # Up to here, listing the lattice is faster than sampling it.
LISTED_CANDIDATES = 64
MAX_RESOLUTION = 2**20
TOLERANCE = 0.025
LEAST_PARTICLES = 256  # For each order of the rows.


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
    """The prior that is the sum of some tables, as NumPy arrays."""
    slots = min(parts[0].shape[1] - 1, resolution)
    tables = np.stack(parts)[..., : slots + 1]
    # Padded to a few numbers of slots, so that similar problems compile once.
    multiple = 2 if slots < 8 else 4
    tables = np.pad(tables, [(0, 0), (0, 0), (0, -slots % multiple)], constant_values=-np.inf)
    masses = lattice_priors.class_masses(np.logaddexp.reduce(tables, axis=0), resolution)
    return Prior._make(np.asarray(field, dtype) for field in (tables, masses, resolution))


@lru_cache(maxsize=8)
def _uniform_prior(candidates: int, support: int, resolution: int, dtype: np.dtype) -> Prior:
    if not (1 <= resolution <= MAX_RESOLUTION and 1 <= support <= candidates):
        raise ValueError(
            f"resolution must be from 1 to {MAX_RESOLUTION:,} and support from 1 to {candidates}, "
            f"not {resolution} and {support}. A larger radius needs a larger resolution."
        )
    table = lattice_priors.uniform_prior(candidates, support, resolution)
    return as_prior([table], resolution, dtype)


def theorem_prior(
    rows: int, candidates: int, radius: float, resolution: int | None, dtype: DTypeLike
) -> tuple[Prior, int]:
    """Theorem 1's prior, and its resolution if it is small enough to list, or else 0."""
    support = lattice_priors.support_size(rows, candidates)
    if resolution is None:
        resolution = lattice_priors.paper_resolution(rows, support, radius)
    prior = _uniform_prior(candidates, support, resolution, np.dtype(dtype))
    if candidates <= LISTED_CANDIDATES and lattice_size(candidates, resolution) <= LISTED_POINTS:
        return prior, resolution
    return prior, 0


@lru_cache(maxsize=8)
def section_3_prior(rows: int, candidates: int, parts: tuple[bool, ...], dtype: DTypeLike) -> Prior:
    """The lattice's "first" and "sparse" directions, each with probability 1 if in `parts`."""
    largest = lattice_priors.largest_dense(rows, candidates)
    resolution = lattice_priors.paper_resolution(rows, largest)
    with jax.ensure_compile_time_eval():
        log_first = np.asarray(log_star_prior(candidates), float)
    tables = lattice_priors.direction_priors(log_first, rows, resolution)
    chosen = [
        np.where(is_chosen, table, -np.inf)
        for is_chosen, table in zip(parts, tables.values(), strict=True)
    ]
    return as_prior(chosen, resolution, dtype)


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
    """ARM's mean point and its error: exact if the resolution is `listed`, and else sampled.

    Like `sample_mixture`, it is pure given tracers, and can be interrupted given concrete arrays.
    """
    if listed:
        return listed_mixture(errors, y, stages, prior, listed), jnp.zeros((), y.dtype)
    mixture = sample_mixture(key, errors, y, stages, prior, None, tolerance, particles)
    return mixture.coefficients, mixture.error


def widen(errors: Array, y: Array, radius: Array | float) -> Array:
    """The errors of the candidates times `radius`, whose unit ball is their ball of that radius."""
    return radius * errors + (radius - 1) * y[:, None]


class _Scaled(NamedTuple):
    """A regression in units of y's range, about some centre."""

    errors: Array
    y: Array
    stages: Stages
    centre: Array


def _unit(y: Array) -> Array:
    return jnp.where(jnp.ptp(y) > 0, jnp.ptp(y), 1)


@jax.jit
def _about_zero(predictions: ArrayLike, y: ArrayLike) -> _Scaled:
    predictions, y = regression_inputs(predictions, y)
    unit = _unit(y)
    errors = (predictions - y[:, None]) / unit
    return _Scaled(errors, y / unit, in_order(y), centre=jnp.zeros((), y.dtype))


@partial(jax.jit, static_argnames="radius")
def _about_mean(predictions: ArrayLike, y: ArrayLike, radius: float) -> _Scaled:
    predictions, y = regression_inputs(predictions, y)
    stages = in_order(y)
    unit = _unit(y)
    offsets = y - y[0]  # Their mean keeps its digits where y is far from 0.
    centred = (offsets - offsets.mean()) / unit
    errors = widen((predictions - y[:, None]) / unit, centred, radius)
    return _Scaled(errors, centred, stages, centre=y[0] + offsets.mean())


@jax.jit
def _estimate(
    coefficients: Array, error: Array, centre: Array, radius: float, tolerance: float
) -> L1Estimate:
    coefficients = radius * coefficients
    intercept = centre * (1 - coefficients.sum())
    return L1Estimate(coefficients, intercept, error, converged=error <= tolerance)


@standard_promotion()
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
    scaled = _about_zero(predictions, y)
    candidates = scaled.errors.shape[1]
    if support is None:
        support = candidates
    prior = _uniform_prior(candidates, support, resolution, scaled.y.dtype)
    if tolerance is None:
        non_zeros = min(support, resolution)
        tolerance = 0.0005 * max(non_zeros, 10) ** 0.5
    point, error = lattice_mixture(
        key, scaled.errors, scaled.y, scaled.stages, prior, tolerance, particles, listed=0
    )
    return _estimate(point, error, scaled.centre, 1.0, tolerance)


@standard_promotion()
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
    if not 0 < radius < np.inf:
        raise ValueError(f"radius must be positive and finite, not {radius}.")
    scaled = _about_mean(predictions, y, radius)
    rows, candidates = scaled.errors.shape
    prior, listed = theorem_prior(rows, candidates, radius, resolution, scaled.y.dtype)
    point, error = lattice_mixture(
        key, scaled.errors, scaled.y, scaled.stages, prior, tolerance, particles, listed
    )
    return _estimate(point, error, scaled.centre, float(radius), tolerance)
