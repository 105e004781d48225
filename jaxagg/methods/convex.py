"""The exact optimum on the simplex."""

from dataclasses import dataclass
from typing import ClassVar

import jax
import numpy as np

from jaxagg.methods.base import ORDINARY, Fit, Gradient, Method, Notice, Task
from jaxagg.mixing.solvers import Limited, limit_models, solver_for
from jaxagg.models import Linear
from jaxagg.sources.base import Source, usable

SHORT = Notice("The convex solver stopped short of the optimum.")


def fit_limited(source: Source, task: Task) -> Limited:
    """The best convex blend found of at most `max_models` candidates."""
    assert task.max_models is not None
    is_open = usable(source) if task.is_squared else task.losses < np.inf
    solver = solver_for(source.exclude(~is_open), task.loss, task.losses)
    return limit_models(solver, is_open, task.max_models)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Convex(Method):
    """The non-negative weights, summing to 1, with the least loss.

    `details["gap"]` bounds how far the blend's loss is above the optimum. For losses other than
    squared error it is that of the loss smoothed over 1e-4 of the mean error.
    """

    name: ClassVar[str] = "convex"
    gradient: ClassVar[Gradient] = "optimum"
    honours: ClassVar[frozenset[str]] = ORDINARY

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        if task.max_models is not None:
            limited = fit_limited(source, task)
            return Fit(Linear.of(limited.weights), {"path": limited.path}, loss=limited.loss)
        solution = solver_for(source, task.loss, task.losses).convex(usable(source))
        notices = {SHORT: ~solution.converged}
        return Fit(Linear.of(solution.weights), {"gap": solution.gap}, notices, solution.loss)
