"""Knows the series of long frames by their labels, from one call to the next."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from jaxagg._tables import (
    Data,
    Key,
    Table,
    label_keys,
    label_text,
    listed,
    refuse_blanks,
    suggestion,
)
from jaxagg._tables.columns import NUMBER
from jaxagg._tables.labels import Places

NEW = -1  # The place of a series that has not been seen.


def _parts(label: Key) -> tuple[str, ...]:
    if isinstance(label, str):
        return (label,)
    return label


def _sort_key(label: Key) -> list[tuple[float, str]]:
    """Numbers by their size, and then text."""
    return [(float(part) if NUMBER.fullmatch(part) else np.inf, part) for part in _parts(label)]


def title_of(label: Key) -> str:
    """A label as it is shown."""
    return ", ".join(_parts(label))


def place_of(label: object, labels: Sequence[Key]) -> int:
    """Finds a label as the user spells it: 7 for "7", and a tuple for several keys."""
    if not labels:
        if label not in (None, 0):
            raise ValueError(f"There is no series {label!r}, since update was not given series.")
        return 0
    parts = label if isinstance(label, tuple | list) else [label]
    wanted = tuple(label_text(np.array([part]))[0] for part in parts)
    known = list(map(_parts, labels))
    if wanted not in known:
        advice = suggestion(title_of(wanted), map(title_of, labels))
        raise ValueError(f"There is no series {label!r}. {advice}")
    return known.index(wanted)


@dataclass(frozen=True)
class Roster:
    """The series that a learner has seen.

    Attributes:
        columns: those that held the labels, or none if they came as values.
        labels: as text, and sorted, so that they do not depend on which series came first.
    """

    columns: tuple[str, ...] = ()
    labels: tuple[Key, ...] = ()

    @cached_property
    def _places(self) -> Places:
        return Places(self.labels)

    def places(self, labels: Sequence[Key]) -> np.ndarray:
        """Where each of these labels is, or `NEW`."""
        return self._places.of(labels).astype(int)

    def read(self, table: Table, series: Data) -> tuple[list[Key], np.ndarray]:
        """The distinct labels of a table's rows, and each row's place among those."""
        if self.columns and set(table.named_by(series)) == set(self.columns):
            series = self.columns  # In the order that the labels have them.
        found, codes = table.labels(series, (table.rows,), "series")
        refuse_blanks(codes, "series")
        labels = label_keys(found)
        if labels and self.labels and len(_parts(labels[0])) != len(_parts(self.labels[0])):
            raise ValueError(
                f"series has labels such as {labels[0]!r}, but the learner's are "
                f"{listed(self.labels, 2)}. Pass the same keys as before."
            )
        return labels, codes

    def admit(self, table: Table, series: Data) -> tuple["Roster", np.ndarray]:
        """The roster with any new series of a table, and each row's place in it."""
        labels, codes = self.read(table, series)
        columns = table.named_by(series)
        if not columns or set(columns) == set(self.columns):
            columns = self.columns
        places = self.places(labels).tolist()
        labels = [
            label if place == NEW else self.labels[place]
            for label, place in zip(labels, places, strict=True)
        ]
        everyone = self.labels
        if new := [label for label, place in zip(labels, places, strict=True) if place == NEW]:
            everyone = tuple(sorted([*everyone, *new], key=_sort_key))
        roster = Roster(columns, everyone)
        return roster, roster.places(labels)[codes]
