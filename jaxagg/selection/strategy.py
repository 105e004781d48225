"""Estimates the noise, and chooses among the ways to search."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg.selection import exact, noise, orthogonal
from jaxagg.selection.design import Normalised, arithmetic_rounding, squared_norms
from jaxagg.selection.gram import GramScorer
from jaxagg.selection.heuristic import Walk
from jaxagg.selection.householder import HouseholderScorer
from jaxagg.selection.records import Records
from jaxagg.selection.scorer import Scorer

REPORTED_SIZES = 8  # By default, or more if the chosen subset is larger.
MAX_EXACT_COLUMNS = 512


class Problem(NamedTuple):
    """To minimise RSS + factor * variance * size, for each response."""

    columns: Normalised
    responses: Normalised
    freedom: int  # The rows, less one for an intercept.
    factor: float
    variance: np.ndarray | None  # Of the noise in the normalised responses, if it is known.
    max_size: int | None
    budget: int

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns.norms)

    @property
    def largest_size(self) -> int:
        """The most columns that a subset may have."""
        if self.max_size is None:
            return min(self.width, self.freedom)
        return min(self.width, self.freedom, self.max_size)

    @property
    def reported_size(self) -> int:
        """The size up to which the best subsets are wanted, whichever is chosen."""
        if self.max_size is None:
            return min(REPORTED_SIZES, self.largest_size)
        return self.largest_size

    def price(self, variance: np.ndarray, resolution: float) -> np.ndarray:
        """(responses,): the cost of a column, which rounding must never be able to pay."""
        rounding = np.maximum(self.responses.rounding**2, resolution)
        return np.maximum(self.factor * variance, rounding)


class Outcome(NamedTuple):
    """The records, and for each response what became of its search."""

    records: Records
    variance: np.ndarray
    size: np.ndarray
    coef: np.ndarray  # (responses, columns).
    proved: np.ndarray


def _path_variances(
    problem: Problem, paths: list[Iterator[np.ndarray]], resolution: float
) -> np.ndarray:
    return np.array(
        [noise.path_variance(path, problem.freedom, problem.width, resolution) for path in paths]
    )


def _variance(problem: Problem, scorer: Scorer, walks: list[Walk]) -> np.ndarray:
    """The noise's variance if it is known, and else what walks of any size find."""
    if problem.variance is not None:
        return problem.variance
    if problem.max_size is not None:
        unlimited = Records(len(walks), min(problem.width, problem.freedom))
        walks = [Walk(scorer, unlimited, walk.response) for walk in walks]
    return _path_variances(problem, [walk.path() for walk in walks], scorer.resolution)


def _coefficients(scorer: Scorer, records: Records, sizes: np.ndarray) -> np.ndarray:
    """(responses, columns): least squares on the record of each response's size."""
    coef = np.zeros(scorer.shape)
    for size in np.unique(sizes[sizes > 0]):
        response = np.flatnonzero(sizes == size)
        members = records.members(size)[response]
        coef[response[:, None], members] = scorer.coefficients(response, members)
    return coef


def _is_within_reach(problem: Problem) -> bool:
    """Whether branch and bound has a chance of finishing."""
    if problem.width > MAX_EXACT_COLUMNS:
        return False
    if problem.width < 2 * problem.freedom:
        return True
    # Bounds say nothing while the free columns span every row, so all nodes must be visited.
    nodes = math.comb(problem.width, max(problem.reported_size - 2, 0))
    return nodes * exact.node_cost(problem.width) <= problem.budget


def _prove(problem: Problem, scorer: Scorer, records: Records, price: np.ndarray) -> np.ndarray:
    """Proves the optimum, and every size up to it or to the reported one. Returns where it did."""
    reported = np.full(len(price), problem.reported_size)
    proved = exact.prove(scorer, records, price, reported, problem.budget)
    sizes = records.best_sizes(price)
    has_gap = proved & (sizes > reported)
    if has_gap.any():
        # No column is worth the whole of |y|^2, so a price of 1 leaves a response out.
        gap_price = np.where(has_gap, price, 1)
        gap_sizes = np.where(has_gap, sizes, 0)
        proved &= exact.prove(scorer, records, gap_price, gap_sizes, problem.budget)
    return proved


