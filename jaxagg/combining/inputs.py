"""Reads the data arguments of `combine`, and checks their types and shapes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace, stack
from jaxagg._devices import is_traced
from jaxagg._host import warn
from jaxagg._keys import named_like_keys
from jaxagg._tables import Data, Key, Table, as_tensor, index_of, label_keys
from jaxagg.combining.backtests import on_one_clock
from jaxagg.combining.classes.labels import Classes
from jaxagg.combining.layouts import table_of_targets, y_of_targets
from jaxagg.combining.roles import Coded, Roles, key_values, numbered_keys, read_groups, read_time
from jaxagg.sources.splits import Independent, Splits, plan_splits

KEY_ADVICE = "If it is a key, name it in series=, groups= or time=, or pass candidates=."
CLASSIFIER_ADVICE = 'For classifiers use combine_probabilities, or compare with loss="log".'


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Arrays:
    """One problem as arrays, not yet checked for gaps. A batch adds a leading axis to them all."""

    predictions: Tensor
    y: Tensor
    weight: Tensor | None
    is_blank: dict[str, Tensor]  # By role: the rows that lack their label.
    splits: Splits
    series: Tensor | None  # (rows,): places among the labels.
    series_keys: Tensor | None  # (series, keys): numbers of the values of several keys.
    levels: Tensor | None  # One quantile level, or several that share the predictions.
    key_names: Tensor  # (candidates,): which are named like an id, a fold or a horizon.
    series_count: int = field(metadata={"static": True})
    key_count: int = field(metadata={"static": True})  # Of values, over all keys.
    classes: int = field(metadata={"static": True})  # How many, or 0 if y is a number.


class Columns(NamedTuple):
    """What the columns of the input are called."""

    names: tuple[str, ...]  # Of the candidates, or their positions as text.
    named: bool
    others: tuple[str, ...] = ()  # The columns that had another role.
    series: tuple[str, ...] = ()  # Those that held the series.
    targets: tuple[str, ...] | None = None  # Of a batch of several targets.
    by_level: bool = False  # Whether each quantile level had its own predictions.


@dataclass(frozen=True)
class Inputs:
    """The user's data. Values for each row have the shape of `y`."""

    predictions: Tensor
    y: Tensor
    weight: Tensor | None
    groups: np.ndarray | None  # Hashes of the labels, with -1 for a blank.
    time: Coded | None
    cutoff: Coded | None
    series: Coded | None
    levels: Sequence[float] | None
    columns: Columns
    index: Data | None
    classes: Classes | None = None

    @property
    def batched(self) -> bool:
        """Whether there is a leading axis of problems, or of levels."""
        return self.predictions.ndim == 3

    @cached_property
    def series_labels(self) -> tuple[Key, ...] | None:
        """As text."""
        return self.series and tuple(label_keys(self.series.labels))

    @cached_property
    def _codes(self) -> dict[str, np.ndarray]:
        codes = {
            "groups": self.groups,
            "time": self.time and self.time.codes,
            "series": self.series and self.series.codes,
        }
        if self.time and self.cutoff:
            codes["time"], codes["cutoff"] = on_one_clock(self.time, self.cutoff)
        return {role: values for role, values in codes.items() if values is not None}

    def _splits(self, problem: int | slice) -> Splits:
        codes = {role: values[problem] for role, values in self._codes.items()}
        if not codes:
            return Independent()
        counted = np.all([values >= 0 for values in codes.values()], axis=0)
        if isinstance(self.weight, np.ndarray):
            counted &= self.weight[problem] != 0
        if "groups" in codes or "time" in codes:
            return plan_splits(codes.get("groups"), codes.get("time"), counted, codes.get("cutoff"))
        # Failing groups or time, whole series are held out, if there are several.
        assert self.series is not None
        several = len(self.series.labels) > 1
        return plan_splits(codes["series"] if several else None, None, counted)

    def arrays(self) -> Arrays:
        """What a fit needs, as a pytree."""
        codes = self._codes
        key_names = named_like_keys(self.columns.names)
        if not self.batched:
            splits = self._splits(slice(None))
        elif codes:
            splits = stack([self._splits(problem) for problem in range(len(self.y))])
        else:
            splits = Independent(np.zeros(len(self.y), int))
        values = key_values(self.series_labels) if self.series_labels else []
        series_keys = None
        if values:
            series_keys = numbered_keys(self.series_labels or (), values)
            series_keys = np.broadcast_to(series_keys, (*self.y.shape[:-1], *series_keys.shape))
        return Arrays(
            predictions=self.predictions,
            y=self.y,
            weight=self.weight,
            is_blank={role: values < 0 for role, values in codes.items()},
            splits=splits,
            series=None if self.series is None else self.series.codes.clip(0),
            series_keys=series_keys,
            levels=None if self.levels is None else np.array(self.levels),
            key_names=np.broadcast_to(key_names, (*self.y.shape[:-1], len(key_names))),
            series_count=0 if self.series is None else len(self.series.labels),
            key_count=sum(map(len, values)),
            classes=len(self.classes or ()),
        )


def _read_y(table: Table, y: Data, shape: tuple[int, ...]) -> Tensor:
    if len(shape) == 2 and not isinstance(y, str) and np.shape(y) == shape[:1]:
        raise ValueError(f"y has shape {shape[:1]}, but a batch needs {shape}. {CLASSIFIER_ADVICE}")
    try:
        return table.per_row(y, shape, "y")
    except TypeError as error:
        raise TypeError(f"{error} {CLASSIFIER_ADVICE}") from None


