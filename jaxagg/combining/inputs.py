"""Reads the arguments of `combine`."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxagg._tables import Table


@dataclass(frozen=True)
class Inputs:
    """The user's data as arrays with a leading axis of problems, not yet checked for gaps."""

    predictions: np.ndarray
    y: np.ndarray
    names: tuple[str, ...]
    named: bool
    batched: bool
    index: Any
    first: int = 0  # The number of the first problem, when these are part of a batch.

    def part(self, start: int, stop: int) -> "Inputs":
        """Some problems of a batch."""
        return replace(
            self, predictions=self.predictions[start:stop], y=self.y[start:stop], first=start
        )

    def place(self, problem: int, row: int | None = None) -> str:
        """Where a value is, for a message."""
        words = [] if row is None else [f" at row {row}"]
        if row is not None and self.index is not None and str(self.index[row]) != str(row):
            words.append(f" (index {self.index[row]})")
        return "".join(words) + f" in problem {self.first + problem}" * self.batched


def read_inputs(predictions: Any, y: Any) -> Inputs:
    """Splits the named columns from the candidates, and checks types and shapes."""
    table = Table.read(predictions)
    if isinstance(y, str):
        table.column(y, "y")
    taken = {y} if isinstance(y, str) else set()
    names = None if table.keys is None else [name for name in table.keys if name not in taken]
    values = table.numbers(names, "predictions")
    if values.ndim not in (2, 3) or values.size == 0:
        raise ValueError(
            "predictions must be (rows, candidates) or (problems, rows, candidates), with at "
            f"least one of each, but has shape {values.shape}."
        )
    target = table.per_row(y, values.shape[:-1], "y").astype(float, copy=False)
    batched = values.ndim == 3
    return Inputs(
        values if batched else values[None],
        target if batched else target[None],
        tuple(names or map(str, range(values.shape[-1]))),
        names is not None,
        batched,
        table.index,
    )
