"""Passes over predictions, in tiles of rows that fit in the cache."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg import _host
from jaxagg.methods.shards import Shards

TILE_BYTES, ACCELERATOR_TILE_BYTES = 2**22, 2**29
SMALL_ENTRIES = 2**19  # Below this a pass costs little more than its dispatch.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tile:
    """What a kernel sees of some rows of one problem, in the layout that they came in."""

    predictions: Array
    y: Array
    y_rest: Array  # What rounding y to the predictions' dtype left out.
    factor: Array  # The problem's scale times the root of each row's weight.
    usable: Array
    axis: int = field(metadata={"static": True})  # The axis of `predictions` that runs over rows.

    def take(self, columns: Array) -> "Tile":
        """Some candidates, with rows along axis 1, as XLA gathers them."""
        by_column = self.predictions if self.axis else self.predictions.T
        return replace(self, predictions=by_column[columns], usable=self.usable[columns], axis=1)

    def errors(self) -> Array:
        """Predictions minus y, times `factor`, and 0 wherever they are left out."""
        y, rest, factor = (
            jnp.expand_dims(x, 1 - self.axis) for x in (self.y, self.y_rest, self.factor)
        )
        counted = (factor > 0) & jnp.expand_dims(self.usable, self.axis)
        return jnp.where(counted, (self.predictions - y - rest) * factor, 0)


class _Block(NamedTuple):
    buffer: Any
    offset: Any
    row_data: Any  # (3, problems, rows): `y`, `y_rest` and `factor`.


@partial(jax.jit, static_argnums=(0, 1, 2))
def _apply(
    kernel: Callable[..., Any],
    shape: tuple[int, ...],
    axis: int,
    block: _Block,
    usable: Array,
    columns: Array | None,
    *args: Any,
) -> Any:
    def one(tile: Tile, columns: Array | None, *args: Any) -> Any:
        return kernel(tile if columns is None else tile.take(columns), *args)

    values = lax.dynamic_slice(block.buffer.ravel(), (block.offset,), (math.prod(shape),)).reshape(
        shape
    )
    y, y_rest, factor = block.row_data
    return _host.each_problem(one)(Tile(values, y, y_rest, factor, usable, axis), columns, *args)


class Tiles:
    """(problems, rows, candidates) predictions of any dtype and layout, never copied whole.

    All tiles have one shape, chosen from a few, so that a new row count rarely compiles.
    `scale` multiplies each problem's errors, to keep their squares within float32's range.
    """

    def __init__(
        self, predictions: Any, y: np.ndarray, weight: np.ndarray, scale: np.ndarray
    ) -> None:
        problems, rows, size = predictions.shape
        self.predictions, self.y, self.weight, self.scale = predictions, y, weight, scale
        self.shards: Any = predictions.blocks if isinstance(predictions, Shards) else None
        small = problems == 1 and rows * size <= SMALL_ENTRIES and not self.shards
        wide = small or not np.can_cast(predictions.dtype, np.float32)
        self.dtype = _host.widest() if wide else np.dtype(np.float32)
        device = jax.local_devices()[0]
        edges = [*(self.shards or [0]), rows]
        if small:
            height = max(_host.bucket(rows), 4096 if size <= 128 else 256)
        else:
            budget = TILE_BYTES if device.platform == "cpu" else ACCELERATOR_TILE_BYTES
            fits = max(budget // (size * self.dtype.itemsize), 64)
            height = min(_host.bucket(edges[1], 8), _host.bucket(fits + 1, 4))
        self.shape = (problems, height, size)
        self.by_column = not (small or self.shards) and bool(
            np.less(*np.abs(predictions.strides[1:]))
        )
        self.spans = [
            slice(start, min(start + height, stop))
            for first, stop in itertools.pairwise(edges)
            for start in range(first, stop, height)
        ]
        # Host data stays on an accelerator between passes only if it fits with room to spare.
        self._resident = 2 * predictions.nbytes < (device.memory_stats() or {}).get(
            "bytes_limit", 0
        )
        self._kept: dict[int, _Block] = {}

    def _window(self, start: int) -> tuple[np.ndarray, int] | None:
        """An aligned view of the caller's memory around a tile, and the tile's offset in it."""
        if self.by_column or not self.predictions.flags.c_contiguous:
            return None
        if self.predictions.dtype != self.dtype or self.shape[0] > 1:
            return None
        flat, first = self.predictions.reshape(-1), start * self.shape[2]
        offset = flat[first:].ctypes.data % _host.ALIGNMENT // flat.itemsize
        stop = first - offset + math.prod(self.shape) + _host.ALIGNMENT
        inside = offset <= first and stop <= len(flat)
        return (flat[first - offset : stop], offset) if inside else None

    def _copy(self, source: np.ndarray) -> np.ndarray:
        problems, rows, size = source.shape
        buffer = _host.aligned((problems * self.shape[1] * size + _host.ALIGNMENT,), self.dtype)
        flat = buffer[: -_host.ALIGNMENT]
        if self.by_column:
            tile = flat.reshape(problems, size, -1).mT
        else:
            tile = flat.reshape(problems, -1, size)
        tile[:, :rows], tile[:, rows:] = source, 0
        return buffer

    def _on_device(self, rows: slice) -> tuple[Array, int]:
        """The shard that holds a tile, and its offset there. A short last tile is padded."""
        first = max(first for first in self.shards if first <= rows.start)
        shard, start, short = (
            self.shards[first],
            rows.start - first,
            self.shape[1] - rows.stop + rows.start,
        )
        return (
            (jnp.pad(shard[start:], [(0, short), (0, 0)]), 0)
            if short
            else (shard, start * self.shape[2])
        )

    def _block(self, rows: slice) -> _Block:
        if rows.start in self._kept:
            return self._kept[rows.start]
        source, y = self.predictions[:, rows if not self.shards else slice(0)], self.y[:, rows]
        if source.itemsize > self.dtype.itemsize:  # Centre before rounding, never after.
            source, y = source - y[..., None], np.zeros_like(y)
        row_data = _host.aligned((3, *self.shape[:2]), self.dtype)
        filled = row_data[..., : y.shape[1]]
        row_data[..., y.shape[1] :] = 0
        filled[0], filled[2] = y, np.sqrt(self.weight[:, rows]) * self.scale[:, None]
        filled[1] = y - filled[0]
        window = self._on_device(rows) if self.shards else self._window(rows.start)
        buffer, offset = window or (self._copy(source), 0)
        block = _Block(buffer, np.int64(offset), row_data)
        if self._resident and not self.shards:
            block = self._kept[rows.start] = jax.device_put(block)
        elif window or rows in (self.spans[0], self.spans[-1]):
            self._kept[rows.start] = block
        return block

    def take(self, columns: np.ndarray) -> "Tiles":
        """Tiles of a copy of (problems, k) columns, or these if that is all of them in order."""
        if columns.shape[1] == self.shape[2] and (columns == np.arange(self.shape[2])).all():
            return self
        if self.shards:
            part = self.predictions.take(columns[0])
        elif len(columns) > 1:
            part = np.take_along_axis(self.predictions, columns[:, None], 2)
        elif self.by_column:
            part = self.predictions.mT[:, columns[0]].mT
        else:
            part = self.predictions.take(columns[0], axis=2)
        return Tiles(part, self.y, self.weight, self.scale)

    def map(
        self,
        kernel: Callable[..., Any],
        usable: np.ndarray,
        *args: Any,
        columns: np.ndarray | None = None,
        row_arguments: Callable[[slice], tuple[Any, ...]] = lambda _: (),
    ) -> Iterator[Any]:
        """Yields `kernel(tile, *args, *row_arguments(rows))` for each tile or its `columns`."""
        problems, height, size = self.shape
        if columns is not None and self.by_column and len(self._kept) < 3:
            # Tiles in this layout are copied on every pass, so a few columns are cheaper alone.
            return self.take(columns).map(kernel, np.take_along_axis(usable, columns, 1), *args)
        stored = (problems, size, height) if self.by_column else self.shape

        def apply(rows: slice) -> Any:
            block, more = self._block(rows), row_arguments(rows)
            result = _apply(
                kernel, stored, int(self.by_column), block, usable, columns, *args, *more
            )
            return jax.tree.map(np.asarray, result)

        return _host.threaded(apply, self.spans, "pass over the rows")

    def sum(self, kernel: Callable[..., Any], *args: Any, **options: Any) -> np.ndarray:
        """The sum of what `map` yields, accumulated in float64."""
        parts = self.map(kernel, *args, **options)
        total = next(parts).astype(np.float64)
        with np.errstate(invalid="ignore"):  # Unvetted data may hold inf and -inf.
            for part in parts:
                total += part
        return total
