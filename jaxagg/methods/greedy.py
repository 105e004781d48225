"""Greedy selection, as in AutoGluon's weighted ensemble."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import jax

from jaxagg._arrays import Tensor, map_items, namespace, running_minimum
from jaxagg._host import check_count
from jaxagg.losses import Score
from jaxagg.methods.base import ORDINARY, Fit, Gradient, Method, Task, revisit
from jaxagg.mixing.greedy import GreedyPath
from jaxagg.mixing.searches import select_by_score
from jaxagg.mixing.solvers import solver_for
from jaxagg.models import Linear
from jaxagg.sources.base import Source


@jax.tree_util.register_static
@dataclass(frozen=True)
class Greedy(Method):
    """Forward selection with replacement for `rounds` rounds, keeping the best prefix."""

    name: ClassVar[str] = "greedy"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = ORDINARY | {"score"}
    rounds: int = 25

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 1, 10_000)

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        xp = namespace(task.losses)
        select: Callable[[Tensor, int], GreedyPath]
        if isinstance(task.loss, Score):
            select = partial(select_by_score, revisit(source), task.loss)
        else:
            select = solver_for(source, task.loss, task.losses).greedy
        if task.max_models is None:
            path = select(xp.asarray(self.rounds), self.rounds)
            return Fit(Linear.of(path.weights), loss=path.losses.min())
        sizes = xp.arange(min(task.max_models, self.rounds, len(task.losses))) + 1
        paths = map_items(lambda most: select(most, self.rounds), sizes)
        losses = paths.losses.min(axis=1)
        details = {"path": running_minimum(losses)}
        return Fit(Linear.of(paths.weights[losses.argmin()]), details, loss=losses.min())
