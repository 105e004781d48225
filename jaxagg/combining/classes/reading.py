"""Reads the chances that each model gave each class, however they are held."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace, put
from jaxagg._devices import is_traced
from jaxagg._tables import Data, Table, as_tensor, check_paired, listed
from jaxagg._tables.columns import column_labels, is_xarray
from jaxagg._tables.holders import Convert, MappingHolder
from jaxagg.combining.classes.labels import (
    Classes,
    as_classes,
    class_names,
    classes_of_arrays,
    classes_of_frames,
    positions,
)
from jaxagg.combining.classes.order import check_order
from jaxagg.combining.inputs import Inputs, with_roles
from jaxagg.combining.roles import Roles

MOST_CLASSES = 100_000


@dataclass(frozen=True)
class _Models(MappingHolder):
    """Each model's own output: a vector, a matrix, or a frame whose columns name the classes."""

    classes: Classes = ()

    def width(self, label: object) -> int:
        """How many columns one model has."""
        shape = np.shape(self.columns[label])
        return shape[1] if len(shape) > 1 else 1

    def _of_model(self, label: object, convert: Convert, width: int) -> Tensor:
        """(rows, width), in the order of the classes. A class that a frame lacks has no chance."""
        title = f"Candidate {str(label)!r}"
        data = self.columns[label]
        try:
            values = convert(data, title)
        except TypeError as error:
            raise TypeError(
                f"{error} If it holds labels, pass predict_proba, not predict."
            ) from None
        check_paired(self.index, data, title)
        if values.ndim not in (1, 2) or values.shape[:1] != self.shape:
            raise ValueError(
                f"{title} has shape {values.shape}. Expected ({self.shape[0]}, classes), as "
                "predict_proba gives. A list holds one item for each model."
            )
        xp = namespace(values)
        values = values.reshape(len(values), -1)
        count = len(self.classes)
        columns = column_labels(data)
        names = None if columns is None else class_names(columns, self.classes)
        places = np.arange(0) if names is None else positions(names, self.classes)
        if values.shape[1] == 1 and count == 2:
            second = 1 - values if places.tolist() == [0] else values
            return second if width == 1 else xp.concatenate([1 - second, second], axis=1)
        if names is None and values.shape[1] == count:
            return values
        if names is None or (places < 0).any():
            raise ValueError(
                f"{title} has the columns {listed(names or range(values.shape[1]))}, but the "
                f"classes are {listed(self.classes)}. Pass predict_proba, not predict. If the "
                "model lacks a class, pass a frame whose columns are its classes_."
            )
        # A row that the model did not answer stays a gap.
        blank = xp.where(xp.isnan(values).all(axis=1, keepdims=True), values[:, :1], 0)
        return put(xp.repeat(blank, count, axis=1), (slice(None), places), values)

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """(rows, candidates * width)."""
        is_narrow = len(self.classes) == 2 and all(self.width(label) == 1 for label in labels)
        width = 1 if is_narrow else len(self.classes)
        parts = [self._of_model(label, convert, width) for label in labels]
        return namespace(parts).concatenate(parts, axis=1)


def _by_model(data: Data) -> Mapping[object, Data] | None:
    """Each model's output, if they are held one by one or under two levels of names."""
    if isinstance(data, Mapping):
        return data
    if isinstance(data, list | tuple) and data and hasattr(data[0], "shape"):
        return dict(enumerate(data)) if len(data[0].shape) else None
    if is_xarray(data) and data.ndim == 3:
        by_model = data.transpose(data.dims[1], ...)
        names = by_model.get_index(data.dims[1])
        return {name: one.to_pandas() for name, one in zip(names, by_model, strict=True)}
    if getattr(getattr(data, "columns", None), "nlevels", 1) == 2:
        return {name: data[name] for name in data.columns.unique(0)}
    return None


class Read(NamedTuple):
    """A table whose candidates may have several columns each."""

    table: Table
    is_named: bool

    @classmethod
    def of(cls, data: Data) -> "Read":
        """Converts nothing yet."""
        models = _by_model(data)
        if models is None:
            table = Table.read(data, as_tensor)
            return cls(table, table.keys is not None)
        table = replace(Table.read(models, as_tensor), data=_Models(models))
        return cls(table, not isinstance(data, list | tuple))

    def with_classes(self, classes: Classes) -> Table:
        """The table, which now knows the order to put each model's columns in."""
        if not isinstance(self.table.data, _Models):
            return self.table
        return replace(self.table, data=replace(self.table.data, classes=classes))


