"""Columns as the user holds them, and the values that go with their rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxagg._arrays import Tensor, namespace, put
from jaxagg._host import warn
from jaxagg._tables.columns import (
    Data,
    as_labels,
    as_numbers,
    check_paired,
    encode,
    index_of,
    is_frame,
    is_xarray,
    listed,
    row_labels,
    wrap,
)
from jaxagg._tables.holders import (
    Convert,
    FrameHolder,
    MappingHolder,
    Stacked,
    StackHolder,
    XarrayHolder,
    check_shape,
)


def _by_name(labels: Sequence[object]) -> dict[str, object]:
    if repeated := [name for name, n in Counter(map(str, labels)).items() if n > 1]:
        raise ValueError(f"Duplicate column names: {listed(repeated)}. Rename or drop them.")
    return {str(label): label for label in labels}


def _has_names(data: Data) -> bool:
    if is_xarray(data):
        return data.ndim > 1 and data.dims[-1] in data.indexes
    return isinstance(data, Mapping) or is_frame(wrap(data))


@dataclass(frozen=True)
class Table:
    """An array, or anything with named columns: a frame, a dict, a `DataArray`, or a list of them.

    Attributes:
        data: the array, or a `Holder`.
        keys: from each column's name as text to its own label, if there are names.
        index: the rows' pandas index, if they have one.
        convert: what turns values into numbers.
        indexes: for a list of tables, that of each.
    """

    data: Data
    keys: dict[str, object] | None
    index: Data | None
    convert: Convert
    indexes: Sequence[Data | None] = ()

    @classmethod
    def read(cls, data: Data, convert: Convert = as_numbers) -> "Table":
        """Finds the names and the index, and converts nothing yet."""
        if isinstance(data, np.ndarray) and data.dtype.names:
            data = {name: data[name] for name in data.dtype.names}
        if isinstance(data, list | tuple) and data and all(map(_has_names, data)):
            return cls._of_list([cls.read(item) for item in data], convert)
        if not _has_names(data):
            return cls(data, None, row_labels(data), convert)
        if isinstance(data, Mapping):
            columns = MappingHolder(data)
            return cls(columns, _by_name(list(data)), columns.index, convert)
        if is_xarray(data):
            array = XarrayHolder(data)
            return cls(array, _by_name(array.labels), row_labels(data), convert)
        frame = wrap(data)
        return cls(FrameHolder(frame), _by_name(frame.columns), index_of(data), convert)

    @classmethod
    def _of_list(cls, tables: list["Table"], convert: Convert) -> "Table":
        keys = [table.keys or {} for table in tables]
        names = dict.fromkeys(name for table in tables for name in table.names_without({}) or ())
        holder = StackHolder([table.data for table in tables], keys)
        return cls(holder, _by_name(list(names)), None, convert, [table.index for table in tables])

    @property
    def is_aligned(self) -> bool:
        """False for a list of frames whose indexes differ."""
        indexes = [index for index in self.indexes if index is not None]
        return all(index.equals(indexes[0]) for index in indexes)

    def _check_paired(self, value: Data, role: str) -> None:
        check_paired(self.index, value, role)
        has_one_each = isinstance(value, list | tuple) and len(value) == len(self.indexes)
        for number, index in enumerate(self.indexes):
            check_paired(index, value[number] if has_one_each else value, role)

    @property
    def ndim(self) -> int:
        """2 for one table, and 3 for a batch."""
        if self.keys is None:
            return np.ndim(self.data)
        return len(self.data.shape) + 1

    @property
    def rows(self) -> int:
        """The length of the axis before the columns."""
        if self.keys is None:
            return np.shape(self.data)[-min(self.ndim, 2)]
        return self.data.shape[-1]

    def column(self, name: str, role: str) -> Data:
        """The column that the argument `role` names."""
        if self.keys is None:
            raise ValueError(f"{role}={name!r} is not a column. The input has no names.")
        if name not in self.keys:
            raise ValueError(f"{role}={name!r} is not a column. Found {listed(self.keys)}.")
        return self.data.column(self.keys[name])

    def _is_list_of_names(self, value: Data) -> bool:
        if not (self.keys and isinstance(value, list | tuple) and 0 < len(value) < 4):
            return False
        return all(isinstance(item, str) and item in self.keys for item in value)

    def names_without(self, roles: Mapping[str, Data]) -> list[str] | None:
        """The columns that are left once the arguments that name a column have taken theirs."""
        taken = set()
        for role, value in roles.items():
            if isinstance(value, int) or self._is_list_of_names(value):
                raise TypeError(f"{role} must be one value per row, or one column's name as text.")
            if isinstance(value, str):
                self.column(value, role)
                taken.add(value)
        if self.keys is None:
            return None
        stored = self.data.stored_index() if isinstance(self.data, FrameHolder) else []
        return [
            name
            for name in self.keys
            if name not in taken and name not in stored and not name.startswith("__index_level_")
        ]

    def numbers(self, names: Sequence[str] | None, label: str) -> Tensor:
        """The named columns, or the whole of a table without names. A vector is one column."""
        if self.keys is None or names is None:
            array = self.convert(self.data, label)
            return array[:, None] if array.ndim == 1 else array
        if not names:
            raise ValueError(f"{label} has no columns of numbers.")
        return self.data.numbers([self.keys[name] for name in names], self.convert)

    def _match_names(self, wanted: list[str], optional: Tensor, known: set[str]) -> Tensor:
        assert self.keys is not None
        is_present = np.array([name in self.keys for name in wanted], bool)
        if wanted and is_present.all():
            return self.numbers(wanted, "The input")
        values = np.full((*self.data.shape, len(wanted)), np.nan)
        if not wanted:
            return values
        names = np.array(wanted, object)
        is_lacking = ~is_present & ~(optional & is_present.any())
        if is_lacking.any():
            raise ValueError(f"Columns that the fit needs are absent: {listed(names[is_lacking])}.")
        if unknown := [name for name in self.names_without({}) or () if name not in known]:
            warn(
                f"Taken as absent: {listed(names[~is_present])}. Ignored as unknown: "
                f"{listed(unknown)}. If a name is misspelt, rename that column."
            )
        present = self.numbers(list(names[is_present]), "The input")
        return put(values, (..., np.flatnonzero(is_present)), present)

    def match(
        self,
        names: Sequence[str],
        named: bool,
        used: Sequence[int] | np.ndarray,
        problems: tuple[int, ...] = (),
        optional: np.ndarray | bool = False,
        known: Sequence[str] = (),
    ) -> tuple[Tensor, Tensor]:
        """New data for a fitted model, and the index of its `used` columns on the last axis.

        Columns go by name if both sides have names, and else by position. An `optional` one that
        is absent is NaN, with a warning if a column that is neither a candidate nor `known` came.
        """
        by_name = named and self.keys is not None
        if by_name:
            values = self._match_names([names[j] for j in used], optional, {*names, *known})
            width = len(used)
        else:
            values = self.numbers(self.names_without({}), "The input")
            width = len(names)
        if values.ndim < 2 or (*values.shape[:-2], values.shape[-1]) != (*problems, width):
            shape = ", ".join(map(str, [*problems, "rows", len(names)]))
            raise ValueError(
                f"Expected input of shape ({shape}), with the columns in the order of fitting, "
                f"but got {values.shape}. For a single row pass [row]."
            )
        return values, slice(None) if width == len(used) else used

    def _per_row(self, value: Data, shape: tuple[int, ...], role: str, convert: Convert) -> Tensor:
        if isinstance(value, str):
            value = self.column(value, role)
        if isinstance(value, Stacked):
            array = np.stack([convert(column, role) for column in value.columns])
        else:
            array = convert(value, role)
        # Problems may share their weights and labels, but a shared y would be a broadcasting slip.
        shared = [] if role == "y" else [shape[-1:]]
        check_shape(array.shape, [shape, (*shape, 1), *shared], role)
        self._check_paired(value, role)
        if array.ndim == 1:
            return namespace(array).broadcast_to(array, shape)
        return array.reshape(shape)

    def per_row(self, value: Data, shape: tuple[int, ...], role: str) -> Tensor:
        """One number per row, given as values or as a column's name."""
        return self._per_row(value, shape, role, self.convert)

    def labels(
        self, value: Data, shape: tuple[int, ...], role: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct labels of the rows, and each row's place among them (-1 if blank)."""
        return encode(self._per_row(value, shape, role, as_labels), role)
