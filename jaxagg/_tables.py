"""Reads arrays, frames and series of any library as NumPy numbers, with their labels."""

import numbers
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import jax
import numpy as np

from jaxagg._devices import adopt
from jaxagg._host import warn


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    quoted = [repr(name) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most} more" * (len(quoted) > most))


def _wrap(data: Any) -> Any:
    """A narwhals frame or series, or None for anything else."""
    if isinstance(data, np.ndarray | jax.Array | list | tuple | Mapping | numbers.Number):
        return None
    import narwhals.stable.v2 as nw  # Deferred, since arrays do not need it.

    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if wrapped is data and hasattr(data, "column_names"):  # An Arrow record batch.
        return nw.from_arrow(data, backend="pyarrow")
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError("Got a lazy frame. Collect it first.")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def _is_frame(wrapped: Any) -> bool:
    return hasattr(wrapped, "columns")


def index_of(data: Any) -> Any:
    """The pandas index of a frame or series, or None."""
    if (wrapped := _wrap(data)) is None:
        return None
    import narwhals.stable.v2 as nw

    return nw.maybe_get_index(wrapped)


def like(data: Any, values: np.ndarray) -> Any:
    """The values under the labels of `data` if that is a pandas object, and else as they are."""
    if (index := index_of(data)) is None:
        return values
    labels = {"columns": data.columns} if values.ndim == 2 else {"name": data.name}
    return type(data)(values, index=index, **labels)


def check_paired(index: Any, data: Any, label: str) -> None:
    """Refuses to pair rows by position when both sides have a pandas index and they differ."""
    other = None if index is None else index_of(data)
    if other is not None and not index.equals(other):
        raise ValueError(
            f"{label} has another pandas index than the frame. To match rows by label use "
            ".reindex(frame.index); to match them by position use .to_numpy()."
        )


def _from_objects(array: np.ndarray, label: str) -> np.ndarray:
    kinds = set(map(type, array.flat))
    blank = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    if odd := {k for k in kinds - blank if not issubclass(k, numbers.Real | Decimal | np.bool_)}:
        place, value = next((i, x) for i, x in np.ndenumerate(array) if type(x) in odd)
        where = ", column ".join(map(str, place[-2:])) or 0
        raise TypeError(
            f"{label} must hold numbers, but row {where} is {value!r}. Drop or convert it."
        )
    values = [np.nan if type(x) in blank else x for x in array.flat] if blank else array
    return np.asarray(values, float).reshape(array.shape)


def as_numbers(data: Any, label: str) -> np.ndarray:
    """A real NumPy array with NaN for anything missing. Clean input is not copied."""
    if (wrapped := _wrap(data)) is not None:
        return _frame_numbers(wrapped) if _is_frame(wrapped) else _series_numbers(wrapped, label)
    try:
        array = np.asarray(adopt(data))
    except ValueError as error:
        raise ValueError(f"{label} must be rectangular, with rows of equal length.") from error
    if array.dtype == object:
        array = _from_objects(array, label)
    elif array.dtype == jax.dtypes.bfloat16:
        array = array.astype(np.float32)
    elif array.dtype.kind not in "fiub":
        raise TypeError(f"{label} must hold real numbers, not {array.dtype}. Drop or convert it.")
    return np.where(data.mask, np.nan, array) if np.ma.is_masked(data) else array


def _series_numbers(series: Any, label: str) -> np.ndarray:
    if len(series) and series.null_count() == len(series):
        return np.full(len(series), np.nan, np.float32)
    if series.dtype.is_temporal():
        raise TypeError(f"{label} must hold numbers, not {series.dtype}. Drop or convert it.")
    return as_numbers(series.to_numpy(), label)


def _frame_numbers(frame: Any) -> np.ndarray:
    if not frame.columns:
        return np.empty((len(frame), 0))
    if all(dtype.is_float() for dtype in frame.schema.values()):
        return as_numbers(frame.to_numpy(), "The frame")
    columns = [
        _series_numbers(column, f"Column {column.name!r}") for column in frame.iter_columns()
    ]
    return np.stack(columns).T


