"""Yang's linear aggregation (section 2.2): ARM over a lattice in the l1 ball."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from jaxagg._host import progress
from jaxagg._numerics import dot, regression_inputs, standard_promotion
from jaxagg.mixing import lattice_priors
from jaxagg.mixing.arm import Stages, in_order, unit_of
from jaxagg.mixing.densities import Densities, Gaussian
from jaxagg.mixing.frame import Frame, check_row_sigma, frame_of
from jaxagg.mixing.lattice import lattice_size
from jaxagg.mixing.lattice_priors import MAX_RESOLUTION
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.listing import listed_mixture
from jaxagg.mixing.particles import Balls, Prior, sample_mixture
from jaxagg.mixing.particles.chunks import Report, ignore, report_to
from jaxagg.mixing.priors import log_star_among

LISTED_POINTS = 2**17  # Up to here, listing the lattice is faster than sampling it.
LISTED_CANDIDATES = 64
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


def check_radius(radius: float | None) -> None:
    """Refuses a ball that is empty or unbounded."""
    if radius is not None and not 0 < radius < np.inf:
        raise ValueError(
            f"radius must be positive and finite, not {radius}. Pass None to adapt to the l1 norm."
        )


def _check_resolution(resolution: int) -> None:
    if not 1 <= resolution <= MAX_RESOLUTION:
        raise ValueError(
            f"The lattice's resolution must be from 1 to {MAX_RESOLUTION:,}, not {resolution:,}. "
            "It grows with the radius: pass a smaller one, or None."
        )


def _balls(resolution: int, slots: int, width: int, mixes_radii: bool) -> Balls:
    """The unit ball, or all radii with the log* prior on their distance from it in the list."""
    limits = np.array([resolution])
    if mixes_radii:
        limits = lattice_priors.ball_limits(resolution, slots)
    distance = np.abs(np.arange(len(limits)) - limits.searchsorted(resolution))
    log_chances = log_star_among(distance + 1)
    count = np.minimum(np.arange(width), slots)  # Larger counts are padding.
    log_dilutions = lattice_priors.log_dilutions(limits, log_chances, resolution, count)
    return Balls._make([limits, np.exp(log_chances), log_dilutions])


def as_prior(
    parts: Sequence[np.ndarray], resolution: int, dtype: DTypeLike, mixes_radii: bool = False
) -> Prior:
    """The prior that is the sum of some tables, as NumPy arrays."""
    slots = min(parts[0].shape[1] - 1, resolution)
    tables = np.stack(parts)[..., : slots + 1]
    # Padded to a few numbers of slots, so that similar problems compile once.
    multiple = 2 if slots < 8 else 4
    tables = np.pad(tables, [(0, 0), (0, 0), (0, -slots % multiple)], constant_values=-np.inf)
    masses = lattice_priors.class_masses(np.logaddexp.reduce(tables, axis=0), resolution)
    balls = _balls(resolution, slots, tables.shape[2], mixes_radii)
    prior = Prior._make([tables, masses, resolution, balls])
    return jax.tree.map(lambda field: np.asarray(field, dtype), prior)


@lru_cache(maxsize=8)
def _uniform_prior(
    candidates: int, support: int, resolution: int, dtype: np.dtype, mixes_radii: bool = False
) -> Prior:
    _check_resolution(resolution)
    if not 1 <= support <= candidates:
        raise ValueError(f"support must be from 1 to {candidates}, not {support}.")
    table = lattice_priors.uniform_prior(candidates, support, resolution)
    return as_prior([table], resolution, dtype, mixes_radii)


def theorem_prior(
    rows: int, candidates: int, radius: float | None, resolution: int | None, dtype: DTypeLike
) -> tuple[Prior, int]:
    """Theorem 1's prior, and its resolution if it is small enough to list, or else 0."""
    support = lattice_priors.support_size(rows, candidates)
    if resolution is None:
        resolution = lattice_priors.paper_resolution(rows, support, radius or 1)
    prior = _uniform_prior(candidates, support, resolution, np.dtype(dtype), radius is None)
    if radius is None or candidates > LISTED_CANDIDATES:
        return prior, 0
    if lattice_size(candidates, resolution) > LISTED_POINTS:
        return prior, 0
    return prior, resolution


@lru_cache(maxsize=8)
def section_3_prior(
    rows: int, candidates: int, radius: float | None, parts: tuple[bool, ...], dtype: DTypeLike
) -> Prior:
    """The lattice's "first" and "sparse" directions, each with probability 1 if in `parts`."""
    largest = lattice_priors.largest_dense(rows, candidates)
    resolution = lattice_priors.paper_resolution(rows, largest, radius or 1)
    _check_resolution(resolution)
    log_first = log_star_among(np.arange(1, candidates + 1))
    tables = lattice_priors.direction_priors(log_first, rows, resolution)
    chosen = [
        np.where(is_chosen, table, -np.inf)
        for is_chosen, table in zip(parts, tables.values(), strict=True)
    ]
    return as_prior(chosen, resolution, dtype, radius is None)


def lattice_mixture(
    key: Array,
    errors: Array,
    y: Array,
    stages: Stages,
    prior: Prior,
    tolerance: Array | float,
    particles: int,
    listed: int,
    likelihood: Likelihood = Likelihood(),
    report: Report = ignore,
) -> tuple[Array, Array]:
    """ARM's mean point and its error: exact if the resolution is `listed`, and else sampled.

    Like `sample_mixture`, it is pure given tracers, and can be interrupted given concrete arrays.
    """
    if listed:
        point = listed_mixture(errors, y, stages, prior, listed, likelihood, report)
        return point, jnp.zeros((), y.dtype)
    mixture = sample_mixture(
        key, errors, y, stages, prior, None, tolerance, particles, likelihood, report
    )
    return mixture.coefficients, mixture.error


