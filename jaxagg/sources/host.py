"""Passes over predictions in host memory, in tiles of rows."""

import math
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

import jax
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._arrays import Tensor
from jaxagg.sources.base import NARROW
from jaxagg.sources.blas import FoldedRows, total
from jaxagg.sources.grams import grams_by_mask
from jaxagg.sources.matrix import ErrorTerms, Tile, gram_of
from jaxagg.sources.revisits import Gathered, Held, Revisited
from jaxagg.sources.tiles import Deferred, Kernel, Layout, Window, apply

TILE_BYTES = 2**22
SHARED_TILE_BYTES = 2**24  # A tile that is not copied may be this large, which saves on calls,
FEWEST_SHARED_TILES = 24  # if there are still this many.
ACCELERATOR_TILE_BYTES = 2**29
BLOCK_ENTRIES = 200_000  # NumPy's temporaries for so many stay in the cache.
SMALL_ENTRIES = 2**19  # Below this a pass costs little more than its dispatch.
HELD_BYTES = 2**25  # Up to this, results for every row are kept between visits.

Result = TypeVar("Result")


def _fold_grams(tile: Tile, folds: Array, extra: Array, fold: Array) -> Array:
    return grams_by_mask(tile.features(extra.T), fold, len(folds), tile.wide)


def _tile_height(rows: int, size: int, dtype: np.dtype, is_shared: bool = False) -> int:
    """One of a few heights, so that a new row count rarely compiles."""
    if rows * size <= SMALL_ENTRIES:
        return max(_host.bucket(rows), 4096 if size <= NARROW else 256)
    budget = TILE_BYTES
    if jax.default_backend() != "cpu":
        budget = ACCELERATOR_TILE_BYTES
    elif is_shared:
        share = _host.bucket(rows * size * dtype.itemsize // FEWEST_SHARED_TILES)
        budget = max(min(share, SHARED_TILE_BYTES), TILE_BYTES)
    fitting = max(budget // (size * dtype.itemsize), 64)
    return min(_host.bucket(rows, 8), _host.bucket(fitting + 1, 4))


def _spans(rows: int, height: int) -> list[slice]:
    return [slice(first, min(first + height, rows)) for first in range(0, rows, height)]


class HostMatrix:
    """A NumPy matrix of any dtype and layout, which is never copied whole.

    Tiles share the caller's memory where they can. Where the device has no float64, `origin`
    (a value near each row's predictions) is subtracted before they are rounded.
    """

    def __init__(self, values: np.ndarray, origin: np.ndarray) -> None:
        rows, size = values.shape
        is_small = values.size <= SMALL_ENTRIES
        self.values = values
        self.origin = origin
        self.shape = values.shape
        self.dtype = _host.widest()
        if not is_small and np.can_cast(values.dtype, np.float32):
            self.dtype = np.dtype(np.float32)
        self.is_rounded = values.itemsize > self.dtype.itemsize
        self.by_column = not is_small and abs(values.strides[0]) < abs(values.strides[1])
        self._is_shared = values.dtype == self.dtype and values.flags.c_contiguous
        self._is_shared &= not self.by_column
        self.height = _tile_height(rows, size, self.dtype, self._is_shared)
        self._copied_height = _tile_height(rows, size, self.dtype)
        self.spans = _spans(rows, self.height)
        # Tiles stay on an accelerator between passes only if they fit with room to spare.
        memory = jax.local_devices()[0].memory_stats() or {}
        self._is_resident = 2 * values.nbytes < memory.get("bytes_limit", 0)
        self._windows: dict[int, Window] = {}
        # Successive passes mostly have the same terms.
        self._last_terms: ErrorTerms | None = None
        self._packed: dict[int, np.ndarray] = {}
        # The last columns that were taken, and their copy.
        self._taken: tuple[np.ndarray, HostMatrix] | None = None

    def _origin(self, rows: Tensor) -> np.ndarray:
        return np.nan_to_num(self.origin[rows], posinf=0, neginf=0)

    def _shared_window(self, rows: slice) -> Window | None:
        """A view of the caller's memory around a tile, if there is one that XLA can share."""
        if not self._is_shared:
            return None
        flat = self.values.reshape(-1)
        first = rows.start * self.shape[1]
        offset = flat[first:].ctypes.data % _host.ALIGNMENT // flat.itemsize
        stop = first - offset + self.height * self.shape[1] + _host.ALIGNMENT
        if offset > first or stop > len(flat):
            return None
        return Window(flat[first - offset : stop], np.int32(offset))

    def _copied_window(self, rows: slice) -> Window:
        source = self.values[rows]
        if self.is_rounded:
            source = source - self._origin(rows)[:, None]
        buffer = _host.aligned((self.height * self.shape[1] + _host.ALIGNMENT,), self.dtype)
        flat = buffer[: -_host.ALIGNMENT]
        tile = flat.reshape(-1, self.height).T if self.by_column else flat.reshape(self.height, -1)
        tile[: len(source)] = source
        tile[len(source) :] = 0
        return Window(buffer, np.int32(0))

    def _window(self, rows: slice) -> Window:
        if rows.start in self._windows:
            return self._windows[rows.start]
        shared = self._shared_window(rows)
        window = shared or self._copied_window(rows)
        if self._is_resident:
            window = jax.device_put(window)
        if self._is_resident or shared or rows in (self.spans[0], self.spans[-1]):
            self._windows[rows.start] = window
        return window

    def _row_data(self, terms: ErrorTerms, rows: Tensor, height: int) -> np.ndarray:
        """y, what rounding it leaves out, the factor and any gaps' errors, as one array."""
        y = terms.y[rows]
        if self.is_rounded:
            y = y - self._origin(rows)
        vectors = [y, y - y.astype(self.dtype), terms.factor[rows]]
        if terms.gap_errors is not None:
            vectors.append(terms.gap_errors[rows])
        row_data = _host.aligned((len(vectors), height), self.dtype)
        row_data[:, len(y) :] = 0
        for row, vector in zip(row_data, vectors, strict=True):
            row[: len(y)] = vector
        return row_data

    def _map(
        self,
        kernel: Kernel,
        terms: ErrorTerms,
        args: tuple[object, ...],
        by_row: tuple[np.ndarray, ...] = (),
        columns: np.ndarray | None = None,
        sums: bool = False,
    ) -> Iterator[np.ndarray]:
        is_cpu = jax.default_backend() == "cpu"
        in_strips = is_cpu and not self.by_column and self.values.size > SMALL_ENTRIES
        layout = Layout(self.height, self.shape[1], int(self.by_column), _host.widest(), in_strips)
        if terms is not self._last_terms:
            self._last_terms = terms
            self._packed = {
                rows.start: self._row_data(terms, rows, self.height) for rows in self.spans
            }
        packed = self._packed

        def of_tile(rows: slice) -> np.ndarray:
            data = self._window(rows), packed[rows.start], terms.usable, columns
            own = tuple(_host.pad(values[..., rows], self.height) for values in by_row)
            return np.asarray(apply(kernel, layout, sums, *data, args, own))

        return _host.threaded(of_tile, self.spans, "pass over the rows")

    def sum(
        self,
        kernel: Kernel,
        terms: ErrorTerms,
        *args: object,
        by_row: tuple[np.ndarray, ...] = (),
    ) -> np.ndarray:
        """The sum of the kernel over the tiles, in float64."""
        return total(self._map(kernel, terms, args, by_row, sums=True))

    def gram(self, terms: ErrorTerms, columns: np.ndarray) -> np.ndarray:
        """The sums of products of the errors of some columns."""
        if jax.default_backend() != "cpu":
            return total(self._map(gram_of, terms, (), columns=columns, sums=True))
        fold = np.zeros(self.shape[0], np.uint8)
        terms = terms._replace(usable=terms.usable[columns])
        rows = FoldedRows(self.values, terms, np.empty((len(fold), 0)), fold, 1, self._blas_dtype)
        return rows._replace(columns=columns).grams()[0]

    @property
    def _blas_dtype(self) -> np.dtype:
        return np.dtype(float) if self.is_rounded else self.dtype

    @property
    def _padded_rows(self) -> int:
        return self.height * _host.bucket(len(self.spans), 16)

    def concatenate(self, kernel: Kernel, terms: ErrorTerms, *args: object) -> np.ndarray:
        """The kernel's results for every row, and then zeros up to one of a few lengths."""
        parts = self._map(kernel, terms, args)
        first = next(parts)
        result = _host.aligned((self._padded_rows, *first.shape[1:]), first.dtype)
        result[: self.height] = first
        for rows, part in zip(self.spans[1:], parts, strict=True):
            result[rows.start : rows.start + self.height] = part
        result[self.shape[0] :] = 0
        return result

    def _gather(self, rows: np.ndarray, tile: np.ndarray) -> np.ndarray:
        if self._is_shared:
            self.values.take(rows, axis=0, out=tile, mode="clip")
        else:  # `take` would copy the whole matrix first.
            tile[:] = self.values[rows]
        return tile

    def revisit(self, kernel: Kernel, terms: ErrorTerms, *args: object) -> Revisited:
        """The kernel's results for every row. They are held if they are small, or if gathering
        rows is slow: from storage by column, or for an accelerator.
        """
        is_small = self.values.size * self.dtype.itemsize <= HELD_BYTES
        if is_small or self.by_column or self.is_rounded or jax.default_backend() != "cpu":
            return Held(self.concatenate(kernel, terms, *args))
        own = threading.local()
        height = self._copied_height

        def read(rows: np.ndarray) -> Deferred:
            if not hasattr(own, "tile"):
                own.tile = _host.aligned((height, self.shape[1]), self.dtype)
            values = self._gather(rows, own.tile)
            return Deferred(kernel, values, self._row_data(terms, rows, height), terms.usable, args)

        return Gathered(read, height)

    def pad(self, values: np.ndarray) -> np.ndarray:
        """Values for each row on a last axis, at the length that `concatenate` gives."""
        return _host.pad(values, self._padded_rows)

    def fold_grams(
        self, terms: ErrorTerms, extra: np.ndarray, fold: np.ndarray, folds: int
    ) -> np.ndarray:
        """For each fold, the sums of products of the errors and of (rows, extras) columns."""
        if jax.default_backend() != "cpu":
            return self.sum(_fold_grams, terms, np.arange(folds), by_row=(extra.T, fold))
        return FoldedRows(self.values, terms, extra, fold, folds, self._blas_dtype).grams()

    def blocks(
        self, function: Callable[[slice, np.ndarray], Result], growth: float = 1
    ) -> Iterator[Result]:
        """A NumPy function of (rows, their predictions), for each block of rows in order."""
        spans = self.spans
        if self.values.size > SMALL_ENTRIES:
            cached = max(BLOCK_ENTRIES // self.shape[1], 2048)
            height = min(self._copied_height, cached * max(growth, 1)) / growth
            spans = _spans(self.shape[0], math.ceil(height))
        return _host.threaded(lambda rows: function(rows, self.rows(rows)), spans)

    def rows(self, index: Tensor) -> np.ndarray:
        """The predictions of some rows, as floats."""
        values = self.values[index]
        return values.astype(np.result_type(values.dtype, np.float32), copy=False)

    def columns(self, first: Tensor, count: int) -> np.ndarray:
        """The predictions of a few neighbouring columns, as floats."""
        return self.rows((slice(None), slice(first, first + count)))

    def holding(self, values: np.ndarray) -> "HostMatrix":
        """A matrix of the same kind, with these values."""
        return HostMatrix(values, self.origin)

    def _columns(self, columns: np.ndarray) -> np.ndarray:
        if self.by_column:
            return self.values.T[columns].T
        narrow = _host.aligned((self.shape[0], len(columns)), self.values.dtype)

        def copy(rows: slice) -> None:
            self.values[rows].take(columns, axis=1, out=narrow[rows], mode="clip")

        list(_host.threaded(copy, self.spans))
        return narrow

    def take(self, columns: np.ndarray, last: np.ndarray, replaced: np.ndarray) -> "HostMatrix":
        """A copy of some columns. If `replaced`, the predictions `last` are the last one."""
        values = self._columns(columns)
        if replaced:
            values = values.astype(np.result_type(values.dtype, np.float32), copy=False)
            values[:, -1] = last
        narrow = HostMatrix(values, self.origin)
        self._taken = None if replaced else (columns, narrow)
        return narrow

    def covering(self, wanted: np.ndarray) -> tuple["HostMatrix", np.ndarray | slice]:
        """The cheapest matrix at hand that has the `wanted` columns, and which columns it has."""
        if self._taken is not None:
            columns, narrow = self._taken
            if wanted[columns].sum() == wanted.sum():
                return narrow, columns
        return self, slice(None)
