"""The result of `combine_probabilities`."""

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_traced
from jaxagg._numerics import standard_promotion
from jaxagg._tables import Data, as_record, listed
from jaxagg.combining import predicting
from jaxagg.combining.classes.faults import describe, is_improper
from jaxagg.combining.classes.reading import Read
from jaxagg.combining.result import Fitted
from jaxagg.models import Membership, Model, Recalibrated, Recalibration, core, find, needed
from jaxagg.sources.chances import by_candidate


def _chances(model: Model, predictions: Tensor, series: Membership | None) -> Tensor:
    """The `Question` whose results are each class's chance, or NaN for improper input."""
    is_used = needed(model)[..., None, :]
    is_refused = (is_improper(by_candidate(predictions, is_used.shape[-1])) & is_used).any(axis=-1)
    return namespace(model, predictions).where(is_refused[..., None], np.nan, model(predictions))


@standard_promotion()
def _labels_at(positions: jax.Array, classes: np.ndarray) -> jax.Array:
    """`classes[positions]`, which JAX refuses for positions that are sharded explicitly."""
    labels = (positions[..., None] == np.arange(len(classes))) * classes
    return labels.sum(axis=-1).astype(labels.dtype)


@jax.tree_util.register_pytree_node_class
class ProbabilityBlend(Fitted):
    """A blend of classifiers: their linear pool, which "auto" then corrects on the log scale."""

    @property
    def weights(self) -> Tensor:
        """(candidates,): of the pool. They are not negative, and sum to 1."""
        return core(self.model).weights

    @property
    def classes(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self.labels.classes)

    @property
    def recalibration(self) -> Recalibration | None:
        """What "auto" adds to the log of the pool."""
        layer = find(self.model, Recalibrated)
        return layer and layer.terms

    def _select(self, probabilities: Data, columns: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each candidate's columns side by side, and the index of those of some candidates."""
        read = Read.of(probabilities)
        table = read.with_classes(self.labels.classes or ())
        names = table.names_without({})
        if self.named and read.is_named:
            wanted = [self.names[j] for j in columns]
            if absent := [name for name in wanted if name not in (names or ())]:
                raise ValueError(f"Candidates that the blend needs are absent: {listed(absent)}.")
            values = table.numbers(wanted, "probabilities")
            self._check_shape(by_candidate(values, len(wanted)).shape, len(wanted))
            return values, slice(None)
        values = table.numbers(names, "probabilities")
        if names is not None:
            values = by_candidate(values, len(names))
        elif values.ndim == self.losses.ndim + 1:
            values = values[..., None]
        self._check_shape(values.shape, len(self.names))
        *shape, size, width = values.shape
        index = (columns[:, None] * width + np.arange(width)).ravel()
        return values.reshape(*shape, size * width), slice(None) if len(columns) == size else index

    def _check_shape(self, shape: tuple[int, ...], size: int) -> None:
        problems = self.losses.shape[:-1]
        count = len(self.classes)
        widths = (1, 2) if count == 2 else (count,)
        if (
            len(shape) < 3
            or (*shape[:-3], shape[-2]) != (*problems, size)
            or shape[-1] not in widths
        ):
            expected = ", ".join(map(str, [*problems, "rows", size, count]))
            raise ValueError(
                f"Expected probabilities of shape ({expected}), or each model's in a list or a "
                f"dict, but got {shape}. For a single row pass [row]."
            )

    def _refuse_improper(self, values: Tensor, index: Tensor, results: Tensor) -> None:
        is_refused = namespace(results).isnan(results[..., 0])
        if not is_refused.any():
            return
        *problem, row = np.argwhere(is_refused)[0]
        names = self._narrowed.names
        grid = by_candidate(np.asarray(values[(*problem, row)])[index], len(names))
        is_used = needed(self._narrowed.model)[tuple(problem)]
        column = (is_improper(grid) & is_used).argmax()
        place = f" at row {row}" + "".join(f" in problem {i}" for i in problem)
        raise ValueError(describe(names[column], grid[column], place))

    def predict_proba(self, probabilities: Data) -> Tensor:
        """(rows, classes), for two classes too. Rows sum to 1, and no entry is 0 or 1.

        A JAX array gives a JAX array, and anything else float64 NumPy. It works under `jit`, `vmap`
        and `grad`, where input that it would refuse gives NaN.

        Args:
            probabilities: in any form that fitting takes. Models and classes are matched by name
                where both sides have names. Those that are not `used` may be absent from a dict.
        """
        if (record := as_record(probabilities, self.names)) is not None:
            return self.predict_proba(record)[0]
        values, index = self._select(probabilities, self._narrowed.columns)
        results = self._narrowed.answer(_chances, values, index, None)
        if not is_traced(results):
            self._refuse_improper(values, index, results)
        return predicting.as_given(results, probabilities)

    def predict(self, probabilities: Data) -> Tensor:
        """(rows,): the likeliest of `classes`. Under `jit`, text labels give their positions."""
        likeliest = self.predict_proba(probabilities).argmax(axis=-1)
        classes = self.classes
        if isinstance(likeliest, jax.Array) and classes.dtype.kind in "ib":
            return _labels_at(likeliest, classes)
        if is_traced(likeliest):
            return likeliest
        return classes[np.asarray(likeliest)]
