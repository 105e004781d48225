"""Yang's mixtures over the l1 ball: Theorem 1, and the three directions of section 3."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._arrays import STATIC, Tensor, map_at_once, masked, namespace, places, put, room_for
from jaxagg._host import aligned, check_count, progress
from jaxagg.methods.arm import (
    ARM,
    MAX_SHUFFLES,
    read_sigma,
    row_notices,
    scaled_sigma,
    stages_of,
)
from jaxagg.methods.base import Fit, Method, Notice, Task, revisit
from jaxagg.mixing import Gaussian
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.densities import Densities, as_densities
from jaxagg.mixing.frame import Frame, check_row_sigma, frame_of
from jaxagg.mixing.l1 import (
    TOLERANCE,
    check_radius,
    lattice_mixture,
    section_3_prior,
    theorem_prior,
)
from jaxagg.mixing.lattice_priors import MAX_RESOLUTION
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles import ISLANDS, Mixture, Rivals, sample_mixture
from jaxagg.mixing.particles.chunks import Report, report_to
from jaxagg.mixing.priors import log_star_among
from jaxagg.models import Linear
from jaxagg.sources.base import Source, usable
from jaxagg.sources.rows import Rows

DIRECTIONS = ("adaptation", "first", "sparse")
MAX_CANDIDATES = 4096  # Moves read two Gram matrices.
LEAST_PARTICLES = 128  # For each order of the rows.
WIDE = 256  # Past so many candidates, `L1Mixture` halves its particles.
LARGE_ERROR = 1.5 * TOLERANCE
NOISY = Notice(
    f"The Monte Carlo error is over {LARGE_ERROR:.0%} of the residual sd: see "
    'details["monte_carlo_error"]. Use more shuffles, or more particles.'
)

Result = TypeVar("Result")


def _shareable(values: Tensor) -> Tensor:
    """The values, in memory that every order's sampler can use without a copy of its own."""
    if namespace(values) is not np:
        return values
    copy = aligned(values.shape, values.dtype)
    copy[...] = values
    return copy


