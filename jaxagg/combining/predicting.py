"""Applies a model to new predictions: in blocks on the host, or as one program on a device."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._arrays import Tensor, namespace, take_columns, take_item
from jaxagg._devices import is_on_device, is_traced, partitioned
from jaxagg.combining.shortcut import Shortcut
from jaxagg.models import (
    BySeries,
    GapFilled,
    Guarded,
    Membership,
    Model,
    Pooled,
    Recalibrated,
    Trimmed,
    Varying,
    WithOffsets,
    core,
    find,
    needed,
)
from jaxagg.sources.chances import by_candidate

BLOCK_ENTRIES = 2**18
LEAST_RUN = 4  # Fewer blocks are not worth a thread.

# Maps a model, (..., rows, candidates) predictions and the rows' series to (..., rows, results).
Question = Callable[[Model, Tensor, Membership | None], Tensor]


def blended(model: Model, predictions: Tensor, series: Membership | None) -> Tensor:
    """The `Question` whose one result is the blend."""
    return model(predictions, series)[..., None]


def _filled(model: Model, predictions: Tensor) -> Tensor:
    filler = find(model, GapFilled)
    return predictions if filler is None else filler.fill(predictions)


def coefficients(model: Model, predictions: Tensor, series: Membership | None) -> Tensor:
    """The `Question` whose results are each row's weights, and then its intercept."""
    xp = namespace(model, predictions)
    if (filler := find(model, GapFilled)) is not None:
        predictions = filler.passed_on(predictions, series)
    if (guarded := find(model, Guarded)) is not None:
        predictions = guarded.clip(predictions, series)
    if (varying := find(model, Varying)) is not None:
        weights, intercept = varying.coefficients(predictions)
    else:
        layer = find(model, BySeries) or find(model, Trimmed)
        assert layer is not None
        weights = layer.row_weights(predictions, series)
        intercept = xp.broadcast_to(core(model).intercept[..., None], weights.shape[:-1])
    if (shifted := find(model, WithOffsets)) is not None:
        intercept = intercept + shifted.row_offsets(predictions, series)
    return xp.concatenate([weights, intercept[..., None]], axis=-1)


def _is_bad(model: Model, predictions: Tensor) -> Tensor:
    """The predictions that have weight, and are not finite even after filling."""
    xp = namespace(model, predictions)
    is_used = needed(model)[..., None, :]
    is_finite = by_candidate(xp.isfinite(_filled(model, predictions)), is_used.shape[-1])
    return ~is_finite.all(axis=-1) & is_used


