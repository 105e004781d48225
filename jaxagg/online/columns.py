"""Finds an online blend's candidates in each new input."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import when
from jaxagg._host import warn
from jaxagg._keys import KEY_FINDING, LONG_RECORD, find_keys, named_like_keys, spaced_rows
from jaxagg._tables import Data, Table, listed
from jaxagg.combining.backtests import CUTOFF
from jaxagg.combining.findings import LEAK_FINDING
from jaxagg.online.roles import Roles
from jaxagg.sources.host import HostMatrix


class Columns(NamedTuple):
    """The layout of a learner's input.

    Attributes:
        names: of the candidates, or their positions as text.
        named: whether a frame's columns are matched by name.
        series: the length of a batch's leading axis, or None if the input has no such axis.
        outcome: the column that `update` was last told holds y.
        others: the columns that are known not to be candidates.
        chosen: whether the user listed the candidates, so that any other column is ignored.
    """

    names: tuple[str, ...] = ()
    named: bool = False
    series: int | None = None
    outcome: str | None = None
    others: tuple[str, ...] = ()
    chosen: bool = False

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The axes that the input has before its rows."""
        if self.series is None:
            return ()
        return (self.series,)

    def with_roles(self, table: Table, roles: Roles) -> "Columns":
        """The layout, knowing that the columns which these arguments name are not candidates."""
        taken = roles.columns(table)
        for name, role in taken.items():
            if self.named and name in self.names:
                raise ValueError(f"{role}={name!r} is one of the candidates. Name another column.")
        outcome = roles.y if isinstance(roles.y, str) else self.outcome
        return self._replace(outcome=outcome, others=tuple(dict.fromkeys([*self.others, *taken])))

    def read(self, table: Table) -> np.ndarray:
        """(*batch_shape, rows, candidates) predictions, with NaN for a column that is left out."""
        if not self.named and table.keys is not None:
            names = [name for name in _offered(table, Roles()) or () if name not in self.others]
            table = Table.read(table.numbers(names, "predictions"))
        everyone = range(len(self.names))
        values, _ = table.match(
            self.names, self.named, everyone, self.batch_shape, optional=True, known=self.others
        )
        return values


def _offered(table: Table, roles: Roles, chosen: Data = None) -> list[str] | None:
    """The `chosen` columns, or else all that could be point forecasts."""
    taken = roles._asdict()
    if chosen is None and table.has(CUTOFF):
        taken[CUTOFF] = CUTOFF
    return table.candidates(taken, chosen)


def _as_names(names: Data) -> list[str]:
    if isinstance(names, str):
        return [names]
    return list(map(str, names))


def first_columns(table: Table, roles: Roles, candidates: Data = None) -> Columns:
    """The layout of a first input."""
    names = _offered(table, roles, candidates)
    if names is None:
        shape = table.numbers(None, "predictions").shape
    elif names:
        shape = (*table.data.shape, len(names))
    else:
        raise ValueError("predictions has no candidates. Add a column for each one's forecasts.")
    if len(shape) not in (2, 3) or 0 in shape:
        raise ValueError(f"Expected (rows, candidates) or (series, rows, candidates), not {shape}.")
    taken = set(names or ())
    columns = Columns(
        names=tuple(names or map(str, range(shape[-1]))),
        named=names is not None,
        series=shape[0] if len(shape) == 3 else None,
        others=tuple(name for name in table.keys or () if name not in taken),
        chosen=candidates is not None,
    )
    return columns.with_roles(table, roles)


def _with_chosen(columns: Columns, table: Table, roles: Roles, candidates: Data) -> Columns:
    """The layout once `candidates` has listed the learner's own, and perhaps more."""
    if not columns.named:
        raise ValueError("This learner began with an array, so it has no names. Drop candidates.")
    wanted = _as_names(candidates)
    if left_out := sorted(set(columns.names).difference(wanted)):
        raise ValueError(
            f"candidates leaves out {listed(left_out)}, which the learner has. List them all. To "
            "rest one, drop its column."
        )
    new = sorted(set(wanted).difference(columns.names), key=wanted.index)
    if new:
        _offered(table, roles, new)  # Refuses what is not a free column.
    return columns._replace(names=(*columns.names, *new), chosen=True)


def later_columns(
    columns: Columns, table: Table, roles: Roles, candidates: Data, newcomers: Data
) -> Columns:
    """The layout with those `newcomers` that the table has.

    Any other new column is refused, unless the candidates were chosen.
    """
    columns = columns.with_roles(table, roles)
    if candidates is not None:
        columns = _with_chosen(columns, table, roles, candidates)
    if not columns.named:
        return columns
    welcome = set(_as_names(newcomers)).difference(columns.names)
    new = [name for name in table.names_without(roles._asdict()) or () if name in welcome]
    known = {*columns.names, *columns.others, *new}
    strangers = [name for name in _offered(table, roles) or () if name not in known]
    if strangers and not columns.chosen:
        raise ValueError(
            f"New columns: {listed(strangers)}. Drop them, name them in newcomers, or rename them "
            f"if they are misspelt: the candidates are {listed(columns.names)}."
        )
    return columns._replace(names=(*columns.names, *new))


def without_keys(values: np.ndarray, outcomes: np.ndarray, columns: Columns) -> np.ndarray:
    """The predictions, with any counter, id, fold or horizon absent, and a warning."""
    if columns.series is not None or len(values) < LONG_RECORD:
        return values
    y = outcomes.astype(float)
    with np.errstate(all="ignore"):
        matrix = HostMatrix(values, y)
        is_key = find_keys(matrix, y, np.isfinite(y), named_like_keys(columns.names), when)
    if not is_key.any():
        return values
    names = [columns.names[j] for j in np.flatnonzero(is_key)]
    warn(f"{listed(names)}: {KEY_FINDING} Taken as absent from these rows. Drop it.")
    return np.where(is_key, np.nan, values)


def warn_of_leaks(values: np.ndarray, outcomes: np.ndarray, columns: Columns) -> None:
    """Warns of candidates that equal outcomes which vary, as a forgotten column of y would."""
    if outcomes.shape[-1] < LONG_RECORD:
        return
    rows = spaced_rows(outcomes.shape[-1])
    y = outcomes[..., rows, None]
    is_equal = ((values[..., rows, :] == y) | np.isnan(y)).reshape(-1, len(columns.names))
    names = [columns.names[j] for j in np.flatnonzero(is_equal.all(axis=0))]
    if names and len(np.unique(y)) > 2:
        warn(f"{listed(names)}: {LEAK_FINDING}")


def refuse_infinite(values: np.ndarray, columns: Columns) -> None:
    """Refuses inf in predictions or in outcomes, which are shaped as they were given."""
    is_infinite = np.isinf(values)
    if not is_infinite.any():
        return
    position = np.argwhere(is_infinite)[0]
    row, *column = position[len(columns.batch_shape) :]
    label = "y"
    if column:
        label = f"Column {columns.names[column[0]]!r}"
    place = f"row {row}"
    if columns.series is not None:
        place += f" of series {position[0]}"
    raise ValueError(f"{label} is infinite at {place}. Use NaN for a gap.")
