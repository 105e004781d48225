"""Feeds the online kernel from the host, in blocks of a few shapes that suit the device."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxagg import _host
from jaxagg._devices import xla_knows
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
    """The result of going through some rows. It has an axis of series if the input had one."""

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
    rule: Rule, state: OnlineState, predictions: Array, y: Array, rows: Array, keep_weights: bool
) -> BlockResult:
    """Runs the first `rows` of a (rows, candidates, series) block: one count, or each series' own.

    Padding must leave the state alone, since it would advance the queue of delayed outcomes.
    """

    def run_row(row: Array, found: BlockResult) -> BlockResult:
        before, forecasts, kept = found
        state, (forecast, weights) = online_step(rule, before, (predictions[row], y[row]))
        if rows.ndim:
            state = jax.tree.map(partial(jnp.where, row < rows), state, before)
        if kept is not None:
            kept = lax.dynamic_update_index_in_dim(kept, weights.astype(kept.dtype), row, 0)
        return state, lax.dynamic_update_index_in_dim(forecasts, forecast, row, 0), kept

    kept = jnp.zeros_like(predictions) if keep_weights else None
    return lax.fori_loop(0, rows.max(), run_row, (state, jnp.zeros_like(y), kept))


def _run_block_on_cpu(
    rule: Rule, state: OnlineState, predictions: Array, y: Array, rows: Array, keep_weights: bool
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
    if platform != "cpu" or not xla_knows(CPU_OPTIONS):
        return _plain_kernel
    return jax.jit(_run_block_on_cpu, static_argnames="keep_weights", compiler_options=CPU_OPTIONS)


def _as_block(values: np.ndarray, rows: int, dtype: np.dtype) -> np.ndarray:
    """(series, rows, ...) values as (rows, ..., series), padded, in memory that JAX can share."""
    series_last = np.moveaxis(values, 0, -1)
    block = _host.aligned((rows, *series_last.shape[1:]), dtype)
    block[: len(series_last)] = series_last
    block[len(series_last) :] = 0
    if np.isinf(block[: len(series_last)]).any():
        raise InfiniteInput
    return block


def block_dtype(predictions: np.ndarray) -> np.dtype:
    """The type in which the kernel takes these predictions, and gives their weights."""
    return predictions.dtype if predictions.dtype == np.float32 else _host.widest()


def on_kernel_precision(state: OnlineState) -> OnlineState:
    """The state in the widest floats that the device has."""
    dtype = _host.widest()
    return jax.tree.map(lambda leaf: np.asarray(leaf, dtype), state)


class BlockRunner:
    """Calls the kernel. Make it under `full_precision`, and before any threads that share it."""

    def __init__(self, rule: Rule, keep_weights: bool) -> None:
        self._kernel = partial(_kernel_for(jax.default_backend()), rule, keep_weights=keep_weights)

    def __call__(
        self,
        state: OnlineState,
        predictions: np.ndarray,
        y: np.ndarray,
        height: int,
        rows: int | np.ndarray,
    ) -> Run:
        """Runs (series, rows, candidates) predictions, padded to `height` rows.

        `rows` says how many are real: one count, or each series' own.
        """
        _host.stop_if_cancelled()
        block_predictions = _as_block(predictions, height, block_dtype(predictions))
        block_y = _as_block(y, height, _host.widest())
        state, forecasts, kept = self._kernel(state, block_predictions, block_y, rows)
        given = y.shape[1]
        weights = None if kept is None else np.moveaxis(np.asarray(kept)[:given], 2, 0)
        return Run(state, np.asarray(forecasts)[:given].T, weights)


def run_rows(
    rule: Rule, state: OnlineState, predictions: np.ndarray, y: np.ndarray, keep_weights: bool
) -> Run:
    """Runs (series, rows, candidates) predictions and their outcomes, or one series' own."""
    if y.ndim == 1:
        state, forecasts, weights = run_rows(rule, state, predictions[None], y[None], keep_weights)
        return Run(state, forecasts[0], None if weights is None else weights[0])
    series, rows, candidates = predictions.shape
    parts, height = plan_blocks(series, rows, candidates)
    state = on_kernel_precision(state)
    forecasts = np.empty((series, rows))
    weights = None
    if keep_weights:  # Laid out as the kernel makes them, which saves a transpose.
        weights = np.moveaxis(np.empty((rows, candidates, series), block_dtype(predictions)), 2, 0)

    def run_part(part: _host.Part) -> OnlineState:
        own = jax.tree.map(lambda leaf: leaf[..., part.items], state)
        for start in range(0, rows, height):
            block = (part.items, slice(start, start + height))
            count = min(height, rows - start)
            own, forecasts[block], used = run_block(
                own, predictions[block], y[block], height, count
            )
            if weights is not None:
                weights[block] = used
        return jax.tree.map(lambda leaf: np.asarray(leaf, float)[..., part.repeated :], own)

    with _host.full_precision():
        run_block = BlockRunner(rule, keep_weights)
        states = list(_host.threaded(run_part, parts))
    joined = jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *states)
    return Run(joined, forecasts, weights)