def _search(problem: Problem, scorer: Scorer) -> Outcome:
    """Branch and bound where it can finish, and a walk where it does not."""
    responses = scorer.shape[0]
    records = Records(responses, problem.largest_size)
    walks = [Walk(scorer, records, response) for response in range(responses)]
    variance = _variance(problem, scorer, walks)
    price = problem.price(variance, scorer.resolution)
    proved = np.zeros(responses, bool)
    if _is_within_reach(problem):
        proved = _prove(problem, scorer, records, price)
    for response in np.flatnonzero(~proved):
        walks[response].minimise(price[response], problem.reported_size)
    sizes = records.best_sizes(price)
    return Outcome(records, variance, sizes, _coefficients(scorer, records, sizes), proved)


def _prefixes(rss: np.ndarray) -> Iterator[np.ndarray]:
    for size in range(1, len(rss)):
        yield rss[: size + 1]


def _search_orthogonal(problem: Problem, scorer: Scorer) -> Outcome:
    """Ranks the coefficients, which proves every size at once."""
    order, rss = orthogonal.rank_columns(problem.columns, problem.responses.unit)
    resolution = arithmetic_rounding(len(problem.columns.unit)) ** 2
    variance = problem.variance
    if variance is None:
        variance = _path_variances(problem, [_prefixes(row) for row in rss], resolution)
    records = Records.nested(order[:, : problem.largest_size], rss)
    sizes = records.best_sizes(problem.price(variance, resolution))
    coef = _coefficients(scorer, records, sizes)
    return Outcome(records, variance, sizes, coef, np.ones(len(sizes), bool))


def _search_by_householder(problem: Problem) -> Outcome:
    scorer = HouseholderScorer(problem.columns, problem.responses)
    outcome = _search(problem, scorer)
    is_lost = scorer.is_lost_in_rounding()
    if is_lost.any():
        _host.warn(
            "y follows differences between columns of X that are as small as their rounding, so "
            "they cannot be used and exact is False. Compute the columns in float64, and centre "
            "a variable before taking its powers."
        )
    return outcome._replace(proved=outcome.proved & ~is_lost)


def _is_resolved(problem: Problem, scorer: GramScorer, outcome: Outcome) -> bool:
    """Whether X'X could see each response's noise, or there is none to see."""
    used = outcome.coef.any(axis=0)
    fitted = problem.columns.unit[:, used] @ outcome.coef[:, used].T
    rss = squared_norms(problem.responses.unit - fitted)
    growth = 1 + squared_norms(outcome.coef.T)
    stake = np.maximum(problem.factor * outcome.variance, rss / problem.freedom)
    sees_noise = stake > scorer.resolution * growth
    is_perfect = rss <= problem.responses.rounding**2 * growth
    return bool((sees_noise | is_perfect).all())


def search(problem: Problem) -> Outcome:
    """Searches in the fastest way that rounding allows."""
    columns = problem.columns.unit
    responses = problem.responses.unit
    if problem.variance is None:
        variance = noise.full_fit_variance(columns, responses, problem.freedom)
        problem = problem._replace(variance=variance)
    gram = GramScorer(columns, responses)
    if problem.width <= problem.freedom and orthogonal.is_orthogonal(problem.columns):
        return _search_orthogonal(problem, gram)
    if _is_within_reach(problem):
        if gram.can_prove():
            return _search(problem, gram)
        return _search_by_householder(problem)
    outcome = _search(problem, gram)
    if _is_resolved(problem, gram, outcome):
        return outcome
    return _search_by_householder(problem)
