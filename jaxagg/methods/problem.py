"""What a method receives, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._numerics import contract
from jaxagg.losses import Loss, Squared
from jaxagg.methods.guard import Guard
from jaxagg.methods.splitting import Splitting
from jaxagg.methods.summary import Summary, summarise, tickets
from jaxagg.methods.tiles import Tile, Tiles
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.moments import error_gram
from jaxagg.mixing.newton import Objective, working_residuals

NARROW = 128  # Up to this many candidates, their whole Gram matrix costs about one pass.


def _mean_squares(tile: Tile) -> Array:
    return contract(jnp.ones_like(tile.y), tile.errors() ** 2, 0, tile.axis)


def _gram(tile: Tile) -> Array:
    return error_gram(tile.errors(), float, tile.axis)


def _gram_rows(tile: Tile, columns: Array) -> Array:
    return contract(tile.take(columns).errors(), tile.errors(), 1, tile.axis)


def _gradient(tile: Tile, weights: Array) -> Array:
    errors = tile.errors()
    blend = contract(weights.astype(errors.dtype), errors, 0, 1 - tile.axis)
    return contract(blend, errors, 0, tile.axis)


def _errors(tile: Tile, scale: Array) -> Array:
    return jnp.moveaxis(replace(tile, factor=(tile.factor > 0) * scale).errors(), tile.axis, 0)


def units_of(y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, ...]:
    """y made finite, its mean, a power of two near 1 over its range, and its variance so scaled."""
    kept = weight > 0
    anchor = np.take_along_axis(y, kept.argmax(axis=1)[:, None], axis=1)
    y = y if kept.all() else np.where(kept, y, anchor)
    offsets = y - anchor
    spread = np.abs(offsets).max(axis=1)
    scale = np.ldexp(1.0, -np.frexp(np.where(spread > 0, spread, anchor[:, 0]))[1])
    offsets *= scale[:, None]
    weighted = weight * offsets
    mean = weighted.sum(axis=1)
    variance = np.maximum(np.einsum("pr,pr->p", weighted, offsets) - mean**2, 0)
    return y, anchor[:, 0] + mean / scale, scale, variance


class Options(NamedTuple):
    """The settings of `combine` that reach a method."""

    loss: Loss = Squared()
    max_models: int | None = None
    series: bool = False  # Whether rows are of several series, and so share no intercept.
    seed: int = 0


@dataclass(frozen=True)
class Problem:
    """A validated batch of problems. Every array has a leading axis of problems.

    Errors and their moments are multiplied by `scale`. Row weights sum to 1, and are 0 on rows
    that are left out. `losses` are mean squares, infinite for candidates that must get weight 0.
    """

    tiles: Tiles
    scale: np.ndarray
    eps: float  # The relative precision of a pass.
    losses: np.ndarray
    whole_gram: np.ndarray | None  # Of all columns, if they are few; 0 for unusable ones.
    centre: np.ndarray  # The mean of y, in its own units.
    variance: np.ndarray
    splitting: Splitting
    options: Options
    original: "Problem | None" = None  # The user's own values, if these are derived from them.

    @classmethod
    def survey(
        cls,
        predictions: Any,
        y: np.ndarray,
        weight: np.ndarray,
        splitting: Splitting,
        options: Options,
    ) -> "Problem":
        """Makes the first pass. NaN or inf in a row that counts makes a loss infinite."""
        y, centre, scale, variance = units_of(y, weight)
        tiles, everything = (
            Tiles(predictions, y, weight, scale),
            np.ones(predictions.shape[::2], bool),
        )
        gram = tiles.sum(_gram, everything) if everything.shape[1] <= NARROW else None
        losses = tiles.sum(_mean_squares, everything) if gram is None else gram.diagonal(0, 1, 2)
        losses, eps = np.where(np.isnan(losses), np.inf, losses), float(np.finfo(tiles.dtype).eps)
        return cls(tiles, scale, eps, losses, gram, centre, variance, splitting, options)

    def derived(self, predictions: np.ndarray, y: np.ndarray, options: Options) -> "Problem":
        """The same rows and candidates, with other values and options."""
        problem = Problem.survey(predictions, y, self.tiles.weight, self.splitting, options)
        problem.exclude(~self.usable)
        return replace(problem, original=self.original or self)

    def exclude(self, columns: np.ndarray) -> None:
        """Makes (problems, candidates) `columns` unusable. Only for a problem being vetted."""
        self.losses[columns] = np.inf
        if self.whole_gram is not None:
            self.whole_gram[~self.usable] = self.whole_gram.mT[~self.usable] = 0

    @property
    def usable(self) -> np.ndarray:
        """(problems, candidates): which candidates may have weight."""
        return np.isfinite(self.losses)

    @property
    def is_squared(self) -> bool:
        """Whether second moments decide the loss."""
        return isinstance(self.options.loss, Squared)

    @cached_property
    def scores(self) -> np.ndarray:
        """(problems, candidates): each one's mean loss in y's units, or infinity."""
        if self.is_squared:
            return self.losses / self.scale[:, None] ** 2
        errors, objective = self.objective
        return np.where(self.usable, _host.run(Objective.value, objective, errors), np.inf)

    @cached_property
    def objective(self) -> tuple[Array, Objective]:
        """All errors on the device, and the loss of a blend of them."""
        errors, count = self.errors(), len(self.losses)
        y, weight = (_host.pad(x, errors.shape[1]) for x in (self.tiles.y, self.tiles.weight))
        loss = jax.tree.map(lambda x: np.broadcast_to(x, count), self.options.loss)
        return jax.device_put(errors), Objective(loss, y, weight, 1 / self.scale)  # type: ignore[arg-type]

    def residuals(self, errors: np.ndarray) -> np.ndarray:
        """(problems, rows): what to regress for one Newton step from a blend's errors."""
        if self.is_squared:
            return -errors
        objective, scale = self.objective[1], self.scale[:, None]
        padded = _host.pad(errors * scale, objective.y.shape[1])
        return _host.run(working_residuals, objective, padded)[:, : errors.shape[1]] / scale

    def typical_rows(self, problem: int) -> tuple[np.ndarray, np.ndarray]:
        """The errors and the y of a few rows from all over one problem, in any common units."""
        rows = np.flatnonzero(self.tiles.weight[problem])
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), 15), dtype=int)]
        y = self.tiles.y[problem, rows]
        return self.tiles.predictions[problem, rows] - y[:, None], y

    def stages(self, shuffles: int, padded: int) -> Stages:
        """ARM's orders of the rows, as (problems, orders, ...) arrays, and the rows' weights."""
        weight, seed = self.tiles.weight, self.options.seed
        counts = (weight > 0).sum(axis=1, keepdims=True)
        found = [
            self.splitting.orders(i, np.flatnonzero(weight[i]), self.tiles.y[i], shuffles, seed)
            for i in range(len(weight))
        ]
        order = np.stack([_host.pad(orders, padded) for orders, _ in found]).astype(np.int32)
        split = np.stack([splits for _, splits in found])
        weight = _host.pad(weight * counts, padded).astype(self.tiles.dtype)
        return Stages(order, split, np.broadcast_to(counts, split.shape), weight)

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """(problems, k, k): the mean products of the errors of (problems, k) columns."""
        if self.whole_gram is None:
            return self.tiles.sum(_gram, self.usable, columns=columns)
        problems = np.arange(len(columns))[:, None, None]
        return self.whole_gram[problems, columns[..., None], columns[:, None]]

    def gram_rows(self, columns: np.ndarray) -> np.ndarray:
        """(problems, k, candidates): the mean products of k columns' errors with all others."""
        return self.tiles.sum(_gram_rows, self.usable, columns)

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """(problems, candidates): the mean products of a blend's errors with each candidate's."""
        if self.whole_gram is None:
            return self.tiles.sum(_gradient, self.usable, weights)
        return (self.whole_gram @ weights[..., None])[..., 0]

    def summary(self, columns: np.ndarray) -> Summary:
        """The moments by fold and a sample of rows, for (problems, k) columns."""
        weight, seed = self.tiles.weight, self.options.seed
        numbers = self.splitting.row_numbers(self.tiles.y, weight > 0)
        usable, tiles = np.take_along_axis(self.usable, columns, 1), self.tiles.take(columns)
        fold, folds = self.splitting.folds(numbers, weight > 0, seed)
        return summarise(tiles, usable, self.centre, fold, folds, tickets(numbers, weight, seed))

    def errors(self) -> np.ndarray:
        """(problems, padded rows, candidates): all errors, for methods that revisit rows."""
        problems, height, size = self.tiles.shape
        rows = height * _host.bucket(len(self.tiles.spans), 16)
        errors = _host.aligned((problems, rows, size), self.tiles.dtype)
        errors[:, self.tiles.spans[-1].stop :] = 0
        parts = self.tiles.map(_errors, self.usable, self.scale.astype(errors.dtype))
        for span, part in zip(self.tiles.spans, parts, strict=True):
            errors[:, span] = part[:, : span.stop - span.start]
        return errors


class Fit(NamedTuple):
    """(problems, candidates) weights. Every other array also has a leading axis of problems."""

    weights: np.ndarray
    intercept: Any = None
    details: Mapping[str, np.ndarray] = {}
    bound: np.ndarray | None = None  # Predictions are clipped to [-bound, bound] before blending.
    guard: Guard | None = None
    variation: Any = None  # How `Local` departs from the weights.


@runtime_checkable
class Method(Protocol):
    """A way to combine: a frozen dataclass of settings that fits weights to a problem.

    `honours` lists what it can do among "loss", "max_models", "series" and "batches" (one
    streamed pass). `combine` refuses the rest.
    """

    name: ClassVar[str]
    honours: ClassVar[frozenset[str]]

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
