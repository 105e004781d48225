"""Features rounded to knots, so that every basis is a small table and a design is a look-up."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

from jaxagg.mixing import additive
from jaxagg.mixing.additive import Moments, basis_functions, smoothest_functions

BASES = (*additive.BASES, "smooth")
MOST_KNOTS = 2048
KNOTS_PER_TERM = 64
BLOCK = 2048  # Rows of a design that exist at a time.


class Feature(NamedTuple):
    """A feature, rounded to some of its own values."""

    values: np.ndarray  # (knots,), increasing.
    ranks: np.ndarray  # (knots,): the middle of the ranks that each value takes in (0, 1).
    nearest: np.ndarray  # (rows,): each row's knot.

    def table(self, basis: str, terms: int) -> np.ndarray:
        """(knots, terms): the basis functions at each knot."""
        if basis != "smooth":
            return basis_functions(self.ranks, basis, terms)
        shares = np.bincount(self.nearest) / len(self.nearest)
        return smoothest_functions(_unit_range(self.values), shares, terms)


def _unit_range(values: np.ndarray) -> np.ndarray:
    return (values - values[0]) / (np.ptp(values) or 1)


def round_to_knots(column: np.ndarray, terms: int) -> Feature:
    """Every distinct value is a knot, or else enough that both ranks and values round finely."""
    column = column.astype(float)
    values, position, counts = np.unique(column, return_inverse=True, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(column)
    most = min(KNOTS_PER_TERM * terms, MOST_KNOTS)
    if len(values) <= most:
        return Feature(values, ranks, position)
    scale = ranks + _unit_range(values)
    kept = np.unique(scale.searchsorted(np.linspace(scale[0], scale[-1], most)))
    nearest = np.interp(scale, scale[kept], np.arange(len(kept))).round().astype(int)
    return Feature(values[kept], ranks[kept], nearest[position])


def _blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    return (rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK))


def add_moments(first: Moments, second: Moments) -> Moments:
    """The moments of two sets of rows together."""
    return jax.tree.map(np.add, first, second)


class Design:
    """The constant, then each feature's terms in one basis."""

    def __init__(self, features: Sequence[Feature], basis: str, terms: int) -> None:
        self.features = features
        tables = [feature.table(basis, terms) for feature in features]
        self.table = np.ascontiguousarray(np.concatenate(tables))
        self.starts = np.cumsum([0, *(len(feature.values) for feature in features[:-1])])
        self.columns = 1 + len(features) * terms

    def moments(self, rows: np.ndarray, y: np.ndarray) -> Moments:
        """Of these rows of the design and of y."""
        gram = np.zeros((self.columns, self.columns))
        margins = np.zeros((2, self.columns))  # Products with the constant and with y.
        for block in _blocks(rows):
            knots = np.column_stack([feature.nearest[block] for feature in self.features])
            terms = self.table.take(self.starts + knots, axis=0).reshape(len(block), -1)
            outer = np.stack([np.ones(len(block)), y[block]])
            gram[1:, 1:] += terms.T @ terms
            margins[:, 1:] += outer @ terms
            margins[:, 0] += outer.sum(axis=1)
        gram[0] = margins[0]
        gram[:, 0] = margins[0]
        return Moments(gram, margins[1], y[rows] @ y[rows])

    def curves(self, coefficients: np.ndarray) -> Iterator[np.ndarray]:
        """Each feature's (knots, ...) component, given (columns, ...) coefficients."""
        tables = np.split(self.table, self.starts[1:])
        return map(np.matmul, tables, np.split(coefficients[1:], len(tables)))

    def predict(self, rows: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """(rows, candidates), given (columns, candidates) coefficients."""
        predictions = np.tile(coefficients[0], (len(rows), 1))
        for curves, feature in zip(self.curves(coefficients), self.features, strict=True):
            predictions += curves[feature.nearest[rows]]
        return predictions
