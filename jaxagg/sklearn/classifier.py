"""What is particular to blending classifiers."""

import warnings
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from jaxagg._tables import listed, refuse_blanks
from jaxagg._tables.columns import as_labels, encode
from jaxagg.combining import ProbabilityBlend, combine_probabilities
from jaxagg.combining.request import LossLike, check_request
from jaxagg.methods import Method
from jaxagg.sklearn.base import Aggregator
from jaxagg.sklearn.learners import Learner, has_method
from jaxagg.sklearn.rows import Rows
from jaxagg.sklearn.splits import STRATIFIED, HeldOut, is_prefit
from jaxagg.sklearn.training import Respond


def _chances(classes: np.ndarray, model: Learner, X: Rows) -> np.ndarray:
    """(rows, classes). A class that the model never saw has no chance."""
    own = np.asarray(model.predict_proba(X), float)
    known = np.asarray(getattr(model, "classes_", classes))
    if not np.isin(known, classes).all():
        raise ValueError(
            f"{type(model).__name__} has the classes {listed(known.tolist())}, but y has only "
            f"{listed(classes.tolist())}. Include rows of every class."
        )
    chances = np.zeros((len(own), len(classes)))
    chances[:, classes.searchsorted(known)] = own
    return chances


class AggregatingClassifier(ClassifierMixin, Aggregator[ProbabilityBlend]):
    """Blends classifiers by `jaxagg.combine_probabilities` on their out-of-fold probabilities.

    Only learners that the blend uses are refitted and called. One that fails gets a warning and
    weight 0.

    Args:
        estimators: classifiers with `predict_proba`, (name, classifier) pairs, or a dict. "drop"
            leaves one out.
        method, max_models, loss: as for `combine_probabilities`.
        cv, n_jobs, shuffles, refit, progress, seed: as for `AggregatingRegressor`. Folds and halves
            keep the classes' shares.

    Attributes:
        classes_: the labels, in the order of `predict_proba`'s columns.
        weights_: of the pool, by learner name, averaged over any shuffles.
        blends_: the fitted blends: one, or one for each shuffle.
        estimators_: for each blend, the fitted models of each learner that it uses.
    """

    _splitters = STRATIFIED

    def __init__(
        self,
        estimators: object,
        method: str | Method = "auto",
        cv: object = 5,
        max_models: int | None = None,
        n_jobs: int | None = None,
        *,
        loss: LossLike = "log",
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
            if not has_method(learner, "predict_proba"):
                raise ValueError(
                    f"Learner {name!r} has no predict_proba: it is {learner!r}. Wrap a classifier "
                    'in CalibratedClassifierCV, or set it to "drop".'
                )
        check_request(self.method, self.loss, self.max_models, "raise", self.seed, has_classes=True)

    def _read_target(self, y: ArrayLike) -> np.ndarray:
        target = column_or_1d(y, warn=True)
        if target.dtype == object:
            refuse_blanks(encode(as_labels(y, "y"), "y")[1], "y")
        assert_all_finite(target, input_name="y")
        check_classification_targets(target)
        self.classes_ = np.unique(target)
        if len(self.classes_) < 2:
            raise ValueError(f"y has {len(self.classes_)} class. Blending needs at least two.")
        return target

    @property
    def _respond(self) -> Respond:
        return partial(_chances, self.classes_)

    def _combine(
        self, table: dict[str, np.ndarray], y: np.ndarray, weights: np.ndarray | None, held: HeldOut
    ) -> ProbabilityBlend:
        with warnings.catch_warnings():
            # Rows that were held out here cannot leak, though on easy data all may be right.
            if not is_prefit(self.cv):
                warnings.filterwarnings("ignore", ".* looks leaked")
            return combine_probabilities(
                table,
                y,
                self.method,
                loss=self.loss,
                classes=self.classes_,
                max_models=self.max_models,
                sample_weight=weights,
                groups=held.groups,
                time=held.time,
                seed=self.seed,
            )

    def predict_proba(self, X: Rows) -> np.ndarray:
        """(rows, classes): the blend of the learners' probabilities."""
        return np.mean([blend.predict_proba(table) for blend, table in self._tables(X)], axis=0)

    def predict(self, X: Rows) -> np.ndarray:
        """(rows,): the likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
