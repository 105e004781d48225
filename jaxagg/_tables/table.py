"""Columns as the user holds them, and the values that go with their rows."""

import re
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
    encode_together,
    index_of,
    is_frame,
    is_xarray,
    listed,
    refuse_path,
    row_labels,
    suggestion,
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

# The ends of prediction intervals, as statsforecast and its siblings name them.
INTERVAL_END = re.compile(r".+-(lo|hi)-\d+(\.\d+)?")
MOST_KEYS = 16
KEYED_ROLES = ("series", "groups", "ignored")  # These may have several keys.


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
        refuse_path(data, "The input")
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

    def check_same_rows(self, names: Sequence[str]) -> None:
        """Refuses a list of frames that disagree on any of these columns that they all have."""
        if not isinstance(self.data, StackHolder):
            return
        for name in names:
            if not all(name in keys for keys in self.data.keys):
                continue
            columns = [as_labels(column, name) for column in self.data.column(name).columns]
            first, *rest = (encode(column, name) for column in columns)
            if not all(
                np.array_equal(a, b) for other in rest for a, b in zip(first, other, strict=True)
            ):
                raise ValueError(f"The frames disagree on {name!r}. Put their rows in one order.")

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

    def _levels(self) -> list[str]:
        """The names of the levels of the rows' index."""
        first, *rest = (getattr(index, "names", ()) for index in self.indexes or [self.index])
        return [name for name in first if isinstance(name, str) and all(name in x for x in rest)]

    def has(self, name: str) -> bool:
        """Whether a column, or a level of the index, has this name."""
        return name in (self.keys or ()) or name in self._levels()

    def column(self, name: str, role: str) -> Data:
        """The column, or the level of the index, that the argument `role` names."""
        if self.keys is not None and name in self.keys:
            return self.data.column(self.keys[name])
        if name in self._levels():
            indexes: Sequence[Data] = self.indexes or [self.index]
            levels = [index.get_level_values(name).to_series(index=index) for index in indexes]
            return Stacked(levels) if self.indexes else levels[0]
        if self.keys is None:
            raise ValueError(
                f"{role}={name!r} is not a column: the input has no names. Pass the values."
            )
        known = [*self.keys, *self._levels()]
        raise ValueError(f"{role}={name!r} is not a column. {suggestion(name, known)}")

    def named_by(self, value: Data) -> tuple[str, ...]:
        """The names that an argument holds: none, if it holds a value for each row."""
        if isinstance(value, str):
            return (value,)
        if not isinstance(value, list | tuple) or not value or not isinstance(value[0], str):
            return ()
        if len(value) > MOST_KEYS or not (self.keys or self._levels()):
            return ()
        are_names = len(value) != self.rows or all(map(self.has, value))
        return tuple(value) if are_names else ()

    def names_without(self, roles: Mapping[str, Data]) -> list[str] | None:
        """The columns that are left once the arguments that name columns have taken theirs."""
        taken: set[str] = set()
        for role, value in roles.items():
            names = self.named_by(value)
            if isinstance(value, int) or (
                role not in KEYED_ROLES and names and names[0] is not value
            ):
                raise TypeError(f"{role} must be one value per row, or one column's name as text.")
            for name in names:
                self.column(name, role)
            taken.update(names)
        if self.keys is None:
            return None
        stored = self.data.stored_index() if isinstance(self.data, FrameHolder) else []
        return [
            name
            for name in self.keys
            if name not in taken and name not in stored and not name.startswith("__index_level_")
        ]

    def candidates(self, roles: Mapping[str, Data], chosen: Data | None = None) -> list[str] | None:
        """The `chosen` columns, or those without a role. The ends of intervals are not taken for
        point forecasts, unless there is nothing else.
        """
        names = self.names_without(roles)
        if chosen is None:
            return names and ([name for name in names if not INTERVAL_END.fullmatch(name)] or names)
        if names is None:
            raise ValueError(
                "candidates needs named columns. For an array, pass array[:, columns]."
            )
        wanted = list(_by_name([chosen] if isinstance(chosen, str) else list(chosen)))
        if not wanted:
            raise ValueError("candidates is empty. Name at least one column.")
        free = set(names)
        for name in wanted:
            if name not in free:
                self.column(name, "candidates")
                raise ValueError(f"candidates has {name!r}, which has another role. Leave it out.")
        return wanted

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

    def _without(self, known: Sequence[str]) -> list[str] | None:
        names = self.names_without({})
        return names and [name for name in names if name not in known]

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
            values = self.numbers(self._without(known), "The input")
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

    def _several_keys(self, value: Data, shape: tuple[int, ...]) -> Sequence[Data]:
        """Each key's name or values, if the argument holds several."""
        if names := self.named_by(value):
            return names
        if is_frame(frame := wrap(value)):
            return [column.to_native() for column in frame.iter_columns()]
        if getattr(value, "nlevels", 1) > 1:
            return [value.get_level_values(k) for k in range(value.nlevels)]
        if isinstance(value, list | tuple) and len(value) not in shape:
            return value if value and np.ndim(value[0]) == 1 else [value]
        if isinstance(value, list) and value and isinstance(value[0], tuple):
            return [list(key) for key in zip(*value, strict=True)]
        if isinstance(value, np.ndarray) and value.ndim == 2 and value.shape != shape:
            return list(value.T) if len(value) == shape[-1] else [value]
        return [value]

    def labels(
        self, value: Data, shape: tuple[int, ...], role: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct labels of the rows, and each row's place among them (-1 if blank).

        Series and groups may have several keys. Their labels are then (labels, keys) text.
        """
        keys = self._several_keys(value, shape) if role in KEYED_ROLES else [value]
        parts = [encode(self._per_row(key, shape, role, as_labels), role) for key in keys]
        return parts[0] if len(parts) == 1 else encode_together(parts)
