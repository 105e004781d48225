"""Reads the arguments of `combine`."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from jaxagg._tables import Table, label_text
from jaxagg.methods.shards import Shards


@dataclass(frozen=True)
class Inputs:
    """The user's data as arrays with a leading axis of problems, not yet checked for gaps."""

    predictions: Any  # An array, or `Shards`.
    y: np.ndarray
    names: tuple[str, ...]
    named: bool
    weight: np.ndarray | None = None
    groups: np.ndarray | None = None  # Hashes of the labels, with -1 for a blank.
    time: np.ndarray | None = None  # Places in `time_labels`, likewise.
    series: np.ndarray | None = None  # Places in `series_labels`, likewise.
    time_labels: Any = None
    series_labels: Any = field(default_factory=lambda: np.array([]))
    series_column: str | None = None
    batched: bool = False
    index: Any = None
    first: int = 0  # The number of the first problem, when these are part of a batch.
    quiet: bool = False  # Whether the warnings about these columns have been given.

    def take(self, index: Any) -> "Inputs":
        """Indexes every array by problem, and perhaps by row."""
        per_row = ("predictions", "y", "weight", "groups", "time", "series")
        return replace(self, **{k: v[index] for k in per_row if (v := vars(self)[k]) is not None})

    def place(self, problem: int, row: int | None = None) -> str:
        """Where a value is, for a message."""
        words = [] if row is None else [f" at row {row}"]
        if row is not None and self.index is not None and str(self.index[row]) != str(row):
            words.append(f" (index {self.index[row]})")
        return "".join(words) + f" in problem {self.first + problem}" * self.batched


def read_time(table: Table, time: Any, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The times and each row's rank. Text is taken only where sorting it cannot mislead."""
    labels, ranks = table.labels(time, shape, "time")
    if len(labels) and isinstance(labels[0], str | bytes):
        patterns = {re.sub(r"\d", "0", str(label)) for label in labels}
        if len(patterns) > 1 or not re.match(r"0000([^a-zA-Z]|[QWMT])*$", patterns.pop()):
            raise TypeError(
                f"time holds text such as {str(labels[-1])!r}, whose order is ambiguous. "
                "Convert it to dates or numbers."
            )
    return labels, ranks


def _read_groups(table: Table, groups: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Codes that depend on the label alone, so that batches agree on them."""
    labels, codes = table.labels(groups, shape, "groups")
    return np.array([*(zlib.crc32(text.encode()) for text in label_text(labels)), -1])[codes]


def read_inputs(
    predictions: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    levels: Sequence[float] | None = None,
) -> Inputs:
    """Splits the named columns from the candidates, and checks types and shapes."""
    table = Table.read(predictions)
    roles = {
        "y": y,
        "sample_weight": sample_weight,
        "groups": groups,
        "time": time,
        "series": series,
    }
    names = table.names_without(roles)
    shards = Shards.of(predictions)
    values: Any = shards or table.numbers(names, "predictions")
    if len(values.shape) not in (2, 3) or 0 in values.shape:
        raise ValueError(
            "predictions must be (rows, candidates) or (problems, rows, candidates), with at "
            f"least one of each, but has shape {values.shape}."
        )
    shape = values.shape[1:2] if shards else values.shape[:-1]
    batched = len(shape) == 2
    if batched and levels is not None and len(values) != len(levels):
        raise ValueError(f"Expected ({len(levels)} levels, rows, candidates), not {values.shape}.")
    if batched and levels is None and series is not None:
        raise ValueError("series pools the rows of one problem. Stack the batch into long form.")
    target = table.per_row(y, shape if levels is None else shape[-1:], "y").astype(
        float, copy=False
    )
    labels, codes = (
        (np.array([]), None) if series is None else table.labels(series, shape, "series")
    )
    times, ranks = (None, None) if time is None else read_time(table, time, shape)
    inputs = Inputs(
        predictions=values,
        y=np.broadcast_to(target, shape),
        weight=None
        if sample_weight is None
        else table.per_row(sample_weight, shape, "sample_weight"),
        groups=None if groups is None else _read_groups(table, groups, shape),
        time=ranks,
        time_labels=times,
        series=codes,
        series_labels=labels,
        series_column=series if isinstance(series, str) else None,
        names=tuple(names or map(str, range(values.shape[-1]))),
        named=names is not None,
        batched=batched,
        index=table.index,
    )
    return inputs if batched else inputs.take(None)
