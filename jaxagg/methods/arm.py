"""Yang's ARM, averaged over random orders of the rows (section 2.1 and Remark 2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._host import check_count
from jaxagg._tables import as_numbers
from jaxagg.methods.problem import Fit, Problem
from jaxagg.mixing import Gaussian, log_star_prior
from jaxagg.mixing.arm import Stages, check_sigma, column_sigma, progressive_weights, variance_floor
from jaxagg.mixing.densities import Errors, as_densities

MAX_SHUFFLES = 10_000


def _average(
    errors: Array,
    stages: Stages,
    log_prior: Array,
    variance: Array,
    sigma: Array | None,
    densities: Errors,
) -> Array:
    def weights(one: tuple[Array, Array, Array]) -> Array:
        order = Stages(*one, stages.weight)
        if sigma is None:
            scale = column_sigma(errors, order, variance_floor(variance))
            scale = jnp.where(log_prior > -jnp.inf, scale, scale.max())
        else:
            scale, order = sigma, order._replace(split=0)
        return progressive_weights(lambda rows: -errors[rows], order, log_prior, densities, scale)

    return jax.lax.map(weights, stages[:3]).mean(axis=0)


@dataclass(frozen=True)
class ARM:
    """Adaptive regression by mixing: nearly as good as the best candidate (Proposition 1).

    Args:
        errors: a density from `jaxagg.mixing`, or a tuple of them to mix over.
        prior: "uniform", "log_star" (earlier columns are likelier), or a weight per candidate.
        shuffles: how many random orders of the rows to average. 0 keeps the rows' own order.
        sigma: the noise's sd, if known: a number, (candidates,), (rows, 1) or (rows, candidates).
            All rows are then mixed.
        bound: a known A with |f| <= A. Candidates are clipped to it, in fitting and predicting.
    """

    name: ClassVar[str] = "arm"
    honours: ClassVar[frozenset[str]] = frozenset()
    errors: Errors = Gaussian()
    prior: Literal["uniform", "log_star"] | Sequence[float] = "uniform"
    shuffles: int = 32
    sigma: Any = None
    bound: float | None = None

    def __post_init__(self) -> None:
        check_count("shuffles", self.shuffles, 0, MAX_SHUFFLES)
        object.__setattr__(self, "errors", as_densities(self.errors))
        if self.bound is not None and not 0 < self.bound < np.inf:
            raise ValueError(f"bound must be positive and finite, not {self.bound}.")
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

    def _sigma(self, problem: Problem, padded: int) -> np.ndarray:
        sigma = np.atleast_1d(as_numbers(self.sigma, "sigma"))
        check_sigma(sigma.shape, *problem.tiles.predictions.shape[1:])
        if not (np.isfinite(sigma) & (sigma > 0)).all():
            raise ValueError("sigma must be positive and finite everywhere.")
        sigma = _host.pad(sigma, padded, axis=0) if sigma.ndim == 2 else sigma
        return np.multiply.outer(problem.tiles.scale, sigma).astype(problem.tiles.dtype)

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        log_prior, errors, tiles = self._log_prior(problem.usable), problem.errors(), problem.tiles
        padded = errors.shape[1]
        if self.bound is not None:
            limits = ((a - tiles.y) * tiles.scale[:, None] for a in (-self.bound, self.bound))
            low, high = (_host.pad(limit, padded)[..., None] for limit in limits)
            np.clip(errors, low, high, out=errors)
        weights = _host.run(
            _average,
            jax.device_put(errors),
            problem.stages(self.shuffles, padded),
            *(x.astype(errors.dtype) for x in (log_prior, problem.variance)),
            None if self.sigma is None else self._sigma(problem, padded),
            densities=self.errors,
        )
        bound = None if self.bound is None else np.full(len(weights), float(self.bound))
        return Fit(weights / weights.sum(axis=1, keepdims=True, dtype=float), bound=bound)
