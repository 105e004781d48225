"""The exact optimum on the simplex."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._host import run
from jaxagg.methods.problem import NARROW, Fit, Problem
from jaxagg.mixing import Solution, solve_simplex
from jaxagg.mixing.convex import MAX_ROUNDS, certify, fits, working_set
from jaxagg.mixing.descent import MAX_STEPS, descend, start_descent

LARGEST_SET = 512


def _review(
    weights: Array, gradient: Array, losses: Array, solved: Array, eps: float
) -> tuple[Solution, Array]:
    ranking = working_set(weights, gradient, losses, min(LARGEST_SET, len(losses)))
    return certify(weights, gradient, losses, solved, eps), ranking


def screen(problem: Problem) -> tuple[Solution, np.ndarray]:
    """Solves a wide problem by working sets, and ranks the columns: support first."""
    losses = problem.losses
    problems = np.arange(len(losses))[:, None]
    columns = np.argsort(losses, axis=1, kind="stable")[:, :NARROW].astype(np.int32)
    eps = float(np.finfo(problem.tiles.dtype).eps)
    for _ in range(MAX_ROUNDS):
        inside = run(solve_simplex, problem.gram(columns), None, problem.usable[problems, columns])
        weights, solved = np.zeros_like(losses), np.zeros(losses.shape, bool)
        weights[problems, columns], solved[problems, columns] = inside.weights, True
        gradient = problem.gradient(weights)
        solution, ranking = run(_review, weights, gradient, losses, solved, eps=eps)
        if solution.converged.all():
            return solution, ranking
        if not fits(weights, LARGEST_SET).all():
            break
        held = int((weights > 0).sum(axis=1).max())
        wanted = int(((gradient < solution.loss[:, None]) & ~solved).sum(axis=1).max())
        size = _host.bucket(held + min(wanted + held // 8, held * 3 // 2), 2)
        columns = ranking[:, : max(size, NARROW)]
    descent = run(start_descent, solution, gradient, losses)
    for _ in range(MAX_STEPS):
        descent = run(descend, descent, problem.gradient(descent.trial), losses, eps=eps)
        if descent.best.converged.all():
            break
    return descent.best, np.argsort(-descent.best.weights, axis=1)


@dataclass(frozen=True)
class Convex:
    """The non-negative weights, summing to 1, with the least loss.

    `details["gap"]` bounds how far the blend's loss is above the optimum.
    """

    name: ClassVar[str] = "convex"

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        if problem.whole_gram is not None:
            solution = run(solve_simplex, problem.whole_gram, None, problem.usable)
        else:
            solution, _ = screen(problem)
        if not solution.converged.all():
            _host.warn('The convex solver stopped short of the optimum: see details["gap"].')
        weights = solution.weights.astype(float)
        gap = solution.gap / problem.tiles.scale.astype(float) ** 2
        return Fit(weights / weights.sum(axis=1, keepdims=True), details={"gap": gap})
