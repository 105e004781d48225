"""One row on its own, as a service or a loop over a frame holds it."""

from collections.abc import Mapping, Sequence

import numpy as np

from jaxagg._arrays import namespace
from jaxagg._tables.columns import Data, index_of
from jaxagg._tables.table import Table


def as_record(data: Data, names: Sequence[str]) -> dict[object, Data] | None:
    """A table of one row, if the data is a dict of single values, or a Series with a value for
    each candidate rather than for each row. `names` are the candidates'.
    """
    if getattr(data, "ndim", None) == 1 and (index := index_of(data)) is not None:
        is_named = any(isinstance(label, str) and label in names for label in index)
        if not (is_named or (len(data) >= len(names) > 1)):
            return None
        data = dict(data.items())
    if not isinstance(data, Mapping) or not data or any(map(np.ndim, data.values())):
        return None
    return {name: namespace(value).asarray([value]) for name, value in data.items()}


def of_one_row(value: Data, record: Table) -> Data:
    """With a record, an argument that names none of its fields is the value itself."""
    parts = value if isinstance(value, list | tuple) else [value]
    if value is None or all(isinstance(part, str) and record.has(part) for part in parts):
        return value
    if len(parts) > 1:
        return [tuple(parts)]
    return np.ravel(parts)
