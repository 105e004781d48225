"""What an estimator that trains learners and blends them does, whatever they predict."""

from abc import ABCMeta, abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.utils import Tags, check_array, indexable
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxagg._devices import refuse_tracers
from jaxagg._tables import check_paired, index_of
from jaxagg.combining import Blend, LocalBlend, ProbabilityBlend
from jaxagg.combining.request import LossLike
from jaxagg.methods import Method
from jaxagg.sklearn.learners import (
    Learner,
    active_learners,
    check_names,
    has_method,
    named_learners,
    tags_of,
    takes_nan,
)
from jaxagg.sklearn.routing import route
from jaxagg.sklearn.rows import Rows, count_rows
from jaxagg.sklearn.splits import HeldOut, Splitters, held_out, is_prefit, plan_splits
from jaxagg.sklearn.training import Respond, Trained, Trainer

FittedBlend = TypeVar("FittedBlend", bound=Blend | LocalBlend | ProbabilityBlend)

_WEIGHTS_ARE_NOT_COUNTS = (
    'Methods that split or count rows, such as "auto" and "local", treat a weighted row as one '
    "observation. Its copies would be several, and could fall in different folds."
)
EXPECTED_FAILED_CHECKS = {
    "check_sample_weight_equivalence_on_dense_data": _WEIGHTS_ARE_NOT_COUNTS,
    "check_sample_weight_equivalence_on_sparse_data": _WEIGHTS_ARE_NOT_COUNTS,
}
"""The scikit-learn checks that fail by design, and why: for `expected_failed_checks`."""


class _Stage(NamedTuple):
    """What one blend is fitted on."""

    held: HeldOut
    trained: dict[str, list[Trained]]  # By learner, on each of the blend's splits.

    def table(self, names: list[str]) -> dict[str, np.ndarray]:
        """Those learners' predictions of the held-out rows."""
        return {
            name: np.concatenate([result.predictions for result in self.trained[name]])
            for name in names
        }


def _read_weights(sample_weight: ArrayLike, rows: int) -> np.ndarray:
    weights = check_array(sample_weight, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,) or (weights < 0).any() or not weights.any():
        raise ValueError("sample_weight must have one weight per row, not negative or all zero.")
    return weights


