"""Reads the data arguments of `combine`, and checks their types and shapes."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace, stack
from jaxagg._host import warn
from jaxagg._keys import named_like_keys
from jaxagg._tables import Data, Table, as_tensor, label_text
from jaxagg.combining.classes.labels import Classes
from jaxagg.sources.splits import Independent, Splits, plan_splits


class Roles(NamedTuple):
    """The arguments that give a value for each row, or name a column."""

    y: Data
    sample_weight: Data = None
    groups: Data = None
    time: Data = None
    series: Data = None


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
    levels: Tensor | None  # One quantile level, or several that share the predictions.
    key_names: Tensor  # (candidates,): which are named like an id, a fold or a horizon.
    series_count: int = field(metadata={"static": True})
    classes: int = field(metadata={"static": True})  # How many, or 0 if y is a number.


class Coded(NamedTuple):
    """Sorted distinct labels, and each row's place among them, or -1 for a blank."""

    labels: np.ndarray
    codes: np.ndarray


class Columns(NamedTuple):
    """What the columns of the input are called."""

    names: tuple[str, ...]  # Of the candidates, or their positions as text.
    named: bool
    others: tuple[str, ...] = ()  # The columns that had another role.
    series: str | None = None  # The one that held the series.
    targets: tuple[str, ...] | None = None  # Of a batch of several targets.


@dataclass(frozen=True)
class Inputs:
    """The user's data. Values for each row have the shape of `y`."""

    predictions: Tensor
    y: Tensor
    weight: Tensor | None
    groups: np.ndarray | None  # Hashes of the labels, with -1 for a blank.
    time: Coded | None
    series: Coded | None
    levels: Sequence[float] | None
    columns: Columns
    index: Data | None
    classes: Classes | None = None

    @property
    def batched(self) -> bool:
        """Whether there is a leading axis of problems, or of levels."""
        return self.predictions.ndim == 3

    def _codes(self) -> dict[str, np.ndarray]:
        codes = {
            "groups": self.groups,
            "time": self.time and self.time.codes,
            "series": self.series and self.series.codes,
        }
        return {role: values for role, values in codes.items() if values is not None}

    def _splits(self, problem: int | slice) -> Splits:
        codes = {role: values[problem] for role, values in self._codes().items()}
        if not codes:
            return Independent()
        counted = np.all([values >= 0 for values in codes.values()], axis=0)
        if isinstance(self.weight, np.ndarray):
            counted &= self.weight[problem] != 0
        if "groups" in codes or "time" in codes:
            return plan_splits(codes.get("groups"), codes.get("time"), counted)
        # Failing groups or time, whole series are held out, if there are several.
        assert self.series is not None
        several = len(self.series.labels) > 1
        return plan_splits(codes["series"] if several else None, None, counted)

    def arrays(self) -> Arrays:
        """What a fit needs, as a pytree."""
        codes = self._codes()
        key_names = named_like_keys(self.columns.names)
        if not self.batched:
            splits = self._splits(slice(None))
        elif codes:
            splits = stack([self._splits(problem) for problem in range(len(self.y))])
        else:
            splits = Independent(np.zeros(len(self.y), int))
        return Arrays(
            predictions=self.predictions,
            y=self.y,
            weight=self.weight,
            is_blank={role: values < 0 for role, values in codes.items()},
            splits=splits,
            series=None if self.series is None else self.series.codes.clip(0),
            levels=None if self.levels is None else np.array(self.levels),
            key_names=np.broadcast_to(key_names, (*self.y.shape[:-1], len(key_names))),
            series_count=0 if self.series is None else len(self.series.labels),
            classes=len(self.classes or ()),
        )


def _read_time(table: Table, time: Data, shape: tuple[int, ...]) -> Coded:
    """Text is taken only where sorting it cannot mislead."""
    labels, ranks = table.labels(time, shape, "time")
    if len(labels) and isinstance(labels[0], str | bytes):
        patterns = {re.sub(r"\d", "0", str(label)) for label in labels}
        if len(patterns) > 1 or not re.match(r"0000([^a-zA-Z]|[QWMT])*$", patterns.pop()):
            raise TypeError(
                f"time holds text such as {str(labels[-1])!r}, whose order is ambiguous. "
                "Convert it to dates or numbers."
            )
    return Coded(labels, ranks)


def _read_groups(table: Table, groups: Data, shape: tuple[int, ...]) -> np.ndarray:
    """Codes that depend on the label alone, so that batches agree on them."""
    labels, codes = table.labels(groups, shape, "groups")
    hashes = [zlib.crc32(text.encode()) for text in label_text(labels)]
    return np.array([*hashes, -1])[codes]


def _read_y(table: Table, y: Data, shape: tuple[int, ...]) -> Tensor:
    advice = 'For classifiers use combine_probabilities, or compare with loss="log".'
    if len(shape) == 2 and not isinstance(y, str) and np.shape(y) == shape[:1]:
        raise ValueError(f"y has shape {shape[:1]}, but a batch needs {shape}. {advice}")
    try:
        return table.per_row(y, shape, "y")
    except TypeError as error:
        raise TypeError(f"{error} {advice}") from None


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
            "predictions.transpose(1, 0, 2) and y.T."
        )


def read_inputs(predictions: Data, roles: Roles, levels: Sequence[float] | None = None) -> Inputs:
    """Parts the candidates from the columns that have a role. Device arrays stay where they are."""
    table = Table.read(predictions, as_tensor)
    names = table.names_without(roles._asdict())
    values = table.numbers(names, "predictions")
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
    return replace(with_roles(table, roles, values, y, names, values.shape[-1]), levels=levels)


def with_roles(
    table: Table, roles: Roles, values: Tensor, y: Tensor, names: Sequence[str] | None, size: int
) -> Inputs:
    """The predictions of `size` candidates and y, with whatever else goes with their rows."""
    shape = y.shape
    weight = groups = time = series = None
    if roles.sample_weight is not None:
        weight = table.per_row(roles.sample_weight, shape, "sample_weight")
    if roles.groups is not None:
        groups = _read_groups(table, roles.groups, shape)
    if roles.time is not None:
        time = _read_time(table, roles.time, shape)
    if roles.series is not None:
        series = Coded(*table.labels(roles.series, shape, "series"))
    columns = Columns(
        names=tuple(names or map(str, range(size))),
        named=names is not None,
        others=tuple(role for role in roles if isinstance(role, str)),
        series=roles.series if isinstance(roles.series, str) else None,
    )
    return Inputs(values, y, weight, groups, time, series, None, columns, table.index)
