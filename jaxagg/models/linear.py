"""Constant weights, and Yang's known bound on the candidates."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, masked, namespace
from jaxagg.models.base import Membership, Model, layers


class Linear(NamedTuple):
    """predictions @ weights + intercept. A candidate without weight may hold anything."""

    weights: Tensor
    intercept: Tensor

    @classmethod
    def of(cls, weights: Tensor) -> "Linear":
        """With no intercept."""
        return cls(weights, namespace(weights).zeros(weights.shape[:-1], weights.dtype))

    @property
    def uses(self) -> Tensor:
        """(..., candidates): those that have weight."""
        return self.weights != 0

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        values = ignoring_unused(predictions, self.uses)
        return (values @ self.weights[..., None])[..., 0] + self.intercept[..., None]

    def take(self, columns: Tensor) -> "Linear":
        """The model for just these columns."""
        return self._replace(weights=self.weights[..., columns])


def ignoring_unused(predictions: Tensor, uses: Tensor) -> Tensor:
    """With 0 for whatever is not finite in a column that the (..., candidates) mask leaves out."""
    xp = namespace(predictions, uses)
    is_used = uses[..., None, :]
    if xp is np and is_used.all():
        return predictions
    return masked(predictions, is_used | xp.isfinite(predictions), 0)


def core(model: Model) -> Linear:
    """The constant blend at the heart of any model."""
    *_, innermost = layers(model)
    assert isinstance(innermost, Linear)
    return innermost


class Bounded(NamedTuple):
    """A model that first clips the candidates to [-bound, bound] (Yang's A1)."""

    model: Model
    bound: Tensor

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows)."""
        bound = self.bound[..., None, None]
        return self.model(predictions.clip(-bound, bound), series)

    def take(self, columns: Tensor) -> "Bounded":
        """The model for just these columns."""
        return self._replace(model=self.model.take(columns))
