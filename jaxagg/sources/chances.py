"""The source whose candidates give each class a chance.

A matrix holds each candidate's columns side by side: one for each class, or with two classes
just the second's. How many a candidate has is its `width`.
"""

from dataclasses import dataclass, replace

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, namespace, segment_sum, take_columns
from jaxagg.losses import Log, Loss
from jaxagg.sources.base import usable
from jaxagg.sources.likelihoods import Likelihoods
from jaxagg.sources.matrix import Matrix
from jaxagg.sources.rows import Rows, Survey
from jaxagg.sources.splits import PERIODS, Grouped, Independent, stratified

FLOOR = 2.0**-23  # The least chance. In float32 too, 1 minus it is below 1.


def by_candidate(values: Tensor, size: int) -> Tensor:
    """(..., rows, candidates, width), from the columns of `size` candidates."""
    return values.reshape(*values.shape[:-1], size, values.shape[-1] // size if size else 1)


def distributions(grid: Tensor) -> Tensor:
    """(..., rows, classes, candidates) chances that sum to 1, from what `by_candidate` gives."""
    if grid.shape[-1] == 1:
        second = grid.mT.clip(0, 1)
        return namespace(grid).concatenate([1 - second, second], axis=-2)
    chances = grid.mT.copy().clip(0)  # NumPy's copy puts the longer axis innermost.
    chances /= chances.sum(axis=-2, keepdims=True)
    return chances


def as_scored(chances: Tensor) -> Tensor:
    """(rows, classes) chances as a `Score` takes them."""
    if chances.shape[-1] == 2:
        return chances[..., 1]
    return chances


@dataclass(frozen=True, kw_only=True)
class Chances(Rows):
    """Rows whose errors are, but for their sign, 1 minus the chance of the class that occurred.

    With a width of 1, `matrix` is the user's own and y is 0 or 1. Otherwise it holds that chance
    and y is 1.

    Attributes:
        whole: the chances of all classes.
        label: (rows,): the position of the class that occurred.
    """

    whole: Matrix
    label: Tensor
    classes: int

    @property
    def width(self) -> int:
        """How many columns of `whole` each candidate has."""
        return self.whole.shape[1] // self.matrix.shape[1]

    @property
    def outcomes(self) -> Tensor:
        """(rows,): y as a `Score` takes it."""
        return self.label

    @property
    def likelihoods(self) -> Likelihoods:
        """Of the classes that occurred."""
        y, weight, _, _ = self.target
        return Likelihoods.of(self.matrix, 1 - y, weight, usable(self), FLOOR)

    def chances(self, rows: Tensor, values: Tensor, columns: Tensor) -> Tensor:
        """(rows, classes, columns) from some rows of `whole`. They are even where left out."""
        grid = take_columns(by_candidate(values, self.matrix.shape[1]), columns)
        counts = self.counted[rows, None] & usable(self)[columns]
        return distributions(masked(grid, counts[..., None], 0.5))

    def column(self, candidate: Tensor) -> Tensor:
        """One candidate's chances, as a `Score` takes them."""
        grid = self.whole.columns(candidate * self.width, self.width)[:, None]
        counts = self.counted & usable(self)[candidate]
        grid = masked(grid.astype(self.target.y.dtype), counts[:, None, None], 0.5)
        return as_scored(distributions(grid)[..., 0])

    def mean_losses(self, loss: Loss) -> Tensor:
        """(candidates,): each one's mean loss."""
        if isinstance(loss, Log):
            return self.likelihoods.log_losses()
        return super().mean_losses(loss)

    def blend_loss(self, weights: Tensor) -> Tensor:
        """The log loss of the pool with these weights."""
        return -self.target.weight @ namespace(weights).log(self.likelihoods.mixed(weights))

    def with_brier_moments(self) -> "Chances":
        """After a pass, from which squared-error solvers minimise the Brier score."""
        if self.width == 1:
            return self.surveyed()
        xp = namespace(self.target)
        factor = xp.sqrt(self.target.weight / (1 + (self.classes == 2))) * self.units.scale

        def products(rows: slice, values: Tensor) -> Tensor:
            occurred = self.label[rows, None] == xp.arange(self.classes)
            errors = self.chances(rows, values, slice(None)) - occurred[..., None]
            errors = (errors * factor[rows, None, None]).reshape(-1, errors.shape[-1])
            return errors.T @ errors

        gram = xp.asarray(sum(self.whole.blocks(products)))
        return replace(self, survey=Survey(gram.diagonal(), gram)).exclude(~usable(self))

    def folds(self, seed: Tensor) -> tuple[Tensor, int]:
        """Each row's fold, and how many there are. Independent rows are dealt class by class."""
        numbers = self.splits.numbers(self.counted, self.label.astype(np.float32))
        if isinstance(self.splits, Independent):
            numbers = stratified(self.label, self.counted)
        return self.splits.folds(numbers, self.counted, seed)

    def independent_rows(self, candidate: Tensor) -> Tensor:
        """How many the rows are worth: Kish's number, over how much more this candidate's residuals
        vary between groups or periods than chance explains.
        """
        xp = namespace(self.target)
        weight = self.target.weight
        rows = 1 / (weight @ weight)
        if isinstance(self.splits, Independent):
            return rows
        block = (
            self.splits.unit if isinstance(self.splits, Grouped) else self.folds(np.uint32(0))[0]
        )
        chances = self.column(candidate).reshape(len(weight), -1)
        shown = xp.arange(self.classes)[-chances.shape[1] :]
        residuals = (self.label[:, None] == shown) - chances
        residuals = weight[:, None] * (residuals - weight @ residuals)
        cells = (block[:, None] * len(shown) + xp.arange(len(shown))).ravel()
        totals = segment_sum(residuals.ravel(), cells, max(len(weight), PERIODS) * len(shown))
        return rows / divide(totals @ totals, (residuals**2).sum()).clip(1, rows.clip(1))
