"""Losses of one predicted number."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import xlogy

from jaxagg._arrays import Tensor
from jaxagg._devices import is_traced
from jaxagg.losses.base import Loss, name_of


@dataclass(frozen=True)
class Squared(Loss):
    """(prediction - y)^2."""

    @property
    def metric(self) -> str:
        """Its mean's usual name."""
        return "mse"

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        return errors**2


@dataclass(frozen=True)
class RMSE(Squared):
    """(prediction - y)^2, reported as the root of its mean."""

    @property
    def metric(self) -> str:
        """Its usual name."""
        return "rmse"

    def reported(self, mean: Tensor) -> Tensor:
        """The root."""
        return mean**0.5


@dataclass(frozen=True)
class RMSLE(Loss):
    """(log(1 + prediction) - log(1 + y))^2, reported as the root of its mean."""

    domain: ClassVar[str] = "RMSLE needs y and the predictions to be above -1."

    def reported(self, mean: Tensor) -> Tensor:
        """The root."""
        return mean**0.5

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        return jnp.where(y > -1, jnp.log1p(errors / (1 + y)) ** 2, jnp.nan)


@dataclass(frozen=True)
class MAPE(Loss):
    """|prediction - y| / |y|, as a share and not in percent."""

    domain: ClassVar[str] = 'MAPE divides by y, so no y may be 0. Drop those rows, or use "mae".'

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        return jnp.abs(errors / y)


def _deviance(predictions: Array, y: Array, of_positive: Callable[[Array], Array]) -> Array:
    """A deviance where it is defined. A prediction of 0 is right if y is 0."""
    is_zero = (predictions == 0) & (y == 0)
    values = jnp.where(is_zero, 0, of_positive(jnp.where(is_zero, 1, predictions)))
    return jnp.where((predictions >= 0) & (y >= 0), values, jnp.nan)


@dataclass(frozen=True)
class Poisson(Loss):
    """The deviance of a count: 2 (y log(y / prediction) - y + prediction)."""

    domain: ClassVar[str] = "It needs y of at least 0, and predictions above 0."

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""

        def deviance(mean: Array) -> Array:
            return 2 * (xlogy(y, jnp.where(y > 0, y, 1) / mean) + (mean - y))

        return _deviance(y + errors, y, deviance)


@dataclass(frozen=True)
class Tweedie(Loss):
    """The deviance of an amount that may be 0, whose variance grows as its mean to this `power`."""

    domain: ClassVar[str] = Poisson.domain
    power: float | Array = 1.5

    def __post_init__(self) -> None:
        if not is_traced(self.power) and not 1 < self.power < 2:
            raise ValueError(f'power must be between 1 ("poisson") and 2, not {self.power}.')

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        a = 1 - self.power
        b = 2 - self.power

        def deviance(mean: Array) -> Array:
            return 2 * (y**b / (a * b) - y * mean**a / a + mean**b / b)

        return _deviance(y + errors, y, deviance)


@dataclass(frozen=True)
class Absolute(Loss):
    """|prediction - y|."""

    @property
    def metric(self) -> str:
        """Its mean's usual name."""
        return "mae"

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        return jnp.abs(errors)


@dataclass(frozen=True)
class Huber(Loss):
    """Half the squared error up to `delta`, in y's units, and linear beyond.

    By default `delta` is 1.345 robust sds of the best candidate's errors.
    """

    delta: float | Array | None = None

    def __post_init__(self) -> None:
        if self.delta is not None and not is_traced(self.delta) and not 0 < self.delta < np.inf:
            raise ValueError(f"delta must be positive and finite, not {self.delta}.")

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        import optax

        return optax.losses.huber_loss(errors, delta=self.delta)


@dataclass(frozen=True)
class Pinball(Loss):
    """The loss that a quantile minimises. Several increasing `levels` are fitted in one call."""

    levels: float | Sequence[float] | Array = 0.5

    def __post_init__(self) -> None:
        if is_traced(self.levels):
            if not isinstance(self.levels, jax.Array) or self.levels.ndim:
                raise TypeError("Several levels cannot be traced. Use jax.vmap over one level.")
            return
        levels = np.asarray(self.levels, float)
        if levels.ndim > 1 or not levels.size or not (np.diff(np.r_[0, levels, 1]) > 0).all():
            raise ValueError(f"levels must increase strictly between 0 and 1, not {self.levels}.")
        object.__setattr__(self, "levels", tuple(levels.tolist()) if levels.ndim else float(levels))

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        above = jnp.heaviside(errors, 0.5)
        return errors * (above - jnp.asarray(self.levels, above.dtype))


@dataclass(frozen=True, repr=False)
class Custom(Loss, static=True):
    """An elementwise JAX function of (predictions, y)."""

    function: Callable[[Array, Array], Array]

    def __repr__(self) -> str:
        return self.metric

    @property
    def metric(self) -> str:
        """The function's name."""
        return name_of(self.function)

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        return self.function(*jnp.broadcast_arrays(y + errors, y))


def levels_of(loss: Loss) -> tuple[float, ...] | None:
    """The quantile levels, if the loss asks for several blends."""
    if isinstance(loss, Pinball) and isinstance(loss.levels, tuple):
        return loss.levels
    return None