class _Scaled(NamedTuple):
    """A regression in units of y's range, about some centre."""

    frame: Frame
    stages: Stages
    centre: Array
    unit: Array


@partial(jax.jit, static_argnames=("radius", "centres"))
def _scale(
    predictions: ArrayLike,
    y: ArrayLike,
    sigma: ArrayLike | None,
    likelihood: Likelihood,
    radius: float | None,
    centres: bool,
) -> _Scaled:
    predictions, y = regression_inputs(predictions, y)
    stages = in_order(y)
    unit = unit_of(y)
    errors = (predictions - y[:, None]) / unit
    centre = jnp.zeros((), y.dtype)
    if centres:
        offsets = y - y[0]  # Their mean keeps its digits where y is far from 0.
        centre = y[0] + offsets.mean()
        y = offsets - offsets.mean()
    if sigma is not None:
        sigma = jnp.asarray(sigma, y.dtype) / unit
        check_row_sigma(sigma.shape, len(y))
    frame = frame_of(errors, y / unit, stages.weight, sigma, likelihood, radius)
    return _Scaled(frame, stages, centre, unit)


@jax.jit
def _estimate(
    point: Array, error: Array, scaled: _Scaled, corner: float, tolerance: float
) -> L1Estimate:
    coefficients = corner * point
    level = scaled.centre + scaled.unit * scaled.frame.level
    bias = scaled.unit * dot(coefficients, scaled.frame.biases)
    intercept = level * (1 - coefficients.sum()) - bias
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
    errors: Densities = Gaussian(),
    sigma: ArrayLike | None = None,
) -> L1Estimate:
    """Estimates `net_weights(predictions, y, lattice) @ lattice` without building the lattice.

    Rows are taken in the order given, and nothing is centred.

    Args:
        key: a JAX random key.
        predictions: (rows, candidates), held out.
        y: (rows,).
        resolution: the lattice is `l1_lattice(candidates, resolution)`.
        particles: a multiple of 4.
        support: if given, the prior first draws this many candidates, then a point on them.
        tolerance: while `error` is above this, it samples again and pools the results: once, and
            once more if that helped. The default is 0.0005 times the root of the number of
            non-zeros of a point, or of 10.
        errors: the density h, or a tuple of them to mix over (section 5). Unless it is Gaussian,
            each Metropolis step reads the rows again, which takes longer.
        sigma: the noise's sd, if known: a number or (rows, 1). All rows are then mixed.
    """
    likelihood = Likelihood.of(errors, sigma, radius=1.0)
    scaled = _scale(predictions, y, sigma, likelihood, radius=1.0, centres=False)
    frame = scaled.frame
    candidates = frame.errors.shape[1]
    if support is None:
        support = candidates
    prior = _uniform_prior(candidates, support, resolution, frame.y.dtype)
    if tolerance is None:
        non_zeros = min(support, resolution)
        tolerance = 0.0005 * max(non_zeros, 10) ** 0.5
    problem = frame.errors, frame.y, scaled.stages, prior
    with progress(None, "mixing", unit=" rows", total=len(frame.y)) as bar:
        point, error = lattice_mixture(
            key, *problem, tolerance, particles, 0, likelihood, report_to(bar)
        )
    return _estimate(point, error, scaled, 1.0, tolerance)


@standard_promotion()
def l1_mixture(
    key: Array,
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    radius: float | None = None,
    resolution: int | None = None,
    particles: int = 1024,
    tolerance: float = TOLERANCE,
    errors: Densities = Gaussian(),
    sigma: ArrayLike | None = None,
) -> L1Estimate:
    """The estimator of Yang's Theorem 1, for rows in the order given, centred on y's mean.

    With n rows and M < sqrt(n) candidates it is ARM over a lattice in the l1 ball. With more, it
    is ARM over every support of ceil(sqrt(n / log n)) candidates, each with its lattice.

    Args:
        key: a JAX random key, used where the lattice is too large to list.
        predictions: (rows, candidates), held out.
        y: (rows,).
        radius: of the l1 ball, if it is known. By default the mixture adapts to the l1 norm
            (Remark 11): the radii 2^(j / 4) have a log* prior, from 1 outwards. Each
            candidate is then centred on its own mean, and the first half of the rows is a burn-in.
        resolution: steps from the centre to a corner of that ball, or by default of the unit
            ball. The default gives the paper's 2^k points.
        particles, tolerance: as for `sample_lattice`, with smaller effort by default.
        errors, sigma: as for `sample_lattice`. Without a radius, the burn-in remains.
    """
    check_radius(radius)
    likelihood = Likelihood.of(errors, sigma, radius)
    scaled = _scale(predictions, y, sigma, likelihood, radius, centres=True)
    frame = scaled.frame
    rows, candidates = frame.errors.shape
    prior, listed = theorem_prior(rows, candidates, radius, resolution, frame.y.dtype)
    problem = frame.errors, frame.y, scaled.stages, prior
    with progress(None, "mixing", unit=" rows", total=rows) as bar:
        point, error = lattice_mixture(
            key, *problem, tolerance, particles, listed, likelihood, report_to(bar)
        )
    return _estimate(point, error, scaled, float(radius or 1), tolerance)
