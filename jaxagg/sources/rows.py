"""The source whose rows are all at hand, on a device or in host memory."""

import functools
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg._arrays import (
    Tensor,
    map_at_once,
    masked,
    namespace,
    put,
    take_columns,
    when,
    where_set,
)
from jaxagg._numerics import contract
from jaxagg.losses import Loss, Score
from jaxagg.sources.base import NARROW, Range, Shortlist, Units, down_columns, usable
from jaxagg.sources.matrix import DeviceMatrix, ErrorTerms, Matrix, Tile
from jaxagg.sources.revisits import Revisited
from jaxagg.sources.splits import Grouped, Independent, Splits, Timed
from jaxagg.sources.summary import Folding, Sample, Summary, is_sampled, tickets

FOLDINGS = {Independent: Folding.ROWS, Grouped: Folding.GROUPS, Timed: Folding.PERIODS}


def _squares(tile: Tile) -> Array:
    return contract(jnp.ones_like(tile.y_rest), tile.errors() ** 2, 0, tile.axis)


def _gram_rows(tile: Tile, columns: Array) -> Array:
    return contract(tile.take(columns).errors(), tile.errors(), 1, tile.axis)


def _blend(tile: Tile, weights: Array) -> Array:
    errors = tile.errors()
    return contract(weights.astype(errors.dtype), errors, 0, 1 - tile.axis)


def _deviations(tile: Tile, weights: Array, columns: Array) -> Array:
    blend = _blend(tile, weights)[:, None]
    chosen = tile if len(columns) == len(weights) else tile.take(columns)
    deviations = jnp.where(chosen.terms.usable, chosen.errors_by_row() - blend, 0)
    return jnp.concatenate([deviations, jnp.ones_like(blend)], axis=1).astype(jnp.float32)


def _gram_times(tile: Tile, weights: Array) -> Array:
    return contract(_blend(tile, weights), tile.errors(), 0, tile.axis)


def _losses(tile: Tile, loss: Loss, y: Array, weight: Array) -> Array:
    values = loss.of_errors(tile.errors(), tile.by_row(y))
    values = jnp.where(tile.by_row(weight) > 0, values, 0)
    return contract(weight.astype(values.dtype), values, 0, tile.axis)


class Target(NamedTuple):
    """What the candidates predict, and how much each row matters."""

    y: Tensor  # Finite, even in rows that are left out.
    weight: Tensor  # Sums to 1, and is 0 for rows that are left out.
    stretch: Tensor  # A factor for each row's y and predictions, or 1 for all.
    units: Units  # Of the stretched y.

    @classmethod
    def of(cls, y: Tensor, weight: Tensor, stretch: Tensor = 1.0) -> "Target":
        """For weights of any scale."""
        xp = namespace(y, weight)
        counted = weight > 0
        weight = weight / weight.sum()

        def ordinary(values: Tensor) -> Tensor:
            return masked(values, counted, masked(values, counted, xp.inf).min())

        y = ordinary(y)
        return cls(y, weight, stretch, Units.of(ordinary(y * stretch), weight))

    @property
    def centred(self) -> Tensor:
        """(rows,): the stretched y about its mean, in the errors' units."""
        centred = (self.y * self.stretch - self.units.centre) * self.units.scale
        return masked(centred, self.weight > 0, 0)


class Survey(NamedTuple):
    """What the first pass found."""

    mean_squares: Tensor
    gram: Tensor | None = None  # Of all columns, if they are few. It is 0 for unusable ones.


