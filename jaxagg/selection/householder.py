"""Scores subsets by projecting the columns themselves, for what X'X cannot resolve.

Distances from a span keep their digits down to rounding, where X'X loses half of them. So nearly
dependent columns are told apart, and a giant effect hides no small one. It needs float64, which
some devices lack, and so runs in NumPy.
"""

from typing import NamedTuple

import numpy as np

from jaxagg.search.moves import Moves, SubsetFit, best_moves
from jaxagg.search.subsets import Node
from jaxagg.selection.design import Normalised, arithmetic_rounding, squared_norms
from jaxagg.selection.scorer import BATCH_ENTRIES

# A difference of squares below this fraction of its terms has lost half of float64's digits.
CANCELLED = 1e-8
SIGNIFICANT_F = 30.0  # Pure noise passes this F statistic about once in a million times.


class _Fits(NamedTuple):
    """Least squares on a batch of subsets, from X_S = Q R."""

    basis: np.ndarray  # (subsets, dimensions, size): Q.
    inverse: np.ndarray  # (subsets, size, size): the inverse of R.
    scores: np.ndarray  # (subsets, size): Q'y.
    residual: np.ndarray  # (subsets, dimensions).

    @property
    def coef(self) -> np.ndarray:
        return np.vecdot(self.inverse, self.scores[:, None, :])


class _Candidates(NamedTuple):
    """What is left of some columns outside the span of each subset of a batch."""

    unit: np.ndarray  # (subsets, candidates, dimensions), 0 for one that cannot enter.
    rounding: np.ndarray  # (subsets, candidates): how far `unit` may be off.
    usable: np.ndarray  # (subsets, candidates).


