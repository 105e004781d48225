"""All that `Auto` needs of the data: moments for each fold, and a bounded sample of rows."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg.methods.splitting import scramble
from jaxagg.methods.tiles import Tile, Tiles
from jaxagg.mixing.moments import fold_grams

SAMPLE_ROWS = 2**14


class Summary(NamedTuple):
    """Every array has a leading axis of problems. Summaries of disjoint rows merge.

    A row's features are each candidate's error, then y minus a centre, both times the problem's
    scale, then 1. So the error of weights w and intercept c is features @ [w, sum(w) - 1, c].
    """

    moments: np.ndarray  # (folds, features, features): weighted sums of products.
    squared_weight: np.ndarray  # The sum of the squares of the rows' weights.
    features: np.ndarray  # (sampled rows, features)
    weight: np.ndarray  # Of the sampled rows, and 0 for padding.
    fold: np.ndarray
    ticket: np.ndarray  # The rows with the lowest tickets are kept.

    @property
    def rows(self) -> np.ndarray:
        """How many equally weighted rows would be as informative."""
        return self.moments[..., -1, -1].sum(axis=1) ** 2 / self.squared_weight

    def rebased(self, factor: float, shift: float) -> "Summary":
        """With errors and y multiplied by `factor`, and then `shift` added to y."""
        factors = np.append(np.full(self.features.shape[2] - 1, factor), 1)
        with np.errstate(invalid="ignore", over="ignore"):  # Unvetted columns may have overflowed.
            moments, features = self.moments * (factors * factors[:, None]), self.features * factors
            for array in (moments, moments.mT, features):
                array[..., -2] += shift * array[..., -1]
        return self._replace(moments=moments, features=features)

    def coarsened(self, factor: int) -> "Summary":
        """With every `factor` consecutive folds made one."""
        if factor == 1:
            return self
        folds = self.moments.shape[1]
        merged = np.add.reduceat(self.moments, range(0, folds, factor), axis=1)
        return self._replace(moments=_host.pad(merged, folds, axis=1), fold=self.fold // factor)

    def merge(self, other: "Summary") -> "Summary":
        """The summary of both sets of one problem's rows, in the same units. It uses this up."""
        with np.errstate(invalid="ignore"):
            sums = [a + b for a, b in zip(self[:2], other[:2], strict=True)]
        pairs, own = list(zip(self[2:], other[2:], strict=True)), self.ticket.size
        kept = _lowest(np.hstack([self.ticket, other.ticket]), SAMPLE_ROWS)[0]
        if own < SAMPLE_ROWS:
            return Summary(*sums, *(np.concatenate(pair, axis=1)[:, kept] for pair in pairs))
        evicted = np.setdiff1d(np.arange(own), kept, assume_unique=True)
        for old, new in pairs:  # Late in a stream few rows change, so the sample is not copied.
            old[:, evicted] = new[:, kept[kept >= own] - own]
        return Summary._make([*sums, *self[2:]])

    def take(self, columns: np.ndarray) -> "Summary":
        """Some (problems, k) candidates."""
        last = np.arange(-2, 0) + self.features.shape[2]
        kept = np.concatenate([columns, np.broadcast_to(last, (len(columns), 2))], axis=1)[:, None]
        moments = np.take_along_axis(self.moments, kept[..., None], 2)
        return self._replace(
            moments=np.take_along_axis(moments, kept[:, None], 3),
            features=np.take_along_axis(self.features, kept, 2),
        )


def _fold_grams(tile: Tile, target: Array, root: Array, order: Array, ends: Array) -> Array:
    errors = jnp.moveaxis(tile.errors(), tile.axis, 0)
    extra = jnp.stack([target * root, root], axis=1).astype(errors.dtype)
    return fold_grams(jnp.concatenate([errors, extra], axis=1)[order], ends, float)


def _lowest(ticket: np.ndarray, count: int) -> np.ndarray:
    """(problems, sampled rows): where the lowest tickets are."""
    if ticket.shape[1] <= count:
        return np.broadcast_to(np.arange(ticket.shape[1]), ticket.shape)
    return np.sort(np.argpartition(ticket, count, axis=1)[:, :count], axis=1)


def tickets(numbers: np.ndarray, weight: np.ndarray, seed: int) -> np.ndarray:
    """A lottery ticket for each row number. Rows that are left out come last."""
    return np.where(weight > 0, scramble(numbers, seed + 1), np.iinfo(np.uint64).max)


def summarise(
    tiles: Tiles,
    usable: np.ndarray,
    centre: np.ndarray,
    fold: np.ndarray,
    folds: int,
    ticket: np.ndarray,
    sampled: int = SAMPLE_ROWS,
) -> Summary:
    """One pass over the tiles, given each row's fold and ticket."""
    target, height = (tiles.y - centre[:, None]) * tiles.scale[:, None], tiles.shape[1]

    def row_arguments(rows: slice) -> tuple[np.ndarray, ...]:
        folds_here = fold[:, rows].astype(np.int8)
        order = np.argsort(folds_here, axis=1, kind="stable").astype(np.int32)
        ends = (folds_here[:, None] <= np.arange(folds, dtype=np.int8)[:, None]).sum(axis=2)
        padded = (target[:, rows], np.sqrt(tiles.weight[:, rows]), order)
        return *(_host.pad(x, height) for x in padded), ends

    moments = tiles.sum(_fold_grams, usable, row_arguments=row_arguments)
    chosen = np.arange(len(fold))[:, None], _lowest(ticket, min(sampled, SAMPLE_ROWS))
    weight = tiles.weight[chosen]
    features = np.ones((*weight.shape, usable.shape[1] + 2))
    with np.errstate(over="ignore", invalid="ignore"):
        errors = (tiles.predictions[chosen] - tiles.y[chosen][..., None]) * tiles.scale[
            :, None, None
        ]
    features[..., :-2] = np.where((weight > 0)[..., None] & usable[:, None], errors, 0)
    features[..., -2] = target[chosen]
    squared_weight = np.square(tiles.weight).sum(axis=1)
    return Summary(moments, squared_weight, features, weight, fold[chosen], ticket[chosen])
