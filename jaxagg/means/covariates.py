"""Reads X, whose columns may hold numbers, booleans or categories."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_on_device
from jaxagg._numerics import standard_promotion
from jaxagg._tables import Data, Table, as_tensor
from jaxagg._tables.columns import as_labels, encode, wrap
from jaxagg._tables.labels import labels_of, row_order, unlabelled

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
    if isinstance(column, Sequence):
        column = np.array(column, object)
    array = np.asarray(column if series is None else series.to_numpy())
    if array.dtype != object:
        return array.dtype.kind in "US"
    return any(isinstance(value, str) for value in array.flat)


def _indicators(column: Data, name: str) -> np.ndarray:
    """(rows, categories). The fit drops the one that the intercept makes redundant."""
    if isinstance(column, Sequence):  # NumPy would turn a NaN among strings into a string.
        column = np.array(column, object)
    labels = as_labels(column, name)
    if labels.ndim != 1:
        raise TypeError(f"{name} holds text, so it must be a vector, a frame or a dict of columns.")
    categories, codes = encode(labels, name)
    if len(categories) > MOST_CATEGORIES:
        raise ValueError(
            f"{name} has {len(categories):,} categories, and the limit is {MOST_CATEGORIES}. "
            "Merge rare ones, or drop it if it only names the rows."
        )
    is_member = codes[:, None] == np.arange(max(len(categories), 1))
    return np.where(codes[:, None] < 0, np.nan, is_member)


def _read_column(column: Data, name: str, is_named: bool) -> Covariates:
    """One column, or a whole matrix that has no names."""
    if _is_categorical(column):
        indicators = _indicators(column, name)
        return Covariates(indicators, [name] * indicators.shape[1])
    values = as_tensor(column, name)
    if values.ndim == 1:
        return Covariates(values[:, None], [name])
    if values.ndim != 2 or (is_named and values.shape[1] != 1):
        raise ValueError(f"{name} has shape {values.shape}. Give it one row for each estimate.")
    if is_named:
        return Covariates(values, [name])
    return Covariates(values, [f"Column {j} of X" for j in range(values.shape[1])])


def _columns(X: Data) -> dict[str, Data]:
    """Each column under its name for messages, or else the whole of X."""
    if X is None:
        return {}
    if isinstance(X, str):
        raise TypeError(f"X must hold the covariates themselves, as frame[[{X!r}]] does.")
    table = Table.read(unlabelled(X))
    names = table.names_without({})
    if names is None:
        return {"X": table.data}
    if table.ndim > 2:
        raise TypeError("X is a list of tables or records. Make one frame of them.")
    return {f"Column {name!r}": table.column(name, "X") for name in names}


@standard_promotion()
def read_covariates(X: Data, rows: int, labels: Data | None) -> Covariates:
    """X in the order of the estimates' `labels`, or else of its own."""
    shared_labels = labels_of(X)
    if labels is None:
        labels = shared_labels
    parts = [np.zeros((rows, 0), np.float32)]
    names = []
    for name, column in _columns(X).items():
        part = _read_column(unlabelled(column), name, is_named=name != "X")
        own_labels = labels_of(column) if isinstance(X, Mapping) and name != "X" else shared_labels
        values = part.values[row_order(labels, own_labels, name)]
        if len(values) != rows:
            raise ValueError(
                f"{name} has {len(values)} rows, but there are {rows} estimates. Give it one row "
                "for each, with covariates as columns."
            )
        parts.append(values)
        names += part.names
    return Covariates(namespace(parts).concatenate(parts, axis=1), names)
