"""A matrix of predictions, as passes over it see it. On a device, all rows are one tile."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Protocol, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg._arrays import Tensor
from jaxagg.sources.grams import error_gram, grams_by_mask
from jaxagg.sources.revisits import Held, Revisited

Result = TypeVar("Result")


class ErrorTerms(NamedTuple):
    """What turns predictions into errors: (predictions - y) * factor, and 0 where left out."""

    y: Tensor  # (rows,)
    factor: Tensor  # (rows,), and 0 for rows that are left out.
    gap_errors: Tensor | None  # (rows,): what stands in for predictions - y where that is NaN.
    usable: Tensor  # (candidates,)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tile:
    """Some rows and their terms, in the layout that they came in."""

    predictions: Array
    terms: ErrorTerms
    y_rest: Array  # What rounding y to the predictions' dtype left out.
    axis: int = field(metadata={"static": True})  # The axis of `predictions` that runs over rows.
    wide: np.dtype = field(metadata={"static": True})  # The dtype for small results.

    def take(self, columns: Array) -> "Tile":
        """Some candidates, with rows along axis 1, as XLA gathers them."""
        by_column = self.predictions if self.axis else self.predictions.T
        terms = self.terms._replace(usable=self.terms.usable[columns])
        return replace(self, predictions=by_column[columns], terms=terms, axis=1)

    def by_row(self, values: Array) -> Array:
        """(rows,) values, shaped to broadcast with the predictions."""
        return jnp.expand_dims(values, 1 - self.axis)

    def errors(self) -> Array:
        """Predictions minus y, times the rows' factor."""
        terms = self.terms
        values = self.predictions.astype(terms.y.dtype)
        errors = values - self.by_row(terms.y) - self.by_row(self.y_rest)
        if terms.gap_errors is not None:
            errors = jnp.where(jnp.isnan(values), self.by_row(terms.gap_errors), errors)
        factor = self.by_row(terms.factor)
        counted = (factor > 0) & jnp.expand_dims(terms.usable, self.axis)
        return jnp.where(counted, errors * factor, 0)

    def errors_by_row(self) -> Array:
        """(rows, candidates) errors, whatever the layout."""
        return jnp.moveaxis(self.errors(), self.axis, 0)

    def features(self, extra: Array) -> Array:
        """(rows, candidates + extras): the errors, and then some further columns."""
        errors = self.errors_by_row()
        return jnp.concatenate([errors, extra.astype(errors.dtype)], axis=1)


def gram_of(tile: Tile) -> Array:
    """The sums of products of a tile's errors."""
    return error_gram(tile.errors(), tile.wide, tile.axis)


class Matrix(Protocol):
    """(rows, candidates) predictions. Kernels take a `Tile`, `args`, and their part of `by_row`."""

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows, candidates)."""

    @property
    def dtype(self) -> np.dtype:
        """The dtype that tiles compute in."""

    def sum(
        self,
        kernel: Callable[..., Array],
        terms: ErrorTerms,
        *args: object,
        by_row: tuple[Tensor, ...] = (),
    ) -> Tensor:
        """The sum of the kernel over the tiles."""

    def gram(self, terms: ErrorTerms, columns: Tensor) -> Tensor:
        """The sums of products of the errors of some columns."""

    def concatenate(self, kernel: Callable[..., Array], terms: ErrorTerms, *args: object) -> Tensor:
        """The kernel's results for every row. Zeros may follow, as `pad` adds them."""

    def revisit(self, kernel: Callable[..., Array], terms: ErrorTerms, *args: object) -> Revisited:
        """The same results, to be visited in any order. A large matrix need not hold them."""

    def pad(self, values: Tensor) -> Tensor:
        """Values for each row on a last axis, at the length that `concatenate` gives."""

    def fold_grams(self, terms: ErrorTerms, extra: Tensor, fold: Tensor, folds: int) -> Tensor:
        """For each fold, the sums of products of the errors and of (rows, extras) columns."""

    def blocks(
        self, function: Callable[[slice, Tensor], Result], growth: float = 1
    ) -> Iterator[Result]:
        """An array program of (rows, their predictions), for each block of rows in order.

        One whose arrays are `growth` times its input's size gets blocks that much shorter.
        """

    def rows(self, index: Tensor) -> Tensor:
        """The predictions of some rows."""

    def columns(self, first: Tensor, count: int) -> Tensor:
        """The predictions of a few neighbouring columns."""

    def holding(self, values: Tensor) -> Self:
        """A matrix of the same kind, with these values."""

    def take(self, columns: Tensor, last: Tensor, replaced: Tensor) -> Self:
        """Some columns. If `replaced`, the (rows,) predictions `last` take the last one's place."""

    def covering(self, wanted: Tensor) -> tuple[Self, Tensor]:
        """The cheapest matrix at hand that has the `wanted` columns, and which columns it has."""


