"""The exact optimum on the simplex."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._host import run
from jaxagg.losses import Squared
from jaxagg.methods.greedy import Greedy, greedy_path
from jaxagg.methods.problem import NARROW, Fit, Problem
from jaxagg.methods.subsets import search
from jaxagg.mixing import Solution, newton, solve_simplex
from jaxagg.mixing.convex import MAX_ROUNDS, WORKING_SET, certify, fits, working_set
from jaxagg.mixing.descent import MAX_STEPS, descend, start_descent

LARGEST_SET = 512
MAX_SEARCHED = 32  # The largest size that swaps are searched for.
SHORT = 'The convex solver stopped short of the optimum: see details["gap"].'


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
    for _ in range(MAX_ROUNDS):
        inside = run(solve_simplex, problem.gram(columns), None, problem.usable[problems, columns])
        weights, solved = np.zeros_like(losses), np.zeros(losses.shape, bool)
        weights[problems, columns], solved[problems, columns] = inside.weights, True
        gradient = problem.gradient(weights)
        solution, ranking = run(_review, weights, gradient, losses, solved, eps=problem.eps)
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
        descent = run(descend, descent, problem.gradient(descent.trial), losses, eps=problem.eps)
        if descent.best.converged.all():
            break
    return descent.best, np.argsort(-descent.best.weights, axis=1)


def shortlist(problem: Problem, allowed: np.ndarray | None = None) -> np.ndarray:
    """(problems, k): all columns if they are few, and else the `allowed` or most promising."""
    if (size := problem.losses.shape[1]) <= NARROW:
        return np.broadcast_to(np.arange(size), problem.losses.shape)
    if allowed is None:
        solution, ranking = screen(problem)
        allowed = np.asarray(solution.weights > 0)
    else:
        ranking = np.argsort(np.where(allowed, -1, problem.losses), axis=1, kind="stable")
    return np.sort(ranking[:, : max(_host.bucket(int(allowed.sum(axis=1).max()), 2), NARROW)])


def _minimise(problem: Problem, allowed: np.ndarray | None, shifted: bool) -> newton.Descended:
    losses = problem.scores if allowed is None else np.where(allowed, problem.scores, np.inf)
    found = run(newton.minimise, *problem.objective, losses, np.full(len(losses), shifted))
    if (found.steps == newton.MAX_STEPS).any() or not fits(found.weights, WORKING_SET).all():
        _host.warn(SHORT)
    return found


def linearised(
    problem: Problem, allowed: np.ndarray | None, shifted: bool
) -> tuple[Problem, np.ndarray | float]:
    """The least-squares problem that mimics another loss near its convex optimum.

    If `shifted`, that optimum has an intercept, which is left out of the problem and returned.
    """
    if problem.is_squared:
        return problem, 0.0
    found, tiles = _minimise(problem, allowed, shifted), problem.tiles
    shift = np.asarray(found.shift) / problem.scale
    errors = np.asarray(found.errors)[:, : tiles.y.shape[1]] / problem.scale[:, None]
    y = tiles.y + errors + problem.residuals(errors) - shift[:, None]
    options = problem.options._replace(loss=Squared())
    return problem.derived(tiles.predictions, y, options=options), shift


def _on_columns(
    problem: Problem, allowed: np.ndarray, columns: np.ndarray, gram: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The convex weights of the allowed candidates, which are among `columns`, and their loss."""
    if not problem.is_squared:
        found = _minimise(problem, allowed, False)
        return np.asarray(found.weights), np.asarray(found.loss)
    solution = run(solve_simplex, gram, None, np.take_along_axis(allowed, columns, 1))
    weights = np.zeros(allowed.shape)
    np.put_along_axis(weights, columns, solution.weights, 1)
    return weights, solution.loss / problem.scale**2


def limit_models(problem: Problem) -> Fit:
    """The best convex blend found of at most `max_models` candidates, and the loss by size."""
    asked = min(problem.options.max_models or 1, problem.losses.shape[1])
    most = min(asked, MAX_SEARCHED)
    squares, _ = linearised(problem, None, False)
    problems = np.arange(len(problem.losses))[:, None]
    picks = np.asarray(greedy_path(problem, max(Greedy.rounds, most), most).picks)
    wanted = np.zeros(problem.losses.shape, bool)
    wanted[problems, shortlist(squares)] = wanted[problems, picks] = True
    columns = shortlist(squares, wanted & problem.usable)
    gram, usable = squares.gram(columns), np.isfinite(problem.scores)[problems, columns]
    # Greedy's first distinct picks are a rival at each size, so the result is never worse.
    supports = np.zeros((most, 2, *wanted.shape), bool)
    for i, order in enumerate(map(list, map(dict.fromkeys, picks.tolist()))):
        starts = [np.searchsorted(columns[i], order[:k]).tolist() for k in range(1, most + 1)]
        for k, support in enumerate(search(gram[i], usable[i], starts)):
            supports[k, 0, i, columns[i, support]] = supports[k, 1, i, order[: k + 1]] = True
    found = [_on_columns(problem, allowed, columns, gram) for pair in supports for allowed in pair]
    if asked > most:  # Beyond the search, the largest weights of the unlimited blend are kept.
        unlimited, _ = _on_columns(problem, wanted & problem.usable, columns, gram)
        largest = (-unlimited).argsort(axis=1).argsort(axis=1) < asked
        found.append(_on_columns(problem, largest & (unlimited > 0), columns, gram))
    weights, losses = map(np.stack, zip(*found, strict=True))
    path = np.minimum.accumulate(losses)[1 : 2 * most : 2].T
    return Fit(weights[losses.argmin(axis=0), problems[:, 0]], details={"path": path})


@dataclass(frozen=True)
class Convex:
    """The non-negative weights, summing to 1, with the least loss.

    `details["gap"]` bounds how far the blend's loss is above the optimum. For losses other than
    squared error it is that of the loss smoothed over 1e-4 of the mean error.
    """

    name: ClassVar[str] = "convex"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "max_models", "series", "batches"})

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        if problem.options.max_models:
            return limit_models(problem)
        if not problem.is_squared:
            found = _minimise(problem, None, False)
            return Fit(np.asarray(found.weights), details={"gap": np.asarray(found.gap)})
        if problem.losses.shape[1] <= NARROW:
            solution = run(solve_simplex, problem.whole_gram, None, problem.usable)
        else:
            solution, _ = screen(problem)
        if not solution.converged.all():
            _host.warn(SHORT)
        weights, gap = solution.weights.astype(float), solution.gap / problem.scale**2
        return Fit(weights / weights.sum(axis=1, keepdims=True), details={"gap": gap})
