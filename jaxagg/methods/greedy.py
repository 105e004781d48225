"""Greedy selection, as in AutoGluon's weighted ensemble."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._host import check_count
from jaxagg.methods.problem import NARROW, Fit, Problem
from jaxagg.mixing.greedy import GreedyPath, added_loss, select

GROWTH = 64  # How many columns each pass adds to the set.


def _select(gram: Array, usable: Array, rounds: int) -> GreedyPath:
    return select(lambda pick: gram[pick], jnp.where(usable, gram.diagonal(), jnp.inf), rounds)


@dataclass(frozen=True)
class Greedy:
    """Forward selection with replacement for `rounds` rounds, keeping the best prefix."""

    name: ClassVar[str] = "greedy"
    rounds: int = 25

    def __post_init__(self) -> None:
        check_count("rounds", self.rounds, 1, 10_000)

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        if problem.whole_gram is not None:
            return Fit(
                _host.run(_select, problem.whole_gram, problem.usable, rounds=self.rounds)[0]
            )
        # Select among a few columns, replay all rounds against every column in one pass, and
        # widen the set until no outsider would have been picked.
        losses = problem.losses
        problems = np.arange(len(losses))[:, None]
        columns = np.sort(np.argsort(losses, axis=1, kind="stable")[:, :NARROW])
        while True:
            usable = problem.usable[problems, columns]
            path = _host.run(_select, problem.gram(columns), usable, rounds=self.rounds)
            regret = self._regret(problem, columns[problems, path.picks])
            regret[problems, columns] = -1
            if ((regret <= 0).sum(axis=1) == columns.shape[1]).all():
                break
            size = min(columns.shape[1] + GROWTH, losses.shape[1])
            columns = np.sort(np.argsort(regret, axis=1, kind="stable")[:, :size])
        weights = np.zeros_like(losses)
        weights[problems, columns] = path.weights
        return Fit(weights)

    def _regret(self, problem: Problem, picks: np.ndarray) -> np.ndarray:
        """(problems, candidates): the best place, from 0, that each takes in any round."""
        rows = problem.gram_rows(picks)
        added = added_loss(rows.cumsum(axis=1) - rows, problem.losses[:, None])
        leaders = np.argpartition(added, GROWTH, axis=2)[..., :GROWTH]
        order = np.argsort(np.take_along_axis(added, leaders, 2), axis=2, kind="stable")
        leaders = np.take_along_axis(leaders, order, 2)
        regret = np.full(problem.losses.shape, GROWTH)
        np.minimum.at(regret, (np.arange(len(picks))[:, None, None], leaders), np.arange(GROWTH))
        return regret
