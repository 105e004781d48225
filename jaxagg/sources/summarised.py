"""The source whose rows are gone: what one pass over a stream keeps of them."""

from dataclasses import dataclass, replace

import jax
import numpy as np

from jaxagg._arrays import Tensor, masked, namespace, take_item
from jaxagg.sources.base import Range, Shortlist, Units, usable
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


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Summarised:
    """A `Source` that answers from a summary, whose target is centred."""

    kept: Summary
    units: Units
    mean_squares: Tensor
    y_range: Range | None = None
    prediction_ranges: Range | None = None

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

    @property
    def dtype(self) -> np.dtype:
        """The moments'."""
        return self.kept.moments.dtype

    def exclude(self, columns: Tensor) -> "Summarised":
        """The same rows, where the candidates of this mask can get no weight."""
        xp = namespace(self, columns)
        if xp is np and not columns.any():
            return self
        features = xp.pad(columns, (0, 2))
        moments = xp.where(features | features[:, None], 0, self.kept.moments)
        sample = self.kept.sample._replace(errors=xp.where(columns, 0, self.kept.sample.errors))
        kept = self.kept._replace(moments=moments, sample=sample)
        return replace(self, kept=kept, mean_squares=xp.where(columns, np.inf, self.mean_squares))

    def regrouped(self, counts: Tensor, fold: Tensor, folds: int) -> "Summarised":
        """As if the rows of each fold k had come `counts[k]` times, and were in `fold[k]`."""
        xp = namespace(self, counts)
        kept = self.kept
        total = counts @ kept.fold_weights
        counts = counts / total
        moments = xp.tensordot(counts * (fold == xp.arange(folds)[:, None]), kept.moments, 1)
        old = kept.sample.fold
        sample = kept.sample._replace(weight=kept.sample.weight * counts[old], fold=fold[old])
        kept = kept._replace(
            moments=moments, sample=sample, squared_weight=kept.squared_weight / total
        )
        mean_squares = masked(kept.mean_products.diagonal()[ERRORS], usable(self), np.inf)
        return replace(self, kept=kept, mean_squares=mean_squares)

    def without_sample(self) -> "Summarised":
        """With shapes that do not depend on the number of rows."""
        return replace(self, kept=self.kept._replace(sample=take_item(self.kept.sample, slice(0))))

    @property
    def _gram(self) -> Tensor:
        return self.kept.mean_products[ERRORS, ERRORS]

    def gram(self, columns: Tensor) -> Tensor:
        """(k, k): the mean products of the errors of k columns."""
        return self._gram[columns][:, columns]

    def gram_rows(self, columns: Tensor) -> Tensor:
        """(k, candidates): the mean products of k columns' errors with all the others."""
        return self._gram[columns]

    def gram_times(self, weights: Tensor) -> Tensor:
        """(candidates,): the mean products of a blend's errors with each candidate's."""
        return self._gram @ weights

    def summary(self, seed: Tensor) -> Summary:
        """The summary, whose folds the pass has already drawn."""
        return self.kept

    def ranges(self, wanted: Tensor) -> tuple[Range, Range]:
        """The range of y, and those of the candidates' predictions."""
        assert self.y_range and self.prediction_ranges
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
        ranges = take_item(self.prediction_ranges, shortlist.columns)
        return replace(self, kept=kept, mean_squares=mean_squares, prediction_ranges=ranges)
