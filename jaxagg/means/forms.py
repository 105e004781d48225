"""The names of the rows: a pandas index, or the keys of a dict."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_traced
from jaxagg._tables import Data, index_of, listed
from jaxagg._tables.columns import row_labels

Label = TypeVar("Label")


def _is_by_row(data: Data) -> bool:
    """Whether it is a dict from each row's label to one value, and not a dict of columns."""
    if not isinstance(data, Mapping) or not data:
        return False
    return not any(isinstance(value, Mapping) or np.ndim(value) for value in data.values())


def labels_of(data: Data) -> Data | None:
    """An index, a list of keys, or None. A dict of columns has the first labels among them."""
    if _is_by_row(data):
        return list(data)
    if isinstance(data, Mapping):
        return next((own for own in map(labels_of, data.values()) if own is not None), None)
    return row_labels(data)


def unlabelled(data: Data) -> Data:
    """The values of a dict with one for each row. Anything else is returned as it is."""
    return list(data.values()) if _is_by_row(data) else data


def by_label(labels: Sequence[Label], values: Tensor) -> dict[Label, Tensor]:
    """A dict along the last axis. A NumPy vector gives Python numbers."""
    xp = namespace(values)
    if xp is np and values.ndim == 1:
        return dict(zip(labels, values.tolist(), strict=True))
    return dict(zip(labels, xp.moveaxis(values, -1, 0), strict=True))


def row_order(wanted: Data | None, own: Data | None, role: str) -> np.ndarray | slice:
    """Where each wanted label is among an argument's own. Without both, rows go by position."""
    if wanted is None or own is None:
        return slice(None)
    if hasattr(wanted, "equals") and wanted.equals(own):  # Then labels may even repeat.
        return slice(None)
    place = {label: i for i, label in enumerate(own)}
    remedy = "To pair rows by position, pass its values as an array."
    if len(place) < len(own) or len(set(wanted)) < len(wanted):
        raise ValueError(f"{role} has other labels than the estimates, and some repeat. {remedy}")
    if absent := [label for label in wanted if label not in place]:
        raise ValueError(f"{role} has no row labelled {listed(absent)}. {remedy}")
    if len(own) > len(wanted):
        known = set(wanted)
        extra = listed(label for label in own if label not in known)
        raise ValueError(f"{role} has rows that the estimates lack: {extra}. Drop them.")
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
            series: Callable[..., Data] = type(column)
            return cls(column.index, partial(series, index=column.index, name=column.name))
        if _is_by_row(estimates):
            return cls(list(estimates))
        return _JAX if isinstance(estimates, jax.Array) else _PLAIN

    def wrap(self, values: Tensor) -> Data:
        """(..., rows) values in this form. Tracers and batches fit no series."""
        if isinstance(self.labels, list):
            return by_label(self.labels, values)
        if self.series is not None and not is_traced(values) and values.ndim == 1:
            return self.series(np.array(values))
        if self.is_jax and namespace(values) is np:
            return jax.numpy.asarray(values)
        return values


_PLAIN = Form()
_JAX = Form(is_jax=True)
