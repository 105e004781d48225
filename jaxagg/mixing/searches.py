"""Solvers for losses that are no function of the errors' sizes alone: log loss, and scores."""

from dataclasses import dataclass

from jaxagg._arrays import Tensor, map_at_once, map_items, namespace, put
from jaxagg.losses import Score
from jaxagg.mixing.greedy import GreedyPath, select
from jaxagg.mixing.mixture import solve_mixture
from jaxagg.mixing.simplex import Solution
from jaxagg.sources.base import Source, usable
from jaxagg.sources.chances import Chances
from jaxagg.sources.rows import Rows, Target


@dataclass(frozen=True)
class LikelihoodSolver:
    """A `Solver` for the log loss of a linear pool."""

    source: Chances

    def convex(self, allowed: Tensor) -> Solution:
        """The optimum on the simplex of the `allowed` candidates."""
        return solve_mixture(self.source.likelihoods.among(allowed))

    def convex_on_each(self, columns: Tensor, masks: Tensor) -> Solution:
        """The optimum for each of some (subsets, k) masks of the same k columns."""
        nothing = namespace(masks).zeros_like(usable(self.source))
        return map_items(lambda mask: self.convex(put(nothing, columns, mask)), masks)

    def greedy(self, most: Tensor, rounds: int) -> GreedyPath:
        """Greedy selection of at most `most` distinct candidates."""
        likelihoods = self.source.likelihoods
        zeros = 0 * likelihoods.weight

        def add(total: Tensor, pick: Tensor) -> Tensor:
            return total + likelihoods.column(pick)

        return select(likelihoods.log_losses_with, add, zeros, likelihoods.usable, most, rounds)

    def least_squares(self) -> Source:
        """The quadratic model at the optimum q: the mean of (likelihood / q - 2)^2."""
        likelihoods = self.source.likelihoods
        mixed = likelihoods.mixed(self.convex(likelihoods.usable).weights)
        y, weight, _, _ = self.source.target
        doubled = namespace(y).where(y > 0, 2 * mixed, 1 - 2 * mixed)
        return self.source.retarget(Target.of(doubled, weight, 1 / mixed))


def select_by_score(source: Rows, score: Score, most: Tensor, rounds: int) -> GreedyPath:
    """Greedy selection, which scores the blend with each candidate in every round."""
    everyone = namespace(source.target).arange(len(source.mean_squares))

    def trial_losses(total: Tensor, count: Tensor) -> Tensor:
        def loss_with(candidate: Tensor) -> Tensor:
            blend = (total + source.column(candidate)) / count
            return score.value(source.outcomes, blend, source.target.weight)

        return map_at_once(loss_with, everyone)

    def add(total: Tensor, pick: Tensor) -> Tensor:
        return total + source.column(pick)

    return select(trial_losses, add, 0 * source.column(everyone[0]), usable(source), most, rounds)