def _read_shared_y(table: Table, y: Data, shape: tuple[int, ...]) -> Tensor:
    """The one y of several quantile levels that each have their own predictions."""
    if not table.is_aligned:
        raise ValueError(
            "The levels' frames have different pandas indexes. Align them with .reindex, or match "
            "them by position with .reset_index(drop=True)."
        )
    if not isinstance(y, str):
        values = table.per_row(y, shape[-1:], "y")
        return namespace(values).broadcast_to(values, shape)
    values = table.per_row(y, shape, "y")
    if not all(np.array_equal(row, values[0], equal_nan=True) for row in values):
        raise ValueError(f"The levels' frames disagree on {y!r}. Put their rows in one order.")
    return values


def _check_batch(shape: tuple[int, ...], levels: Sequence[float] | None, roles: Roles) -> None:
    problems, rows, size = shape
    if levels is not None:
        if problems != len(levels):
            raise ValueError(f"Expected ({len(levels)} levels, rows, candidates), not {shape}.")
        return
    if roles.series is not None:
        raise ValueError("series pools the rows of one problem. Stack the batch into long form.")
    if rows < 32 and problems >= 5 * rows:
        warn(
            f"predictions of shape {shape} are read as {problems:,} separate problems of {rows} "
            f"rows each. If they are {problems:,} rows of {rows} targets from {size} models, pass "
            "each model's (rows, targets) in a dict or a list."
        )


def _refuse_tables(table: Table, name: str) -> None:
    shape: Sequence[int] = getattr(table.column(name, "candidates"), "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        raise ValueError(
            f"Candidate {name!r} has {shape[1]} columns, but y has one. If they are targets, y "
            f"needs as many. {CLASSIFIER_ADVICE}"
        )


def read_weights(weights: Data) -> tuple[tuple[str, ...], Tensor]:
    """The names of given weights, if they have any, and their values."""
    index = index_of(weights)
    is_named = isinstance(weights, Mapping) or (index is not None and index.dtype.kind not in "iu")
    names = tuple(str(name) for name, _ in weights.items()) if is_named else ()
    values = as_tensor([value for _, value in weights.items()] if is_named else weights, "weights")
    if values.ndim != 1 or not len(values) or len(set(names)) < len(names):
        raise ValueError("weights must be one number for each candidate, under distinct names.")
    if not is_traced(values) and not np.isfinite(values).all():
        raise ValueError(
            f"weights must be finite, but number {np.isfinite(values).argmin()} is not."
        )
    return names, 1.0 * values


def read_targets(
    predictions: Data, roles: Roles, targets: tuple[str, ...], candidates: Data
) -> Inputs:
    """Each model's predictions of several targets, as a batch with a problem for each."""
    table = table_of_targets(predictions, targets)
    names = table.candidates(roles._asdict(), candidates) or []
    values = table.numbers(names, "predictions")
    inputs = with_roles(table, roles, values, y_of_targets(table, roles.y), names, len(names))
    is_named = not isinstance(predictions, list | tuple)
    return replace(inputs, columns=inputs.columns._replace(named=is_named, targets=targets))


def read_inputs(
    predictions: Data, roles: Roles, levels: Sequence[float] | None = None, candidates: Data = None
) -> Inputs:
    """Parts the candidates from the columns that have a role. Device arrays stay where they are."""
    table = Table.read(predictions, as_tensor)
    names = table.candidates(roles._asdict(), candidates)
    if names and isinstance(predictions, Mapping):
        _refuse_tables(table, names[0])
    try:
        values = table.numbers(names, "predictions")
    except TypeError as error:
        raise TypeError(f"{error} {KEY_ADVICE}" if names else str(error)) from None
    if values.ndim not in (2, 3) or 0 in values.shape:
        raise ValueError(
            "predictions must be (rows, candidates) or (problems, rows, candidates), with at "
            f"least one of each, but has shape {values.shape}."
        )
    shape = values.shape[:-1]
    if values.ndim == 3 and levels is not None:
        _check_batch(values.shape, levels, roles)
        y = _read_shared_y(table, roles.y, shape)
    else:
        y = _read_y(table, roles.y, shape)
        if values.ndim == 3:
            _check_batch(values.shape, levels, roles)
    inputs = with_roles(table, roles, values, y, names, values.shape[-1])
    by_level = values.ndim == 3 and levels is not None
    if by_level:
        table.check_same_rows(inputs.columns.others)
    return replace(inputs, levels=levels, columns=inputs.columns._replace(by_level=by_level))


def with_roles(
    table: Table, roles: Roles, values: Tensor, y: Tensor, names: Sequence[str] | None, size: int
) -> Inputs:
    """The predictions of `size` candidates and y, with whatever else goes with their rows."""
    shape = y.shape
    weight = groups = time = cutoff = series = None
    if roles.sample_weight is not None:
        weight = table.per_row(roles.sample_weight, shape, "sample_weight")
    if roles.groups is not None:
        groups = read_groups(table, roles.groups, shape)
    if roles.time is not None:
        time = read_time(table, roles.time, shape)
    if roles.cutoff is not None:
        if time is None:
            raise ValueError("cutoff needs time too, which says when each outcome is known.")
        cutoff = read_time(table, roles.cutoff, shape, "cutoff")
    if roles.series is not None:
        series = Coded(*table.labels(roles.series, shape, "series"))
    columns = Columns(
        names=tuple(names or map(str, range(size))),
        named=names is not None,
        others=tuple(dict.fromkeys(name for role in roles for name in table.named_by(role))),
        series=table.named_by(roles.series),
    )
    return Inputs(values, y, weight, groups, time, cutoff, series, None, columns, table.index)
