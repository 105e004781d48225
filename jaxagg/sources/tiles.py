"""Runs a kernel on one tile of a host matrix, from the flat buffers that hold it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg import _host
from jaxagg._arrays import STATIC, Tensor
from jaxagg.sources.matrix import ErrorTerms, Tile

STRIP_BYTES = 2**17  # A kernel's temporaries for so much of a tile stay in a core's own cache.
ROWS_PER_RESULT = 32  # A strip has this many rows for each row of a matrix that it adds to.

Kernel = Callable[..., Array]


class Layout(NamedTuple):
    """How a tile is stored, and whether to go through it in strips of rows."""

    height: int
    width: int
    axis: int  # That runs over rows.
    wide: np.dtype
    in_strips: bool


class Window(NamedTuple):
    """A flat, aligned buffer, and where a tile starts in it."""

    buffer: Tensor
    offset: np.int32


def _tile(values: Array, row_data: Array, usable: Array, axis: int, wide: np.dtype) -> Tile:
    y, y_rest, factor, *gap_errors = row_data
    terms = ErrorTerms(y, factor, gap_errors[0] if gap_errors else None, usable)
    return Tile(values, terms, y_rest, axis, wide)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Deferred:
    """A kernel's results for some rows. They are computed as they are indexed, in the cache."""

    kernel: Kernel = field(metadata=STATIC)
    values: Tensor
    row_data: Tensor
    usable: Tensor
    args: tuple[object, ...]

    def __getitem__(self, rows: Array) -> Array:
        tile = _tile(self.values[rows], self.row_data[:, rows], self.usable, 0, _host.widest())
        return self.kernel(tile, *self.args)


@partial(jax.jit, static_argnums=(0, 1, 2))
def apply(
    kernel: Kernel,
    layout: Layout,
    sums: bool,
    window: Window,
    row_data: Array,
    usable: Array,
    columns: Array | None,
    args: tuple[object, ...],
    by_row: tuple[Array, ...],
) -> Array:
    """The kernel of a tile, or of some columns of it. It `sums` over rows, or has one for each."""

    def of_rows(first: Array | int, height: int) -> Array:
        start = window.offset + first * layout.width
        flat = lax.dynamic_slice(window.buffer, (start,), (height * layout.width,))
        values = flat.reshape(-1, height) if layout.axis else flat.reshape(height, -1)
        own = [lax.dynamic_slice_in_dim(x, first, height, -1) for x in (row_data, *by_row)]
        tile = _tile(values, own[0], usable, layout.axis, layout.wide)
        return kernel(tile if columns is None else tile.take(columns), *args, *own[1:])

    whole = jax.eval_shape(partial(of_rows, 0, layout.height))
    least = max(STRIP_BYTES // (layout.width * window.buffer.itemsize), 4)
    if sums and whole.ndim > 1:
        least = max(least, ROWS_PER_RESULT * whole.shape[0])
    height = math.gcd(layout.height, _host.bucket(least))
    if not layout.in_strips or least >= layout.height:
        return of_rows(0, layout.height)

    firsts = jnp.arange(0, layout.height, height, dtype=jnp.int32)
    if not sums:
        return lax.map(partial(of_rows, height=height), firsts).reshape(whole.shape)

    def add(total: Array, first: Array) -> tuple[Array, None]:
        return total + of_rows(first, height), None

    return lax.scan(add, jnp.zeros(whole.shape, whole.dtype), firsts)[0]
