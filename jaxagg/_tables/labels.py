"""Matches values by label: those of a pandas series or a dict, and those of series."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from jaxagg._tables.columns import NUMBER, Data, Key, listed, row_labels


def is_by_row(data: Data) -> bool:
    """Whether it is a dict from each row's label to one value, and not a dict of columns."""
    if not isinstance(data, Mapping) or not data:
        return False
    return not any(isinstance(value, Mapping) or np.ndim(value) for value in data.values())


def labels_of(data: Data) -> Data | None:
    """An index, a list of keys, or None. A dict of columns has the first labels among them."""
    if is_by_row(data):
        return list(data)
    if isinstance(data, Mapping):
        return next((own for own in map(labels_of, data.values()) if own is not None), None)
    return row_labels(data)


def unlabelled(data: Data) -> Data:
    """The values of a dict with one for each row. Anything else is returned as it is."""
    return list(data.values()) if is_by_row(data) else data


def row_order(wanted: Data | None, own: Data | None, role: str) -> np.ndarray | slice:
    """Where each wanted label is among an argument's own. Without both, rows go by position."""
    if wanted is None or own is None:
        return slice(None)
    if hasattr(wanted, "equals") and wanted.equals(own):  # Then labels may even repeat.
        return slice(None)
    place = {label: i for i, label in enumerate(own)}
    remedy = "To pair rows by position, pass its values as an array."
    if len(place) < len(own) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{role} has other labels than the data, and some repeat. {remedy}")
    if absent := [label for label in wanted if label not in place]:
        raise ValueError(f"{role} has no row labelled {listed(absent)}. {remedy}")
    if len(own) > len(wanted):
        known = set(wanted)
        extra = listed(label for label in own if label not in known)
        raise ValueError(f"{role} has labels that the data lack: {extra}. Drop them.")
    return np.array([place[label] for label in wanted])


def in_order_of(wanted: Data | None, data: Data, role: str) -> Data:
    """A vector's values in the order of the wanted labels, if both sides have labels."""
    own = labels_of(data)
    values = unlabelled(data)
    if wanted is None or own is None:
        return values
    is_only_numbered = list(own) == list(range(len(own))) and set(own) != set(wanted)
    if is_only_numbered:
        return values
    return np.asarray(values)[row_order(wanted, own, role)]


def _by_value(label: Key) -> tuple[float | str, ...]:
    """What is left of a label once a file has changed its type: "003" is 3, in any precision."""

    def of_part(text: str) -> float | str:
        if not NUMBER.fullmatch(text):
            return text
        if "." not in text:
            return int(text)
        value = float(text)
        if repr(value) != text:  # No float is spelt so: "1.10" is another label than "1.1".
            return text
        narrow = np.float32(value)
        return float(str(narrow)) if float(narrow) == value else value

    return tuple(map(of_part, (label,) if isinstance(label, str) else label))


class Places:
    """Finds labels among known ones: as they are spelt, or else by their value."""

    def __init__(self, known: Sequence[Key]) -> None:
        self._as_spelt = {label: place for place, label in enumerate(known)}

    @cached_property
    def _by_value(self) -> dict[tuple[float | str, ...], int]:
        """Empty if two known labels have one value, since their spelling then matters."""
        places = {_by_value(label): place for label, place in self._as_spelt.items()}
        return places if len(places) == len(self._as_spelt) else {}

    def of(self, labels: Sequence[Key]) -> np.ndarray:
        """The place of each of some distinct labels, or -1 for a new one."""
        spelt = np.array([self._as_spelt.get(label, -1) for label in labels], np.int32)
        places = spelt.copy()
        for k in np.flatnonzero(spelt < 0).tolist():
            places[k] = self._by_value.get(_by_value(labels[k]), -1)
        found = places[places >= 0]
        return places if len(np.unique(found)) == len(found) else spelt
