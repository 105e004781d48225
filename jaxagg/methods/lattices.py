"""Yang's mixtures over the l1 ball: Theorem 1, and the three directions of section 3."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._host import check_count
from jaxagg.methods.arm import ARM, MAX_SHUFFLES
from jaxagg.methods.problem import Fit, Problem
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
from jaxagg.mixing.particles import ISLANDS, Rivals, sample_mixture

DIRECTIONS = ("adaptation", "first", "sparse")
MAX_CANDIDATES = 4096  # Moves read two Gram matrices.


class _One(NamedTuple):
    """One problem's usable columns, centred on y's mean, and its orders of rows."""

    errors: Array
    y: Array
    rows: int
    orders: list[tuple[Array, Stages]]
    particles: int
    tolerance: float


def _problems(problem: Problem, shuffles: int, particles: int) -> Iterator[_One]:
    if (size := problem.usable.sum(axis=1).max()) > MAX_CANDIDATES:
        raise ValueError(
            f"Lattice mixtures take at most {MAX_CANDIDATES:,} candidates, not {size:,}. "
            'Use method="convex" or "auto".'
        )
    tiles = problem.tiles
    rows = tiles.y.shape[1]
    padded = _host.bucket(rows, 2)
    errors, stages = problem.errors()[:, :rows], problem.stages(shuffles, padded)
    centred = _host.pad((tiles.y - problem.centre[:, None]) * tiles.scale[:, None], padded)
    count = stages.order.shape[1]
    keys = jax.random.split(jax.random.key(problem.options.seed), count)
    each = max(particles // count, min(particles, LEAST_PARTICLES)) // ISLANDS * ISLANDS
    for i, usable in enumerate(problem.usable):
        data = (_host.pad(errors[i][:, usable], padded, axis=0), centred[i])
        weight = stages.weight[i].astype(tiles.dtype, copy=False)
        orders = [Stages._make((*(x[i, k] for x in stages[:3]), weight)) for k in range(count)]
        on_device = jax.device_put([x.astype(tiles.dtype, copy=False) for x in data])
        keyed, tolerance = list(zip(keys, orders, strict=True)), TOLERANCE * count**0.5
        yield _One(on_device[0], on_device[1], int(stages.stop[i, 0]), keyed, each, tolerance)


def _average(sample: Callable[..., Any], one: _One) -> list[np.ndarray]:
    """The mean over orders of what `sample` returns, the last being its Monte Carlo error."""
    runs = list(_host.threaded(lambda order: jax.device_get(sample(*order)), one.orders))
    *means, errors = (np.array(x, float) for x in zip(*runs, strict=True))
    error = np.linalg.norm(errors) / len(runs)
    if error > 1.5 * TOLERANCE:
        _host.warn(f"The Monte Carlo error is {error:.0%} of the residual sd. Use more particles.")
    return [*(x.mean(axis=0) for x in means), error]


def _fit(problem: Problem, weights: list[np.ndarray], **details: Any) -> Fit:
    full = np.zeros(problem.losses.shape)
    full[problem.usable] = np.concatenate(weights)
    intercept = problem.centre * (1 - full.sum(axis=1))
    return Fit(full, intercept, {name: np.array(value) for name, value in details.items()})


def _check_effort(particles: int, shuffles: int) -> None:
    check_count("particles", particles, 8 * ISLANDS, 2**20)
    check_count("shuffles", shuffles, 0, MAX_SHUFFLES)


@dataclass(frozen=True)
class L1Mixture:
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
    honours: ClassVar[frozenset[str]] = frozenset()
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

    def _fit_one(self, one: _One) -> tuple[np.ndarray, np.ndarray, Array]:
        shape = one.rows, one.errors.shape[1]
        prior, listed = theorem_prior(*shape, self.radius, self.resolution, one.y.dtype)
        errors = widen(one.errors, one.y, self.radius)
        point, error = _average(
            lambda key, stages: lattice_mixture(
                key, errors, one.y, stages, prior, one.tolerance, one.particles, listed
            ),
            one,
        )
        return self.radius * point, error, prior.resolution

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        found = map(self._fit_one, _problems(problem, self.shuffles, self.particles))
        weights, error, resolution = map(list, zip(*found, strict=True))
        return _fit(problem, weights, monte_carlo_error=error, resolution=resolution)


@dataclass(frozen=True)
class MultiDirection:
    """Conservative or aggressive, whichever pays (Yang's section 3 and Corollary 1).

    It mixes three directions with equal prior: "adaptation" (single candidates), "first" (l1
    combinations of the first L) and "sparse" (of small subsets). The priors favour early columns,
    so put the likeliest first. `details` has each direction's weight, and the `monte_carlo_error`.

    Args:
        particles, shuffles: as for `L1Mixture`.
        directions: which ones to mix.
    """

    name: ClassVar[str] = "multi_direction"
    honours: ClassVar[frozenset[str]] = frozenset()
    particles: int = 4096
    shuffles: int = 4
    directions: tuple[str, ...] = DIRECTIONS

    def __post_init__(self) -> None:
        _check_effort(self.particles, self.shuffles)
        if not self.directions or not set(self.directions) <= set(DIRECTIONS):
            raise ValueError(f"directions must be among {DIRECTIONS}, not {self.directions!r}.")

    def _fit_one(self, one: _One) -> tuple[np.ndarray, ...]:
        size, (single, *parts) = one.errors.shape[1], (d in self.directions for d in DIRECTIONS)
        prior = section_3_prior(one.rows, size, tuple(parts), one.y.dtype)
        rivals = Rivals(
            one.errors, log_star_prior(size).astype(one.y.dtype) + (0 if single else -np.inf)
        )
        point, singles, shares, error = _average(
            lambda key, stages: sample_mixture(
                key, one.errors, one.y, stages, prior, rivals, one.tolerance, one.particles
            ),
            one,
        )
        return point + singles, error, singles.sum(), *shares

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        if set(self.directions) == {"adaptation"}:
            return ARM(prior="log_star", shuffles=self.shuffles).fit(problem)
        found = map(self._fit_one, _problems(problem, self.shuffles, self.particles))
        weights, error, *shares = map(list, zip(*found, strict=True))
        details = dict(zip(DIRECTIONS, shares, strict=True))
        return _fit(problem, weights, **details, monte_carlo_error=error)
