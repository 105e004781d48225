"""Reads the arguments of `combine`."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxagg._tables import Table


@dataclass(frozen=True)
class Inputs:
    """The user's data as arrays with a leading axis of problems, not yet checked for gaps."""

    predictions: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None  # Codes, with -1 for a blank.
    time: np.ndarray | None  # Ranks, likewise.
    names: tuple[str, ...]
    named: bool
    batched: bool
    index: Any
    first: int = 0  # The number of the first problem, when these are part of a batch.

    def take(self, index: Any) -> "Inputs":
        """Indexes every array by problem, and perhaps by row."""
        arrays = {k: v[index] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]

    def place(self, problem: int, row: int | None = None) -> str:
        """Where a value is, for a message."""
        words = [] if row is None else [f" at row {row}"]
        if row is not None and self.index is not None and str(self.index[row]) != str(row):
            words.append(f" (index {self.index[row]})")
        return "".join(words) + f" in problem {self.first + problem}" * self.batched


def read_time(table: Table, time: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Each row's rank in time. Text is taken only where sorting it cannot mislead."""
    labels, ranks = table.labels(time, shape, "time")
    if len(labels) and isinstance(labels[0], str | bytes):
        patterns = {re.sub(r"\d", "0", str(label)) for label in labels}
        if len(patterns) > 1 or not re.match(r"0000([^a-zA-Z]|[QWMT])*$", patterns.pop()):
            raise TypeError(
                f"time holds text such as {str(labels[-1])!r}, whose order is ambiguous. "
                "Convert it to dates or numbers."
            )
    return ranks


def read_inputs(
    predictions: Any, y: Any, sample_weight: Any = None, groups: Any = None, time: Any = None
) -> Inputs:
    """Splits the named columns from the candidates, and checks types and shapes."""
    table = Table.read(predictions)
    roles = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
    names = table.names_without(roles)
    values = table.numbers(names, "predictions")
    if values.ndim not in (2, 3) or values.size == 0:
        raise ValueError(
            "predictions must be (rows, candidates) or (problems, rows, candidates), with at "
            f"least one of each, but has shape {values.shape}."
        )
    shape, batched = values.shape[:-1], values.ndim == 3
    inputs = Inputs(
        values,
        table.per_row(y, shape, "y").astype(float, copy=False),
        None if sample_weight is None else table.per_row(sample_weight, shape, "sample_weight"),
        None if groups is None else table.labels(groups, shape, "groups")[1],
        None if time is None else read_time(table, time, shape),
        tuple(names or map(str, range(values.shape[-1]))),
        names is not None,
        batched,
        table.index,
    )
    return inputs if batched else inputs.take(None)
