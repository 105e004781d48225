"""Reads feature matrices, which unlike predictions must be complete."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxagg._tables import Table, as_numbers


def check_finite(values: np.ndarray, labels: Sequence[str]) -> None:
    """Refuses a matrix with NaN or inf, by its column's label and its row."""
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"{labels[column]} is {values[row, column]} at row {row}. Fill it in, or drop the row."
        )


def read_design(
    X: Any, y: Any, least_rows: int, several: bool = False
) -> tuple[np.ndarray, np.ndarray, tuple[str, ...], bool]:
    """Finite features and their float64 target, the features' names, and whether they had any.

    With `several`, y may be (rows, responses). Rows that are empty on both sides are left out.
    """
    table = Table.read(X)
    names = table.names_without({"y": y})
    values = table.numbers(names, "X")
    if values.ndim != 2 or not values.shape[1]:
        raise ValueError(f"X must be (rows, features), not {values.shape}.")
    extra = () if isinstance(y, str) or not several else as_numbers(y, "y").shape[1:2]
    shape = (len(values), *extra) if extra > (1,) else (len(values),)
    target = table.per_row(y, shape, "y").astype(float)
    columns = target.reshape(len(target), -1 if len(target) else 1)
    empty = np.isnan(columns).all(axis=1)
    empty[empty] = np.isnan(values[empty]).all(axis=1)
    labels = tuple(names or map(str, range(values.shape[1])))
    for array, titles in [
        (values, [f"Column {n!r}" for n in labels]),
        (columns, ["y"] * columns.shape[1]),
    ]:
        check_finite(np.where(empty[:, None], 0, array) if empty.any() else array, titles)
    if empty.any():
        values, target = values[~empty], target[~empty]
    if len(values) < least_rows:
        raise ValueError(f"Too few rows: {len(values)}, where at least {least_rows} are needed.")
    return values, target, labels, names is not None


def read_new_design(
    X: Any, names: Sequence[str], named: bool, used: Sequence[int] | None = None
) -> np.ndarray:
    """The finite (rows, used) features to predict from."""
    used = range(len(names)) if used is None else used
    values, columns = Table.read(X).match(names, named, used)
    values = values[:, columns]
    check_finite(values, [f"Column {names[j]!r}" for j in used])
    return values