class Narrowed(NamedTuple):
    """A model for just the columns that it reads."""

    model: Model
    columns: np.ndarray
    names: Sequence[str]  # Of those columns.
    is_optional: np.ndarray  # Whether each may be absent.
    shortcut: Shortcut | None = None

    @classmethod
    def of(cls, model: Model, names: Sequence[str]) -> "Narrowed":
        """A traced model may read any column, and gives NaN if one that it needs is absent."""
        if is_traced(model):
            return cls(model, np.arange(len(names)), names, np.ones(len(names), bool))
        model = jax.device_get(model)
        is_read = needed(model)
        filler = find(model, GapFilled)
        if filler is not None:
            is_read = is_read | (filler.merit > 0)
        columns = np.flatnonzero(np.atleast_2d(is_read).any(axis=0))
        is_optional = np.full(len(columns), filler is not None)
        model = model.take(columns)
        names = [names[j] for j in columns.tolist()]
        return cls(model, columns, names, is_optional, Shortcut.of(model))

    def refuse_bad(self, predictions: Tensor, start: int) -> None:
        """Raises if a prediction that is needed is not finite. Rows are numbered from `start`."""
        is_bad = _is_bad(self.model, predictions)
        if not is_bad.any():
            return
        *problem, row, column = np.argwhere(jax.device_get(is_bad))[0]
        place = f"row {start + row}" + "".join(f" in problem {i}" for i in problem)
        if self.is_optional.any():
            raise ValueError(f"No good candidate answers at {place}, or one is inf. Drop that row.")
        message = f"Column {self.names[column]!r} has weight, but is not finite at {place}."
        if isinstance(self.model, Pooled | Recalibrated):
            raise ValueError(f"{message} Fill it in, or drop the row.")
        raise ValueError(f'{message} Fill it in, drop the row, or fit with missing="skip".')

    def _on_host(
        self, question: Question, values: np.ndarray, index: Tensor, series: Membership | None
    ) -> np.ndarray:
        entries_in_row = max(needed(self.model).size, values[..., :1, index].size, 1)
        height = max(BLOCK_ENTRIES // entries_in_row, 64)
        shortcut = self.shortcut if question is blended else None
        if shortcut is not None:
            shortcut, wanted = shortcut.reading(index, values.shape[-1])

        def of_block(start: int) -> np.ndarray:
            _host.stop_if_cancelled()
            rows = slice(start, start + height)
            block = values[..., rows, :]
            if (
                shortcut is not None
                and (blend := shortcut.of_block(take_columns(block, wanted))) is not None
            ):
                return blend[:, None]
            block = np.asarray(block[..., index], float)
            if not np.isfinite(block).all():
                self.refuse_bad(block, start)
            return question(self.model, block, take_item(series, rows))

        def of_run(starts: range) -> list[np.ndarray]:
            return list(map(of_block, starts))

        # NumPy's short steps wait for the interpreter's lock, so each core gets just one run.
        starts = range(0, max(values.shape[-2], 1), height)
        length = max(math.ceil(len(starts) / _host.CORES), LEAST_RUN)
        runs = [starts[k : k + length] for k in range(0, len(starts), length)]
        return np.concatenate([*itertools.chain(*_host.threaded(of_run, runs))], axis=-2)

    def answer(
        self, question: Question, values: Tensor, index: Tensor, series: Membership | None
    ) -> Tensor:
        """The results for the columns `index` of the values, wherever they live."""
        if not (is_on_device(values) or is_traced(self.model)):
            with np.errstate(all="ignore"):
                return self._on_host(question, values, index, series)
        columns = None if isinstance(index, slice) else index
        if is_traced(self.model, values):
            return _on_device(question, self.model, values, columns, series)[0]
        with _host.full_precision():
            results, has_bad = _on_device(question, self.model, values, columns, series)
            if has_bad:
                self.refuse_bad(np.asarray(values)[..., index].astype(float), 0)
        return results


@partial(jax.jit, static_argnums=0)
def _on_device(
    question: Question,
    model: Model,
    values: Array,
    columns: Array | None,
    series: Membership | None,
) -> tuple[Array, Array]:
    """The results, in the predictions' precision, and whether any prediction is bad."""
    dtype = np.float64 if values.dtype == np.float64 else np.float32

    def prepared(model: Model, values: Array, columns: Array | None) -> tuple[Model, Array]:
        if columns is not None:
            values = values[..., columns]
        return jax.tree.map(lambda x: x.astype(dtype), (model, values))

    def results(
        model: Model, values: Array, columns: Array | None, series: Membership | None
    ) -> Array:
        model, values = prepared(model, values, columns)
        found = question(model, values, series)
        if find(model, Trimmed) is None:  # Any other model passes NaN on.
            return found
        return jnp.where(_is_bad(model, values).any(axis=-1, keepdims=True), jnp.nan, found)

    def has_bad(model: Model, values: Array, columns: Array | None) -> Array:
        return _is_bad(*prepared(model, values, columns)).any()

    # Results are sharded as the rows were, after any axis of levels.
    axes = tuple(jax.typeof(values).sharding.spec)[:-1]
    levels = (None,) * (needed(model).ndim + 1 - values.ndim)
    found = partitioned(results, model, values, columns, series, result_axes=(*levels, *axes))
    return found, partitioned(has_bad, model, values, columns)


def as_given(results: Tensor, predictions: object) -> Tensor:
    """The results as a JAX array, if the predictions were one."""
    if isinstance(predictions, jax.Array):
        return jnp.asarray(results)
    return results
