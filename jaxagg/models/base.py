"""What all models share, and how to reach inside one."""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeVar

from jaxagg._arrays import Tensor

Layer = TypeVar("Layer")


class Membership(NamedTuple):
    """Which series each row is of."""

    code: Tensor  # (rows,): a place among the fitted series, or -1 for a new one.
    kin: Tensor  # (rows,): for a new series of several keys, a key's value that was fitted, or -1.


class Model(Protocol):
    """A named tuple of arrays. One that wraps another holds it as `model`."""

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows) from (..., rows, candidates)."""

    def take(self, columns: Tensor) -> "Model":
        """The model for just these columns, which must include all that it reads."""


def layers(model: Model) -> Iterator[Model]:
    """The model and all that it wraps, from the outside in."""
    yield model
    if hasattr(model, "model"):
        yield from layers(model.model)


def find(model: Model, kind: type[Layer]) -> Layer | None:
    """The layer of this kind, if there is one."""
    return next((layer for layer in layers(model) if isinstance(layer, kind)), None)


def replace_layer(model: Model, kind: type[Layer], change: Callable[[Layer], Model]) -> Model:
    """The model with any layer of this kind changed."""
    if isinstance(model, kind):
        return change(model)
    if hasattr(model, "model"):
        return model._replace(model=replace_layer(model.model, kind, change))  # type: ignore[attr-defined]
    return model


def needed(model: Model) -> Tensor:
    """(..., candidates): those that have weight in some layer."""
    masks = [layer.uses for layer in layers(model) if hasattr(layer, "uses")]
    return functools.reduce(operator.or_, masks)
