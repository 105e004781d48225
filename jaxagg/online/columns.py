"""Finds an online blend's candidates in each new input."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import when
from jaxagg._host import warn
from jaxagg._keys import KEY_FINDING, LONG_RECORD, find_keys, named_like_keys
from jaxagg._tables import Table, listed
from jaxagg.sources.host import HostMatrix


class Columns(NamedTuple):
    """The layout of a learner's input.

    Attributes:
        names: of the candidates, or their positions as text.
        named: whether a frame's columns are matched by name.
        series: how many there are, or None if the input has no axis for them.
        outcome: the column that `update` was last told holds y.
    """

    names: tuple[str, ...] = ()
    named: bool = False
    series: int | None = None
    outcome: str | None = None

    @property
    def row_shape(self) -> tuple[int, int]:
        """(candidates, series): the shape of a row in the kernel."""
        return len(self.names), self.series or 1

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The axes that the input has before its rows."""
        if self.series is None:
            return ()
        return (self.series,)

    def as_given(self, values: np.ndarray) -> np.ndarray:
        """Drops the leading axis of series, unless the input had one."""
        if self.series is None:
            return values[0]
        return values

    def read(self, table: Table) -> np.ndarray:
        """(series, rows, candidates) predictions, with NaN for a candidate that a frame lacks."""
        known = []
        if self.outcome is not None:
            known.append(self.outcome)
        if not self.named and table.keys is not None:
            others = [name for name in table.names_without({}) or () if name not in known]
            table = Table.read(table.numbers(others, "predictions"))
        everyone = range(len(self.names))
        values, _ = table.match(
            self.names, self.named, everyone, self.batch_shape, optional=True, known=known
        )
        if self.series is None:
            return values[None]
        return values


def _candidate_names(table: Table, outcome: str | None) -> list[str] | None:
    names = table.names_without({})
    if names is None:
        return None
    return [name for name in names if name != outcome]


def first_columns(table: Table, outcome: str | None) -> Columns:
    """The layout of a first input, in which every column but the outcome's is a candidate."""
    names = _candidate_names(table, outcome)
    shape = table.numbers(names, "predictions").shape
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"Expected (rows, candidates) or (series, rows, candidates), not {shape}.")
    if names is not None:
        return Columns(tuple(names), named=True, outcome=outcome)
    positions = tuple(map(str, range(shape[-1])))
    if len(shape) == 3:
        return Columns(positions, series=shape[0])
    return Columns(positions)


def later_columns(
    columns: Columns, table: Table, outcome: str | None, newcomers: Sequence[object]
) -> Columns:
    """The layout with those `newcomers` that the table has. Any other new column is refused."""
    if outcome is not None:
        columns = columns._replace(outcome=outcome)
    if not columns.named:
        return columns
    if outcome in columns.names:
        raise ValueError(f"y={outcome!r} is one of the candidates. Name the column of outcomes.")
    names = _candidate_names(table, columns.outcome) or []
    candidates = set(columns.names)
    new = [name for name in names if name not in candidates]
    welcome = set(map(str, newcomers))
    if strangers := [name for name in new if name not in welcome]:
        raise ValueError(
            f"New columns: {listed(strangers)}. Drop them, name them in newcomers, or rename them "
            f"if they are misspelt: the candidates are {listed(columns.names)}."
        )
    return columns._replace(names=(*columns.names, *new))


def without_keys(values: np.ndarray, outcomes: np.ndarray, columns: Columns) -> np.ndarray:
    """One series' predictions, with any counter, id, fold or horizon absent, and a warning."""
    if columns.series is not None or values.shape[1] < LONG_RECORD:
        return values
    y = outcomes[0].astype(float)
    with np.errstate(all="ignore"):
        matrix = HostMatrix(values[0], y)
        is_key = find_keys(matrix, y, np.isfinite(y), named_like_keys(columns.names), when)
    if not is_key.any():
        return values
    names = [columns.names[j] for j in np.flatnonzero(is_key)]
    warn(f"{listed(names)}: {KEY_FINDING} Taken as absent from these rows. Drop it.")
    return np.where(is_key, np.nan, values)


def refuse_infinite(values: np.ndarray, columns: Columns) -> None:
    """Refuses inf in (series, rows, candidates) predictions, or in (series, rows) outcomes."""
    is_infinite = np.isinf(values)
    if not is_infinite.any():
        return
    series, row, *column = np.argwhere(is_infinite)[0]
    label = "y"
    if column:
        label = f"Column {columns.names[column[0]]!r}"
    place = f"row {row}"
    if columns.series is not None:
        place += f" of series {series}"
    raise ValueError(f"{label} is infinite at {place}. Use NaN for a gap.")
