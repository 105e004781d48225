"""One row on its own, as a service or a loop over a frame holds it."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from jaxagg._arrays import namespace
from jaxagg._tables.columns import Data, index_of
from jaxagg._tables.table import Table


def _is_by_candidate(index: Data, names: Sequence[str]) -> bool:
    """Whether a Series has a value for each candidate, rather than one for each row."""
    texts = [label for label in index if isinstance(label, str)]
    if not names:
        return len(texts) == len(index)
    return any(text in names for text in texts) or len(index) >= len(names) > 1


def as_record(data: Data, names: Sequence[str]) -> Data | None:
    """A table of one row, if the data is a dict of single values, or a Series or a vector with a
    value for each candidate. `names` are the candidates', if they are known.
    """
    is_vector = getattr(data, "ndim", None) == 1
    if is_vector and isinstance(data, np.ndarray | jax.Array):
        return data[None] if len(data) == len(names) > 1 and not data.dtype.names else None
    if is_vector and (index := index_of(data)) is not None:
        if not _is_by_candidate(index, names):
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
