"""The arguments that go with the rows, and how their labels are read."""

import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxagg._tables import Data, Key, Table, label_keys


class Roles(NamedTuple):
    """Each gives a value for each row, or names columns."""

    y: Data
    sample_weight: Data = None
    groups: Data = None
    time: Data = None
    series: Data = None
    cutoff: Data = None
    ignored: Data = None  # Columns that are no candidates, though nothing reads them.


class Coded(NamedTuple):
    """Sorted distinct labels, and each row's place among them, or -1 for a blank."""

    labels: np.ndarray
    codes: np.ndarray


def read_time(table: Table, time: Data, shape: tuple[int, ...], role: str = "time") -> Coded:
    """Text is taken only where sorting it cannot mislead."""
    labels, ranks = table.labels(time, shape, role)
    if len(labels) and isinstance(labels[0], str | bytes):
        patterns = {re.sub(r"\d", "0", str(label)) for label in labels}
        if len(patterns) > 1 or not re.match(r"0000([^a-zA-Z]|[QWMT])*$", patterns.pop()):
            raise TypeError(
                f"{role} holds text such as {str(labels[-1])!r}, whose order is ambiguous. "
                "Convert it to dates or numbers."
            )
    return Coded(labels, ranks)


def read_groups(table: Table, groups: Data, shape: tuple[int, ...]) -> np.ndarray:
    """Codes that depend on the label alone, so that batches agree on them."""
    labels, codes = table.labels(groups, shape, "groups")
    hashes = [zlib.crc32(str(key).encode()) for key in label_keys(labels)]
    return np.array([*hashes, -1])[codes]


def key_values(series: Sequence[Key]) -> list[dict[str, int]]:
    """For series of several keys, a number for each value of each key. A single key has none."""
    if isinstance(series[0], str):
        return []
    numbers: list[dict[str, int]] = []
    for values in zip(*series, strict=True):
        first = sum(map(len, numbers))
        numbers.append({value: first + k for k, value in enumerate(dict.fromkeys(values))})
    return numbers


def numbered_keys(series: Sequence[Key], values: Sequence[dict[str, int]]) -> np.ndarray:
    """(series, keys): the `key_values` of each series, or -1 for a value that they lack."""
    columns = [[own.get(label[k], -1) for label in series] for k, own in enumerate(values)]
    return np.array(columns, np.int32).reshape(len(values), len(series)).T
