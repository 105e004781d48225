"""Greedy selection, as in AutoGluon's weighted ensemble."""

from dataclasses import dataclass
from typing import ClassVar

import jax

from jaxagg._arrays import map_items, namespace, running_minimum
from jaxagg._host import check_count
from jaxagg.methods.base import Fit, Gradient, Method, Task
from jaxagg.mixing.solvers import solver_for
from jaxagg.models import Linear
from jaxagg.sources.base import Source


@jax.tree_util.register_static
@dataclass(frozen=True)
class Greedy(Method):
    """Forward selection with replacement for `rounds` rounds, keeping the best prefix."""

    name: ClassVar[str] = "greedy"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "max_models", "series", "moments"})
    rounds: int = 25

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 1, 10_000)

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        xp = namespace(task.losses)
        solver = solver_for(source, task.loss, task.losses)
        if task.max_models is None:
            return Fit(Linear.of(solver.greedy(xp.asarray(self.rounds), self.rounds).weights))
        sizes = xp.arange(min(task.max_models, self.rounds, len(task.losses))) + 1
        paths = map_items(lambda most: solver.greedy(most, self.rounds), sizes)
        losses = paths.losses.min(axis=1)
        return Fit(Linear.of(paths.weights[losses.argmin()]), {"path": running_minimum(losses)})
