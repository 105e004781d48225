"""The ways that users hold named columns, each behind the same three questions."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._tables.columns import Data, check_paired, frame_numbers, listed, row_labels

Convert = Callable[[Data, str], Tensor]


class Holder(Protocol):
    """Columns that have labels."""

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one column: (rows,), or (problems, rows)."""

    def column(self, label: object) -> Data:
        """One column, as it is held."""

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """Some columns, on a last axis."""


@dataclass(frozen=True)
class FrameHolder:
    """A narwhals frame."""

    frame: Data

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows,)."""
        return (len(self.frame),)

    def column(self, label: object) -> Data:
        """A narwhals series."""
        return self.frame.get_column(label)

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """(rows, columns), without a copy where the library needs none."""
        columns = self.frame.columns
        if list(labels) == columns:
            return frame_numbers(self.frame)
        place = {label: i for i, label in enumerate(columns)}
        return frame_numbers(self.frame[:, [place[label] for label in labels]])

    def stored_index(self) -> list[str]:
        """The columns in which pandas stored its index, in an Arrow table or a Parquet file."""
        schema = getattr(self.frame.to_native(), "schema", None)
        return (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", [])


@dataclass(frozen=True)
class MappingHolder:
    """A dict of columns."""

    columns: Mapping[object, Data]

    @property
    def shape(self) -> tuple[int, ...]:
        """(rows,), by the first column."""
        return (len(next(iter(self.columns.values()), ())),)

    @property
    def index(self) -> Data | None:
        """That of the first column that has one."""
        indexes = map(row_labels, self.columns.values())
        return next((index for index in indexes if index is not None), None)

    def column(self, label: object) -> Data:
        """The value."""
        return self.columns[label]

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """(rows, columns)."""
        index = self.index
        rows = len(self.columns[labels[0]])
        arrays = []
        for label in labels:
            title = f"Column {str(label)!r}"
            array = convert(self.columns[label], title)
            check_shape(array.shape, [(rows,), (rows, 1)], title)
            check_paired(index, self.columns[label], title)
            arrays.append(array.reshape(rows))
        return namespace(arrays).stack(arrays).T


@dataclass(frozen=True)
class XarrayHolder:
    """A `DataArray` whose last dimension has a coordinate."""

    array: Data

    @property
    def labels(self) -> list[object]:
        """The last coordinate."""
        return self.array.indexes[self.array.dims[-1]].tolist()

    @property
    def shape(self) -> tuple[int, ...]:
        """The other dimensions."""
        return self.array.shape[:-1]

    def column(self, label: object) -> Data:
        """A `DataArray`."""
        return self.array[..., self.labels.index(label)]

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """(..., rows, columns)."""
        values = convert(self.array.data, "The DataArray")
        if list(labels) == self.labels:
            return values
        place = {label: i for i, label in enumerate(self.labels)}
        return values[..., np.array([place[label] for label in labels])]


@dataclass(frozen=True)
class StackHolder:
    """A list of tables: one for each problem or level. Each has its own labels for the names."""

    holders: Sequence[Holder]
    keys: Sequence[Mapping[str, object]]

    def __post_init__(self) -> None:
        if len({holder.shape for holder in self.holders}) > 1:
            raise ValueError("The frames of a list must have the same number of rows.")

    @property
    def shape(self) -> tuple[int, ...]:
        """(tables, rows)."""
        return (len(self.holders), *self.holders[0].shape)

    def _each(self, names: Sequence[object]) -> list[tuple[Holder, list[object]]]:
        for number, keys in enumerate(self.keys):
            if absent := [name for name in names if name not in keys]:
                raise ValueError(f"Frame {number} of the list lacks the columns {listed(absent)}.")
        labels = [[keys[str(name)] for name in names] for keys in self.keys]
        return list(zip(self.holders, labels, strict=True))

    def column(self, label: object) -> "Stacked":
        """The column of each table."""
        return Stacked([holder.column(own) for holder, (own,) in self._each([label])])

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """(tables, rows, columns)."""
        arrays = [holder.numbers(own, convert) for holder, own in self._each(labels)]
        return namespace(arrays).stack(arrays)


@dataclass(frozen=True)
class Stacked:
    """One column of each table of a list."""

    columns: Sequence[Data]


def check_shape(shape: tuple[int, ...], allowed: Sequence[tuple[int, ...]], role: str) -> None:
    """Refuses values for each row that have none of the allowed shapes. The first is the usual."""
    if shape not in allowed:
        raise ValueError(
            f"{role} has shape {shape}, but the rows need {allowed[0]}. Rows come first and "
            "columns last: if the input is transposed, pass its transpose. For a single row "
            "pass [row]."
        )
