"""Fits candidates on half the rows, weighs them by ARM on the other half, and refits them on all.

The rows are dealt into quarters, whose moments serve six splits into halves.
"""

from collections.abc import Hashable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg._arrays import Tensor
from jaxagg.additive.design import Design, add_moments
from jaxagg.mixing.additive import AGGREGATES, Family, Fits, Moments, list_families
from jaxagg.mixing.additive.series import Nested
from jaxagg.mixing.arm import Noise, Stages, mix_columns, variance_floor
from jaxagg.mixing.densities import Gaussian
from jaxagg.sources.revisits import Held

# The quarters that fit, and then those that are held out. The halves swap roles in turn.
SPLITS = [(0, 1, 2, 3), (3, 2, 1, 0), (0, 2, 3, 1), (1, 3, 0, 2), (0, 3, 1, 2), (2, 1, 3, 0)]
SHORTLIST = 32  # Candidates of each basis that ARM weighs row by row.
MEAN_POWER = 0.75  # The share of the held-out rows that ARM's posterior has seen, on average.
REACH = 12.0  # How far a contender's log posterior may trail the best.
SPARE_TERMS = 16
NEGLIGIBLE = 1e-4  # A candidate with less weight is not refitted.
LEAST_PADDED = 2048  # Held-out rows. Smaller problems share one compilation.
UNIT: Tensor = np.float32(1)  # y's variance, in the errors' dtype.


class Estimate(NamedTuple):
    """A mixture of candidates."""

    coefficients: np.ndarray  # (bases, columns of the design)
    lengths: np.ndarray  # (features,)
    shares: np.ndarray  # (aggregates,)


class _Candidate(NamedTuple):
    family: Family
    member: int
    coefficients: np.ndarray  # Of the family's columns, from the half that fits.
    size: float  # Its effective number of columns.
    log_posterior: float  # Roughly, and up to a constant.


class _Entry(NamedTuple):
    """What one basis brings to a round of splits."""

    design: Design
    whole: Moments
    shortlists: list[list[_Candidate]]  # For each split.
    refits: dict[Hashable, Fits]

    def refit(self, family: Family) -> Fits:
        """The family fitted on all the rows. Splits often choose the same one."""
        key = (family.estimator, family.columns.tobytes())
        if key not in self.refits:
            self.refits[key] = family.estimator(self.whole.of_columns(family.columns))
        return self.refits[key]


def _shortlist(design: Design, quarters: Sequence[Moments], longest: int) -> list[_Candidate]:
    """The candidates that could earn weight, from the best.

    They are fitted on the first two quarters. The others' moments give their errors at no cost.
    """
    fitting = add_moments(*quarters[:2])
    held_out = add_moments(*quarters[2:])
    candidates = []
    for family in list_families(fitting, len(design.features), int(fitting.rows), longest):
        coefficients, kept = family.estimator(fitting.of_columns(family.columns))
        mean_squares = held_out.of_columns(family.columns).mean_squares(coefficients)
        log_posterior = family.log_prior - MEAN_POWER * held_out.rows / 2 * np.log(mean_squares)
        members = enumerate(zip(coefficients, kept.sum(axis=1), log_posterior, strict=True))
        candidates += [_Candidate(family, member, *fields) for member, fields in members]
    return sorted(candidates, key=lambda candidate: -candidate.log_posterior)[:SHORTLIST]


def _enter(
    designs: Sequence[Design], y: np.ndarray, quarters: Sequence[np.ndarray], splits: int
) -> list[_Entry]:
    """Each basis's shortlists.

    The first split scouts for the others, which pass over a basis that was out of reach of the
    best, and over series that are much longer than any within reach.
    """
    entries = []
    best = -np.inf
    for design in reversed(designs):  # By default the last is the likeliest to lead.
        moments = [design.moments(rows, y) for rows in quarters]
        scouted = _shortlist(design, moments, longest=design.columns)
        best = max(best, scouted[0].log_posterior)
        sizes = [one.size for one in scouted if one.log_posterior > best - REACH]
        shortlists = [scouted] + [[]] * (splits - 1)
        if sizes:
            longest = int(2 * max(sizes)) + SPARE_TERMS
            orders = ([moments[quarter] for quarter in split] for split in SPLITS[1:splits])
            shortlists[1:] = [_shortlist(design, order, longest) for order in orders]
        entries.append(_Entry(design, reduce(add_moments, moments), shortlists, refits={}))
    return entries[::-1]


