"""Reads the arguments that give each row its outcome, its series and its time."""

from collections.abc import Sequence
from typing import NamedTuple

from jaxagg._tables import Data, Table, as_record, listed, of_one_row


class Roles(NamedTuple):
    """Each is a value for each row, a column's name, or None. `series` may be several names."""

    y: Data = None
    series: Data = None
    time: Data = None

    def columns(self, table: Table) -> dict[str, str]:
        """From each column that has a role to that role. Refuses a name that the table lacks."""
        roles = self._asdict()
        table.names_without(roles)
        return {name: role for role, value in roles.items() for name in table.named_by(value)}


class Input(NamedTuple):
    """The data arguments of a call."""

    table: Table
    roles: Roles
    is_record: bool


def read_input(predictions: Data, roles: Roles, names: Sequence[str]) -> Input:
    """A table, which has one row if it was a record. `names` are the candidates'."""
    record = as_record(predictions, names)
    if record is None:
        return Input(Table.read(predictions), roles, is_record=False)
    table = Table.read(record)
    y = roles.y if isinstance(roles.y, str) else of_one_row(roles.y, table)
    roles = Roles(y, of_one_row(roles.series, table), of_one_row(roles.time, table))
    return Input(table, roles, is_record=True)


def recalled(role: str, given: Data, columns: Sequence[str | None], table: Table) -> Data:
    """The argument if it was given, and else the columns that held it in earlier updates."""
    if given is not None:
        return given
    names = [name for name in columns if name is not None]
    if not names:
        raise ValueError(f"This learner needs {role}= here: a column's name, or each row's value.")
    if absent := [name for name in names if not table.has(name)]:
        raise ValueError(
            f"The input lacks {listed(absent)}, which held {role} in earlier updates. Include it, "
            f"or pass {role}=."
        )
    return names[0] if len(names) == 1 else names