def label_text(labels: np.ndarray) -> list[str]:
    """Labels as text that does not depend on how they were stored: 7, 7.0 and "7" are one."""
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, "auto").tolist()
    return [str(int(x) if isinstance(x, float) and x.is_integer() else x) for x in labels.tolist()]


def _as_labels(data: Any, label: str) -> np.ndarray:
    """An array of anything, with None, NaN or NaT for blanks."""
    wrapped = _wrap(data)
    if label == "time" and wrapped is not None and not _is_frame(wrapped):
        import narwhals.stable.v2 as nw

        if nw.is_ordered_categorical(wrapped):
            places = {x: i for i, x in enumerate(wrapped.cat.get_categories().to_list())}
            return np.array([places.get(x, np.nan) for x in wrapped.to_list()])
    array = np.asarray(data if wrapped is None else wrapped.to_numpy())
    if array.dtype == object:
        blank = array != array if wrapped is None or _is_frame(wrapped) else wrapped.is_null()
        return np.where(np.asarray(blank), None, array)  # type: ignore[call-overload]
    return array


@dataclass(frozen=True)
class Table:
    """Columns as the user holds them: an array, a frame, or a mapping of names to columns."""

    data: Any
    keys: dict[str, Any] | None  # From each column's name as text to its own label.
    index: Any

    @classmethod
    def read(cls, data: Any) -> "Table":
        """Finds the names and the index, and converts nothing yet."""
        if isinstance(data, Mapping):
            labels = list(data)
            index = next((i for i in map(index_of, data.values()) if i is not None), None)
        elif _is_frame(wrapped := _wrap(data)):
            labels, index, data = wrapped.columns, index_of(data), wrapped
        else:
            return cls(data, None, index_of(data))
        if repeated := [name for name, n in Counter(map(str, labels)).items() if n > 1]:
            raise ValueError(f"Duplicate column names: {listed(repeated)}. Rename or drop them.")
        return cls(data, {str(label): label for label in labels}, index)

    def column(self, name: str, role: str) -> Any:
        """The column that the argument `role` names."""
        if self.keys is None or name not in self.keys:
            have = "The input has no names" if self.keys is None else f"Found {listed(self.keys)}"
            raise ValueError(f"{role}={name!r} is not a column. {have}.")
        key = self.keys[name]
        return self.data[key] if isinstance(self.data, Mapping) else self.data.get_column(key)

    def names_without(self, roles: Mapping[str, Any]) -> list[str] | None:
        """The columns that are left once the arguments that name a column have taken theirs."""
        for role, value in roles.items():
            several = self.keys and isinstance(value, list | tuple) and 0 < len(value) < 4
            if isinstance(value, int) or (
                several and all(isinstance(x, str) and x in (self.keys or ()) for x in value)
            ):
                raise TypeError(f"{role} must be one value per row, or one column's name as text.")
        taken = {n: self.column(n, role) for role, n in roles.items() if isinstance(n, str)}
        if self.keys is None:
            return None
        # pandas stores its index among the columns of an Arrow table or a Parquet file.
        schema = getattr(getattr(self.data, "to_native", dict)(), "schema", None)
        stored = (getattr(schema, "pandas_metadata", None) or {}).get("index_columns", [])
        return [
            n
            for n in self.keys
            if n not in taken and n not in stored and not n.startswith("__index_level_")
        ]

    @property
    def ndim(self) -> int:
        """2 for anything with names."""
        return np.ndim(self.data) if self.keys is None else 2

    @property
    def rows(self) -> int:
        """The length of the axis before the columns."""
        if self.keys is None:
            return np.shape(self.data)[-min(self.ndim, 2)]
        return len(self.column(next(iter(self.keys), ""), "column"))

    def match(
        self,
        names: Sequence[str],
        named: bool,
        used: Any,
        problems: tuple[int, ...] = (),
        optional: Any = False,
        known: Sequence[str] = (),
    ) -> tuple[np.ndarray, Any]:
        """New data for a fitted model, and the index of its `used` columns on the last axis.

        Columns go by name if both sides have names, and else by position. An `optional` one that
        is absent is NaN, with a warning if a column that is neither a candidate nor `known` came.
        """
        if named and self.keys is not None:
            wanted = np.array([names[j] for j in used], object)
            present = np.array([name in self.keys for name in wanted], bool)
            if (absent := ~(present | optional)).any() or (len(used) and not present.any()):
                missed = wanted[absent] if absent.any() else wanted
                raise ValueError(f"Columns that the fit needs are absent: {listed(missed)}.")
            if len(used) and present.all():
                return self.numbers([*wanted], "The input"), slice(None)
            strangers = [n for n in self.names_without({}) or () if n not in {*names, *known}]
            if strangers and len(used):
                warn(
                    f"Taken as absent: {listed(wanted[~present])}. Ignored as unknown: "
                    f"{listed(strangers)}. If a name is misspelt, rename that column."
                )
            values = np.full((self.rows, len(used)), np.nan)
            if len(used):
                values[:, present] = self.numbers([*wanted[present]], "The input")
            return values, slice(None)
        values = self.numbers(self.names_without({}), "The input")
        if values.ndim < 2 or (*values.shape[:-2], values.shape[-1]) != (*problems, len(names)):
            shape = ", ".join(map(str, [*problems, "rows", len(names)]))
            raise ValueError(
                f"Expected input of shape ({shape}), with the columns in the order of fitting, "
                f"but got {values.shape}. For a single row pass [row]."
            )
        return values, slice(None) if len(used) == len(names) else used

    def numbers(self, names: Sequence[str] | None, label: str) -> np.ndarray:
        """The named columns, or the whole of a table without names. A vector is one column."""
        if self.keys is None or names is None:
            array = as_numbers(self.data, label)
            return array[:, None] if array.ndim == 1 else array
        if not names:
            raise ValueError(f"{label} has no columns of numbers.")
        if not isinstance(self.data, Mapping):
            whole = list(names) == list(self.keys)
            place = {name: i for i, name in enumerate(self.keys)}
            return _frame_numbers(self.data if whole else self.data[:, [place[n] for n in names]])
        first = self.column(names[0], label)
        shape = (len(first),)
        return np.stack([self.per_row(name, shape, f"Column {name!r}") for name in names]).T

    def _per_row(
        self, value: Any, shape: tuple[int, ...], role: str, convert: Callable[[Any, str], Any]
    ) -> np.ndarray:
        if isinstance(value, str):
            value = self.column(value, role)
        array = convert(value, role)
        if array.shape not in (shape, (*shape, 1), *([] if role == "y" else [shape[-1:]])):
            raise ValueError(
                f"{role} has shape {array.shape}, but the rows need {shape}. Rows come first and "
                "columns last: if the input is transposed, pass its transpose. For a single row "
                "pass [row]."
            )
        check_paired(self.index, value, role)
        return array.reshape(shape) if array.ndim > 1 else np.broadcast_to(array, shape)

    def per_row(self, value: Any, shape: tuple[int, ...], role: str) -> np.ndarray:
        """One number per row, given as values or as a column's name."""
        return self._per_row(value, shape, role, as_numbers)

    def labels(
        self, value: Any, shape: tuple[int, ...], role: str
    ) -> tuple[np.ndarray, np.ndarray]:
        """The sorted distinct labels of the rows, and each row's place among them (-1 if blank)."""
        array = self._per_row(value, shape, role, _as_labels)
        present = array == array if array.dtype != object else np.not_equal(array, None)  # type: ignore[call-overload]
        codes = np.full(shape, -1)
        values = array[present]
        if array.dtype == object:  # Hashing is far faster than sorting objects.
            items = values.tolist()
            try:
                distinct = sorted(set(items))
            except TypeError:
                raise TypeError(f"{role} mixes labels of different types. Use one.") from None
            codes[present] = list(map({x: i for i, x in enumerate(distinct)}.get, items))
            return np.fromiter(distinct, object), codes
        labels, codes[present] = np.unique(values, return_inverse=True)
        return labels, codes
