"""Takes rows of whatever a learner may be given, and keeps its type."""

from typing import Any, TypeAlias

import numpy as np
import scipy.sparse

# An array, a sparse matrix, a list, or a frame or series of any library. They share no type.
Rows: TypeAlias = Any


def count_rows(data: Rows) -> int | None:
    """The length of the first axis, or None for what has no rows."""
    if isinstance(data, list | tuple):
        return len(data)
    shape = data.shape if hasattr(data, "shape") else np.shape(data)
    return shape[0] if shape else None


def take_rows(data: Rows, rows: np.ndarray) -> Rows:
    """The rows at these positions."""
    if isinstance(data, list | tuple):
        return [data[row] for row in rows]
    if scipy.sparse.issparse(data):
        return data.tocsr()[rows]
    if hasattr(data, "iloc") or hasattr(data, "column_names"):  # pandas, or Arrow.
        return data.take(rows)
    if hasattr(data, "shape"):
        return data[rows]
    return np.asarray(data)[rows]
