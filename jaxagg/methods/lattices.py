"""Yang's mixtures over the l1 ball: Theorem 1, and the three directions of section 3."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

import jax
import numpy as np
from jax import Array

from jaxagg._arrays import Tensor, map_at_once, masked, namespace, places, put, room_for
from jaxagg._host import check_count
from jaxagg.methods.arm import ARM, MAX_SHUFFLES, row_notices, stages_of
from jaxagg.methods.base import Fit, Method, Notice, Task, revisit
from jaxagg.mixing import log_star_prior
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.l1 import (
    LEAST_PARTICLES,
    MAX_RESOLUTION,
    TOLERANCE,
    lattice_mixture,
    section_3_prior,
    theorem_prior,
    widen,
)
from jaxagg.mixing.particles import ISLANDS, Mixture, Rivals, sample_mixture
from jaxagg.models import Linear
from jaxagg.sources.base import Source, usable
from jaxagg.sources.rows import Rows

DIRECTIONS = ("adaptation", "first", "sparse")
MAX_CANDIDATES = 4096  # Moves read two Gram matrices.
NOISY = Notice(
    f"The Monte Carlo error is over {1.5 * TOLERANCE:.0%} of the residual sd: see "
    'details["monte_carlo_error"]. Use more particles.'
)

Result = TypeVar("Result")


class _Regression(NamedTuple):
    """One problem's usable columns, centred on y's mean, and its orders of rows."""

    source: Rows
    columns: Tensor
    is_real: Tensor  # A traced problem keeps its width. Spare columns predict y's mean.
    errors: Tensor
    y: Tensor
    rows: int
    stages: Stages
    keys: Array

    @classmethod
    def of(cls, source: Rows, shuffles: int, seed: Tensor) -> "_Regression":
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
        errors = masked(source.errors()[:height, columns], is_real, -y[:height, None])
        stages = stages_of(source, shuffles, seed)
        stages = stages._replace(order=stages.order[:, :height], weight=stages.weight[:height])
        keys = jax.random.split(jax.random.key(seed), len(stages.order))
        counted_rows = len(places(source.counted, rows)[0])
        return cls(source, columns, is_real, errors, y[:height], counted_rows, stages, keys)

    def effort(self, particles: int) -> tuple[float, int]:
        """The tolerance and the particles for each order."""
        orders = len(self.keys)
        each = max(particles // orders, min(particles, LEAST_PARTICLES))
        return TOLERANCE * orders**0.5, each // ISLANDS * ISLANDS

    def for_each_order(self, sample: Callable[[Array, Stages], Result]) -> Result:
        """What `sample` returns for each order, on a leading axis."""

        def of_order(number: Tensor) -> Result:
            order, split, stop, weight = self.stages
            return sample(self.keys[number], Stages(order[number], split[number], stop, weight))

        found = map_at_once(of_order, namespace(self.y).arange(len(self.keys)))
        return jax.tree.map(lambda x: x.astype(self.source.mean_squares.dtype), found)

    def as_fit(self, weights: Tensor, errors: Tensor, details: dict[str, Tensor]) -> Fit:
        """From each order's weights and Monte Carlo error."""
        xp = namespace(weights)
        mean = masked(weights.mean(axis=0), self.is_real, 0)
        places_or_spare = xp.where(self.is_real, self.columns, -1)
        zeros = xp.zeros(self.source.matrix.shape[1] + 1, mean.dtype)
        model = Linear(
            put(zeros, places_or_spare, mean)[:-1], self.source.units.centre * (1 - mean.sum())
        )
        error = xp.linalg.norm(errors) / len(errors)
        notices = row_notices(self.source) | {NOISY: error > 1.5 * TOLERANCE}
        return Fit(model, details | {"monte_carlo_error": error}, notices)


def _check_effort(particles: int, shuffles: int) -> None:
    check_count("particles", particles, 8 * ISLANDS, 2**20)
    check_count("shuffles", shuffles, 0, MAX_SHUFFLES)


