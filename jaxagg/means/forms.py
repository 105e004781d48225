"""Gives results the form that the estimates came in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_traced
from jaxagg._tables import Data, index_of
from jaxagg._tables.labels import is_by_row

Label = TypeVar("Label")


def by_label(labels: Sequence[Label], values: Tensor) -> dict[Label, Tensor]:
    """A dict along the last axis. A NumPy vector gives Python numbers."""
    xp = namespace(values)
    if xp is np and values.ndim == 1:
        return dict(zip(labels, values.tolist(), strict=True))
    return dict(zip(labels, xp.moveaxis(values, -1, 0), strict=True))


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
        if is_by_row(estimates):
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
