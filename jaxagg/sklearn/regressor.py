"""What is particular to blending regressors."""

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score
from sklearn.utils import check_array, column_or_1d

from jaxagg.combining import Blend, LocalBlend, combine
from jaxagg.combining.request import LossLike, check_request
from jaxagg.methods import Method
from jaxagg.sklearn.base import Aggregator
from jaxagg.sklearn.learners import Learner, has_method, tags_of
from jaxagg.sklearn.rows import Rows
from jaxagg.sklearn.splits import HeldOut
from jaxagg.sklearn.training import Respond


def _is_regressor(learner: Learner) -> bool:
    """One that does not say what it is passes if it predicts, and not classes."""
    tags = tags_of(learner)
    if tags is not None and tags.estimator_type is not None:
        return tags.estimator_type == "regressor"
    predicts_classes = hasattr(learner, "predict_proba") or hasattr(learner, "classes_")
    return has_method(learner, "predict") and not predicts_classes


def _predictions(model: Learner, X: Rows) -> np.ndarray:
    return np.asarray(model.predict(X), float).ravel()


class AggregatingRegressor(RegressorMixin, Aggregator[Blend | LocalBlend]):
    """Blends regressors by `jaxagg.combine` on their out-of-fold predictions.

    Only learners with non-zero weight are refitted and called. One that fails gets a warning and
    weight 0.

    Args:
        estimators: regressors, (name, regressor) pairs, or a dict. "drop" leaves one out.
        method: as for `combine`.
        cv: a number of shuffled folds (by group if `fit` gets `groups`), any splitter or list of
            splits, "prefit" for learners fitted on other data, or "paper" for Yang's split: fit
            on a random half and blend on the other, which "arm" halves again.
        max_models, loss: as for `combine`. With several pinball levels, `predict` gives a band.
        n_jobs: how many learners to fit at once.
        shuffles: how many splits `cv="paper"` averages (Remark 2).
        refit: whether to refit on all rows (Remark 3), or to average the splits' own models.
        progress: whether a long fit shows a bar.
        seed: for the splits and for `combine`.

    Attributes:
        weights_: by learner name, averaged over any shuffles (and over rows, for "local").
            With several pinball levels, each is a list with a weight for each level.
        blends_: the fitted blends: one, or one for each shuffle.
        estimators_: for each blend, the fitted models of each learner that has weight.
    """

    def __init__(
        self,
        estimators: object,
        method: str | Method = "auto",
        cv: object = 5,
        max_models: int | None = None,
        n_jobs: int | None = None,
        *,
        loss: LossLike = "squared",
        shuffles: int = 10,
        refit: bool = True,
        progress: bool = True,
        seed: int = 0,
    ) -> None:
        super().__init__(
            estimators, method, cv, max_models, n_jobs, loss, shuffles, refit, progress, seed
        )

    def _check_settings(self, learners: dict[str, Learner]) -> None:
        for name, learner in learners.items():
            if not _is_regressor(learner):
                raise ValueError(
                    f"Learner {name!r} should be a regressor, but is {learner!r}. Only predictions "
                    'of a number can be averaged: replace it, or set it to "drop". For classes, '
                    "use AggregatingClassifier."
                )
        check_request(self.method, self.loss, self.max_models, "raise", self.seed)

    def _read_target(self, y: ArrayLike) -> np.ndarray:
        target = check_array(y, ensure_2d=False, dtype=float, input_name="y")
        return column_or_1d(target, warn=True)

    @property
    def _respond(self) -> Respond:
        return _predictions

    def _combine(
        self, table: dict[str, np.ndarray], y: np.ndarray, weights: np.ndarray | None, held: HeldOut
    ) -> Blend | LocalBlend:
        return combine(
            table,
            y,
            self.method,
            loss=self.loss,
            max_models=self.max_models,
            sample_weight=weights,
            groups=held.groups,
            time=held.time,
            seed=self.seed,
        )

    def predict(self, X: Rows) -> np.ndarray:
        """The blend of the learners' predictions: (rows,), or (rows, levels) for a band."""
        return np.mean([blend.predict(table) for blend, table in self._tables(X)], axis=0)

    def score(self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R^2. For a band it is D^2, the share of pinball loss explained, averaged over levels."""
        predictions = self.predict(X)
        levels = self.blends_[0].levels
        if levels is None:
            return r2_score(y, predictions, sample_weight=sample_weight)
        scores = [
            d2_pinball_score(y, quantiles, sample_weight=sample_weight, alpha=level)
            for level, quantiles in zip(levels, predictions.T, strict=True)
        ]
        return float(np.mean(scores))