@dataclass(frozen=True)
class Rows:
    """A `Source`, which can also go back over single rows.

    Attributes:
        gaps: (rows,): what stands in for a prediction that is NaN, if anything does.
    """

    matrix: Matrix
    target: Target
    survey: Survey
    splits: Splits
    gaps: Tensor | None = None

    @classmethod
    def unsurveyed(
        cls, matrix: Matrix, target: Target, splits: Splits, gaps: Tensor | None = None
    ) -> "Rows":
        """With every candidate usable, and nothing yet known of its errors."""
        zeros = namespace(target).zeros(matrix.shape[1], target.y.dtype)
        return cls(matrix, target, Survey(zeros), splits, gaps)

    @classmethod
    def of_arrays(cls, predictions: Array, y: Array) -> "Rows":
        """Independent rows of equal weight, computed in y's dtype."""
        target = Target.of(y, jnp.ones_like(y))
        return cls.unsurveyed(DeviceMatrix(predictions, y.dtype), target, Independent()).surveyed()

    def surveyed(self) -> Self:
        """After a pass. NaN or inf in a row that counts makes a candidate unusable."""
        xp = namespace(self.target)
        if self.matrix.shape[1] <= NARROW:
            fold = xp.zeros(self.matrix.shape[0], np.int32)
            no_extras = xp.zeros((len(fold), 0), self.target.y.dtype)
            (gram,) = self.matrix.fold_grams(self._weighted, no_extras, fold, 1)
            mean_squares = gram.diagonal()
        else:
            gram = None
            mean_squares = self.matrix.sum(_squares, self._weighted)
        surveyed = replace(self, survey=Survey(mean_squares, gram))
        return surveyed.exclude(~(usable(self) & xp.isfinite(mean_squares)))

    def retarget(self, target: Target) -> "Rows":
        """The same predictions, of another target."""
        return replace(self, target=target).surveyed()

    def exclude(self, columns: Tensor) -> Self:
        """The same rows, where the candidates of this mask can get no weight."""
        if namespace(columns) is np and not columns.any():
            return self
        mean_squares, gram = self.survey
        if gram is not None:
            gram = masked(gram, ~(columns | columns[:, None]), 0)
        return replace(self, survey=Survey(masked(mean_squares, ~columns, np.inf), gram))

    @property
    def units(self) -> Units:
        """How y and the errors are scaled."""
        return self.target.units

    @property
    def mean_squares(self) -> Tensor:
        """(candidates,): of the errors. Infinite for candidates that must get no weight."""
        return self.survey.mean_squares

    @property
    def dtype(self) -> np.dtype:
        """The precision of a pass."""
        return self.matrix.dtype

    @property
    def counted(self) -> Tensor:
        """(rows,): which ones have weight."""
        return self.target.weight > 0

    @property
    def times(self) -> tuple[Tensor, Tensor]:
        """(rows,): when each forecast was made, and when its outcome was known. Without a time,
        both are the row's position.
        """
        y = self.target.y
        if not isinstance(self.splits, Timed):
            position = namespace(y).arange(len(y), dtype=y.dtype)
            return position, position
        time = self.splits.time.astype(y.dtype)
        return time, time if self.splits.known is None else self.splits.known.astype(y.dtype)

    @property
    def outcomes(self) -> Tensor:
        """(rows,): y as a `Score` takes it."""
        return self.target.y

    def column(self, candidate: Tensor) -> Tensor:
        """(rows,): one candidate's predictions, or y where they are left out."""
        y = self.target.y
        values = self.filled(slice(None), self.matrix.columns(candidate, 1))[:, 0]
        return masked(values.astype(y.dtype), self.counted & usable(self)[candidate], y)

    def _terms(self, factor: Tensor) -> ErrorTerms:
        gap_errors = None if self.gaps is None else self.gaps - self.target.y
        return ErrorTerms(self.target.y, factor, gap_errors, usable(self))

    @property
    def _weighted(self) -> ErrorTerms:
        """The terms with which sums of products are weighted means."""
        if namespace(self.target) is np:
            return self._kept_weighted
        return self._weigh()  # A kept tracer could outlive the loop that made it.

    @functools.cached_property
    def _kept_weighted(self) -> ErrorTerms:
        return self._weigh()

    def _weigh(self) -> ErrorTerms:
        root = namespace(self.target).sqrt(self.target.weight)
        return self._terms(root * (self.target.stretch * self.units.scale))

    @property
    def _unweighted(self) -> ErrorTerms:
        return self._terms(self.counted * (self.target.stretch * self.units.scale))

    def gram(self, columns: Tensor) -> Tensor:
        """(k, k): the mean products of the errors of k columns."""
        if self.survey.gram is not None:
            return self.survey.gram[columns][:, columns]
        return self.matrix.gram(self._weighted, columns)

    def gram_rows(self, columns: Tensor) -> Tensor:
        """(k, candidates): the mean products of k columns' errors with all the others."""
        if self.survey.gram is not None:
            return self.survey.gram[columns]
        return self.matrix.sum(_gram_rows, self._weighted, columns)

    def gram_times(self, weights: Tensor) -> Tensor:
        """(candidates,): the mean products of a blend's errors with each candidate's."""
        if self.survey.gram is not None:
            return self.survey.gram @ weights
        return self.matrix.sum(_gram_times, self._weighted, weights)

    def mean_losses(self, loss: Loss) -> Tensor:
        """(candidates,): each one's mean loss, in the stretched y's own units."""
        y, weight, stretch, _ = self.target
        if isinstance(loss, Score):
            everyone = namespace(y).arange(len(self.mean_squares))
            return map_at_once(
                lambda j: loss.value(self.outcomes, self.column(j), weight), everyone
            )
        terms = self._terms(self.counted * namespace(y).asarray(stretch, y.dtype))
        return self.matrix.sum(_losses, terms, loss, by_row=(y * stretch, weight))

    def errors(self) -> Tensor:
        """(padded rows, candidates): all errors, for methods that revisit rows."""
        return self.matrix.concatenate(Tile.errors_by_row, self._unweighted)

    def revisited_errors(self) -> Revisited:
        """The same, for a method that can do without holding them all."""
        return self.matrix.revisit(Tile.errors_by_row, self._unweighted)

    def errors_of(self, weights: Tensor) -> Tensor:
        """(rows,): the errors of the candidates, summed with these weights."""
        errors = self.matrix.concatenate(_blend, self._unweighted, weights)
        return errors[: self.matrix.shape[0]].astype(self.target.y.dtype)

    def deviations(self, weights: Tensor, columns: Tensor) -> Tensor:
        """(rows, columns + 1) in float32: sorted columns minus a blend, and then ones."""
        found = self.matrix.concatenate(_deviations, self._unweighted, weights, columns)
        return found[: self.matrix.shape[0]]

    def blend_loss(self, weights: Tensor) -> Tensor:
        """The mean squared error of the blend with these weights, which sum to 1."""
        mean_square = self.target.weight @ self.errors_of(weights) ** 2
        return mean_square / self.units.scale / self.units.scale

    def filled(self, rows: Tensor, values: Tensor) -> Tensor:
        """The predictions `values` of some rows, with any gaps filled."""
        if self.gaps is None:
            return values
        xp = namespace(values)
        return xp.where(xp.isnan(values), self.gaps[rows, None], values)

    def errors_at(self, rows: Tensor) -> Tensor:
        """The errors of some rows."""
        terms = self._unweighted
        errors = self.filled(rows, self.matrix.rows(rows)) - terms.y[rows, None]
        errors *= terms.factor[rows, None].astype(errors.dtype)
        return masked(errors, self.counted[rows, None] & terms.usable, 0)

    def summary(self, seed: Tensor) -> Summary:
        """The moments of each fold, and a sample of rows."""
        numbers = self.splits.numbers(self.counted, self.target.y)
        fold, folds = self.splits.folds(numbers, self.counted, seed)
        rows_so_far = self.counted.sum()
        summary = self.summary_by(fold, folds, tickets(numbers, seed), rows_so_far)
        return summary._replace(precedence=self.precedence(fold))

    def precedence(self, fold: Tensor) -> Tensor | None:
        """Which periods each may learn from, if forecasts overlap."""
        return (
            self.splits.precedence(fold, self.counted) if isinstance(self.splits, Timed) else None
        )

    def summary_by(self, fold: Tensor, folds: int, ticket: Tensor, among: Tensor) -> Summary:
        """The summary for these folds, and tickets in a lottery `among` so many rows."""
        xp = namespace(self.target)
        target = self.target.centred
        weight = self.target.weight
        root = xp.sqrt(weight)
        extra = xp.stack([target * root, root], axis=1)
        moments = self.matrix.fold_grams(self._weighted, extra, fold, folds)

        is_winner = self.counted & is_sampled(ticket, among)
        rows = where_set(is_winner)
        sampled_weight = weight[rows] * is_winner[rows]
        errors = self.errors_at(rows)
        sample = Sample(errors, target[rows], sampled_weight, fold[rows], ticket[rows])
        return Summary(moments, (weight**2).sum(), sample, FOLDINGS[type(self.splits)])

    def ranges(self, wanted: Tensor) -> tuple[Range, Range]:
        """The range of y, and those of at least the `wanted` candidates' predictions."""
        y = self.target.y
        xp = namespace(y)
        zeros = xp.zeros(len(wanted), y.dtype)
        if xp is np and not wanted.any():
            return Range(y.min(), y.max()), Range(zeros, zeros)
        matrix, held = self.matrix.covering(wanted)
        columns = where_set(wanted[held])
        counted = self.counted

        def of_block(rows: slice, values: Tensor) -> Range:
            return down_columns(
                self.filled(rows, take_columns(values, columns)), counted[rows, None]
            )

        found = functools.reduce(Range.join, matrix.blocks(of_block))
        places = xp.arange(len(wanted))[held][columns]
        return Range(y.min(), y.max()), Range(*(put(zeros, places, end) for end in found))

    def take(self, shortlist: Shortlist) -> Self:
        """The same rows, with the shortlist's columns as candidates."""
        if shortlist.is_everything:
            return self
        y, _, stretch, units = self.target

        def pooled_predictions() -> Tensor:
            return y + self.errors_of(shortlist.pool) / (stretch * units.scale)

        last = when(shortlist.is_pooled, pooled_predictions, y)
        matrix = self.matrix.take(shortlist.columns, last, shortlist.is_pooled)
        mean_squares = self.mean_squares[shortlist.columns]
        pooled = (self.target.weight * ((last - y) * stretch * units.scale) ** 2).sum()
        mean_squares = when(
            shortlist.is_pooled, lambda: put(mean_squares, -1, pooled), mean_squares
        )
        return replace(self, matrix=matrix, survey=Survey(mean_squares))