@dataclass(frozen=True)
class DeviceMatrix:
    """A JAX array or tracer. Every pass is a sum over rows, which XLA can distribute."""

    values: Array
    wide: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows, candidates)."""
        return self.values.shape

    @property
    def dtype(self) -> np.dtype:
        """float32, unless that would round the predictions."""
        if self.values.dtype.itemsize <= 2 or self.values.dtype == np.float32:
            return np.dtype(np.float32)
        return self.wide

    def _tile(self, terms: ErrorTerms) -> Tile:
        by_row = jax.tree.map(lambda x: x.astype(self.dtype), terms._replace(usable=None))
        y_rest = (terms.y - by_row.y).astype(self.dtype)
        return Tile(self.values, by_row._replace(usable=terms.usable), y_rest, 0, self.wide)

    def sum(
        self,
        kernel: Callable[..., Array],
        terms: ErrorTerms,
        *args: object,
        by_row: tuple[Array, ...] = (),
    ) -> Array:
        """The kernel of all rows."""
        return kernel(self._tile(terms), *args, *by_row).astype(self.wide)

    def gram(self, terms: ErrorTerms, columns: Array) -> Array:
        """The sums of products of the errors of some columns."""
        return gram_of(self._tile(terms).take(columns)).astype(self.wide)

    def concatenate(self, kernel: Callable[..., Array], terms: ErrorTerms, *args: object) -> Array:
        """The kernel of all rows."""
        return kernel(self._tile(terms), *args)

    def revisit(self, kernel: Callable[..., Array], terms: ErrorTerms, *args: object) -> Held:
        """The kernel of all rows."""
        return Held(self.concatenate(kernel, terms, *args))

    def pad(self, values: Array) -> Array:
        """The values: a traced program has its own shapes."""
        return values

    def fold_grams(self, terms: ErrorTerms, extra: Array, fold: Array, folds: int) -> Array:
        """For each fold, the sums of products of the errors and of (rows, extras) columns."""
        return grams_by_mask(self._tile(terms).features(extra), fold, folds, self.wide)

    def blocks(
        self, function: Callable[[slice, Array], Result], growth: float = 1
    ) -> Iterator[Result]:
        """The function of all rows."""
        yield function(slice(None), self.values.astype(self.dtype))

    def rows(self, index: Tensor) -> Array:
        """The predictions of some rows."""
        return self.values[index].astype(self.dtype)

    def columns(self, first: Array, count: int) -> Array:
        """The predictions of a few neighbouring columns."""
        return lax.dynamic_slice_in_dim(self.values, first, count, axis=1).astype(self.dtype)

    def holding(self, values: Array) -> "DeviceMatrix":
        """A matrix of the same kind, with these values."""
        return replace(self, values=values)

    def take(self, columns: Array, last: Array, replaced: Array) -> "DeviceMatrix":
        """Some columns. If `replaced`, the (rows,) predictions `last` take the last one's place."""
        values = self.values[:, columns].astype(self.dtype)
        is_last = jnp.arange(len(columns)) == len(columns) - 1
        values = jnp.where(replaced & is_last, last[:, None].astype(self.dtype), values)
        return replace(self, values=values)

    def covering(self, wanted: Array) -> tuple["DeviceMatrix", slice]:
        """The whole."""
        return self, slice(None)