@jax.tree_util.register_static
@dataclass(frozen=True)
class L1Mixture(Method):
    """ARM over a lattice in the l1 ball: nearly as good as its best point (Theorem 1).

    Candidates are centred on y's mean, which leaves an intercept. `details` has the
    `resolution`, and the `monte_carlo_error` of predictions over the residual sd.

    Args:
        radius: of the ball (Remark 11).
        resolution: steps from the centre to a corner. The default gives the paper's 2^k points.
        particles: shared among the shuffles, which get at least 256 each. A small lattice is
            listed instead.
        shuffles: how many random orders of the rows to average. 0 keeps the rows' own order.
    """

    name: ClassVar[str] = "l1_mixture"
    batch_entries: ClassVar[int] = 2**12
    splits_rows: ClassVar[bool] = True
    factorises: ClassVar[bool] = True
    radius: float = 1.0
    resolution: int | None = None
    particles: int = 4096
    shuffles: int = 8

    def __post_init__(self) -> None:
        _check_effort(self.particles, self.shuffles)
        if not 0 < self.radius < np.inf:
            raise ValueError(f"radius must be positive and finite, not {self.radius}.")
        if self.resolution is not None:
            check_count("resolution", self.resolution, 1, MAX_RESOLUTION)

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        data = _Regression.of(revisit(source), self.shuffles, task.seed)
        shape = data.rows, len(data.columns)
        prior, listed = theorem_prior(*shape, self.radius, self.resolution, source.dtype)
        errors = jax.device_put(widen(data.errors, data.y, self.radius))
        effort = data.effort(self.particles)

        def sample(key: Array, stages: Stages) -> tuple[Array, Array]:
            return lattice_mixture(key, errors, data.y, stages, prior, *effort, listed)

        points, error = data.for_each_order(sample)
        resolution = namespace(error).asarray(prior.resolution, error.dtype)
        return data.as_fit(self.radius * points, error, {"resolution": resolution})


@jax.tree_util.register_static
@dataclass(frozen=True)
class MultiDirection(Method):
    """Conservative or aggressive, whichever pays (Yang's section 3 and Corollary 1).

    It mixes three directions with equal prior: "adaptation" (single candidates), "first" (l1
    combinations of the first L) and "sparse" (of small subsets). The priors favour early columns,
    so put the likeliest first. `details` has each direction's weight, and the `monte_carlo_error`.

    Args:
        particles, shuffles: as for `L1Mixture`.
        directions: which ones to mix.
    """

    name: ClassVar[str] = "multi_direction"
    batch_entries: ClassVar[int] = 2**12
    splits_rows: ClassVar[bool] = True
    factorises: ClassVar[bool] = True
    particles: int = 4096
    shuffles: int = 4
    directions: tuple[str, ...] = DIRECTIONS

    def __post_init__(self) -> None:
        _check_effort(self.particles, self.shuffles)
        if not self.directions or not set(self.directions) <= set(DIRECTIONS):
            raise ValueError(f"directions must be among {DIRECTIONS}, not {self.directions!r}.")
        object.__setattr__(self, "directions", tuple(self.directions))

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        if set(self.directions) == {"adaptation"}:
            return ARM(prior="log_star", shuffles=self.shuffles).fit(source, task)
        data = _Regression.of(revisit(source), self.shuffles, task.seed)
        size = len(data.columns)
        adapts, *lattices = (direction in self.directions for direction in DIRECTIONS)
        prior = section_3_prior(data.rows, size, tuple(lattices), source.dtype)
        errors = jax.device_put(data.errors)
        log_prior = masked(log_star_prior(size), data.is_real & adapts, -np.inf)
        rivals = Rivals(errors, log_prior.astype(source.dtype))
        effort = data.effort(self.particles)

        def sample(key: Array, stages: Stages) -> Mixture:
            return sample_mixture(key, errors, data.y, stages, prior, rivals, *effort)

        found = data.for_each_order(sample)
        shares = [found.rivals.sum(axis=1).mean(), *found.parts.mean(axis=0)]
        details = dict(zip(DIRECTIONS, shares, strict=True))
        return data.as_fit(found.coefficients + found.rivals, found.error, details)
