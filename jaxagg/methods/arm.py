"""Yang's ARM, averaged over random orders of the rows (section 2.1 and Remark 2)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import jax
import numpy as np
from jax.typing import ArrayLike

from jaxagg._arrays import STATIC, Tensor, masked, namespace
from jaxagg._devices import is_traced
from jaxagg._host import check_count
from jaxagg._tables import as_numbers
from jaxagg.methods.base import Fit, Method, Notice, Task, revisit
from jaxagg.mixing import Gaussian, log_star_prior
from jaxagg.mixing.arm import Noise, Stages, check_sigma, mix_columns
from jaxagg.mixing.densities import Densities, as_densities
from jaxagg.models import Bounded, Linear
from jaxagg.sources.base import Source, usable
from jaxagg.sources.chances import Chances
from jaxagg.sources.revisits import Revisited
from jaxagg.sources.rows import Rows

MAX_SHUFFLES = 10_000
FEWEST_ROWS = 4
TOO_FEW_ROWS = Notice(f"Too few rows: ARM needs at least {FEWEST_ROWS}.", is_fatal=True)
NO_PRIOR = Notice("prior gives no weight to any usable candidate.", is_fatal=True)


def stages_of(source: Rows, shuffles: int, seed: Tensor) -> Stages:
    """The orders and splits on a leading axis, and row weights whose mean is 1, all padded."""
    y, weight, _, _ = source.target
    order, split = source.splits.orders(source.counted, y, shuffles, seed)
    count = source.counted.sum()
    pad = source.matrix.pad
    return Stages(
        pad(order.astype(np.int32, copy=False)),
        split,
        count,
        pad((weight * count).astype(source.dtype)),
    )


def row_notices(source: Rows) -> dict[Notice, Tensor]:
    """Whether there are enough rows for both of ARM's stages."""
    return {TOO_FEW_ROWS: source.counted.sum() < FEWEST_ROWS}


def read_sigma(sigma: ArrayLike | None) -> ArrayLike | None:
    """A method's known sigma as numbers, which are checked unless they are traced."""
    if sigma is None or is_traced(sigma):
        return sigma
    values = as_numbers(sigma, "sigma")
    if not (np.isfinite(values) & (values > 0)).all():
        raise ValueError("sigma must be positive and finite everywhere.")
    return values


def scaled_sigma(sigma: ArrayLike, source: Rows) -> Tensor:
    """A known sigma in the source's units, padded as its rows are."""
    values = namespace(sigma).atleast_1d(sigma)
    if values.ndim == 2:
        values = source.matrix.pad(values.T).T
    return (values * source.units.scale).astype(source.dtype)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ARM(Method):
    """Adaptive regression by mixing: nearly as good as the best candidate (Proposition 1).

    Probabilities are likelihoods already, so all their rows are mixed, and only `prior` and
    `shuffles` apply.

    Args:
        errors: a density from `jaxagg.mixing`, or a tuple of them to mix over.
        prior: "uniform", "log_star" (earlier columns are likelier), or a weight per candidate.
        shuffles: how many random orders of the rows to average. 0 keeps the rows' own order.
        sigma: the noise's sd, if known: a number, (candidates,), (rows, 1) or (rows, candidates).
            All rows are then mixed.
        bound: a known A with |f| <= A. Candidates are clipped to it, in fitting and predicting.
    """

    name: ClassVar[str] = "arm"
    honours: ClassVar[frozenset[str]] = frozenset({"classes"})
    splits_rows: ClassVar[bool] = True
    errors: Densities = field(default=Gaussian(), metadata=STATIC)
    prior: Literal["uniform", "log_star"] | Sequence[float] = field(
        default="uniform", metadata=STATIC
    )
    shuffles: int = field(default=32, metadata=STATIC)
    sigma: ArrayLike | None = None
    bound: float | None = field(default=None, metadata=STATIC)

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
        object.__setattr__(self, "sigma", read_sigma(self.sigma))

    def _log_prior(self, source: Source) -> Tensor:
        xp = namespace(source.mean_squares)
        size = len(source.mean_squares)
        if self.prior == "uniform":
            log_prior = xp.zeros(size)
        elif self.prior == "log_star":
            log_prior = xp.asarray(log_star_prior(size))
        elif len(self.prior) == size:
            log_prior = xp.log(xp.asarray(self.prior))
        else:
            raise ValueError(f"prior has {len(self.prior)} entries, for {size} candidates.")
        return masked(log_prior, usable(source), -xp.inf).astype(source.dtype)

    def _sigma(self, source: Rows) -> Tensor | None:
        if self.sigma is None:
            return None
        check_sigma(np.shape(self.sigma) or (1,), *source.matrix.shape)
        return scaled_sigma(self.sigma, source)

    def _limits(self, source: Rows) -> tuple[Tensor, Tensor] | None:
        if self.bound is None:
            return None

        def errors_at(end: float) -> Tensor:
            errors = (end - source.target.y) * source.units.scale
            return source.matrix.pad(errors).astype(source.dtype)[:, None]

        return errors_at(-self.bound), errors_at(self.bound)

    def _evidence(self, source: Rows) -> tuple[Revisited, Noise | None]:
        """The errors and their noise, or the log-likelihoods of the classes."""
        densities = as_densities(self.errors)
        if not isinstance(source, Chances):
            variance = source.units.variance.astype(source.dtype)
            noise = Noise(densities, self._sigma(source), variance, self._limits(source))
            return source.revisited_errors(), noise
        if densities != (Gaussian(),) or self.sigma is not None or self.bound is not None:
            raise ValueError(
                "ARM's errors, sigma and bound describe noise, and probabilities have none. "
                "Leave them out."
            )
        return source.likelihoods.revisited_logs(), None

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        rows = revisit(source)
        log_prior = self._log_prior(source)
        stages = stages_of(rows, self.shuffles, task.seed)
        columns, noise = self._evidence(rows)
        weights = mix_columns(columns, stages, log_prior, noise).astype(source.mean_squares.dtype)
        linear = Linear.of(weights / weights.sum())
        notices = row_notices(rows) | {NO_PRIOR: (log_prior == -np.inf).all()}
        if self.bound is None:
            return Fit(linear, {}, notices, rows.blend_loss(linear.weights))
        return Fit(Bounded(linear, linear.intercept + self.bound), {}, notices)
