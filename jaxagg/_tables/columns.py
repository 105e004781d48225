"""Converts whatever holds numbers or labels into arrays."""

import difflib
import numbers
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeAlias

import jax
import numpy as np

from jaxagg._arrays import Tensor
from jaxagg._devices import adopt, is_on_device

# An array, list, dict, frame or series of any library, most of which are never imported here.
Data: TypeAlias = Any
Key: TypeAlias = str | tuple[str, ...]

NUMBER = re.compile(r"-?\d+(\.\d+)?")
# A `datetime` as text.
MOMENT = re.compile(r"\d{4}-[01]\d-[0-3]\d [0-2]\d:\d\d:\d\d(\.\d{6})?([+-]\d\d:\d\d)?")


def listed(names: Iterable[object], most: int = 5) -> str:
    """The first few names, quoted, for a message."""
    quoted = [repr(name) for name in names]
    if len(quoted) <= most:
        return ", ".join(quoted)
    return f"{', '.join(quoted[:most])} and {len(quoted) - most} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """What to say after refusing a name."""
    known = list(known)
    by_lower = {other.lower(): other for other in known}
    if close := difflib.get_close_matches(name.lower(), by_lower, 1):
        return f"Did you mean {by_lower[close[0]]!r}?"
    return f"Found {listed(known)}."


def refuse_path(data: Data, label: str) -> None:
    """Refuses the name of a file in place of its contents."""
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError(
            f"{label} is {data!r}, not data. If that is a file, read it first, with "
            "pandas.read_csv, polars.read_parquet or numpy.load, and pass the result."
        )


def wrap(data: Data) -> Data:
    """A narwhals frame or series, or None for anything else."""
    if isinstance(data, np.ndarray | jax.Array | list | tuple | Mapping | numbers.Number):
        return None
    import narwhals.stable.v2 as nw  # Deferred, since arrays do not need it.

    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if wrapped is data and hasattr(data, "column_names"):  # An Arrow record batch.
        return nw.from_arrow(data, backend="pyarrow")
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError("Got a lazy frame. Collect it first.")
    if isinstance(wrapped, nw.DataFrame | nw.Series):
        return wrapped
    return None


def is_frame(wrapped: Data) -> bool:
    """Whether what `wrap` gave is a frame."""
    return hasattr(wrapped, "columns")


def column_labels(data: Data) -> list[object] | None:
    """Those of a frame, or None."""
    wrapped = wrap(data)
    return list(wrapped.columns) if is_frame(wrapped) else None


def is_xarray(data: Data) -> bool:
    """Whether it is an xarray `DataArray`."""
    return hasattr(data, "dims") and hasattr(data, "indexes") and hasattr(data, "ndim")


def index_of(data: Data) -> Data | None:
    """The pandas index of a frame or series, or None."""
    wrapped = wrap(data)
    if wrapped is None:
        return None
    import narwhals.stable.v2 as nw

    return nw.maybe_get_index(wrapped)


def row_labels(data: Data) -> Data | None:
    """The index of a pandas object, or of the rows of an xarray vector, matrix or batch."""
    if is_xarray(data) and data.ndim:
        return data.indexes.get(data.dims[-min(data.ndim, 2)])
    return index_of(data)


def like(data: Data, values: np.ndarray) -> Data:
    """The values under the labels of `data` if that is a pandas object, and else as they are."""
    index = index_of(data)
    if index is None:
        return values
    if values.ndim == 2:
        return type(data)(values, index=index, columns=data.columns)
    return type(data)(values, index=index, name=data.name)


def check_paired(index: Data | None, data: Data, label: str) -> None:
    """Refuses to pair rows by position when both sides have a pandas index and they differ."""
    if index is None:
        return
    other = row_labels(data)
    if is_xarray(data) and data.ndim == 2 and data.shape[1] > 1:  # A batch's (problems, rows).
        other = data.indexes.get(data.dims[1])
    if other is not None and not index.equals(other):
        raise ValueError(
            f"{label} has another pandas index than the frame. To match rows by label use "
            ".reindex(frame.index); to match them by position use .to_numpy()."
        )


def _from_objects(array: np.ndarray, label: str) -> np.ndarray:
    kinds = set(map(type, array.flat))
    blank = {kind for kind in kinds if kind.__name__ in ("NoneType", "NAType")}
    odd = {
        kind for kind in kinds - blank if not issubclass(kind, numbers.Real | Decimal | np.bool_)
    }
    if odd:
        place, value = next((i, x) for i, x in np.ndenumerate(array) if type(x) in odd)
        where = ", column ".join(map(str, place[-2:])) or 0
        raise TypeError(
            f"{label} must hold numbers, but row {where} is {value!r}. Drop or convert it."
        )
    if not blank:
        return array.astype(float)
    values = [np.nan if type(x) in blank else x for x in array.flat]
    return np.array(values, float).reshape(array.shape)


def _check_real(dtype: np.dtype, label: str) -> None:
    if dtype.kind not in "fiub" and dtype != jax.dtypes.bfloat16:
        raise TypeError(f"{label} must hold real numbers, not {dtype}. Drop or convert it.")


def as_numbers(data: Data, label: str) -> np.ndarray:
    """A real NumPy array with NaN for anything missing. Clean input is not copied."""
    refuse_path(data, label)
    wrapped = wrap(data)
    if is_frame(wrapped):
        return frame_numbers(wrapped)
    if wrapped is not None:
        return _series_numbers(wrapped, label)
    try:
        array = np.asarray(adopt(data))
    except ValueError as error:
        raise ValueError(f"{label} must be rectangular, with rows of equal length.") from error
    if array.dtype == object:
        array = _from_objects(array, label)
    _check_real(array.dtype, label)
    if array.dtype == jax.dtypes.bfloat16:
        array = array.astype(np.float32)
    if np.ma.is_masked(data):
        return np.where(data.mask, np.nan, array)
    return array


def as_tensor(data: Data, label: str) -> Tensor:
    """`as_numbers`, except that tracers and arrays on a device stay as they are."""
    data = adopt(data)
    if isinstance(data, list | tuple) and data and is_on_device(data[0]):
        data = jax.numpy.asarray(data)
    if not is_on_device(data):
        return as_numbers(data, label)
    _check_real(data.dtype, label)
    return data


def _series_numbers(series: Data, label: str) -> np.ndarray:
    if len(series) and series.null_count() == len(series):
        return np.full(len(series), np.nan, np.float32)
    if series.dtype.is_temporal():
        raise TypeError(f"{label} must hold numbers, not {series.dtype}. Drop or convert it.")
    return as_numbers(series.to_numpy(), label)


def frame_numbers(frame: Data) -> np.ndarray:
    """(rows, columns) of a narwhals frame."""
    if not frame.columns:
        return np.empty((len(frame), 0))
    if all(dtype.is_float() for dtype in frame.schema.values()):
        return as_numbers(frame.to_numpy(), "The frame")
    columns = [
        _series_numbers(column, f"Column {column.name!r}") for column in frame.iter_columns()
    ]
    return np.stack(columns).T


def label_keys(labels: np.ndarray) -> list[Key]:
    """What `Table.labels` found, as text: a tuple of it for each label of several keys."""
    if labels.ndim == 1:
        return list(label_text(labels))
    return list(map(tuple, labels.tolist()))


def _text(label: object) -> str:
    if isinstance(label, float) and label.is_integer():
        return str(int(label))
    if isinstance(label, timedelta):
        label = np.timedelta64(label, "ns").astype(int)
    text = str(label)
    if len(text) < 19 or not MOMENT.fullmatch(text):
        return text
    moment = datetime.fromisoformat(text)
    if moment.tzinfo is not None:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return str(np.datetime_as_string(np.datetime64(moment), "auto"))


def label_text(labels: np.ndarray) -> list[str]:
    """Labels as text that does not depend on how they were stored: 7, 7.0 and "7" are one.

    Durations are in nanoseconds.
    """
    if labels.dtype.kind == "M":
        return np.datetime_as_string(labels, "auto").tolist()
    if labels.dtype.kind == "m":
        labels = labels.astype("m8[ns]").astype(int)
    return list(map(_text, labels.tolist()))


def as_labels(data: Data, role: str) -> np.ndarray:
    """An array of anything, with None, NaN or NaT for blanks."""
    if isinstance(data, jax.core.Tracer):
        raise TypeError(
            f"{role} holds labels, which cannot be traced. Close over it as a NumPy array, or use "
            "a kernel such as jaxagg.mixing.convex_weights."
        )
    wrapped = wrap(data)
    is_series = wrapped is not None and not is_frame(wrapped)
    if role in ("time", "cutoff") and is_series:
        import narwhals.stable.v2 as nw

        if nw.is_ordered_categorical(wrapped):
            is_enum = isinstance(wrapped.dtype, nw.Enum)
            order = wrapped.dtype.categories if is_enum else wrapped.cat.get_categories().to_list()
            places = {x: i for i, x in enumerate(order)}
            return np.array([places.get(x, np.nan) for x in wrapped.to_list()])
    array = np.asarray(adopt(data) if wrapped is None else wrapped.to_numpy())
    if array.dtype != object:
        return array
    is_blank = np.asarray(wrapped.is_null()) if is_series else array != array
    return np.where(is_blank, np.array(None), array)


def encode(array: np.ndarray, role: str) -> tuple[np.ndarray, np.ndarray]:
    """The sorted distinct labels of `as_labels`, and each one's place among them (-1 if blank)."""
    codes = np.full(array.shape, -1)
    if array.dtype != object:
        is_present = array == array
        labels, codes[is_present] = np.unique(array[is_present], return_inverse=True)
        return labels, codes
    is_present = np.not_equal(array, np.array(None))
    items = array[is_present].tolist()
    try:
        distinct = sorted(set(items))  # Hashing is far faster than sorting objects.
    except TypeError:
        raise TypeError(f"{role} mixes labels of different types. Use one.") from None
    codes[is_present] = list(map({x: i for i, x in enumerate(distinct)}.get, items))
    return np.fromiter(distinct, object), codes


def refuse_blanks(codes: np.ndarray, role: str) -> None:
    """Refuses rows that lack their label."""
    if (codes < 0).any():
        raise ValueError(f"{role} is blank at row {codes.argmin()}. Fix or drop that row.")


def encode_together(
    parts: Sequence[tuple[np.ndarray, np.ndarray]],
) -> tuple[np.ndarray, np.ndarray]:
    """From what `encode` gave for each of several keys: the (labels, keys) text of the combinations
    that occur, and each row's place among them (-1 if any key is blank).
    """
    is_present = np.all([codes >= 0 for _, codes in parts], axis=0)
    places = np.zeros(is_present.sum(), int)
    for labels, codes in parts:
        joint = places * len(labels) + codes[is_present]
        _, first, places = np.unique(joint, return_index=True, return_inverse=True)
    texts = [
        np.array(label_text(labels), object)[codes[is_present][first]] for labels, codes in parts
    ]
    together = np.full(is_present.shape, -1)
    together[is_present] = places
    return np.stack(texts, axis=1), together
