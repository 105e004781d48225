"""Scores of all the rows together. They have no gradient, so blends are searched for greedily."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar, Self, TypeAlias

import jax
import numpy as np

from jaxagg._arrays import Tensor, divide, map_items, masked, namespace, put, where_set
from jaxagg.losses.base import Loss, name_of

MetricFunction: TypeAlias = Callable[..., object]


@dataclass(frozen=True)
class Score(Loss):
    """A loss that is not a mean over rows.

    With two classes, predictions are the (rows,) chances of the second and y is 0 or 1. With more,
    they are (rows, classes) and y holds positions among the classes.
    """

    def measure(self, y: Tensor, predictions: Tensor, weight: Tensor) -> Tensor:
        """The figure that is reported. Rows of weight 0 do not count."""
        raise NotImplementedError

    def value(self, y: Tensor, predictions: Tensor, weight: Tensor) -> Tensor:
        """The figure with the sign that makes less better, or infinity where it is undefined."""
        found = self.reported(self.measure(y, predictions, weight))
        return namespace(found).where(found == found, found, np.inf).astype(weight.dtype)


def _ranked(scores: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    rows = where_set(weight > 0)
    scores = scores[rows]
    weight = weight[rows]
    xp = namespace(scores, weight)
    if xp is np and (weight == weight[:1]).all():  # Sorting is several times faster than ranking.
        return np.sort(scores), weight
    order = xp.argsort(scores)
    return scores[order], weight[order]


def _area(is_positive: Tensor, scores: Tensor, weight: Tensor) -> Tensor:
    """The chance that a positive row outscores a negative one, where a tie counts a half."""
    xp = namespace(scores, weight)
    negatives, negative_weight = _ranked(scores, weight * ~is_positive)
    positives, positive_weight = _ranked(scores, weight * is_positive)
    weight_below = xp.pad(negative_weight.cumsum(), (1, 0))
    beaten = xp.searchsorted(negatives, positives, side="left")
    tied = where_set(xp.append(negatives, np.nan)[beaten] == positives)
    matched = put(beaten, tied, xp.searchsorted(negatives, positives[tied], side="right"))
    wins = (positive_weight * (weight_below[beaten] + weight_below[matched])).sum() / 2
    return divide(wins, positive_weight.sum() * weight_below[-1], np.nan)


@dataclass(frozen=True)
class AUC(Score):
    """The area under the ROC curve. With many classes, its mean over each against the rest."""

    domain: ClassVar[str] = "AUC needs rows of two classes. For more, use combine_probabilities."

    def reported(self, mean: Tensor) -> Tensor:
        """More is better, so fits minimise its negative."""
        return -mean

    def measure(self, y: Tensor, predictions: Tensor, weight: Tensor) -> Tensor:
        """The figure that is reported. Rows of weight 0 do not count."""
        xp = namespace(y, predictions, weight)
        if predictions.ndim == 1:
            y = masked(y, weight > 0, y[weight.argmax()])
            is_positive = y == y.max()
            is_binary = (is_positive | (y == y.min())).all()
            return xp.where(is_binary, _area(is_positive, predictions, weight), np.nan)
        classes = xp.arange(predictions.shape[1])
        areas = map_items(lambda k: _area(y == k, predictions[:, k], weight), classes)
        is_defined = areas == areas
        return divide(masked(areas, is_defined, 0).sum(), is_defined.sum(), np.nan)


def _likeliest(chances: np.ndarray) -> np.ndarray:
    if chances.ndim == 1:
        return (chances > 0.5).astype(int)
    return chances.argmax(axis=1)


def _of_chances_or_labels(
    function: MetricFunction, y: np.ndarray, predictions: np.ndarray
) -> object:
    """scikit-learn's metrics of labels, such as accuracy, tell what they are only by refusing."""
    try:
        return function(y, predictions)
    except ValueError as error:
        has_classes = y.dtype.kind == "i"
        if not (has_classes and "can't handle a mix of" in str(error)):
            raise
    return function(y, _likeliest(predictions))


def _call(function: MetricFunction, y: Tensor, predictions: Tensor, weight: Tensor) -> np.ndarray:
    weight = np.asarray(weight)
    rows = where_set(weight > 0)
    if np.ptp(weight[rows]) > 0:
        if not {"sample_weight", "kwargs"} & inspect.signature(function).parameters.keys():
            raise TypeError(f"The metric {name_of(function)} takes no sample_weight. Leave it out.")
        function = partial(function, sample_weight=weight[rows] / weight[rows].mean())
    found = _of_chances_or_labels(function, np.asarray(y)[rows], np.asarray(predictions)[rows])
    found = getattr(found, "statistic", found)  # SciPy's correlations come with a p-value.
    if np.size(found) != 1:  # type: ignore[arg-type]
        raise TypeError(
            "A NumPy metric of (y, predictions) must give one number. A loss of (predictions, y) "
            "that gives one value per prediction must be written with jax.numpy."
        )
    return np.asarray(found, weight.dtype).reshape(())


@dataclass(frozen=True, repr=False)
class Metric(Score):
    """Any function of (y, predictions) that gives one number, such as a scikit-learn metric.

    Args:
        function: it gets NumPy arrays, and `sample_weight=` if the rows have unequal weights.
            A scikit-learn metric of labels, such as accuracy, gets each row's likeliest class.
        greater_is_better: by default, whether perfect predictions score above shuffled ones.
    """

    domain: ClassVar[str] = (
        "Or it cannot tell perfect predictions from shuffled ones: then pass "
        "jaxagg.losses.Metric(function, greater_is_better=...)."
    )
    function: MetricFunction
    greater_is_better: bool | None = None

    def __post_init__(self) -> None:
        first = next(iter(inspect.signature(self.function).parameters), "")
        if first == "estimator":
            raise ValueError(
                "That is a scorer, which needs a model. Pass its metric of (y, predictions), such "
                "as sklearn.metrics.r2_score."
            )
        if "pred" in first or first == "p":
            raise ValueError(
                "A function of (predictions, y) must give one value per prediction, not a mean, "
                "and be written with jax.numpy. One that gives one number takes (y, predictions)."
            )
        object.__setattr__(self, "function", jax.tree_util.Partial(self.function))

    def __repr__(self) -> str:
        return self.metric

    @property
    def metric(self) -> str:
        """The function's name."""
        return name_of(self.function)

    def reported(self, mean: Tensor) -> Tensor:
        """Fits minimise its negative if more is better."""
        return mean * (1 - 2 * self.greater_is_better)  # type: ignore[operator]

    def oriented(self, perfect: Tensor, imperfect: Tensor) -> Self:
        """With its direction, from the figures of perfect predictions and of some others."""
        is_clear = (perfect > imperfect) | (perfect < imperfect)
        direction = namespace(perfect).where(is_clear, perfect > imperfect, np.nan)
        return self.unchecked(self.function, direction.astype(perfect.dtype))

    def measure(self, y: Tensor, predictions: Tensor, weight: Tensor) -> Tensor:
        """The figure that is reported. Rows of weight 0 do not count."""
        call = partial(_call, self.function.func)  # type: ignore[attr-defined]
        if namespace(y, predictions, weight) is np:
            return call(y, predictions, weight)
        # A callback may run on a thread that the caller's `jax.enable_x64` does not reach.
        found = jax.pure_callback(
            lambda *arrays: call(*arrays).astype(np.float32),
            jax.ShapeDtypeStruct((), np.float32),
            *(y, predictions, weight),
            vmap_method="sequential",
        )
        return found.astype(weight.dtype)
