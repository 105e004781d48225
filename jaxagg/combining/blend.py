"""The results of `combine`."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace, put
from jaxagg._devices import is_traced
from jaxagg._tables import Data, Key, Table, as_record, as_tensor, of_one_row
from jaxagg.combining import predicting
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.inputs import Columns, read_weights
from jaxagg.combining.layouts import in_level_order, keyed_levels, table_of_targets
from jaxagg.combining.membership import FittedSeries
from jaxagg.combining.result import Fitted, Labels, as_number
from jaxagg.models import (
    Bounded,
    BySeries,
    GapFilled,
    Guard,
    Guarded,
    Linear,
    Membership,
    Model,
    Trimmed,
    Variation,
    Varying,
    WithOffsets,
    core,
    find,
    replace_layer,
)


class Offsets(NamedTuple):
    """Each series' label as text, its offset, and the name of the column that held the labels.

    With several keys, each label and the column are tuples.
    """

    labels: tuple[Key, ...]
    values: Tensor  # (series,), or (levels, series).
    column: Key | None


class BaseBlend(Fitted):
    """What `Blend` and `LocalBlend` share: they predict a number."""

    @property
    def levels(self) -> np.ndarray | None:
        """The quantile levels, if there are several."""
        return None if self.labels.levels is None else np.array(self.labels.levels)

    @property
    def bound(self) -> Tensor | None:
        """If there is one, candidates are clipped to [-bound, bound] first."""
        layer = find(self.model, Bounded)
        return layer and as_number(layer.bound)

    @property
    def guard(self) -> Guard | None:
        """What "auto" or "local" saw of y and of the candidates."""
        layer = find(self.model, Guarded)
        return layer and layer.guard

    @property
    def skipped(self) -> Tensor | None:
        """With `missing="skip"`, how much each candidate counts in filling a gap, from 0 to 1."""
        layer = find(self.model, GapFilled)
        return layer and layer.merit

    @property
    def offsets(self) -> Offsets | None:
        """With `series`, what is added for each one."""
        layer = find(self.model, WithOffsets)
        if layer is None:
            return None
        columns = self.labels.columns.series
        column = columns[0] if len(columns) == 1 else columns or None
        return Offsets(self.labels.series or (), layer.offsets, column)

    def _table(self, predictions: Data) -> Table:
        targets = self.labels.columns.targets
        if targets is not None and not hasattr(predictions, "shape"):
            return table_of_targets(predictions, targets)
        if self.labels.levels is None and keyed_levels(predictions):
            raise ValueError("This blend has one quantile level, or none. Pass a single table.")
        return Table.read(in_level_order(predictions, self.labels.levels), as_tensor)

    def _check_levels(self, table: Table) -> None:
        """Refuses input that does not give each quantile level the same rows."""
        columns = self.labels.columns
        if columns.by_level and table.ndim < 3:
            raise ValueError(
                "This blend was fitted to a table for each quantile level. Pass those here too."
            )
        if not table.is_aligned:
            raise ValueError("The levels' frames have different pandas indexes. Align them.")
        table.check_same_rows(columns.others)

    def _read(self, table: Table) -> tuple[Tensor, Tensor]:
        """The values, and the index of the columns that the model reads."""
        narrowed = self._narrowed
        problems = self.losses.shape[:-1]
        if self.labels.levels is not None:
            self._check_levels(table)
            if table.ndim < 3:
                problems = ()
        known = self.labels.columns.others
        return table.match(
            self.names, self.named, narrowed.columns, problems, narrowed.is_optional, known
        )

    @cached_property
    def _series(self) -> FittedSeries | None:
        labels = self.labels.series
        return None if labels is None else FittedSeries(labels, self.labels.columns.series)

    def _membership(self, table: Table, series: Data) -> Membership | None:
        if self._series is not None:
            return self._series.of_rows(table, series)
        if series is not None:
            raise ValueError("This blend was fitted without series. Leave it out, or fit again.")
        return None

    def _at_once(self, predictions: Data) -> np.ndarray | float | None:
        """The blend of a few ordinary rows or of a record, as a service would pass them."""
        _, columns, names, _, shortcut = self._narrowed
        if shortcut is None:
            return None
        if type(predictions) is dict and self.named:
            return shortcut.of_record(predictions, names)
        is_few = type(predictions) is np.ndarray and predictions.size < predicting.BLOCK_ENTRIES
        if is_few and predictions.dtype.kind == "f" and predictions.shape[1:] == self.losses.shape:
            return shortcut.of_block(predictions.take(columns, axis=1))
        return None

    def predict(self, predictions: Data, *, series: Data = None, guard: bool = True) -> Tensor:
        """Blends (rows, candidates) into (rows,), or (rows, levels) or (rows, targets).

        A JAX array gives a JAX array on the same devices, and anything else float64 NumPy. It works
        under `jit`, `vmap` and `grad`.

        Args:
            predictions: as in fitting. A frame's columns are matched by name if the blend has
                names. Columns that are not `used` may hold anything, or be absent from a frame.
                One record, as a dict of numbers, a Series or a vector, gives one row's answer.
            series: each row's series, or its column's name. A new series gets the pooled blend.
            guard: whether to clip wild candidates and keep to y's range, if the blend has a guard.
        """
        if series is None and (quick := self._at_once(predictions)) is not None:
            return quick
        if (record := as_record(predictions, self.names)) is not None:
            series = of_one_row(series, Table.read(record))
            return as_number(self.predict(record, series=series, guard=guard)[0])
        table = self._table(predictions)
        members = self._membership(table, series)
        narrowed = self._narrowed
        if not guard:
            unguarded = replace_layer(narrowed.model, Guarded, lambda layer: layer.model)
            narrowed = narrowed._replace(model=unguarded)
        blend = narrowed.answer(predicting.blended, *self._read(table), members)[..., 0]
        if self.labels.levels is not None:
            # Sorting crossed quantiles never raises their total pinball loss.
            blend = namespace(blend).sort(blend.mT)
        elif self.labels.columns.targets is not None:
            blend = blend.mT
        return predicting.as_given(blend, predictions)

    def predict_batches(
        self,
        batches: Iterable[Data],
        *,
        series: str | Sequence[str] | None = None,
        guard: bool = True,
    ) -> Iterator[Tensor]:
        """`predict` on each batch of predictions in turn."""
        for number, batch in enumerate(batches):
            try:
                yield self.predict(batch, series=series, guard=guard)
            except (ValueError, TypeError) as error:
                raise type(error)(f"Batch {number}: {error}") from None


@jax.tree_util.register_pytree_node_class
class Blend(BaseBlend):
    """Constant weights: on ordinary, complete rows, `predict(P)` is `P @ weights + intercept`."""

    @classmethod
    def from_weights(cls, weights: Data, intercept: float = 0.0) -> "Blend":
        """A blend of weights that you already have: a dict or Series by name, or a vector.

        >>> Blend.from_weights({"a": 0.75, "b": 0.25}).predict({"a": 4, "b": 8})
        5.0
        """
        names, values = read_weights(weights)
        shift = as_tensor(intercept, "intercept")
        if shift.ndim or not (is_traced(shift) or np.isfinite(shift)):
            raise ValueError(f"intercept must be one finite number, not {intercept!r}.")
        columns = Columns(names or tuple(map(str, range(len(values)))), named=bool(names))
        unknown = np.full(len(values), np.nan)
        labels = Labels(columns, method="given weights", loss="none", metric="loss")
        blend = make_blend(Linear(values, shift), unknown, unknown[0], {}, labels)
        assert isinstance(blend, Blend)
        return blend

    @property
    def weights(self) -> Tensor:
        """(candidates,)."""
        return core(self.model).weights

    @property
    def intercept(self) -> Tensor:
        """A number."""
        return as_number(core(self.model).intercept)

    def weights_at(self, predictions: Data, *, series: Data = None) -> Tensor:
        """(rows, candidates): the same weights for every row, as `LocalBlend` would give them."""
        values, _ = self._read(self._table(predictions))
        xp = namespace(values, self.weights)
        return predicting.as_given(
            xp.repeat(self.weights[..., None, :], values.shape[-2], -2), predictions
        )


@jax.tree_util.register_pytree_node_class
class LocalBlend(BaseBlend):
    """Weights that vary: `predict(P)` is `(weights_at(P) * P).sum(-1) + intercept_at(P)`."""

    weight_title = "base weight"

    @property
    def base_weights(self) -> Tensor:
        """(candidates,): the constant blend that each row's weights depart from."""
        return core(self.model).weights

    @property
    def base_intercept(self) -> Tensor:
        """That blend's intercept."""
        return as_number(core(self.model).intercept)

    @property
    def variation(self) -> Variation | None:
        """For "local" without `series`, how the weights depend on the predictions."""
        layer = find(self.model, Varying)
        return layer and layer.variation

    @property
    def series_weights(self) -> dict[Key, Tensor]:
        """For "local" with `series`, each one's (candidates,) weights, by its label as text."""
        layer = find(self.model, BySeries)
        if layer is None:
            raise AttributeError('Only "local" with series= has weights for each series.')
        return dict(zip(self.labels.series or (), self.base_weights + layer.changes, strict=True))

    def _coefficients(self, predictions: Data, series: Data) -> Tensor:
        table = self._table(predictions)
        members = self._membership(table, series)
        return self._narrowed.answer(predicting.coefficients, *self._read(table), members)

    def weights_at(self, predictions: Data, *, series: Data = None) -> Tensor:
        """(rows, candidates): each row's weights."""
        found = self._coefficients(predictions, series)[..., :-1]
        zeros = namespace(found).zeros((*found.shape[:-1], len(self.names)), found.dtype)
        return predicting.as_given(put(zeros, (..., self._narrowed.columns), found), predictions)

    def intercept_at(self, predictions: Data, *, series: Data = None) -> Tensor:
        """(rows,): each row's intercept."""
        return predicting.as_given(self._coefficients(predictions, series)[..., -1], predictions)


def _frozen(values: Tensor) -> Tensor:
    """A read-only float64 copy of anything but a tracer."""
    if isinstance(values, jax.Array):
        return values
    array = np.array(values, float)
    array.flags.writeable = False
    return array


def make_blend(
    model: Model, losses: Tensor, score: Tensor, details: Mapping[str, Tensor], labels: Labels
) -> Fitted:
    """The result that users get, of the kind that suits the model."""
    kind: type[Fitted] = Blend
    if labels.classes is not None:
        kind = ProbabilityBlend
    elif any(find(model, layer) for layer in (Varying, BySeries, Trimmed)):
        kind = LocalBlend
    return kind.tree_unflatten(labels, jax.tree.map(_frozen, (model, losses, score, dict(details))))
