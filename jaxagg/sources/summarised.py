"""The source whose rows are gone: what one pass over a stream keeps of them, on the host."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxagg.sources.base import Range, Shortlist, Units
from jaxagg.sources.summary import ERRORS, ONE, TARGET, Summary


def rebased(summary: Summary, factor: float, shift: float) -> Summary:
    """With the errors and the target multiplied by `factor`, and then `shift` added to it."""
    factors = np.full(summary.moments.shape[-1], factor)
    factors[ONE] = 1
    moments = summary.moments * np.outer(factors, factors)
    moments[:, :, TARGET] += shift * moments[:, :, ONE]
    moments[:, TARGET, :] += shift * moments[:, ONE, :]
    sample = summary.sample
    sample = sample._replace(target=sample.target * factor + shift)
    if factor != 1:
        sample = sample._replace(errors=sample.errors * factor)
    return summary._replace(moments=moments, sample=sample)


def refolded(summary: Summary, folds: np.ndarray) -> Summary:
    """With the rows of each fold k moved to fold `folds[k]`. Any later folds must be empty."""
    moments = np.zeros_like(summary.moments)
    for old, new in enumerate(folds):
        moments[new] += summary.moments[old]
    sample = summary.sample._replace(fold=folds[summary.sample.fold])
    return summary._replace(moments=moments, sample=sample)


@dataclass(frozen=True)
class Summarised:
    """A `Source` that answers from a summary, whose target is centred."""

    kept: Summary
    units: Units
    mean_squares: np.ndarray
    y_range: Range
    prediction_ranges: Range
    dtype: np.dtype = np.dtype(float)

    @classmethod
    def of(
        cls, summary: Summary, centre: float, scale: float, y_range: Range, ranges: Range
    ) -> "Summarised":
        """From a summary whose target is (y - centre) * scale."""
        products = summary.mean_products
        mean = products[TARGET, ONE]
        units = Units(centre + mean / scale, scale, max(products[TARGET, TARGET] - mean**2, 0))
        mean_squares = products.diagonal()[ERRORS]
        source = cls(rebased(summary, 1.0, -mean), units, mean_squares, y_range, ranges)
        return source.exclude(~np.isfinite(mean_squares))

    def exclude(self, columns: np.ndarray) -> "Summarised":
        """The same rows, where the candidates of this mask can get no weight."""
        if not columns.any():
            return self
        features = np.append(columns, [False, False])
        moments = np.where(features | features[:, None], 0, self.kept.moments)
        sample = self.kept.sample._replace(errors=np.where(columns, 0, self.kept.sample.errors))
        kept = self.kept._replace(moments=moments, sample=sample)
        return replace(self, kept=kept, mean_squares=np.where(columns, np.inf, self.mean_squares))

    @cached_property
    def _gram(self) -> np.ndarray:
        return self.kept.mean_products[ERRORS, ERRORS]

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """(k, k): the mean products of the errors of k columns."""
        return self._gram[columns][:, columns]

    def gram_rows(self, columns: np.ndarray) -> np.ndarray:
        """(k, candidates): the mean products of k columns' errors with all the others."""
        return self._gram[columns]

    def gram_times(self, weights: np.ndarray) -> np.ndarray:
        """(candidates,): the mean products of a blend's errors with each candidate's."""
        return self._gram @ weights

    def summary(self, seed: np.ndarray) -> Summary:
        """The summary, whose folds the pass has already drawn."""
        return self.kept

    def ranges(self, wanted: np.ndarray) -> tuple[Range, Range]:
        """The range of y, and those of the candidates' predictions."""
        return self.y_range, self.prediction_ranges

    def take(self, shortlist: Shortlist) -> "Summarised":
        """The same rows, with the shortlist's columns as candidates."""
        if shortlist.is_everything:
            return self
        size = len(shortlist.columns)
        basis = np.zeros((len(shortlist.pool) + 2, size + 2))
        basis[ERRORS, ERRORS] = np.transpose([shortlist.widen(unit) for unit in np.eye(size)])
        basis[TARGET, TARGET] = basis[ONE, ONE] = 1
        sample = self.kept.sample._replace(errors=self.kept.sample.errors @ basis[ERRORS, ERRORS])
        kept = self.kept._replace(moments=basis.T @ self.kept.moments @ basis, sample=sample)
        is_usable = np.isfinite(self.mean_squares[shortlist.columns])
        mean_squares = np.where(is_usable, kept.mean_products.diagonal()[ERRORS], np.inf)
        ranges = Range(*(end[shortlist.columns] for end in self.prediction_ranges))
        return replace(self, kept=kept, mean_squares=mean_squares, prediction_ranges=ranges)