def _arm(errors: Tensor, rows: int, log_prior: np.ndarray) -> Tensor:
    """ARM's weights, from the first `rows` of (padded rows, candidates) errors.

    The rows that estimate the variances also go into the posterior from which the average starts.
    """
    split = rows // 2
    variances = np.mean(errors[:split] ** 2, axis=0, dtype=float) + variance_floor(UNIT)
    start = log_prior - split / 2 * np.log(variances)
    start = (start - start.max()).astype(UNIT.dtype)
    order = np.arange(len(errors))
    stages = Stages(order[None], np.array([split]), rows, np.full(len(errors), UNIT))
    return mix_columns(Held(errors), stages, start, Noise((Gaussian(),), None, UNIT))


def _weigh(entries: Sequence[_Entry], split: int, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(bases, SHORTLIST): the weights of one split's candidates, from its held-out rows."""
    padded = _host.bucket(max(len(y) // 2 + 1, LEAST_PADDED))
    errors = np.zeros((padded, len(entries), SHORTLIST), UNIT.dtype)
    log_prior = np.full((len(entries), SHORTLIST), -np.inf)
    for basis, entry in enumerate(entries):
        if not entry.shortlists[split]:
            continue
        coefficients = np.zeros((entry.design.columns, SHORTLIST))
        for place, candidate in enumerate(entry.shortlists[split]):
            coefficients[candidate.family.columns, place] = candidate.coefficients
            log_prior[basis, place] = candidate.family.log_prior[candidate.member]
        errors[: len(rows), basis] = entry.design.predict(rows, coefficients) - y[rows, None]
    weights = _arm(errors.reshape(padded, -1), len(rows), log_prior.ravel())
    return weights.reshape(log_prior.shape).astype(float)


def _lengths(entries: Sequence[_Entry], split: int) -> np.ndarray:
    """(features,): the mean number of terms, over the posterior of the truncated series alone."""
    design = entries[0].design
    series = [
        candidate
        for entry in entries
        for candidate in entry.shortlists[split]
        if isinstance(candidate.family.estimator, Nested)
    ]
    log_posteriors = np.array([candidate.log_posterior for candidate in series])
    chances = np.exp(log_posteriors - np.logaddexp.reduce(log_posteriors))
    used = np.zeros(design.columns)
    for candidate, chance in zip(series, chances, strict=True):
        used[candidate.family.columns[: int(candidate.size)]] += chance
    return used[1:].reshape(len(design.features), -1).sum(axis=1)


def _refit(entries: Sequence[_Entry], split: int, weights: np.ndarray) -> Estimate:
    """The mixture of the same candidates, fitted on all the rows (Remark 3)."""
    weights = np.where(weights > NEGLIGIBLE, weights, 0)
    weights /= weights.sum()
    coefficients = np.zeros((len(entries), entries[0].design.columns))
    shares = np.zeros(len(AGGREGATES))
    for basis, place in np.argwhere(weights):
        family, member, *_ = entries[basis].shortlists[split][place]
        refitted = entries[basis].refit(family).coefficients[member]
        coefficients[basis, family.columns] += weights[basis, place] * refitted
        shares[AGGREGATES.index(family.aggregate)] += weights[basis, place]
    return Estimate(coefficients, _lengths(entries, split), shares)


def fit_splits(
    designs: Sequence[Design], y: np.ndarray, count: int, seed: int
) -> Iterator[Estimate]:
    """An estimate from each of `count` random splits, for a y of mean 0 and variance at most 1."""
    for deal, done in enumerate(range(0, count, len(SPLITS))):
        quarters = np.array_split(np.random.default_rng([seed, deal]).permutation(len(y)), 4)
        splits = min(count - done, len(SPLITS))
        entries = _enter(designs, y, quarters, splits)
        for split in range(splits):
            held_out = np.concatenate([quarters[quarter] for quarter in SPLITS[split][2:]])
            yield _refit(entries, split, _weigh(entries, split, y, held_out))
