"""All that cross-fitting needs of the rows: moments for each fold, and a bounded sample.

A row's features are each candidate's error, the target (y minus a centre), and 1. So the error of
a blend with weights w and intercept c is `features @ [w, sum(w) - 1, c]`.
"""

import math
from enum import Enum
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, count_before, namespace, places, take_item
from jaxagg.sources.splits import scramble

# The parts of the features, and of a blend's coefficients.
ERRORS = slice(None, -2)
TARGET = -2
ONE = -1

SAMPLE_ROWS = 16_000  # On average, where there are more.
MOST_SAMPLED = 17_000  # Eight standard deviations above that.


@jax.tree_util.register_static
class Folding(Enum):
    """What the folds are. Rows of one group or period may be more alike than others."""

    ROWS = "rows"
    GROUPS = "groups"
    PERIODS = "periods"


def tickets(numbers: Tensor, seed: Tensor) -> Tensor:
    """A lottery ticket for each row's number, independent of its fold."""
    return scramble(numbers, ~seed)


def is_sampled(ticket: Tensor, rows: Tensor, wanted: int = SAMPLE_ROWS) -> Tensor:
    """Which tickets win among this many rows. More rows only ever make winners lose."""
    return ticket.astype(np.float32) * (rows / 2.0**32) <= wanted


def draw_rows(counted: Tensor, wanted: int) -> tuple[Tensor, Tensor]:
    """About so many of the rows that count, or all if they are fewer, as `places` gives them."""
    ticket = tickets(count_before(counted), np.uint32(0))
    is_winner = counted & is_sampled(ticket, counted.sum(), wanted)
    return places(is_winner, wanted + 8 * math.isqrt(wanted))


class Sample(NamedTuple):
    """Some rows. Those of weight 0 are padding."""

    errors: Tensor  # (rows, candidates)
    target: Tensor
    weight: Tensor
    fold: Tensor
    ticket: Tensor

    def errors_of(self, blend: Tensor) -> Tensor:
        """(rows,): the errors of a blend with (features,) coefficients."""
        mixed = self.errors @ blend[ERRORS].astype(self.errors.dtype)
        return mixed + self.target * blend[TARGET] + blend[ONE]

    def held_out_errors(self, blends: Tensor) -> Tensor:
        """(rows,): each row's error under its own fold's blend, of (folds, features) ones."""
        by_fold = self.errors @ blends[:, ERRORS].T.astype(self.errors.dtype)
        mixed = namespace(self).take_along_axis(by_fold, self.fold[:, None], axis=1)[:, 0]
        return mixed + self.target * blends[:, TARGET][self.fold] + blends[:, ONE][self.fold]

    def compact(self) -> "Sample":
        """With a number of rows that is bounded, whatever the data."""
        if len(self.weight) <= MOST_SAMPLED:
            return self
        rows, is_real = places(self.weight > 0, MOST_SAMPLED)
        sample = take_item(self, rows)
        return sample._replace(weight=sample.weight * is_real)


class Summary(NamedTuple):
    """The moments of each fold, and a sample. Summaries of disjoint rows add up."""

    moments: Tensor  # (folds, features, features): weighted sums of products.
    squared_weight: Tensor  # The sum of the squares of the rows' weights.
    sample: Sample
    folding: Folding
    precedence: Tensor | None = None  # (folds, folds): the earlier ones that each may learn from.

    @property
    def fold_weights(self) -> Tensor:
        """(folds,): the weight of each one's rows."""
        return self.moments[:, ONE, ONE]

    @property
    def rows(self) -> Tensor:
        """How many equally weighted rows would be as informative (Kish)."""
        return self.fold_weights.sum() ** 2 / self.squared_weight

    @property
    def mean_products(self) -> Tensor:
        """(features, features), over all folds."""
        return self.moments.sum(axis=0) / self.fold_weights.sum()
