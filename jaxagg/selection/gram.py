"""Scores subsets on the device from X'X and X'y, which is fast but squares the condition number."""

from functools import cached_property

import jax
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._numerics import contract
from jaxagg.search.moves import Moves, best_moves, fit_from_gram
from jaxagg.search.subsets import Node, examine
from jaxagg.selection.conditioning import gram_can_prove
from jaxagg.selection.scorer import batch_size

ROWS_PER_FETCH = 24  # This many rows of X'X cost one pass over the dictionary, as one row does.
LEAST_SLOTS = 16  # Smaller subsets share one compiled program.


@jax.jit
def _examine(gram: Array, cross: Array, members: Array, count: Array, free: Array) -> Node:
    most_free = free.sum(axis=1).max()
    each_node = jax.vmap(examine, (None, 0, 0, None, 0, None))
    return each_node(gram, cross, members, count, free, most_free)


@jax.jit
def _moves(gram_rows: Array, cross: Array, members: Array, present: Array) -> Moves:
    return best_moves(fit_from_gram(gram_rows, cross, members, present))


@jax.jit
def _gram_rows(columns: Array, chosen: Array) -> Array:
    return contract(columns[:, chosen], columns, 0, 0)


class GramScorer:
    """A `Scorer` for (rows, columns) and (rows, responses), in the device's widest float."""

    def __init__(self, columns: np.ndarray, responses: np.ndarray) -> None:
        self.columns = columns
        self.responses = responses
        self.cross = responses.T @ columns
        self.shape = (responses.shape[1], columns.shape[1])
        self.dtype = _host.widest()
        self.eps = float(np.finfo(self.dtype).eps)
        self.resolution = 64 * self.eps
        self._fetched: dict[int, np.ndarray] = {}
        self._latest_gains = np.zeros(columns.shape[1])

    @cached_property
    def _gram(self) -> np.ndarray:
        return self.columns.T @ self.columns

    @cached_property
    def _device_gram(self) -> Array:
        return jax.device_put(self._gram.astype(self.dtype))

    @cached_property
    def _device_columns(self) -> Array:
        return jax.device_put(self.columns.astype(self.dtype, copy=False))

    def can_prove(self) -> bool:
        """Whether the device's rounding leaves every subset's RSS accurate enough for a proof."""
        return gram_can_prove(self.columns, self._gram, self.cross, self.eps)

    def examine(self, response: np.ndarray, members: np.ndarray, free: np.ndarray) -> Node:
        """Pads the batch to one shape, so that a search compiles once."""
        nodes, size = members.shape
        columns = self.shape[1]
        batch = batch_size(*self.shape)
        cross = _host.pad(self.cross[response].astype(self.dtype), batch, axis=0)
        members = _host.pad(_host.pad(members, columns), batch, axis=0)
        free = _host.pad(free, batch, axis=0)
        found = _examine(self._device_gram, cross, members, size, free)
        return Node._make(np.asarray(field)[:nodes] for field in found)

    def _gram_row(self, column: int) -> np.ndarray:
        """One row of X'X, fetched along with those of the columns that may enter next."""
        if column not in self._fetched:
            promise = self._latest_gains.copy()
            promise[list(self._fetched)] = -np.inf
            promise[column] = np.inf
            count = min(ROWS_PER_FETCH, len(promise))
            wanted = np.argpartition(-promise, count - 1)[:count]
            rows = np.asarray(_gram_rows(self._device_columns, wanted))
            self._fetched.update(zip(wanted.tolist(), rows, strict=True))
        return self._fetched[column]

    def moves(self, response: int, members: list[int]) -> Moves:
        """Needs only the members' rows of X'X."""
        slots = _host.bucket(max(len(members), LEAST_SLOTS))
        gram_rows = _host.aligned((slots, self.shape[1]), self.dtype)
        for slot, column in enumerate(members):
            gram_rows[slot] = self._gram_row(column)
        cross = self.cross[response].astype(self.dtype, copy=False)
        padded = _host.pad(np.array(members, np.int32), slots)
        present = np.arange(slots) < len(members)
        moves = Moves._make(map(np.asarray, _moves(gram_rows, cross, padded, present)))
        self._latest_gains = np.nan_to_num(moves.gains)
        return moves

    def coefficients(self, response: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Solves the normal equations in float64, and again for the digits that they lost."""
        used, places = np.unique(members, return_inverse=True)
        columns = self.columns[:, used]
        blocks = (columns.T @ columns)[places[:, :, None], places[:, None, :]]
        subsets = np.arange(len(members))[:, None]
        coef = np.zeros((len(members), len(used)))
        for _ in range(2):
            residuals = self.responses[:, response] - columns @ coef.T
            cross = (residuals.T @ columns)[subsets, places]
            coef[subsets, places] += np.linalg.solve(blocks, cross[..., None])[..., 0]
        return coef[subsets, places]
