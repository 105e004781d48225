"""Reads feature matrices, which unlike predictions must be complete."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxagg._tables import Table, as_numbers


class Design(NamedTuple):
    """Finite features and their target."""

    values: np.ndarray  # (rows, features).
    target: np.ndarray  # (rows,) or (rows, responses), in float64.
    names: tuple[str, ...]  # The features' own names, or their positions as text.
    named: bool  # Whether they had names of their own.


def check_finite(values: np.ndarray, labels: Sequence[str]) -> None:
    """Refuses a matrix with NaN or inf, by its column's label and its row."""
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise ValueError(
            f"{labels[column]} is {values[row, column]} at row {row}. Fill it in, or drop the row."
        )


def _target_shape(y: object, rows: int, several: bool) -> tuple[int, ...]:
    """(rows, responses) if several are allowed and given, and else (rows,)."""
    if several and not isinstance(y, str):
        shape = as_numbers(y, "y").shape
        if len(shape) > 1 and shape[1] > 1:
            return (rows, shape[1])
    return (rows,)


def _check_rows(values: np.ndarray, labels: Sequence[str], is_empty: np.ndarray) -> None:
    """`check_finite` on the rows that are not empty, under their original numbers."""
    if is_empty.any():
        values = np.where(is_empty[:, None], 0, values)
    check_finite(values, labels)


def read_design(X: object, y: object, least_rows: int, several: bool = False) -> Design:
    """Reads the features and the target. Rows that are empty on both sides are left out.

    Args:
        X: (rows, features), an array or a table.
        y: (rows,), or the name of a column of X.
        least_rows: fewer are refused.
        several: whether y may be (rows, responses).
    """
    table = Table.read(X)
    own_names = table.names_without({"y": y})
    values = table.numbers(own_names, "X")
    if values.ndim != 2 or values.shape[1] == 0:
        raise ValueError(f"X must be (rows, features), not {values.shape}.")
    names = tuple(own_names or map(str, range(values.shape[1])))
    target = table.per_row(y, _target_shape(y, len(values), several), "y").astype(float)
    responses = np.atleast_2d(target.T).T

    is_empty = np.isnan(responses).all(axis=1)
    is_empty[is_empty] = np.isnan(values[is_empty]).all(axis=1)
    _check_rows(values, [f"Column {name!r}" for name in names], is_empty)
    _check_rows(responses, ["y"] * responses.shape[1], is_empty)
    if is_empty.any():
        values = values[~is_empty]
        target = target[~is_empty]
    if len(values) < least_rows:
        raise ValueError(f"Too few rows: {len(values)}, where at least {least_rows} are needed.")
    return Design(values, target, names, named=own_names is not None)


def read_new_design(
    X: object, names: Sequence[str], named: bool, used: Sequence[int] | None = None
) -> np.ndarray:
    """The finite (rows, used) features to predict from. By default all are used."""
    if used is None:
        used = range(len(names))
    values, columns = Table.read(X).match(names, named, used)
    values = values[:, columns]
    check_finite(values, [f"Column {names[j]!r}" for j in used])
    return values
