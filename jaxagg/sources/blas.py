"""Gram matrices of host rows on a CPU, where BLAS has a symmetric product that XLA lacks."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import take_columns
from jaxagg._host import threaded
from jaxagg.sources.grams import together
from jaxagg.sources.matrix import ErrorTerms

GLANCED_ROWS = 32
NEAR_BEST = 4.0  # A reference may have this many times the least mean square.
RUN_ENTRIES = 2**18  # A run of one fold's rows stays in the cache,
LEAST_RUN = 1024  # unless it would be too short to outweigh its bookkeeping.
WIDE = 512  # Beyond so many candidates, BLAS is left to divide the work itself.


def total(parts: Iterator[np.ndarray]) -> np.ndarray:
    """Their sum, in float64."""
    found = next(parts).astype(np.float64)
    for part in parts:
        found += part
    return found


class FoldedRows(NamedTuple):
    """Predictions, and all else that their folds' Gram matrices need."""

    values: np.ndarray
    terms: ErrorTerms
    extra: np.ndarray  # (rows, extras)
    fold: np.ndarray
    folds: int
    dtype: np.dtype
    columns: np.ndarray | slice = slice(None)  # Of the values, that the terms are for.

    @property
    def size(self) -> int:
        """How many candidates there are."""
        return len(self.terms.usable)

    def _filled(self, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
        values = values.astype(self.dtype, copy=False)
        if self.terms.gap_errors is None:
            return values
        filling = (self.terms.y[rows] + self.terms.gap_errors[rows]).astype(self.dtype)
        return np.where(np.isnan(values), filling[:, None], values)

    @property
    def _run_length(self) -> int:
        return max(RUN_ENTRIES // self.size, LEAST_RUN)

    def _runs(self, span: slice) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each fold, the positions of its rows in the span that count, and their predictions."""
        fold = np.where(self.terms.factor[span] > 0, self.fold[span], self.folds).astype(np.uint8)
        order = np.argsort(fold, stable=True)
        ends = np.searchsorted(fold[order], np.arange(self.folds + 1, dtype=np.uint8))
        values = take_columns(self.values[span], self.columns)
        is_sorted = bool((fold[1:] >= fold[:-1]).all())
        if not is_sorted and abs(values.strides[0]) < abs(values.strides[1]):
            values = values.T.take(order, axis=1).T
            is_sorted = True
        for number in np.flatnonzero(np.diff(ends)).tolist():
            run = slice(ends[number], ends[number + 1])
            rows = span.start + order[run]
            taken = values[run] if is_sorted else values.take(order[run], axis=0)
            yield number, rows, self._filled(taken, rows)

    def _over_spans(self, task: Callable[[slice], np.ndarray]) -> np.ndarray:
        size = self.size
        # A span's result is never larger than half its rows.
        height = max(self._run_length * min(self.folds + 1, 8), 2 * self.folds * size)
        spans = [slice(k, k + height) for k in range(0, len(self.values), height)]
        parts = map(task, spans) if size > WIDE else threaded(task, spans, "pass over the rows")
        return total(parts)

    def _squares(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        errors = (values - self.terms.y[rows, None]) * self.terms.factor[rows, None]
        return np.einsum("ij,ij->j", errors, errors)

    def _best(self, squares: np.ndarray) -> int:
        return int(np.where(self.terms.usable & ~np.isnan(squares), squares, np.inf).argmin())

    def _span_squares(self, span: slice) -> np.ndarray:
        squares = (self._squares(rows, values) for _, rows, values in self._runs(span))
        return sum(squares, np.zeros(self.size))

    def _span_products(self, reference: int, span: slice) -> np.ndarray:
        """Of the reference's errors, the others' differences from them, and the extra columns."""
        size = self.size
        features = size + self.extra.shape[1]
        products = np.zeros((self.folds, features, features), self.dtype)
        for fold, rows, values in self._runs(span):
            factor = self.terms.factor.take(rows)
            base = values[:, reference].copy()
            apart = np.empty_like(values, shape=(len(rows), features))
            np.subtract(values, base[:, None], out=apart[:, :size])
            apart[:, size:] = 0
            apart *= factor.astype(self.dtype)[:, None]
            apart[:, reference] = (base - self.terms.y.take(rows)) * factor
            apart[:, size:] = self.extra.take(rows, axis=0)
            np.matmul(apart.T, apart, out=products[fold])
        return products

    def _about(self, reference: int) -> np.ndarray:
        products = self._over_spans(partial(self._span_products, reference))
        return together(products, reference, self.size)

    def grams(self) -> np.ndarray:
        """(folds, k, k) sums of products of the errors and of the extra columns, in float64.

        The reference is guessed from a few rows. Only if it proves poor are the rows read again.
        """
        usable = self.terms.usable
        counted = np.flatnonzero(self.terms.factor > 0)
        rows = counted[:: len(counted) // GLANCED_ROWS + 1]
        glanced = self._filled(self.values[rows][:, self.columns], rows)
        guess = self._best(self._squares(rows, glanced))
        grams = self._about(guess)
        squares = grams.diagonal(0, 1, 2).sum(axis=0)[: len(usable)]
        least = squares[self._best(squares)]
        if not (np.isfinite(squares[guess]) and squares[guess] <= NEAR_BEST * least):
            grams = self._about(self._best(self._over_spans(self._span_squares)))
        unusable = np.flatnonzero(~usable)
        grams[:, unusable] = grams[:, :, unusable] = 0
        return grams