def _without(vectors: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """The vectors along the last axis, less their parts along unit vectors."""
    return vectors - np.vecdot(vectors, unit)[..., None] * unit


def _norm2(vectors: np.ndarray) -> np.ndarray:
    return np.vecdot(vectors, vectors)


def _pair_rss(candidates: _Candidates, residual: np.ndarray, single_rss: np.ndarray) -> np.ndarray:
    """(subsets, candidates, candidates): the RSS once i and then j > i enter, or infinity.

    Cosines give most of them. Those in which digits cancel are projected one by one.
    """
    unit, rounding, usable = candidates
    cosines = unit @ unit.mT
    cross = np.vecdot(unit, residual[:, None, :])
    sines2 = 1 - cosines**2
    second_cross = cross[:, None, :] - cosines * cross[:, :, None]
    scaled_rss = single_rss[:, :, None] * sines2 - second_cross**2

    allowed = np.triu(usable[:, :, None] & usable[:, None, :], 1)
    cancelled = scaled_rss <= CANCELLED * _norm2(residual)[:, None, None]
    rss = np.full(cosines.shape, np.inf)
    np.divide(scaled_rss, sines2, out=rss, where=allowed & ~cancelled)

    doubtful = np.flatnonzero(allowed & cancelled)
    step = max(BATCH_ENTRIES // unit.shape[-1], 1)
    for start in range(0, len(doubtful), step):
        subset, i, j = np.unravel_index(doubtful[start : start + step], rss.shape)
        first = unit[subset, i]
        second = _without(unit[subset, j], first)
        sines = np.sqrt(_norm2(second))
        independent = sines > np.hypot(rounding[subset, i], rounding[subset, j])
        second /= np.where(independent, sines, 1)[:, None]
        left = _without(_without(residual[subset], first), second)
        rss[subset, i, j] = np.where(independent, _norm2(left), np.inf)
    return rss


def _tail_rss(candidates: _Candidates, residual: np.ndarray) -> np.ndarray:
    """(subsets, candidates): a lower bound on the RSS with all of the usable ones from j on.

    Householder QR gives a dependent column an arbitrary direction, which only lowers the bound.
    """
    subsets, count, dimensions = candidates.unit.shape
    lengths = candidates.usable.sum(axis=1, keepdims=True) - np.arange(count)
    backwards = np.maximum(lengths[:, :dimensions] - 1, 0)
    columns = candidates.unit[np.arange(subsets)[:, None], backwards]
    stacked = np.concatenate([columns, residual[:, None, :]], axis=1)
    reflected, _ = np.linalg.qr(stacked.mT, mode="raw")
    # Its last column holds the residual's coordinates, and then the length of what remains.
    coordinates = reflected[:, -1, : stacked.shape[1]]
    remaining = np.zeros((subsets, count + 1))
    remaining[:, : coordinates.shape[1]] = np.cumsum(coordinates[:, ::-1] ** 2, axis=1)[:, ::-1]
    return np.where(lengths > 0, np.take_along_axis(remaining, lengths.clip(0), axis=1), np.inf)


def _rotate(columns: np.ndarray, responses: np.ndarray) -> tuple[np.ndarray, ...]:
    """R, Q'Y and the RSS of Y outside Q, for X = Q R. Rows go by blocks, so Q is never held."""
    rows, width = columns.shape
    block = max(BATCH_ENTRIES // width, 8 * width)
    triangle = columns[:0]
    scores = responses[:0]
    outside_rss = np.zeros(responses.shape[1])
    for start in range(0, rows, block):
        basis, triangle = np.linalg.qr(np.vstack([triangle, columns[start : start + block]]))
        targets = np.vstack([scores, responses[start : start + block]])
        scores = basis.T @ targets
        outside_rss += squared_norms(targets - basis @ scores)
    return triangle, scores, outside_rss


class HouseholderScorer:
    """A `Scorer` in float64. Tall input is first rotated into as many dimensions as columns."""

    def __init__(self, columns: Normalised, responses: Normalised) -> None:
        self.rows = len(columns.unit)
        self.shape = (len(responses.norms), len(columns.norms))
        self.resolution = arithmetic_rounding(self.rows) ** 2
        self.rounding = columns.rounding
        self.response_rounding = responses.rounding
        self.filled = columns.filled
        self.columns = columns.unit.T  # (columns, dimensions).
        self.responses = responses.unit.T  # (responses, dimensions).
        self.unreachable = np.zeros(self.shape[0])  # The RSS in the dimensions that are left out.
        if self.rows > self.shape[1]:
            triangle, scores, self.unreachable = _rotate(columns.unit, responses.unit)
            self.columns = np.ascontiguousarray(triangle.T)
            self.responses = scores.T
        self.unreachable[~responses.filled] = 1

    def is_lost_in_rounding(self) -> np.ndarray:
        """(responses,): whether y clearly follows differences of columns that count as rounding."""
        spare = self.rows - self.shape[1] - 1
        if spare < 1:
            return np.zeros(self.shape[0], bool)
        scaled = self.columns[self.filled] / self.rounding[self.filled, None]
        _, singular_values, directions = np.linalg.svd(scaled, full_matrices=False)
        lost = directions[singular_values <= 1]
        lost_variance = _norm2(self.responses @ lost.T) / max(len(lost), 1)
        noise_variance = self.unreachable / spare + self.response_rounding**2
        return lost_variance > SIGNIFICANT_F * noise_variance

    def _fit(self, response: np.ndarray, members: np.ndarray) -> _Fits:
        basis, triangle = np.linalg.qr(self.columns[members].mT)
        target = self.responses[response, None, :]
        scores = target @ basis
        residual = target - scores @ basis.mT
        return _Fits(basis, np.linalg.inv(triangle), scores[:, 0], residual[:, 0])

    def _rss(self, response: np.ndarray, fits: _Fits) -> np.ndarray:
        """The RSS, or 0 where it is only rounding, which must not pay for more columns."""
        rss = _norm2(fits.residual) + self.unreachable[response]
        rounding2 = self.response_rounding[response] ** 2 + self.resolution * _norm2(fits.coef)
        return np.where(rss > rounding2, rss, 0)

    def _inherited_rounding(
        self, members: np.ndarray, fits: _Fits, coordinates: np.ndarray
    ) -> np.ndarray:
        """The squared rounding in the projections of columns with these coordinates in Q."""
        slopes = coordinates @ fits.inverse.mT
        return _norm2(slopes * self.rounding[members][:, None, :])

    def _candidates(
        self, members: np.ndarray, fits: _Fits, columns: np.ndarray, free: np.ndarray
    ) -> _Candidates:
        left = self.columns[columns]
        coordinates = left @ fits.basis
        left -= coordinates @ fits.basis.mT
        norms = np.sqrt(_norm2(left))
        inherited = self._inherited_rounding(members, fits, coordinates)
        rounding = np.sqrt(self.rounding[columns] ** 2 + inherited)
        usable = free & (norms > rounding)
        scales = np.divide(1, norms, out=np.zeros_like(norms), where=usable)
        left *= scales[..., None]
        return _Candidates(left, rounding * scales, usable)

    def _enlarged_rss(
        self, response: np.ndarray, members: np.ndarray, added: np.ndarray, rss: np.ndarray
    ) -> np.ndarray:
        """The whole RSS of enlarged subsets. Those that may fit perfectly are fitted anew."""
        rss = rss + self.unreachable[response]
        tiny = rss < CANCELLED
        if tiny.any():
            fits = self._fit(response[tiny], np.hstack([members, added])[tiny])
            rss[tiny] = self._rss(response[tiny], fits)
        return rss

    def examine(self, response: np.ndarray, members: np.ndarray, free: np.ndarray) -> Node:
        """Works on only as many columns as are free in some node."""
        nodes = np.arange(len(response))
        each = nodes[:, None]
        width = max(free.sum(axis=1).max(), 1)
        order = np.argsort(~free, axis=1, kind="stable")
        columns = order[:, :width]
        fits = self._fit(response, members)
        candidates = self._candidates(members, fits, columns, free[each, columns])

        single_rss = _norm2(_without(fits.residual[:, None, :], candidates.unit))
        ranking = np.argsort(np.where(candidates.usable, single_rss, np.inf), axis=1)
        order[:, :width] = columns[each, ranking]
        candidates = _Candidates._make(field[each, ranking] for field in candidates)
        single_rss = single_rss[each, ranking]
        single = order[:, :1]
        best_single_rss = np.where(candidates.usable[:, 0], single_rss[:, 0], np.inf)

        pair_rss = _pair_rss(candidates, fits.residual, single_rss).reshape(len(nodes), -1)
        best = pair_rss.argmin(axis=1)
        pair = order[each, np.column_stack(np.divmod(best, width))]

        bounds = np.full(free.shape, np.inf)
        bounds[:, :width] = _tail_rss(candidates, fits.residual) + self.unreachable[response, None]
        return Node(
            order=order,
            bounds=bounds,
            single=single,
            single_rss=self._enlarged_rss(response, members, single, best_single_rss),
            pair=pair,
            pair_rss=self._enlarged_rss(response, members, pair, pair_rss[nodes, best]),
        )

    def moves(self, response: int, members: list[int]) -> Moves:
        """Takes one pass over the columns."""
        responses = np.array([response])
        subset = np.array([members], int)
        fits = self._fit(responses, subset)
        basis = fits.basis[0]
        residual = fits.residual[0]
        products = np.vstack([basis.T, residual]) @ self.columns.T
        coordinates = products[:-1]
        cross = products[-1]
        norm2 = self.filled - squared_norms(coordinates)

        close = np.flatnonzero(norm2 < CANCELLED)
        left = self.columns[close] - coordinates[:, close].T @ basis.T
        norm2[close] = _norm2(left)
        cross[close] = left @ residual

        # A spare slot keeps the arrays of an empty subset from being empty.
        own_directions = np.zeros((len(members) + 1, len(members)))
        own_directions[:-1] = fits.inverse[0] / np.sqrt(_norm2(fits.inverse[0]))[:, None]
        outside = self.filled.copy()
        outside[members] = False
        inherited = self._inherited_rounding(subset, fits, coordinates.T[None])[0]
        fit = SubsetFit(
            rss=self._rss(responses, fits)[0],
            cross=cross,
            norm2=norm2,
            tolerance=self.rounding**2 + inherited,
            outside=outside,
            present=np.arange(len(members) + 1) < len(members),
            own_response=own_directions @ fits.scores[0],
            own_columns=own_directions @ coordinates,
        )
        return best_moves(fit)

    def coefficients(self, response: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Solves R coef = Q'y. Multiplying by the inverse would not leave a small residual."""
        basis, triangle = np.linalg.qr(self.columns[members].mT)
        scores = basis.mT @ self.responses[response, :, None]
        return np.linalg.solve(triangle, scores)[..., 0]
