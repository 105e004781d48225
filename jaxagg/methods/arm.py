"""Yang's ARM, averaged over random orders of the rows (section 2.1 and Remark 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg.methods.problem import Fit, Problem, check_count
from jaxagg.mixing import Gaussian, log_star_prior
from jaxagg.mixing.arm import Stages, column_sigma, progressive_weights, variance_floor
from jaxagg.mixing.densities import Errors, as_densities

MAX_SHUFFLES = 10_000


def shuffled_stages(problem: Problem, shuffles: int, padded: int) -> Stages:
    """Each problem's orders of its rows, as (problems, orders, ...) arrays."""
    weight = problem.tiles.weight
    counts = (weight > 0).sum(axis=1)
    if counts.min() < 4:
        raise ValueError(f"Too few rows: ARM needs at least 4, and got {counts.min()}.")
    kept = np.argsort(weight == 0, axis=1, kind="stable")
    order = np.zeros((len(weight), max(shuffles, 1), padded), np.int32)
    for count in np.unique(counts):
        ranks = np.arange(count, dtype=np.int32)[None]
        if shuffles:
            ranks = np.random.default_rng(problem.seed).permuted(ranks.repeat(shuffles, 0), axis=1)
        order[counts == count, :, :count] = kept[counts == count][:, ranks]
    stop = counts[:, None].repeat(order.shape[1], axis=1)
    weight = _host.pad(weight * counts[:, None], padded).astype(problem.tiles.dtype)
    return Stages(order, stop // 2, stop, weight)


def _average(
    residuals: Array, stages: Stages, log_prior: Array, variance: Array, errors: Errors
) -> Array:
    def weights(one: tuple[Array, Array, Array]) -> Array:
        shuffle = Stages(*one, stages.weight)
        sigma = column_sigma(residuals, shuffle, variance_floor(variance))
        sigma = jnp.where(log_prior > -jnp.inf, sigma, sigma.max())
        return progressive_weights(lambda rows: -residuals[rows], shuffle, log_prior, errors, sigma)

    return jax.lax.map(weights, stages[:3]).mean(axis=0)


@dataclass(frozen=True)
class ARM:
    """Adaptive regression by mixing: nearly as good as the best candidate (Proposition 1).

    Args:
        errors: a density from `jaxagg.mixing`, or a tuple of them to mix over.
        prior: "uniform", "log_star" (earlier columns are likelier), or a weight per candidate.
        shuffles: how many random orders of the rows to average. 0 keeps the rows' own order.
    """

    name: ClassVar[str] = "arm"
    errors: Errors = Gaussian()
    prior: Literal["uniform", "log_star"] | Sequence[float] = "uniform"
    shuffles: int = 32

    def __post_init__(self) -> None:
        check_count("shuffles", self.shuffles, 0, MAX_SHUFFLES)
        object.__setattr__(self, "errors", as_densities(self.errors))
        if not isinstance(self.prior, str):
            object.__setattr__(self, "prior", tuple(map(float, self.prior)))
            if not all(0 <= p < np.inf for p in np.array(self.prior)):
                raise ValueError(f"prior must be finite and not negative, not {self.prior}.")
        elif self.prior not in ("uniform", "log_star"):
            raise ValueError(f'prior must be "uniform", "log_star" or weights, not {self.prior!r}.')

    def _log_prior(self, usable: np.ndarray) -> np.ndarray:
        size = usable.shape[1]
        if isinstance(self.prior, str):
            prior = np.ones(size) if self.prior == "uniform" else np.exp(log_star_prior(size))
        elif len(prior := np.array(self.prior)) != size:
            raise ValueError(f"prior has {len(prior)} entries, for {size} candidates.")
        if not (prior * usable).any(axis=1).all():
            raise ValueError("prior gives no weight to any usable candidate.")
        with np.errstate(divide="ignore"):
            return np.log(prior * usable)

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        log_prior = self._log_prior(problem.usable)
        errors = problem.errors()
        stages = shuffled_stages(problem, self.shuffles, errors.shape[1])
        others = (x.astype(errors.dtype) for x in (log_prior, problem.variance))
        weights = _host.run(_average, jax.device_put(errors), stages, *others, errors=self.errors)
        return Fit(weights / weights.sum(axis=1, keepdims=True, dtype=float))
