"""Predicts ordinary host rows by the bare model. There a guard and gap filling change nothing."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import put
from jaxagg.models import GapFilled, Guarded, Linear, Model, Varying, core, find, layers, needed


class Shortcut(NamedTuple):
    """A blend, and how far it may be trusted alone."""

    weights: np.ndarray
    intercept: float
    reach: float  # Predictions that all lie within this of one another are never clipped.
    low: float
    high: float
    varying: Varying | None  # Stands in for the weights and the intercept.

    @classmethod
    def of(cls, model: Model) -> "Shortcut | None":
        """For one problem's concrete model, if it is constant or `Varying`, with no offsets."""
        weights, intercept = core(model)
        is_plain = all(
            isinstance(layer, Linear | Varying | Guarded | GapFilled) for layer in layers(model)
        )
        if weights.ndim > 1 or not is_plain:
            return None
        varying = find(model, Varying)
        guarded = find(model, Guarded)
        if guarded is None:
            return cls(weights, float(intercept), math.inf, -math.inf, math.inf, varying)
        guard = guarded.guard
        reach = guard.reach[needed(model)].min(initial=np.inf)
        low, high = float(guard.low), float(guard.high)
        return cls(weights, float(intercept), float(reach), low, high, varying)

    def reading(
        self, index: np.ndarray | slice, width: int
    ) -> tuple["Shortcut", np.ndarray | slice]:
        """How best to read the columns `index` of so many: a shortcut, and the columns to give it.

        Picking most of them costs more than multiplying the rest by 0.
        """
        if isinstance(index, slice) or self.varying is not None or 2 * len(index) <= width:
            return self, index
        return self._replace(weights=put(np.zeros(width), index, self.weights)), slice(None)

    @np.errstate(all="ignore")
    def of_block(self, values: np.ndarray) -> np.ndarray | None:
        """(rows,), or None unless all the (rows, candidates) values are ordinary."""
        if not values.size:
            return None
        if self.reach < math.inf and not float(values.max()) - float(values.min()) <= self.reach:
            return None
        values = np.asarray(values, float)
        if self.varying is None:
            blend = values @ self.weights + self.intercept
        else:
            blend = self.varying(values)
        if self.reach == math.inf and not np.isfinite(blend).all():
            return None
        if self.low > -math.inf and not self.low <= blend.min() <= blend.max() <= self.high:
            return None
        return blend

    def of_record(self, record: Mapping[object, object], names: Sequence[str]) -> float | None:
        """The blend of a dict that has an ordinary number for each name, and else None."""
        values = list(map(record.get, names))
        if not set(map(type, values)) <= {float, int, np.float64, np.float32}:
            return None
        blend = self.of_block(np.array([values], float))
        return None if blend is None else float(blend[0])
