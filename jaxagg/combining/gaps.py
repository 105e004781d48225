"""Finds the gaps in a matrix of predictions, and under `missing="skip"` who may fill them."""

import functools
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, masked_quantiles, namespace, put, where_set
from jaxagg.models import Model, replace_layer
from jaxagg.models.gap_filled import consensus
from jaxagg.models.linear import Linear
from jaxagg.sources.matrix import Matrix

NOWHERE = np.iinfo(np.int32).max
FULL_MERIT = 4.0  # Up to this many times the best mean square, answers count equally.
NO_MERIT = 25.0  # Beyond this, a candidate that is also worse than y's mean fills nothing.
PRIOR_ANSWERS = 5.0  # Against which a short record, lucky or not, is weighed.


class Gaps(NamedTuple):
    """Where a matrix has no finite prediction."""

    is_empty: Tensor  # (rows,): no candidate answers.
    has_failed: Tensor  # (candidates,): it answers no row that counts.
    first_bad: Tensor  # (candidates,): the first other row that is not finite, or NOWHERE.

    @classmethod
    def none(cls, counted: Tensor, is_key: Tensor) -> "Gaps":
        """For a complete matrix."""
        xp = namespace(counted)
        return cls(
            xp.zeros_like(counted), xp.zeros_like(is_key), xp.full(len(is_key), NOWHERE, np.int32)
        )


def first_row(mask: Tensor, start: int = 0) -> Tensor:
    """The first row of a (rows, ...) mask that is set, counted from `start`, or NOWHERE."""
    xp = namespace(mask)
    number = xp.arange(start, start + len(mask), dtype=np.int32).reshape(-1, *[1] * (mask.ndim - 1))
    return xp.where(mask, number, NOWHERE).min(axis=0)


def find_gaps(matrix: Matrix, counted: Tensor, suspect: Tensor, is_key: Tensor, skip: bool) -> Gaps:
    """Searches the `suspect` columns. The others are known to be finite wherever rows count."""
    xp = namespace(counted)
    columns = where_set(suspect)
    may_be_empty = (suspect | is_key).all()

    def of_block(rows: slice, values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values = values[:, columns]
        is_blank = xp.isnan(values)
        is_empty = may_be_empty & (is_blank | is_key[columns]).all(axis=1)
        counts = (counted[rows] & ~is_empty)[:, None]
        is_bad = xp.isinf(values) if skip else ~xp.isfinite(values)
        return (
            is_empty,
            (counts & ~is_blank).any(axis=0),
            first_row(counts & is_bad, rows.start or 0),
        )

    is_empty, answers, first_bad = zip(*matrix.blocks(of_block), strict=True)
    has_failed = ~functools.reduce(xp.logical_or, answers) & (not skip)
    first_bad = xp.where(has_failed, NOWHERE, functools.reduce(xp.minimum, first_bad))
    none = Gaps.none(counted, is_key)
    return Gaps(
        xp.concatenate(is_empty),
        put(none.has_failed, columns, has_failed),
        put(none.first_bad, columns, first_bad),
    )


class Answers(NamedTuple):
    """Each candidate's record on the rows that it answered."""

    rows: Tensor
    squares: Tensor  # The sum of its squared errors, each times `scale`.
    scale: Tensor

    @classmethod
    def of(cls, matrix: Matrix, y: Tensor, counted: Tensor, scale: Tensor) -> "Answers":
        """From one pass."""
        xp = namespace(y)

        def of_block(rows: slice, values: Tensor) -> Tensor:
            answers = xp.isfinite(values) & counted[rows, None]
            errors = xp.where(answers, (values - y[rows, None]) * scale, 0)
            return xp.stack([answers.sum(axis=0), xp.einsum("ij,ij->j", errors, errors)])

        count, squares = sum(matrix.blocks(of_block))  # type: ignore[misc]
        return cls(count, squares, scale)

    def join(self, other: "Answers") -> "Answers":
        """The record on both sets of rows."""
        squares = self.squares + other.squares * (self.scale / other.scale) ** 2
        return Answers(self.rows + other.rows, squares, self.scale)

    def merit(self, variance: Tensor) -> Tensor:
        """(candidates,): how much each one's answers count in filling a gap, from 0 to 1.

        With L its mean square and B the best, it is min(1, 4 B / L)^2. A newcomer gets 1.
        `variance` is y's, in the record's units.
        """
        xp = namespace(self)
        typical = masked_quantiles(divide(self.squares, self.rows), self.rows > 0, 0.5)[0]
        variance = xp.where(variance > 0, variance, typical)
        evidence = self.rows + PRIOR_ANSWERS
        best = ((self.squares + PRIOR_ANSWERS * variance) / evidence).min()
        own = (self.squares + PRIOR_ANSWERS * best) / evidence
        merit = divide(FULL_MERIT * best, own, 1).clip(max=1) ** 2
        return xp.where((own > NO_MERIT * best) & (own > variance), 0, merit)


def fillings(matrix: Matrix, merit: Tensor) -> Tensor:
    """(rows,): what fills each row's gaps. NaN if no candidate of merit answers."""
    xp = namespace(merit)

    def of_block(rows: slice, values: Tensor) -> Tensor:
        # A row with an infinity must go on counting, so that it is found and refused.
        return xp.where(
            xp.isinf(values).any(axis=1), 0, consensus(values.astype(merit.dtype), merit)
        )

    return xp.concatenate(list(matrix.blocks(of_block)))


def share_silent_weight(model: Model, is_silent: Tensor, merit: Tensor) -> Model:
    """Spreads the weight of candidates that never answered over all those that fill gaps.

    In fitting, each of them was the row's consensus. It must stay so once one of them answers.
    """

    def share(linear: Linear) -> Linear:
        weights = linear.weights
        common = masked(divide(weights, merit), merit > 0, np.inf).min().clip(0)
        excess = masked(weights - common * merit, is_silent & (merit > 0), 0)
        return linear._replace(weights=weights - excess + excess.sum() * merit / merit.sum())

    return replace_layer(model, Linear, share)
