"""Greedy selection, as in AutoGluon's weighted ensemble."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._host import check_count
from jaxagg.methods.problem import NARROW, Fit, Problem
from jaxagg.mixing import newton
from jaxagg.mixing.greedy import GreedyPath, added_loss, select

GROWTH = 64  # How many columns each pass adds to the set.


def _select(gram: Array, usable: Array, most: Array, rounds: int) -> GreedyPath:
    losses = jnp.where(usable, gram.diagonal(), jnp.inf)
    return select(lambda pick: gram[pick], losses, most, rounds)


def _regret(problem: Problem, picks: np.ndarray) -> np.ndarray:
    """(problems, candidates): the best place, from 0, that each takes in any round."""
    rows = problem.gram_rows(picks)
    added = added_loss(rows.cumsum(axis=1) - rows, problem.losses[:, None])
    leaders = np.argpartition(added, GROWTH, axis=2)[..., :GROWTH]
    order = np.argsort(np.take_along_axis(added, leaders, 2), axis=2, kind="stable")
    leaders = np.take_along_axis(leaders, order, 2)
    regret = np.full(problem.losses.shape, GROWTH)
    np.minimum.at(regret, (np.arange(len(picks))[:, None, None], leaders), np.arange(GROWTH))
    return regret


def greedy_path(problem: Problem, rounds: int, most: int) -> GreedyPath:
    """Selects at most `most` distinct candidates. Losses are in y's units."""
    losses, limit = problem.losses, np.full(len(problem.losses), most)
    if not problem.is_squared:
        return _host.run(newton.select, *problem.objective, problem.scores, limit, rounds=rounds)
    # Select among a few columns, replay all rounds against every column in one pass, and widen
    # the set until no outsider would have been picked.
    problems, size = np.arange(len(losses))[:, None], losses.shape[1]
    ranking, count = losses, NARROW if problem.whole_gram is None else size
    while True:
        columns = np.sort(np.argsort(ranking, axis=1, kind="stable")[:, :count])
        usable = problem.usable[problems, columns]
        path = _host.run(_select, problem.gram(columns), usable, limit, rounds=rounds)
        picks = columns[problems, path.picks]
        if count >= size:
            break
        ranking = _regret(problem, picks)
        ranking[problems, columns] = -1
        if ((ranking <= 0).sum(axis=1) == count).all():
            break
        count += GROWTH
    weights = np.zeros_like(losses)
    weights[problems, columns] = path.weights
    return GreedyPath(weights, picks, path.losses / problem.scale[:, None] ** 2)  # type: ignore[arg-type]


@dataclass(frozen=True)
class Greedy:
    """Forward selection with replacement for `rounds` rounds, keeping the best prefix."""

    name: ClassVar[str] = "greedy"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "max_models", "series", "batches"})
    rounds: int = 25

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 1, 10_000)

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        if not (most := problem.options.max_models):
            return Fit(np.asarray(greedy_path(problem, self.rounds, self.rounds).weights))
        sizes = range(1, min(most, self.rounds, problem.losses.shape[1]) + 1)
        paths = [greedy_path(problem, self.rounds, size) for size in sizes]
        losses = np.stack([path.losses.min(axis=1) for path in paths], axis=1)
        weights = np.stack([path.weights for path in paths])[
            losses.argmin(axis=1), range(len(losses))
        ]
        return Fit(weights, details={"path": np.minimum.accumulate(losses, axis=1)})
