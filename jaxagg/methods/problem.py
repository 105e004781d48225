"""What a method receives, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._numerics import contract
from jaxagg.methods.splitting import Splitting
from jaxagg.methods.tiles import Tile, Tiles
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.moments import error_gram

NARROW = 128  # Up to this many candidates, their whole Gram matrix costs about one pass.


def tile_gram(tile: Tile) -> Array:
    """A tile's share of the errors' Gram matrix."""
    return error_gram(tile.errors(), float, tile.axis)


def _gram_rows(tile: Tile, columns: Array) -> Array:
    return contract(tile.take(columns).errors(), tile.errors(), 1, tile.axis)


def _gradient(tile: Tile, weights: Array) -> Array:
    errors = tile.errors()
    blend = contract(weights.astype(errors.dtype), errors, 0, 1 - tile.axis)
    return contract(blend, errors, 0, tile.axis)


def _errors(tile: Tile, scale: Array) -> Array:
    return jnp.moveaxis(replace(tile, factor=(tile.factor > 0) * scale).errors(), tile.axis, 0)


@dataclass(frozen=True)
class Problem:
    """A validated batch of problems. Every array has a leading axis of problems.

    Errors, losses and moments are in units of `1 / tiles.scale`. Row weights sum to 1 and are 0
    on rows that are left out. `losses` is infinite for candidates that must get weight 0.
    """

    tiles: Tiles
    losses: np.ndarray
    whole_gram: np.ndarray | None  # Of all columns, up to NARROW of them; 0 for unusable ones.
    centre: np.ndarray  # The mean of y, in its own units.
    variance: np.ndarray
    seed: int
    splitting: Splitting

    @property
    def usable(self) -> np.ndarray:
        """(problems, candidates): which candidates may have weight."""
        return np.isfinite(self.losses)

    def stages(self, shuffles: int, padded: int) -> Stages:
        """ARM's orders of the rows, as (problems, orders, ...) arrays, and the rows' weights."""
        weight = self.tiles.weight
        counts = (weight > 0).sum(axis=1, keepdims=True)
        found = [
            self.splitting.orders(
                i, np.flatnonzero(weight[i]), self.tiles.y[i], shuffles, self.seed
            )
            for i in range(len(weight))
        ]
        order = np.stack([_host.pad(orders, padded) for orders, _ in found]).astype(np.int32)
        split = np.stack([splits for _, splits in found])
        weight = _host.pad(weight * counts, padded).astype(self.tiles.dtype)
        return Stages(order, split, np.broadcast_to(counts, split.shape), weight)

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """(problems, k, k): the mean products of the errors of (problems, k) columns."""
        return self.tiles.sum(tile_gram, self.usable, columns=columns)

    def gram_rows(self, columns: np.ndarray) -> np.ndarray:
        """(problems, k, candidates): the mean products of k columns' errors with all others."""
        return self.tiles.sum(_gram_rows, self.usable, columns)

    def gradient(self, weights: np.ndarray) -> np.ndarray:
        """(problems, candidates): the mean products of a blend's errors with each candidate's."""
        return self.tiles.sum(_gradient, self.usable, weights)

    def errors(self) -> np.ndarray:
        """(problems, padded rows, candidates): all errors, for methods that reorder rows."""
        problems, height, size = self.tiles.shape
        rows = height * _host.bucket(len(self.tiles.starts), 16)
        errors = _host.aligned((problems, rows, size), self.tiles.dtype)
        parts = self.tiles.map(_errors, self.usable, self.tiles.scale.astype(errors.dtype))
        for start, part in zip(self.tiles.starts, parts, strict=True):
            errors[:, start : start + height] = part
        return errors


class Fit(NamedTuple):
    """(problems, candidates) weights, with an intercept and named diagnostics per problem."""

    weights: np.ndarray
    intercept: np.ndarray | None = None
    details: Mapping[str, np.ndarray] = {}
    bound: np.ndarray | None = None  # Predictions are clipped to [-bound, bound] before blending.


@runtime_checkable
class Method(Protocol):
    """A way to combine: a frozen dataclass of settings that fits weights to a problem."""

    name: ClassVar[str]

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
