"""The two blends that any other should beat."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from jaxagg._arrays import namespace, put
from jaxagg.methods.base import ORDINARY, Fit, Gradient, Method, Task
from jaxagg.models import Linear
from jaxagg.sources.base import Source, usable


@jax.tree_util.register_static
@dataclass(frozen=True)
class Best(Method):
    """All weight on the candidate with the least loss."""

    name: ClassVar[str] = "best"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = ORDINARY | {"score"}

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        # Mean squares are in units that cannot overflow.
        losses = source.mean_squares if task.is_squared else task.losses
        weights = put(namespace(losses).zeros_like(losses), losses.argmin(), 1)
        return Fit(Linear.of(weights), loss=task.losses.min())


@jax.tree_util.register_static
@dataclass(frozen=True)
class Mean(Method):
    """Equal weights."""

    name: ClassVar[str] = "mean"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = ORDINARY - {"max_models"} | {"score"}

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        shares = usable(source).astype(source.mean_squares.dtype)
        weights = shares / shares.sum()
        if not task.is_squared:
            return Fit(Linear.of(weights))
        scale = source.units.scale
        return Fit(Linear.of(weights), loss=weights @ source.gram_times(weights) / scale / scale)
