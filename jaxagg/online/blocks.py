"""Feeds the online kernel from the host, in blocks of a few shapes that suit the device."""

import math
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg import _host
from jaxagg.mixing.online import OnlineState, Rule
from jaxagg.mixing.online.steps import online_step

LEAST_ROWS = 16


class BlockSize(NamedTuple):
    """The most that one call of the kernel takes."""

    series: int
    entries: int  # Series x rows x candidates.


CPU_BLOCK = BlockSize(series=128, entries=2**18)  # It stays in a core's cache.
ACCELERATOR_BLOCK = BlockSize(series=2**16, entries=2**26)  # A row costs a launch, however wide.


class InfiniteInput(Exception):
    """A block holds inf. The caller, who has the names, says where."""


class Run(NamedTuple):
    """The result of going through some rows."""

    state: OnlineState
    forecasts: np.ndarray  # (series, rows)
    weights: np.ndarray | None  # (series, rows, candidates)


def plan_blocks(series: int, rows: int, candidates: int) -> tuple[list[_host.Part], int]:
    """The parts of the series, which run side by side, and the rows in a block of each."""
    most = CPU_BLOCK
    if jax.default_backend() != "cpu":
        for_each_device = math.ceil(series / jax.local_device_count())
        that_fit = ACCELERATOR_BLOCK.entries // (LEAST_ROWS * candidates)
        widest = min(ACCELERATOR_BLOCK.series, for_each_device, that_fit)
        most = ACCELERATOR_BLOCK._replace(series=widest)
    parts = _host.equal_parts(series, most.series)
    width = parts[0].items.stop
    tallest = _host.bucket(most.entries // (width * candidates) + 1)
    return parts, min(_host.bucket(max(rows, LEAST_ROWS)), tallest)


@partial(jax.jit, static_argnames="keep_weights")
def _run_block(
    rule: Rule, state: OnlineState, predictions: Array, y: Array, rows: int, keep_weights: bool
) -> tuple[OnlineState, Array, Array | None]:
    """Runs the first `rows` of a (rows, candidates, series) block.

    The padding is never run, since it would advance the queue of delayed outcomes.
    """

    def run_row(
        row: Array, found: tuple[OnlineState, Array, Array | None]
    ) -> tuple[OnlineState, Array, Array | None]:
        state, forecasts, kept = found
        state, (forecast, weights) = online_step(rule, state, (predictions[row], y[row]))
        if kept is not None:
            kept = lax.dynamic_update_index_in_dim(kept, weights.astype(kept.dtype), row, 0)
        return state, lax.dynamic_update_index_in_dim(forecasts, forecast, row, 0), kept

    kept = jnp.zeros_like(predictions) if keep_weights else None
    return lax.fori_loop(0, rows, run_row, (state, jnp.zeros_like(y), kept))


def _as_block(values: np.ndarray, rows: int, dtype: np.dtype) -> np.ndarray:
    """(series, rows, ...) values as (rows, ..., series), padded, in memory that JAX can share."""
    series_last = np.moveaxis(values, 0, -1)
    block = _host.aligned((rows, *series_last.shape[1:]), dtype)
    block[: len(series_last)] = series_last
    block[len(series_last) :] = 0
    if np.isinf(block).any():
        raise InfiniteInput
    return block


def run_rows(
    rule: Rule, state: OnlineState, predictions: np.ndarray, y: np.ndarray, keep_weights: bool
) -> Run:
    """Runs (series, rows, candidates) predictions and their (series, rows) outcomes."""
    series, rows, candidates = predictions.shape
    parts, height = plan_blocks(series, rows, candidates)
    dtype = predictions.dtype if predictions.dtype == np.float32 else _host.widest()
    forecasts = np.empty((series, rows))
    weights = None
    if keep_weights:  # Laid out as the kernel makes them, which saves a transpose.
        weights = np.moveaxis(np.empty((rows, candidates, series), dtype), 2, 0)

    def run_part(part: _host.Part) -> OnlineState:
        own = jax.tree.map(lambda leaf: np.asarray(leaf, _host.widest())[..., part.items], state)
        for start in range(0, rows, height):
            _host.stop_if_cancelled()
            block = (part.items, slice(start, start + height))
            count = min(height, rows - start)
            block_predictions = _as_block(predictions[block], height, dtype)
            block_y = _as_block(y[block], height, _host.widest())
            own, found, used = _run_block(
                rule, own, block_predictions, block_y, count, keep_weights
            )
            forecasts[block] = np.asarray(found)[:count].T
            if weights is not None:
                weights[block] = np.moveaxis(np.asarray(used)[:count], 2, 0)
        return jax.tree.map(lambda leaf: np.asarray(leaf, float)[..., part.repeated :], own)

    with _host.full_precision():
        states = list(_host.threaded(run_part, parts))
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *states)
    return Run(joined, forecasts, weights)