class _Regression(NamedTuple):
    """One problem's usable columns, centred on y's mean, and its orders of rows."""

    source: Rows
    columns: Tensor
    is_real: Tensor  # A traced problem keeps its width. Spare columns predict y's mean.
    errors: Tensor
    frame: Frame
    corner: float  # The l1 norm of the unit lattice's corners.
    rows: int
    stages: Stages
    keys: Tensor  # (orders, 2): the words of a random key for each.
    likelihood: Likelihood

    @classmethod
    def of(cls, source: Rows, method: "L1Mixture | MultiDirection", seed: Tensor) -> "_Regression":
        """Reads every error."""
        rows, size = source.matrix.shape
        columns, is_real = places(usable(source), size)
        if len(columns) > MAX_CANDIDATES:
            raise ValueError(
                f"Lattice mixtures take at most {MAX_CANDIDATES:,} candidates, not "
                f'{len(columns):,}. Use method="convex" or "auto".'
            )
        y = source.matrix.pad(source.target.centred.astype(source.dtype))
        height = room_for(rows, len(y))
        y = y[:height]
        errors = masked(source.errors()[:height, columns], is_real, -y[:, None])
        stages = stages_of(source, method.shuffles, seed)
        stages = stages._replace(order=stages.order[:, :height], weight=stages.weight[:height])
        sigma = None
        if method.sigma is not None:
            check_row_sigma(np.shape(method.sigma), rows)
            sigma = scaled_sigma(method.sigma, source)[:height]
        likelihood = Likelihood.of(method.errors, method.sigma, method.radius)
        frame = frame_of(errors, y, stages.weight, sigma, likelihood, method.radius)
        frame = frame._replace(errors=_shareable(frame.errors))
        corner = method.radius or 1
        xp = namespace(stages, seed)
        numbers = xp.arange(len(stages.order))
        keys = xp.stack(xp.broadcast_arrays(seed, numbers), axis=1).astype(np.uint32)
        counted_rows = len(places(source.counted, rows)[0])
        return cls(
            source, columns, is_real, errors, frame, corner, counted_rows, stages, keys, likelihood
        )

    def effort(self, particles: int) -> tuple[float, int]:
        """The tolerance and the particles for each order, whose errors average out."""
        orders = len(self.keys)
        each = max(particles // orders, min(particles, LEAST_PARTICLES))
        return LARGE_ERROR * orders**0.5, each // ISLANDS * ISLANDS

    def for_each_order(self, sample: Callable[[Tensor, Stages, Report], Result]) -> Result:
        """What `sample` returns for each order, on a leading axis."""

        def of_order(number: Tensor) -> Result:
            order, split, stop, weight = self.stages
            stages = Stages(order[number], split[number], stop, weight)
            return sample(self.keys[number], stages, report_to(bar))

        orders = len(self.keys)
        with progress(None, "mixing", unit=" rows", total=orders * self.rows) as bar:
            found = map_at_once(of_order, namespace(self.stages.weight).arange(orders))
        return jax.tree.map(lambda x: x.astype(self.source.mean_squares.dtype), found)

    def as_fit(
        self, points: Tensor, rivals: Tensor | float, errors: Tensor, details: dict[str, Tensor]
    ) -> Fit:
        """From each order's mean point, weights of single candidates and Monte Carlo error."""
        xp = namespace(points)
        from_lattice = masked(self.corner * points.mean(axis=0), self.is_real, 0)
        weights = masked((self.corner * points + rivals).mean(axis=0), self.is_real, 0)
        units = self.source.units
        level = units.centre + xp.asarray(self.frame.level, points.dtype) / units.scale
        biases = xp.asarray(self.frame.biases, points.dtype) / units.scale
        intercept = level * (1 - weights.sum()) - (from_lattice * biases).sum()
        places_or_spare = xp.where(self.is_real, self.columns, -1)
        zeros = xp.zeros(self.source.matrix.shape[1] + 1, weights.dtype)
        model = Linear(put(zeros, places_or_spare, weights)[:-1], intercept)
        error = xp.linalg.norm(errors) / len(errors)
        notices = row_notices(self.source) | {NOISY: error > LARGE_ERROR}
        return Fit(model, details | {"monte_carlo_error": error}, notices)


def _read_settings(method: "L1Mixture | MultiDirection") -> None:
    """Checks the settings that both methods have, and stores them in one form."""
    if isinstance(method, MultiDirection) or method.particles is not None:
        check_count("particles", method.particles, 8 * ISLANDS, 2**20)
    check_count("shuffles", method.shuffles, 0, MAX_SHUFFLES)
    check_radius(method.radius)
    object.__setattr__(method, "errors", as_densities(method.errors))
    object.__setattr__(method, "sigma", read_sigma(method.sigma))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class L1Mixture(Method):
    """ARM over a lattice in the l1 ball: nearly as good as its best point (Theorem 1).

    Candidates are centred, which leaves an intercept. `details` has the
    `resolution`, and the `monte_carlo_error` of predictions over the residual sd.

    Args:
        radius: of the ball, if it is known. By default it mixes radii up to 1,024, and so
            adapts to the l1 norm (Remark 11). Candidates are then centred on their own means, not
            y's, and the first half of the rows is a burn-in.
        resolution: steps from the centre to a corner of that ball, or by default of the unit
            ball. The default gives the paper's 2^k points.
        particles: shared among the shuffles, which get at least 128 each. The default is 2,048,
            or 1,024 for over 256 candidates. A small lattice of a given radius is listed instead.
        shuffles: how many random orders of the rows to average. 0 keeps the rows' own order.
        errors: a density from `jaxagg.mixing`, or a tuple of them to mix over (section 5).
            Sampling is slower unless it is Gaussian.
        sigma: the noise's sd, if known: a number or (rows, 1). With a radius, all rows are then
            mixed.
    """

    name: ClassVar[str] = "l1_mixture"
    batch_entries: ClassVar[int] = 2**12
    splits_rows: ClassVar[bool] = True
    factorises: ClassVar[bool] = True
    radius: float | None = field(default=None, metadata=STATIC)
    resolution: int | None = field(default=None, metadata=STATIC)
    particles: int | None = field(default=None, metadata=STATIC)
    shuffles: int = field(default=8, metadata=STATIC)
    errors: Densities = field(default=Gaussian(), metadata=STATIC)
    sigma: ArrayLike | None = None

    def __post_init__(self) -> None:
        _read_settings(self)
        if self.resolution is not None:
            check_count("resolution", self.resolution, 1, MAX_RESOLUTION)

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        data = _Regression.of(revisit(source), self, task.seed)
        shape = data.rows, len(data.columns)
        prior, listed = theorem_prior(*shape, self.radius, self.resolution, source.dtype)
        errors, y, *_ = data.frame
        default_particles = 1024 if len(data.columns) > WIDE else 2048
        effort = data.effort(self.particles or default_particles)

        def sample(key: Tensor, stages: Stages, report: Report) -> tuple[Array, Array]:
            return lattice_mixture(
                key, errors, y, stages, prior, *effort, listed, data.likelihood, report
            )

        points, error = data.for_each_order(sample)
        resolution = namespace(error).asarray(prior.resolution, error.dtype)
        return data.as_fit(points, 0.0, error, {"resolution": resolution})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MultiDirection(Method):
    """Conservative or aggressive, whichever pays (Yang's section 3 and Corollary 1).

    It mixes three directions with equal prior: "adaptation" (single candidates), "first" (l1
    combinations of the first L) and "sparse" (of small subsets). The priors favour early columns,
    so put the likeliest first. `details` has each direction's weight, and the `monte_carlo_error`.

    Args:
        particles: shared among the shuffles, which get at least 128 each.
        shuffles: as for `L1Mixture`.
        directions: which ones to mix.
        radius, errors, sigma: as for `L1Mixture`.
    """

    name: ClassVar[str] = "multi_direction"
    batch_entries: ClassVar[int] = 2**12
    splits_rows: ClassVar[bool] = True
    factorises: ClassVar[bool] = True
    particles: int = field(default=1536, metadata=STATIC)
    shuffles: int = field(default=4, metadata=STATIC)
    directions: tuple[str, ...] = field(default=DIRECTIONS, metadata=STATIC)
    radius: float | None = field(default=None, metadata=STATIC)
    errors: Densities = field(default=Gaussian(), metadata=STATIC)
    sigma: ArrayLike | None = None

    def __post_init__(self) -> None:
        _read_settings(self)
        if not self.directions or not set(self.directions) <= set(DIRECTIONS):
            raise ValueError(f"directions must be among {DIRECTIONS}, not {self.directions!r}.")
        object.__setattr__(self, "directions", tuple(self.directions))

    def _fit_exactly(self, source: Source, task: Task) -> Fit:
        """Adaptation alone has no lattice to sample."""
        fit = ARM(self.errors, "log_star", self.shuffles, self.sigma).fit(source, task)
        zero = namespace(source.mean_squares).zeros((), source.mean_squares.dtype)
        details = dict.fromkeys([*DIRECTIONS, "monte_carlo_error"], zero)
        return fit._replace(details=details | {"adaptation": zero + 1})

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        if set(self.directions) == {"adaptation"}:
            return self._fit_exactly(source, task)
        data = _Regression.of(revisit(source), self, task.seed)
        size = len(data.columns)
        adapts, *lattices = (direction in self.directions for direction in DIRECTIONS)
        prior = section_3_prior(data.rows, size, self.radius, tuple(lattices), source.dtype)
        errors, y, sigma, *_ = data.frame
        log_prior = masked(log_star_among(np.arange(1, size + 1)), data.is_real & adapts, -np.inf)
        rivals = Rivals(_shareable(data.errors / sigma), log_prior.astype(source.dtype))
        effort = data.effort(self.particles)

        def sample(key: Tensor, stages: Stages, report: Report) -> Mixture:
            return sample_mixture(
                key, errors, y, stages, prior, rivals, *effort, data.likelihood, report
            )

        found = data.for_each_order(sample)
        shares = [found.rivals.sum(axis=1).mean(), *found.parts.mean(axis=0)]
        details = dict(zip(DIRECTIONS, shares, strict=True))
        return data.as_fit(found.coefficients, found.rivals, found.error, details)
