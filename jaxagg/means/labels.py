"""The names of the rows: a pandas index, or the keys of a dict."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_traced
from jaxagg._tables import Data, index_of, listed
from jaxagg._tables.columns import row_labels


def labels_of(data: Data) -> Data | None:
    """An index, a list of keys, or None. A dict of columns has the labels of its columns."""
    if not isinstance(data, Mapping):
        return row_labels(data)
    if any(np.ndim(value) for value in data.values()):
        return next((own for own in map(row_labels, data.values()) if own is not None), None)
    return list(data)


def unlabelled(data: Data) -> Data:
    """The values of a dict with one for each row. Anything else is returned as it is."""
    if isinstance(data, Mapping) and isinstance(labels_of(data), list):
        return list(data.values())
    return data


def row_order(wanted: Data | None, own: Data | None, role: str) -> np.ndarray | slice:
    """Where each wanted label is among an argument's own. Without both, rows go by position."""
    if wanted is None or own is None:
        return slice(None)
    if hasattr(wanted, "equals") and wanted.equals(own):
        return slice(None)
    place = {label: i for i, label in enumerate(own)}
    remedy = "To pair rows by position, pass its values as an array."
    if len(place) < len(own) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{role} has other labels than the estimates, and some repeat. {remedy}")
    if absent := [label for label in wanted if label not in place]:
        raise ValueError(f"{role} has no row labelled {listed(absent)}. Add them. {remedy}")
    return np.array([place[label] for label in wanted])


@dataclass(frozen=True, eq=False)
class Form:
    """How the estimates came, so that results can come the same way.

    Attributes:
        labels: of the rows, if the estimates had any.
        series: makes a pandas series with that index, if they were in pandas.
        is_jax: whether they were a JAX array.
    """

    labels: Data | None = None
    series: Callable[[np.ndarray], Data] | None = None
    is_jax: bool = False

    @classmethod
    def of(cls, estimates: Data) -> "Form":
        """The form of these estimates. Those that have no labels all share one."""
        if index_of(estimates) is not None:
            column = estimates.iloc[:, 0] if estimates.ndim == 2 else estimates
            return cls(column.index, partial(type(column), index=column.index, name=column.name))
        if isinstance(estimates, Mapping) and unlabelled(estimates) is not estimates:
            return cls(list(estimates))
        return _JAX if isinstance(estimates, jax.Array) else _PLAIN

    def wrap(self, values: Tensor) -> Data:
        """(..., rows) values in this form. Tracers and batches fit no series."""
        if isinstance(self.labels, list):
            by_row = namespace(values).moveaxis(values, -1, 0)
            items = by_row.tolist() if namespace(values) is np and values.ndim == 1 else by_row
            return dict(zip(self.labels, items, strict=True))
        if self.series is not None and not is_traced(values) and values.ndim == 1:
            return self.series(np.array(values))
        if self.is_jax and namespace(values) is np:
            return jax.numpy.asarray(values)
        return values


_PLAIN = Form()
_JAX = Form(is_jax=True)
