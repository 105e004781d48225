"""Losses for `combine`. Each is called as `loss(predictions, y)`, elementwise, like optax's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg._arrays import Tensor
from jaxagg._devices import is_traced

__all__ = ["Absolute", "Huber", "Loss", "Pinball", "Squared"]


@dataclass(frozen=True)
class Loss:
    """A loss. Its numbers are traced, so a new value of one compiles nothing."""

    def __init_subclass__(cls, static: bool = False) -> None:
        if static:
            jax.tree_util.register_static(cls)
            return

        def flatten(loss: Loss) -> tuple[list[Tensor], None]:
            return [getattr(loss, field.name) for field in fields(loss)], None

        jax.tree_util.register_pytree_node(cls, flatten, lambda _, values: cls.unchecked(*values))

    @classmethod
    def unchecked(cls, *values: Tensor) -> Self:
        """The loss with these fields, which may be anything that JAX puts in a pytree."""
        loss = object.__new__(cls)
        for field, value in zip(fields(cls), values, strict=True):
            object.__setattr__(loss, field.name, value)
        return loss

    def __call__(self, predictions: Tensor, y: Tensor) -> Array:
        """The loss of each prediction."""
        return self.of_errors(predictions - y, y)

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        raise NotImplementedError


@dataclass(frozen=True)
class Squared(Loss):
    """(prediction - y)^2."""

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        return errors**2


@dataclass(frozen=True)
class Absolute(Loss):
    """|prediction - y|."""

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
class _Custom(Loss, static=True):
    function: Callable[[Array, Array], Array]

    def __repr__(self) -> str:
        function = getattr(self.function, "func", self.function)
        return getattr(function, "__name__", "custom")

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        predictions, y = jnp.broadcast_arrays(y + errors, y)
        try:
            values = self.function(predictions, y)
        except jax.errors.JAXTypeError as error:
            raise TypeError(
                "A loss must be written with jax.numpy, to be differentiated."
            ) from error
        if jnp.shape(values) != y.shape:
            raise ValueError("loss(predictions, y) must give one value per prediction, not a mean.")
        return values


NAMED: dict[str, Loss] = {
    "squared": Squared(),
    "absolute": Absolute(),
    "huber": Huber(),
    "pinball": Pinball(),
}


def resolve(loss: object) -> Loss:
    """The loss of that name, the object itself, or a function wrapped as one."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and loss in NAMED:
        return NAMED[loss]
    if callable(loss) and not isinstance(loss, type):
        return _Custom(loss)
    raise ValueError(
        f"Unknown loss {loss!r}. Use one of {', '.join(NAMED)}, an object such as "
        "jaxagg.losses.Pinball(0.9), or a function of (predictions, y)."
    )


def levels_of(loss: Loss) -> tuple[float, ...] | None:
    """The quantile levels, if the loss asks for several blends."""
    if isinstance(loss, Pinball) and isinstance(loss.levels, tuple):
        return loss.levels
    return None