class Aggregator(MetaEstimatorMixin, BaseEstimator, Generic[FittedBlend], metaclass=ABCMeta):
    """Trains learners on splits, blends their held-out predictions, and refits those with weight.

    A subclass gives the parameters their defaults, and says what its learners predict and how that
    is blended.
    """

    _splitters: ClassVar[Splitters] = Splitters()

    # The blend and the score use these whatever the learners request.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}

    def __init__(
        self,
        estimators: object,
        method: str | Method,
        cv: object,
        max_models: int | None,
        n_jobs: int | None,
        loss: LossLike,
        shuffles: int,
        refit: bool,
        progress: bool,
        seed: int,
    ) -> None:
        self.estimators = estimators
        self.method = method
        self.cv = cv
        self.max_models = max_models
        self.n_jobs = n_jobs
        self.loss = loss
        self.shuffles = shuffles
        self.refit = refit
        self.progress = progress
        self.seed = seed

    @abstractmethod
    def _check_settings(self, learners: dict[str, Learner]) -> None:
        """Refuses the wrong kind of learner, or of blend, before anything is trained."""

    @abstractmethod
    def _read_target(self, y: ArrayLike) -> np.ndarray:
        """The (rows,) target that the learners and the blend are given. It may note `classes_`."""

    @property
    @abstractmethod
    def _respond(self) -> Respond:
        """The function that asks a fitted model for what it gives the blend, with rows first."""

    @abstractmethod
    def _combine(
        self, table: dict[str, np.ndarray], y: np.ndarray, weights: np.ndarray | None, held: HeldOut
    ) -> FittedBlend:
        """The blend of each learner's responses on the held-out rows."""

    def get_params(self, deep: bool = True) -> dict[str, object]:
        """The parameters, and with `deep` each learner as `name` and its own as `name__key`."""
        params = super().get_params(deep)
        if not deep:
            return params
        for name, learner in named_learners(self.estimators):
            params[name] = learner
            if has_method(learner, "get_params"):
                params |= {f"{name}__{key}": value for key, value in learner.get_params().items()}
        return params

    def set_params(self, **params: object) -> Self:
        """Sets parameters by the keys of `get_params`. A learner may be set to "drop"."""
        self.estimators = params.pop("estimators", self.estimators)
        pairs = named_learners(self.estimators)
        if any(name in params for name, _ in pairs):
            self.estimators = [(name, params.pop(name, learner)) for name, learner in pairs]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Metadata given to `fit` go to the blend, and to each learner that requests them."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if not is_prefit(self.cv):
            fit_to_fit = MethodMapping().add(caller="fit", callee="fit")
            router.add(method_mapping=fit_to_fit, **active_learners(self.estimators))
        return router

    def __sklearn_clone__(self) -> Self:
        copy = super().__sklearn_clone__()
        if is_prefit(self.cv):  # Cloning would unfit them.
            copy.estimators = self.estimators
        return copy

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        learners = active_learners(self.estimators).values()
        known = list(filter(None, map(tags_of, learners)))
        # One learner that takes the input is enough, since the rest fail and get weight 0.
        tags.no_validation = any(own.no_validation for own in known)
        tags.input_tags.sparse = any(own.input_tags.sparse for own in known)
        tags.input_tags.allow_nan = any(map(takes_nan, learners))
        return tags

    def _read(
        self, X: Rows, y: ArrayLike, sample_weight: ArrayLike | None, groups: ArrayLike | None
    ) -> tuple[Rows, np.ndarray, np.ndarray | None]:
        """X, y and the row weights, once their rows are known to match. The learners check X."""
        kernel = "jaxagg.combine on the learners' held-out predictions"
        refuse_tracers(f"{type(self).__name__}.fit", kernel, X, y, sample_weight, groups)
        for role, value in {"y": y, "sample_weight": sample_weight, "groups": groups}.items():
            check_paired(index_of(X), value, role)
        validate_data(self, X, y, skip_check_array=True)
        target = self._read_target(y)
        X, _, _ = indexable(X, target, groups)
        if sample_weight is None:
            return X, target, None
        return X, target, _read_weights(sample_weight, len(target))

    def _trainer(self, X: Rows, y: np.ndarray, given: dict[str, object]) -> Trainer:
        learners = active_learners(self.estimators)
        metadata = {key: value for key, value in given.items() if value is not None}
        keywords: dict[str, dict[str, object]] = {name: {} for name in learners}
        if not is_prefit(self.cv):
            keywords = route(self, learners, metadata)
        return Trainer(learners, X, y, keywords, self._respond, self.n_jobs, self.progress)

    def _cross_validate(self, trainer: Trainer, groups: ArrayLike | None) -> list[_Stage]:
        """Trains every learner on every split, all at once, and sorts the results by blend."""
        plans = plan_splits(
            self.cv, trainer.X, trainer.y, groups, self.shuffles, self.seed, self._splitters
        )
        splits = [split for plan in plans for split in plan]
        trained = trainer.train(list(trainer.learners), splits, keep_models=not self.refit)
        stages = []
        start = 0
        for plan in plans:
            own = {name: results[start : start + len(plan)] for name, results in trained.items()}
            stages.append(_Stage(held_out(plan, groups), own))
            start += len(plan)
        return stages

    def _blend(self, trainer: Trainer, stage: _Stage, weights: np.ndarray | None) -> FittedBlend:
        rows = stage.held.rows
        if weights is not None:
            weights = weights[rows]
        table = stage.table(list(trainer.learners))
        return self._combine(table, trainer.y[rows], weights, stage.held)

    def _blend_and_refit(
        self, trainer: Trainer, stages: list[_Stage], weights: np.ndarray | None
    ) -> tuple[list[FittedBlend], dict[str, Learner]]:
        """A learner may still fail on all rows, and the rest are then blended again."""
        refitted: dict[str, Learner] = {}
        while True:
            blends = [self._blend(trainer, stage, weights) for stage in stages]
            if not self.refit:
                return blends, refitted
            needed = {name for blend in blends for name in blend.used} - refitted.keys()
            names = [name for name in trainer.learners if name in needed]
            refitted |= trainer.refit(names, prefit=is_prefit(self.cv))
            if needed <= refitted.keys():
                return blends, refitted

    def _mean_weights(self, stages: list[_Stage], names: list[str]) -> dict[str, object]:
        """Each learner's weight, over rows and blends: a number, or one for each level."""
        by_blend = [
            blend.weights_at(stage.table(names)).mean(axis=-2)
            if isinstance(blend, LocalBlend)
            else blend.weights
            for blend, stage in zip(self.blends_, stages, strict=True)
        ]
        weights = np.mean(by_blend, axis=0).T
        zero = np.zeros_like(weights[0])
        found = dict(zip(names, weights, strict=True))
        return {name: found.get(name, zero).tolist() for name, _ in named_learners(self.estimators)}

    def fit(
        self,
        X: Rows,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: object,
    ) -> Self:
        """Fits every learner on each split, blends them, and refits those that have weight.

        Args:
            X: whatever the learners take, with rows first.
            y: (rows,).
            sample_weight: (rows,), for the learners and for the blend.
            groups: (rows,) labels of rows that no split may part.
            params: with scikit-learn's metadata routing on, whatever else the learners request.
        """
        check_names(self.estimators, reserved=self.get_params(deep=False))
        self._check_settings(active_learners(self.estimators))
        X, target, weights = self._read(X, y, sample_weight, groups)
        trainer = self._trainer(X, target, {"sample_weight": weights, "groups": groups, **params})
        stages = self._cross_validate(trainer, groups)
        self.blends_, refitted = self._blend_and_refit(trainer, stages, weights)

        self.estimators_: list[dict[str, list[Learner]]] = []
        for blend, stage in zip(self.blends_, stages, strict=True):
            if self.refit:
                models = {name: [refitted[name]] for name in blend.used}
            else:
                models = {name: [one.model for one in stage.trained[name]] for name in blend.used}
            self.estimators_.append(models)
        self.weights_ = self._mean_weights(stages, list(trainer.learners))
        return self

    def _tables(self, X: Rows) -> Iterator[tuple[FittedBlend, dict[str, np.ndarray]]]:
        """Each blend, and the responses to X of its learners. No model is called twice."""
        check_is_fitted(self)
        kernel = "the blends in `blends_` on the learners' predictions"
        refuse_tracers(type(self).__name__, kernel, X)
        responses: dict[int, np.ndarray] = {}
        for learners in self.estimators_:
            for models in learners.values():
                unseen = [model for model in models if id(model) not in responses]
                responses |= {id(model): self._respond(model, X) for model in unseen}
        validate_data(self, X, reset=False, skip_check_array=True)

        for blend, learners in zip(self.blends_, self.estimators_, strict=True):
            table = {
                name: np.mean([responses[id(model)] for model in models], axis=0)
                for name, models in learners.items()
            }
            if not table:  # A constant blend still needs the number of rows.
                table[blend.names[0]] = np.zeros(count_rows(X) or 0)
            yield blend, table
