"""The result of `combine`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from jaxagg import _storage
from jaxagg._display import Displayed, Summary
from jaxagg._tables import Table

BLOCK_ENTRIES = 2**17


def frozen(values: Any) -> Any:
    """A read-only float64 copy, or a float."""
    array = np.array(values, float)
    array.flags.writeable = False
    return array if array.ndim else float(array)


@dataclass(frozen=True, eq=False, repr=False)
class Blend(Displayed):
    """Constant weights: `predict(P)` is `P @ weights + intercept`.

    For a batch, every array has a leading axis of problems.

    Attributes:
        weights: (candidates,).
        intercept: a number.
        names: the columns' names, or their positions as text.
        named: whether `predict` matches a frame's columns by name.
        method: the name of the method.
        losses: each candidate's mean loss on the fitted rows; NaN for one that was left out.
        details: the method's diagnostics, by name.
        bound: if given, candidates are clipped to [-bound, bound] first.
    """

    weights: np.ndarray
    intercept: Any
    names: tuple[str, ...]
    named: bool
    method: str
    losses: np.ndarray
    details: Mapping[str, Any]
    bound: Any = None

    def __post_init__(self) -> None:
        for name in ("weights", "intercept", "losses"):
            object.__setattr__(self, name, frozen(getattr(self, name)))
        object.__setattr__(self, "names", tuple(self.names))
        object.__setattr__(self, "details", {k: frozen(v) for k, v in self.details.items()})
        shape = (*np.shape(self.intercept), len(set(self.names)))
        if not (np.shape(self.weights) == np.shape(self.losses) == shape and len(shape) <= 2):
            raise ValueError("weights, losses, names and intercept do not match in size")
        if not (np.isfinite(self.weights).all() and np.isfinite(self.intercept).all()):
            raise ValueError("weights and intercept must be finite")

    @property
    def used(self) -> tuple[str, ...]:
        """The names of the candidates that `predict` needs."""
        return tuple(self.names[j] for j in np.flatnonzero(np.atleast_2d(self.weights).any(axis=0)))

    def predict(self, predictions: Any) -> np.ndarray:
        """Blends (rows, candidates) predictions into (rows,) float64.

        A frame's columns are matched by name if the blend was fitted on named columns. Columns
        with weight 0 may hold anything, or be absent from a frame.
        """
        used = np.flatnonzero(np.atleast_2d(self.weights).any(axis=0))
        values, columns = Table.read(predictions).match(
            self.names, self.named, used, self.weights.shape[:-1]
        )
        weights = self.weights[..., None, used]
        result = np.empty(values.shape[:-1])
        step = max(BLOCK_ENTRIES // max(weights.size, 1), 64)
        for start in range(0, values.shape[-2], step):
            block = values[..., start : start + step, columns].astype(float, copy=False)
            if not np.isfinite(block).all():
                block = np.where(weights != 0, block, 0)
                for *problem, row, j in np.argwhere(~np.isfinite(block))[:1]:
                    place = f"row {start + row}" + "".join(f" in problem {i}" for i in problem)
                    raise ValueError(
                        f"Column {self.names[used[j]]!r} has weight, but is "
                        f"{block[*problem, row, j]} at {place}. Fill it in, or drop the row."
                    )
            if self.bound is not None:
                limit = np.asarray(self.bound)[..., None, None]
                block = np.clip(block, -limit, limit)
            result[..., start : start + step] = (block @ weights.mT)[..., 0]
        return result + np.expand_dims(self.intercept, -1)

    def save(self, path: _storage.PathLike) -> None:
        """Writes the blend as JSON, for `jaxagg.load`. A failed save leaves an old file whole."""
        _storage.write(path, "blend", {f.name: getattr(self, f.name) for f in fields(self)})

    def _summary(self) -> Summary:
        weights, losses = np.atleast_2d(self.weights, self.losses)
        used = np.flatnonzero(weights.any(axis=0))
        title = f"Blend by {self.method}: {len(used)} of {len(self.names)} candidates"
        if self.weights.ndim == 2:
            title += f", averaged here over {len(weights)} problems"
        elif self.intercept:
            title += f", intercept {self.intercept:.6g}"
        weight, loss = weights.mean(axis=0), losses.mean(axis=0)
        order = used[np.argsort(-np.abs(weight[used]), kind="stable")]
        rows = [(self.names[j], f"{weight[j]:.4f}", loss[j]) for j in order]
        return Summary(title, ["candidate", "weight", "own loss"], rows)
