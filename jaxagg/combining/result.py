"""What every fitted blend has: a model, and the names that make it usable."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Self, TypeAlias

import jax
import numpy as np

from jaxagg import losses as loss_functions
from jaxagg._arrays import Tensor, take_item
from jaxagg._devices import is_traced
from jaxagg._display import Displayed, Listing
from jaxagg._tables import Key, listed
from jaxagg.combining.classes.labels import Classes
from jaxagg.combining.inputs import Columns
from jaxagg.combining.predicting import Narrowed
from jaxagg.combining.request import Request
from jaxagg.formats.files import PathLike
from jaxagg.models import Model, core, needed

LEADING = 4  # How many weights a batch's listing shows of each blend.

_Arrays: TypeAlias = tuple[Model, Tensor, Tensor, dict[str, Tensor]]


class Labels(NamedTuple):
    """All of a blend that is not a number to trace."""

    columns: Columns
    method: str
    loss: str
    metric: str
    levels: tuple[float, ...] | None = None
    series: tuple[Key, ...] | None = None
    classes: Classes | None = None

    @classmethod
    def of(cls, columns: Columns, request: Request) -> "Labels":
        """For a fit of this request."""
        loss = request.loss
        title = type(loss).__name__ if is_traced(loss) else repr(loss)
        levels = loss_functions.levels_of(loss)
        return cls(columns, request.method.name, title, loss.metric, levels)


def as_number(value: Tensor) -> Tensor:
    """A NumPy scalar as a float, and anything else as it is."""
    if isinstance(value, np.ndarray | np.generic) and not value.ndim:
        return float(value)
    return value


def _by_size(weights: np.ndarray) -> np.ndarray:
    """The candidates that have weight, the largest first."""
    return np.argsort(-np.abs(weights), stable=True)[: np.count_nonzero(weights)]


@dataclass(frozen=True, eq=False, repr=False)
class Fitted(Displayed):
    """A blend of any kind. It is a pytree, whose leaves are all floats.

    For a batch or several quantile levels, every array has a leading axis of them, and `blend[i]`
    is one of them: by position, or by the level or the target's name.

    Attributes:
        model: the function that `predict` applies, from `jaxagg.models`.
        losses: each candidate's `metric` on the fitted rows; NaN for one that was left out.
    """

    weight_title: ClassVar[str] = "weight"
    model: Model
    losses: Tensor
    own_loss: Tensor
    diagnostics: Mapping[str, Tensor]
    labels: Labels

    def tree_flatten(self) -> tuple[_Arrays, Labels]:
        """The arrays, and the rest."""
        return (self.model, self.losses, self.own_loss, dict(self.diagnostics)), self.labels

    @classmethod
    def tree_unflatten(cls, labels: Labels, arrays: _Arrays) -> Self:
        """The inverse of `tree_flatten`."""
        return cls(*arrays, labels)

    @property
    def names(self) -> tuple[str, ...]:
        """The candidates' names, or their positions as text."""
        return self.labels.columns.names

    @property
    def named(self) -> bool:
        """Whether `predict` matches candidates by name."""
        return self.labels.columns.named

    @property
    def method(self) -> str:
        """The method's name."""
        return self.labels.method

    @property
    def loss(self) -> str:
        """The loss's name."""
        return self.labels.loss

    @property
    def metric(self) -> str:
        """What `losses` and `score` measure, such as "rmse" or "auc"."""
        return self.labels.metric

    @property
    def score(self) -> Tensor:
        """The blend's own `metric` on the fitted rows. It flatters: `compare` holds rows out."""
        return as_number(self.own_loss)

    @property
    def details(self) -> dict[str, Tensor]:
        """The method's diagnostics, by name. With `max_models`, "path" is the metric by size."""
        return {name: as_number(value) for name, value in self.diagnostics.items()}

    @property
    def used(self) -> tuple[str, ...]:
        """The names of the candidates that `predict` needs."""
        is_used = needed(self.model).reshape(-1, len(self.names)).any(axis=0)
        return tuple(self.names[j] for j in np.flatnonzero(is_used))

    @cached_property
    def _narrowed(self) -> Narrowed:
        return Narrowed.of(self.model, self.names)

    @property
    def members(self) -> tuple[float | str, ...] | None:
        """The quantile levels or the targets of a batch, if it has either."""
        return self.labels.levels or self.labels.columns.targets

    def __getitem__(self, which: int | float | str) -> Self:
        if self.losses.ndim == 1:
            raise TypeError("This is a single blend, not a batch. Its weights are `.weights`.")
        if isinstance(which, float | str):
            if which not in (self.members or ()):
                known = listed(self.members or range(len(self.losses)))
                raise KeyError(f"No blend is called {which!r}. This batch has {known}.")
            which = (self.members or ()).index(which)
        if not is_traced(which):
            which = operator.index(which)
            if not -len(self.losses) <= which < len(self.losses):
                raise IndexError(f"This batch has {len(self.losses)} blends, so none is {which}.")
        arrays, labels = self.tree_flatten()
        if labels.levels is not None and self.losses.ndim == 2:
            loss = repr(loss_functions.Pinball(labels.levels[which]))
            labels = labels._replace(levels=None, loss=loss)
        labels = labels._replace(columns=labels.columns._replace(targets=None, by_level=False))
        return self.tree_unflatten(labels, take_item(arrays, (which, ...)))

    def save(self, path: PathLike) -> None:
        """Writes the blend as JSON, for `jaxagg.load`. A failed save leaves an old file whole."""
        from jaxagg.formats import blends

        blends.write(path, self)

    def _batch_listing(self, title: str) -> Listing:
        weights, intercepts = jax.device_get(core(self.model))
        weights = weights.reshape(-1, len(self.names))
        scores = np.ravel(self.own_loss).tolist()
        members = self.members if self.losses.ndim == 2 else None
        rows = []
        for number in range(len(weights)):
            order = _by_size(weights[number])
            terms = [f"{self.names[j]} {weights[number, j]:.4f}" for j in order[:LEADING]]
            if len(order) > LEADING:
                terms.append(f"{len(order) - LEADING} more")
            name = members[number] if members else number
            rows.append((name, scores[number], float(intercepts.flat[number]), ", ".join(terms)))
        first = "level" if self.labels.levels else "blend"
        header = [first, self.metric, "intercept", f"{self.weight_title}s"]
        return Listing(f"{title}, in {len(rows)} fits", header, rows)

    def _listing(self) -> Listing:
        title = f"Blend by {self.method}: {len(self.used)} of {len(self.names)} candidates"
        if self.losses.ndim > 1:
            return self._batch_listing(title)
        weights, intercept = jax.device_get(core(self.model))
        if intercept:
            title += f", intercept {intercept:.6g}"
        if not np.isnan(self.own_loss):
            title += f", {self.metric} {self.own_loss:.6g}"
        losses = np.asarray(self.losses).tolist()
        shown = np.argsort(-np.abs(weights), stable=True)
        shown = shown[np.asarray(needed(self.model))[shown]]
        rows = [(self.names[j], f"{weights[j]:z.4f}", losses[j]) for j in shown]
        header = ["candidate", self.weight_title, self.metric]
        width = 2 if np.isnan(losses).all() else 3
        return Listing(title, header[:width], [row[:width] for row in rows])
