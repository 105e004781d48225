"""Feeds the online kernel from the host, in blocks of a few shapes that suit the device."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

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

SMALL_LOOP = 4096  # Entries in a row and its queue. XLA would divide many more among threads.
CPU_OPTIONS: dict[str, str | int] = {
    "xla_cpu_prefer_vector_width": 512,  # Where the CPU has such vectors. The default is 256.
    "xla_cpu_experimental_ynn_fusion_type": "",  # Library calls cannot be part of one function.
}

BlockResult = tuple[OnlineState, Array, Array | None]  # The state, forecasts and weights.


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


def _run_block(
    rule: Rule, state: OnlineState, predictions: Array, y: Array, rows: int, keep_weights: bool
) -> BlockResult:
    """Runs the first `rows` of a (rows, candidates, series) block.

    The padding is never run, since it would advance the queue of delayed outcomes.
    """

    def run_row(row: Array, found: BlockResult) -> BlockResult:
        state, forecasts, kept = found
        state, (forecast, weights) = online_step(rule, state, (predictions[row], y[row]))
        if kept is not None:
            kept = lax.dynamic_update_index_in_dim(kept, weights.astype(kept.dtype), row, 0)
        return state, lax.dynamic_update_index_in_dim(forecasts, forecast, row, 0), kept

    kept = jnp.zeros_like(predictions) if keep_weights else None
    return lax.fori_loop(0, rows, run_row, (state, jnp.zeros_like(y), kept))


def _run_block_on_cpu(
    rule: Rule, state: OnlineState, predictions: Array, y: Array, rows: int, keep_weights: bool
) -> BlockResult:
    """`_run_block`, with a hint that XLA compile a small loop as one function.

    Otherwise each of a row's many operations is compiled, and launched, on its own.
    """
    state, forecasts, kept = _plain_kernel(rule, state, predictions, y, rows, keep_weights)
    if state.memory.merit.size + state.errors.size < SMALL_LOOP:
        # This marks the call that made the forecasts.
        forecasts = set_xla_metadata(forecasts, xla_cpu_small_call="true", inlineable="false")
    return state, forecasts, kept


_plain_kernel = jax.jit(_run_block, static_argnames="keep_weights")


@cache
def _kernel_for(platform: str) -> Callable[..., BlockResult]:
    """The fastest form of `_run_block` that this platform and this version of XLA offer."""
    if platform != "cpu":
        return _plain_kernel
    try:
        jax.jit(lambda: None, compiler_options=CPU_OPTIONS)()
    except jax.errors.JaxRuntimeError:  # XLA refuses an option that it does not know.
        return _plain_kernel
    return jax.jit(_run_block_on_cpu, static_argnames="keep_weights", compiler_options=CPU_OPTIONS)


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
            own, found, used = kernel(rule, own, block_predictions, block_y, count, keep_weights)
            forecasts[block] = np.asarray(found)[:count].T
            if weights is not None:
                weights[block] = np.moveaxis(np.asarray(used)[:count], 2, 0)
        return jax.tree.map(lambda leaf: np.asarray(leaf, float)[..., part.repeated :], own)

    with _host.full_precision():
        kernel = _kernel_for(jax.default_backend())
        states = list(_host.threaded(run_part, parts))
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *states)
    return Run(joined, forecasts, weights)
