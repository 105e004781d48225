"""The results of `combine`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace, put
from jaxagg._tables import Data, Table, as_tensor, label_text
from jaxagg.combining import predicting
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.result import Fitted, Labels, as_number
from jaxagg.models import (
    Bounded,
    GapFilled,
    Guard,
    Guarded,
    Model,
    Variation,
    Varying,
    WithOffsets,
    core,
    find,
    replace_layer,
)


class Offsets(NamedTuple):
    """Each series' label as text, its offset, and the name of the column that held the labels."""

    labels: tuple[str, ...]
    values: Tensor  # (series,), or (levels, series).
    column: str | None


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
        return layer and Offsets(
            self.labels.series or (), layer.offsets, self.labels.columns.series
        )

    def _read(self, table: Table) -> tuple[Tensor, Tensor]:
        """The values, and the index of the columns that the model reads."""
        narrowed = self._narrowed
        problems = self.losses.shape[:-1]
        if self.labels.levels is not None and table.ndim < 3:
            problems = ()
        if self.labels.levels is not None and not table.is_aligned:
            raise ValueError("The levels' frames have different pandas indexes. Align them.")
        known = self.labels.columns.others
        return table.match(
            self.names, self.named, narrowed.columns, problems, narrowed.is_optional, known
        )

    def _series_codes(self, table: Table, series: Data) -> np.ndarray | None:
        """Each row's place among the series that were fitted, or -1 for a new one."""
        if self.labels.series is None:
            if series is not None:
                raise ValueError(
                    "This blend was fitted without series. Leave it out, or fit again."
                )
            return None
        if series is None:
            series = self.labels.columns.series
            if series not in (table.keys or ()):
                raise ValueError(
                    "This blend was fitted with series, so predict needs series= too. A label that "
                    "it has not seen gets the pooled blend."
                )
        shape = table.data.shape if isinstance(series, str) and table.keys else (table.rows,)
        labels, codes = table.labels(series, shape, "series")
        codes = np.atleast_2d(codes)[0]
        if (codes < 0).any():
            raise ValueError(f"series is blank at row {codes.argmin()}. Fix or drop that row.")
        known = {label: i for i, label in enumerate(self.labels.series)}
        return np.array([known.get(text, -1) for text in label_text(labels)], np.int32)[codes]

    def predict(self, predictions: Data, *, series: Data = None, guard: bool = True) -> Tensor:
        """Blends (rows, candidates) into (rows,), or (rows, levels) for several quantiles.

        A JAX array gives a JAX array on the same devices, and anything else float64 NumPy. It works
        under `jit`, `vmap` and `grad`.

        Args:
            predictions: as in fitting. A frame's columns are matched by name if the blend has
                names. Columns that are not `used` may hold anything, or be absent from a frame.
            series: each row's series, or its column's name. A new series gets the pooled blend.
            guard: whether to clip wild candidates and keep to y's range, if the blend has a guard.
        """
        table = Table.read(predictions, as_tensor)
        codes = self._series_codes(table, series)
        narrowed = self._narrowed
        if not guard:
            unguarded = replace_layer(narrowed.model, Guarded, lambda layer: layer.model)
            narrowed = narrowed._replace(model=unguarded)
        blend = narrowed.answer(predicting.blended, *self._read(table), codes)[..., 0]
        if self.labels.levels is not None:
            # Sorting crossed quantiles never raises their total pinball loss.
            blend = namespace(blend).sort(blend.mT)
        return predicting.as_given(blend, predictions)

    def predict_batches(
        self, batches: Iterable[Data], *, series: str | None = None, guard: bool = True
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

    @property
    def weights(self) -> Tensor:
        """(candidates,)."""
        return core(self.model).weights

    @property
    def intercept(self) -> Tensor:
        """A number."""
        return as_number(core(self.model).intercept)

    def weights_at(self, predictions: Data) -> Tensor:
        """(rows, candidates): the same weights for every row, as `LocalBlend` would give them."""
        values, _ = self._read(Table.read(predictions, as_tensor))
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
        """(candidates,): the constant blend that `variation` departs from."""
        return core(self.model).weights

    @property
    def base_intercept(self) -> Tensor:
        """That blend's intercept."""
        return as_number(core(self.model).intercept)

    @property
    def variation(self) -> Variation:
        """How the weights depart from the constant ones."""
        layer = find(self.model, Varying)
        assert layer is not None
        return layer.variation

    def _coefficients(self, predictions: Data) -> Tensor:
        table = Table.read(predictions, as_tensor)
        return self._narrowed.answer(predicting.coefficients, *self._read(table), None)

    def weights_at(self, predictions: Data) -> Tensor:
        """(rows, candidates): each row's weights."""
        found = self._coefficients(predictions)[..., :-1]
        zeros = namespace(found).zeros((*found.shape[:-1], len(self.names)), found.dtype)
        return predicting.as_given(put(zeros, (..., self._narrowed.columns), found), predictions)

    def intercept_at(self, predictions: Data) -> Tensor:
        """(rows,): each row's intercept."""
        return predicting.as_given(self._coefficients(predictions)[..., -1], predictions)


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
    elif find(model, Varying) is not None:
        kind = LocalBlend
    return kind.tree_unflatten(labels, jax.tree.map(_frozen, (model, losses, score, dict(details))))
