"""Predictions that hold several problems: by quantile level, or by target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._tables import Data, Table, as_tensor, check_paired, listed
from jaxagg._tables.columns import column_labels
from jaxagg._tables.holders import Convert, MappingHolder


def _is_table(data: Data) -> bool:
    return isinstance(data, Mapping) or len(getattr(data, "shape", ())) == 2


def keyed_levels(predictions: Data) -> list[float] | None:
    """The keys of a dict from quantile levels to tables, or None for anything else."""
    if not isinstance(predictions, Mapping) or not all(map(_is_table, predictions.values())):
        return None
    try:
        levels = [float(key) for key in predictions]
    except (TypeError, ValueError):
        return None
    return levels if levels and all(0 < level < 1 for level in levels) else None


def in_level_order(predictions: Data, levels: Tensor | None) -> Data:
    """A dict by level as a list, or as the one table of a single level. Others stay as they are."""
    keys = keyed_levels(predictions)
    if keys is None or levels is None:
        return predictions
    tables = list(predictions.values())
    matches = np.isclose(np.reshape(levels, (-1, 1)), keys, rtol=1e-6)
    if (matches.sum(axis=1) != 1).any():
        raise ValueError(
            f"The loss has the levels {listed(np.ravel(levels).tolist(), 25)}, but the predictions "
            f"have {listed(keys, 25)}. Pass one table for each level."
        )
    ordered = [tables[k] for k in matches.argmax(axis=1)]
    return ordered if np.ndim(levels) else ordered[0]


def _by_target(data: Data, targets: Sequence[str], title: str, convert: Convert) -> Tensor:
    """(targets, rows). A frame's columns are matched by name, unless the targets have none."""
    table = Table.read(data, convert)
    are_positions = list(targets) == [str(k) for k in range(len(targets))]
    if table.keys is None or (are_positions and set(table.keys) != set(targets)):
        values = convert(data, title)
    elif absent := [name for name in targets if name not in table.keys]:
        raise ValueError(f"{title} has no column for the targets {listed(absent)}.")
    else:
        values = table.numbers(targets, title)
    if values.ndim != 2 or values.shape[1] != len(targets):
        raise ValueError(
            f"{title} has shape {values.shape}. Expected (rows, {len(targets)} targets)."
        )
    return values.T


@dataclass(frozen=True)
class _Targets(MappingHolder):
    """Each model's (rows, targets)."""

    targets: tuple[str, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        """(targets, rows)."""
        return (len(self.targets), *super().shape)

    def column(self, label: object) -> Data:
        """One value for each row, or (targets, rows)."""
        data = self.columns[label]
        return self.of_all(data, repr(label), as_tensor) if _is_table(data) else data

    def of_all(self, data: Data, title: str, convert: Convert) -> Tensor:
        """(targets, rows), from (rows, targets)."""
        check_paired(self.index, data, title)
        values = _by_target(data, self.targets, title, convert)
        if values.shape != self.shape:
            raise ValueError(f"{title} has {values.shape[1]} rows, and the rest {self.shape[1]}.")
        return values

    def numbers(self, labels: Sequence[object], convert: Convert) -> Tensor:
        """(targets, rows, models)."""
        parts = [self.of_all(self.columns[k], f"Candidate {str(k)!r}", convert) for k in labels]
        return namespace(parts).stack(parts, axis=-1)


def targets_of(predictions: Data, y: Data) -> tuple[str, ...] | None:
    """The targets' names, if y has several, and each model brings its predictions of them."""
    if isinstance(predictions, Mapping) and isinstance(y, str):
        y = predictions.get(y)
    shape = getattr(y, "shape", None) or np.shape(y)
    if len(shape) != 2 or shape[1] == 1:
        return None
    if isinstance(predictions, list | tuple) and predictions and _is_table(predictions[0]):
        is_batch = shape == (len(predictions), Table.read(predictions[0]).rows)
        if is_batch:
            return None
    elif not isinstance(predictions, Mapping):
        return None
    return tuple(map(str, column_labels(y) or range(shape[1])))


def table_of_targets(predictions: Data, targets: tuple[str, ...]) -> Table:
    """A dict or list of each model's (rows, targets), as a batch with a problem for each target."""
    models = dict(enumerate(predictions)) if isinstance(predictions, list | tuple) else predictions
    if not isinstance(models, Mapping):
        raise TypeError("Pass each model's (rows, targets) predictions, in a dict or a list.")
    return replace(Table.read(models, as_tensor), data=_Targets(models, targets))


def y_of_targets(table: Table, y: Data) -> Tensor:
    """(targets, rows), for a `table_of_targets`."""
    return table.column(y, "y") if isinstance(y, str) else table.data.of_all(y, "y", as_tensor)