def _row_shape(shape: tuple[int, ...], y: Data) -> tuple[int, ...]:
    """The axes of an array of chances that come before the candidates."""
    y_shape = np.shape(y)
    rows = y_shape[:-1] if len(y_shape) == 2 and y_shape[1] == 1 else y_shape
    if len(rows) in (1, 2) and shape[: len(rows)] == rows and len(shape) - len(rows) in (1, 2):
        return rows
    advice = "y holds one label for each row; for one-hot rows pass y.argmax(axis=1)."
    if shape[1:2] == rows:
        advice = "If the models come first, pass them as a list, or swap the first two axes."
    raise ValueError(
        "Expected (rows, candidates) for two classes, or (rows, candidates, classes), and y of "
        f"shape (rows,), but got {shape} and {y_shape}. {advice}"
    )


def _infer_classes(table: Table, names: Sequence[str], labels: Classes, width: int) -> Classes:
    models = table.data
    if isinstance(models, _Models):
        assert table.keys is not None
        own = [table.keys[name] for name in names]
        width = max(map(models.width, own))
        frames = filter(None, (column_labels(models.columns[label]) for label in own))
        named = [class_names(columns, labels) for columns in frames if len(columns) > 1]
        if all(named) and len(named) == len(own):
            return classes_of_frames(labels, list(filter(None, named)))
        if any(named) and len(labels) < width:
            return classes_of_frames(labels, list(filter(None, named)))
    return classes_of_arrays(labels, max(width, 2), width)


def _read_y(table: Table, y: Data, shape: tuple[int, ...]) -> tuple[Classes, np.ndarray]:
    """The labels that occur, sorted, and each row's place among them (-1 if blank)."""
    labels, codes = table.labels(y, shape, "y")
    seen = as_classes(labels[:MOST_CLASSES])
    if not seen:
        raise ValueError("y has no labels.")
    if len(seen) > 2 and any(isinstance(label, float) for label in seen):
        raise ValueError(
            f"y must hold class labels, but has {listed(seen)}. To blend numbers, use combine."
        )
    return seen, codes


def _checked_classes(classes: Data) -> Classes:
    given = as_classes(np.fromiter(classes, object))
    if len(set(given)) < max(len(given), 2):
        raise ValueError(f"classes must be two or more distinct labels, not {listed(given)}.")
    return given


def read_chances(
    probabilities: Data, roles: Roles, classes: Data = None, candidates: Data = None
) -> Inputs:
    """Inputs whose predictions are each candidate's columns side by side, and whose y is the
    position of each row's class, or NaN.
    """
    read = Read.of(probabilities)
    table = read.table
    names = table.candidates(roles._asdict(), candidates)
    width = 1
    if names is None:
        values = table.numbers(None, "probabilities")
        shape = _row_shape(values.shape, roles.y)
        size, width = (*values.shape[len(shape) :], 1)[:2]
    else:
        shape = table.data.shape
        size = len(names)
    if 0 in (*shape, size, width):
        raise ValueError("probabilities needs at least one row, candidate and class.")

    is_labelled = not is_traced(roles.y)
    seen, codes = _read_y(table, roles.y, shape) if is_labelled else ((0, 1), np.arange(0))
    known = _infer_classes(table, names or (), seen, width) if classes is None else None
    known = known or _checked_classes(classes)
    if names is not None:
        values = read.with_classes(known).numbers(names, "probabilities")
    values = values.reshape(*shape, -1)
    width = values.shape[-1] // size
    if max(width, 2) != len(known):
        raise ValueError(f"There are {len(known)} classes, but each candidate has {width} columns.")

    if is_labelled:
        places = positions(seen, known)
        if (places < 0).any():
            unknown = [seen[k] for k in np.flatnonzero(places < 0)]
            raise ValueError(f"y has the labels {listed(unknown)}, which are not in classes.")
        y = np.append(places, np.nan).astype(np.float32)[codes]
        if classes is None:
            check_order(values, y, size, known)
    else:
        y = table.per_row(roles.y, shape, "y").astype(np.float32)
        y = jax.numpy.where((y >= 0) & (y < len(known)) & (y % 1 == 0), y, np.nan)
    inputs = with_roles(table, roles, values, y, names if read.is_named else None, size)
    return replace(inputs, classes=known)
