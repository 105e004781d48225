"""What every loss can do."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

import jax
from jax import Array

from jaxagg._arrays import Tensor


@dataclass(frozen=True)
class Loss:
    """A loss. Its numbers are traced, so a new value of one compiles nothing.

    Attributes:
        domain: what the data must satisfy for it to be defined, in words.
    """

    domain: ClassVar[str] = "Check its domain."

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

    @property
    def metric(self) -> str:
        """What results call the figure that they report."""
        return type(self).__name__.lower()

    def reported(self, mean: Tensor) -> Tensor:
        """That figure, from the mean loss that a fit minimises."""
        return mean

    def __call__(self, predictions: Tensor, y: Tensor) -> Array:
        """The loss of each prediction."""
        return self.of_errors(predictions - y, y)

    def of_errors(self, errors: Tensor, y: Tensor) -> Array:
        """The loss of the predictions `y + errors`."""
        raise TypeError(f"{self.metric} is not a function of one number's error.")


def name_of(function: object) -> str:
    """What a user's function is called."""
    while hasattr(function, "func"):
        function = function.func
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() else "custom"
