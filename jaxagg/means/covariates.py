"""Reads X, whose columns may hold numbers, booleans or categories."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_on_device
from jaxagg._tables import Data, Table, as_tensor
from jaxagg._tables.columns import as_labels, encode, wrap
from jaxagg.means.labels import labels_of, row_order, unlabelled

MOST_CATEGORIES = 500


class Covariates(NamedTuple):
    """(rows, columns) numbers, with NaN where X is blank, and the column of X behind each."""

    values: Tensor
    names: list[str]


def _is_categorical(column: Data) -> bool:
    series = wrap(column)
    if series is not None and type(series.dtype).__name__ in ("Categorical", "Enum", "String"):
        return True
    if is_on_device(column) or (isinstance(column, Sequence) and any(map(is_on_device, column))):
        return False
    if hasattr(column, "categories"):
        return True
    array = np.asarray(column if series is None else series.to_numpy())
    if array.dtype != object:
        return array.dtype.kind in "US"
    return any(isinstance(value, str) for value in array.flat)


def _indicators(column: Data, name: str) -> np.ndarray:
    """(rows, categories). The fit drops the one that the intercept makes redundant."""
    if isinstance(column, Sequence):  # NumPy would turn a NaN among strings into a string.
        column = np.array(column, object)
    categories, codes = encode(as_labels(column, name), name)
    if codes.ndim != 1:
        raise TypeError(f"{name} holds text. Pass a frame or a dict of columns, not a matrix.")
    if len(categories) > MOST_CATEGORIES:
        raise ValueError(
            f"{name} has {len(categories):,} categories, and the limit is {MOST_CATEGORIES}. "
            "Merge rare ones, or drop it if it only names the rows."
        )
    is_member = codes[:, None] == np.arange(max(len(categories), 1))
    return np.where(codes[:, None] < 0, np.nan, is_member)


def _numbers(column: Data, name: str) -> Tensor:
    """One column, or a whole matrix without names, as (rows, columns)."""
    if _is_categorical(column):
        return _indicators(column, name)
    values = as_tensor(column, name)
    return values[:, None] if values.ndim == 1 else values


def read_covariates(X: Data, rows: int, labels: Data | None) -> Covariates:
    """X in the order of the estimates' `labels`."""
    if X is None:
        return Covariates(np.zeros((rows, 0)), [])
    table = Table.read(unlabelled(X))
    own_names = table.names_without({})
    columns = {"X": table.data}
    if own_names is not None:
        columns = {f"Column {name!r}": table.column(name, "X") for name in own_names}
    parts = [np.zeros((rows, 0), np.float32)]
    names = []
    for name, column in columns.items():
        values = _numbers(column, name)
        own_labels = labels_of(column)
        if values.ndim == 2:
            values = values[
                row_order(labels, labels_of(X) if own_labels is None else own_labels, name)
            ]
        if values.ndim != 2 or len(values) != rows:
            raise ValueError(
                f"{name} has shape {values.shape}, but there are {rows} estimates. Give it one row "
                "for each, with covariates as columns."
            )
        parts.append(values)
        names += [name] * values.shape[1]
        if own_names is None and values.shape[1] > 1 and not _is_categorical(column):
            names = [f"Column {j} of X" for j in range(values.shape[1])]
    return Covariates(namespace(parts).concatenate(parts, axis=1), names)
