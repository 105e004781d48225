"""What a method receives, and what it returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import ClassVar, Protocol, runtime_checkable

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._numerics import contract
from jaxagg.methods.tiles import Tile, Tiles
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

    @property
    def usable(self) -> np.ndarray:
        """(problems, candidates): which candidates may have weight."""
        return np.isfinite(self.losses)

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


@dataclass(frozen=True)
class Fit:
    """(problems, candidates) weights, with an intercept and named diagnostics per problem."""

    weights: np.ndarray
    intercept: np.ndarray | float = 0.0
    details: Mapping[str, np.ndarray] = field(default_factory=dict)


@runtime_checkable
class Method(Protocol):
    """A way to combine: a frozen dataclass of settings that fits weights to a problem."""

    name: ClassVar[str]

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Refuses a setting that is not a whole number within its limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value:,}.")
