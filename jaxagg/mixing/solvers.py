"""The convex and greedy solvers behind one face, for squared error and for any other loss."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from jaxagg._arrays import Tensor, map_items, masked, namespace, put, running_minimum
from jaxagg.losses import Log, Loss, Squared
from jaxagg.mixing.convex import solve_convex
from jaxagg.mixing.greedy import GreedyPath, select_by_loss, select_greedily
from jaxagg.mixing.newton import Minimum, minimise
from jaxagg.mixing.objective import Objective, Quadratic, quadratic_model
from jaxagg.mixing.searches import LikelihoodSolver
from jaxagg.mixing.simplex import Solution, least_mean_square
from jaxagg.mixing.subsets import best_subsets
from jaxagg.sources.base import NARROW, Source, usable
from jaxagg.sources.chances import Chances
from jaxagg.sources.rows import Rows, Target

MAX_SEARCHED = 32  # The largest size that swaps are searched for.
RIVAL_ROUNDS = 25  # Of the greedy selection that a limited blend is never worse than.


class Solver(Protocol):
    """One problem under one loss. Losses are in y's units."""

    def convex(self, allowed: Tensor) -> Solution:
        """The optimum on the simplex of the `allowed` candidates."""

    def convex_on_each(self, columns: Tensor, masks: Tensor) -> Solution:
        """The optimum for each of some (subsets, k) masks of the same k columns."""

    def greedy(self, most: Tensor, rounds: int) -> GreedyPath:
        """Greedy selection of at most `most` distinct candidates."""

    def least_squares(self) -> Source:
        """A least-squares problem that ranks blends much as the loss does."""


@dataclass(frozen=True)
class SquaredSolver:
    """A `Solver` that needs only moments."""

    source: Source

    def _in_users_units(self, solution: Solution) -> Solution:
        weights = solution.weights.astype(self.source.mean_squares.dtype)
        scale = self.source.units.scale
        return solution._replace(
            weights=weights / weights.sum(),
            loss=solution.loss / scale / scale,
            gap=solution.gap / scale / scale,
        )

    def convex(self, allowed: Tensor) -> Solution:
        """The optimum on the simplex of the `allowed` candidates."""
        solution, _ = solve_convex(self.source.exclude(~allowed))
        return self._in_users_units(solution)

    def convex_on_each(self, columns: Tensor, masks: Tensor) -> Solution:
        """The optimum for each of some (subsets, k) masks of the same k columns."""
        gram = self.source.gram(columns)
        zeros = namespace(gram).zeros_like(self.source.mean_squares)

        def solve(mask: Tensor) -> Solution:
            solution = self._in_users_units(least_mean_square(gram, mask))
            return solution._replace(weights=put(zeros, columns, solution.weights))

        return map_items(solve, masks)

    def greedy(self, most: Tensor, rounds: int) -> GreedyPath:
        """Greedy selection of at most `most` distinct candidates."""
        path = select_greedily(self.source, most, rounds)
        return path._replace(losses=path.losses / self.source.units.scale**2)

    def least_squares(self) -> Source:
        """The problem itself."""
        return self.source


@dataclass(frozen=True)
class LossSolver:
    """A `Solver` that holds every error, and the candidates' own `losses`."""

    source: Rows
    errors: Tensor
    objective: Objective
    losses: Tensor

    @classmethod
    def of(cls, source: Rows, loss: Loss, losses: Tensor) -> "LossSolver":
        """Reads the errors once."""
        return cls(source, source.errors(), Objective.of(source, loss), losses)

    def minimise(self, allowed: Tensor, shifted: Tensor) -> tuple[Minimum, Tensor]:
        """The optimum, with a free constant if `shifted`, and whether it was reached."""
        return minimise(self.errors, self.objective, self.losses, allowed, shifted)

    def convex(self, allowed: Tensor) -> Solution:
        """The optimum on the simplex of the `allowed` candidates."""
        found, converged = self.minimise(allowed, shifted=np.False_)
        return Solution(found.weights, found.loss, found.gap, converged)

    def convex_on_each(self, columns: Tensor, masks: Tensor) -> Solution:
        """The optimum for each of some (subsets, k) masks of the same k columns."""
        nothing = namespace(masks).zeros(len(self.losses), bool)
        return map_items(lambda mask: self.convex(put(nothing, columns, mask)), masks)

    def greedy(self, most: Tensor, rounds: int) -> GreedyPath:
        """Greedy selection of at most `most` distinct candidates."""
        return select_by_loss(self.errors, self.objective, usable(self.source), most, rounds=rounds)

    def least_squares(self) -> Source:
        """The loss's quadratic model at its convex optimum."""
        errors = self.minimise(usable(self.source), shifted=np.False_)[0].errors
        return working_source(self.source, quadratic_model(self.objective, errors), errors)


def working_source(source: Rows, model: Quadratic, errors: Tensor) -> Rows:
    """The rows whose least-squares fit is a step of Fisher scoring from these errors."""
    y, _, stretch, units = source.target
    change = (errors + model.residuals)[: len(y)] / (stretch * units.scale)
    weight = masked(model.weight[: len(y)], source.counted, 0)
    return source.retarget(Target.of(y + change, weight, stretch))


def solver_for(source: Source, loss: Loss, losses: Tensor) -> Solver:
    """The solver for this loss. Any but squared error needs the rows."""
    if isinstance(loss, Squared):
        return SquaredSolver(source)
    if isinstance(loss, Log):
        assert isinstance(source, Chances)
        return LikelihoodSolver(source)
    assert isinstance(source, Rows)
    return LossSolver.of(source, loss, losses)


class Limited(NamedTuple):
    """The best blend found of a few candidates, and the least loss of each size from 1."""

    weights: Tensor
    loss: Tensor
    path: Tensor


def limit_models(solver: Solver, is_open: Tensor, most: int) -> Limited:
    """At most `most` of the open candidates, by forward steps and swaps on a least-squares model.

    Greedy's first distinct picks are a rival at each size, so the result is never worse.
    """
    xp = namespace(is_open)
    everyone = xp.arange(len(is_open))
    sizes = min(most, MAX_SEARCHED, len(everyone))
    squares = solver.least_squares()
    picks = solver.greedy(xp.asarray(sizes), max(RIVAL_ROUNDS, sizes)).picks
    first_round = xp.where(picks == everyone[:, None], xp.arange(len(picks)), len(picks)).min(
        axis=1
    )
    _, ranking = solve_convex(squares)
    columns = xp.lexsort((xp.argsort(ranking), first_round))[:NARROW]

    rival = xp.arange(sizes)
    searched = best_subsets(squares.gram(columns), is_open[columns], rival)
    rivals = (xp.arange(len(columns)) <= rival[:, None]) & is_open[columns]
    found = solver.convex_on_each(columns, xp.concatenate([searched, rivals]))
    path = running_minimum(found.loss.reshape(2, sizes).min(axis=0))
    # Of equally good blends, the smallest is kept.
    by_size = xp.arange(2 * sizes).reshape(2, sizes).T.ravel()
    weights = found.weights[by_size[found.loss[by_size].argmin()]]
    if min(most, len(everyone)) == sizes:
        return Limited(weights, path[-1], path)

    # Beyond the search, the largest weights of the unlimited blend are kept.
    unlimited = solver.convex(is_open).weights
    largest = solver.convex((xp.argsort(xp.argsort(-unlimited)) < most) & (unlimited > 0))
    weights = xp.where(largest.loss < path[-1], largest.weights, weights)
    return Limited(weights, xp.minimum(largest.loss, path[-1]), path)
