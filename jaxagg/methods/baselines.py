"""The two blends that any other should beat."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from jaxagg._arrays import namespace, put
from jaxagg.methods.base import Fit, Gradient, Method, Task
from jaxagg.models import Linear
from jaxagg.sources.base import Source, usable


@jax.tree_util.register_static
@dataclass(frozen=True)
class Best(Method):
    """All weight on the candidate with the least loss."""

    name: ClassVar[str] = "best"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "max_models", "series", "moments"})

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        # Mean squares are in units that cannot overflow.
        losses = source.mean_squares if task.is_squared else task.losses
        return Fit(Linear.of(put(namespace(losses).zeros_like(losses), losses.argmin(), 1)))


@jax.tree_util.register_static
@dataclass(frozen=True)
class Mean(Method):
    """Equal weights."""

    name: ClassVar[str] = "mean"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "series", "moments"})

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        shares = usable(source).astype(source.mean_squares.dtype)
        return Fit(Linear.of(shares / shares.sum()))
