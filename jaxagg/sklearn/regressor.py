"""A scikit-learn estimator that trains regressors and blends them. Needs `jaxagg[sklearn]`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin, clone
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, ShuffleSplit, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, check_array, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted, column_or_1d, has_fit_parameter, validate_data

from jaxagg import _host
from jaxagg._tables import check_paired, index_of, listed
from jaxagg.combining import combine
from jaxagg.methods import Method, resolve

Split = tuple[Any, Any]  # The rows to fit on and the rows to predict. None skips that step.


def _weight_argument(learner: Any) -> str | None:
    if isinstance(learner, Pipeline):
        name, last = learner.steps[-1]
        inner = _weight_argument(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(learner, "sample_weight") else None


def _train(
    learner: Any, X: Any, y: np.ndarray, weight: np.ndarray | None, split: Split, keep: bool
) -> tuple[Any, np.ndarray | None] | Exception:
    """The fitted learner and its held-out predictions, or the reason that it failed."""
    train, test = split
    try:
        if train is not None:
            argument = _weight_argument(learner)
            options = {argument: weight[train]} if argument and weight is not None else {}
            learner = clone(learner).fit(_safe_indexing(X, train), y[train], **options)
        if test is None:
            return learner, None
        predicted = np.asarray(learner.predict(_safe_indexing(X, test)), float).reshape(len(test))
        if not np.isfinite(predicted).all():
            raise ValueError("it predicted NaN or inf")
    except Exception as error:
        return error
    return learner if keep else None, predicted


class AggregatingRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Blends regressors by `jaxagg.combine` on their out-of-fold predictions.

    Only learners with non-zero weight are refitted and called. One that fails gets a warning and
    weight 0.

    Args:
        estimators: regressors, (name, regressor) pairs, or a dict.
        method: as for `combine`.
        cv: a number of shuffled folds (by group if `fit` gets `groups`), any splitter or list of
            splits, "prefit" for learners fitted on other data, or "paper" for Yang's split: fit
            on a random half and blend on the other, which "arm" halves again.
        max_models, loss: as for `combine`.
        n_jobs: how many learners to fit at once.
        shuffles: how many splits `cv="paper"` averages (Remark 2).
        refit: whether to refit on all rows (Remark 3), or to average the splits' own models.
        progress: whether a long fit shows a bar.
        seed: for the splits and for `combine`.

    Attributes:
        weights_: by learner name, averaged over any shuffles (and over rows, for "local").
        blends_: the fitted blends: one, or one for each shuffle.
        estimators_: for each blend, the fitted models of each learner that has weight.
    """

    def __init__(
        self,
        estimators: Any,
        method: str | Method = "auto",
        cv: Any = 5,
        max_models: int | None = None,
        n_jobs: int | None = None,
        *,
        loss: Any = "squared",
        shuffles: int = 10,
        refit: bool = True,
        progress: bool = True,
        seed: int = 0,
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

    def _named(self) -> list[tuple[str, Any]]:
        """The learners with their names. Parameters may hold anything until `fit` checks them."""
        if isinstance(self.estimators, Mapping):
            return list(self.estimators.items())
        return [
            tuple(item)
            if isinstance(item, tuple | list)
            else (f"{type(item).__name__.lower()}_{i}", item)
            for i, item in enumerate(
                self.estimators if isinstance(self.estimators, list | tuple) else []
            )
        ]

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with `deep` each learner as `name` and its own as `name__key`."""
        params = super().get_params(deep)
        for name, learner in self._named() if deep else []:
            inner = learner.get_params() if hasattr(learner, "get_params") else {}
            params |= {name: learner, **{f"{name}__{key}": value for key, value in inner.items()}}
        return params

    def set_params(self, **params: Any) -> "AggregatingRegressor":
        """Sets parameters by the keys of `get_params`."""
        self.estimators = params.pop("estimators", self.estimators)
        if any(name in params for name, _ in self._named()):
            self.estimators = [(name, params.pop(name, old)) for name, old in self._named()]
        return super().set_params(**params)

    def __sklearn_clone__(self) -> "AggregatingRegressor":
        copy = super().__sklearn_clone__()
        if isinstance(self.cv, str) and self.cv == "prefit":  # Cloning would unfit them.
            copy.estimators = self.estimators
        return copy

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inner = [get_tags(x).input_tags for _, x in self._named() if hasattr(x, "__sklearn_tags__")]
        tags.input_tags.sparse = all(tag.sparse for tag in inner)
        tags.input_tags.allow_nan = all(tag.allow_nan for tag in inner)
        return tags

    def _plans(self, X: Any, y: np.ndarray, groups: Any) -> list[list[Split]]:
        """For each blend, the splits whose held-out rows it is fitted on."""
        cv = self.cv
        if isinstance(cv, str) and cv == "prefit":
            return [[(None, np.arange(len(y)))]]
        if isinstance(cv, str) and cv == "paper":
            halves = ShuffleSplit if groups is None else GroupShuffleSplit
            splitter = halves(self.shuffles, test_size=0.5, random_state=self.seed)
            return [[split] for split in splitter.split(X, y, groups)]
        if isinstance(cv, int | np.integer):
            cv = (KFold if groups is None else GroupKFold)(cv, shuffle=True, random_state=self.seed)
        return [list(check_cv(cv).split(X, y, groups))]

    def _train_all(
        self, learners: dict[str, Any], jobs: Iterable[tuple[str, int, Split]], *data: Any
    ) -> dict[tuple[str, int], Any]:
        """Runs the jobs in parallel, and removes from `learners` any that fail."""
        jobs = list(jobs)
        results = Parallel(self.n_jobs, return_as="generator")(
            delayed(_train)(learners[name], *data, split, not self.refit) for name, _, split in jobs
        )
        results = _host.progress(results, "fitting", total=len(jobs), disable=not self.progress)
        found = {job[:2]: result for result, job in zip(results, jobs, strict=True)}
        failures = {name: x for (name, _), x in found.items() if isinstance(x, Exception)}
        if len(failures) == len(learners):
            raise next(iter(failures.values()))
        for name, error in failures.items():
            _host.warn(f"Learner {name!r} failed, and gets weight 0: {error!r}")
            del learners[name]
        return found

    def _combine(
        self,
        columns: dict[str, np.ndarray],
        plan: Sequence[Split],
        y: Any,
        weight: Any,
        groups: Any,
    ) -> Any:
        rows = np.concatenate([test for _, test in plan])
        forwards = len(plan) > 1 and all(np.max(train) < np.min(test) for train, test in plan)
        repeats = rows if len(np.unique(rows)) < len(rows) else None
        return combine(
            columns,
            y[rows],
            self.method,
            loss=self.loss,
            max_models=self.max_models,
            sample_weight=None if weight is None else weight[rows],
            groups=None if forwards else repeats if groups is None else np.asarray(groups)[rows],
            time=rows if forwards else None,
            seed=self.seed,
        )

    def _check(self, X: Any, y: Any, weight: Any, groups: Any) -> tuple[Any, ...]:
        names = [name for name, _ in self._named()]
        clashes = set(names) & set(self.get_params(deep=False)) | {n for n in names if "__" in n}
        if not names or clashes or len(set(names)) < len(names):
            raise ValueError(
                "estimators must be a non-empty list with distinct names that hold no '__' and "
                f"are not parameters of this class. Got {listed(names)}."
            )
        resolve(self.method)
        for role, value in {"y": y, "sample_weight": weight, "groups": groups}.items():
            check_paired(index_of(X), value, role)
        validate_data(self, X, y, skip_check_array=True)
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=float, input_name="y"), warn=True)
        if weight is not None:
            weight = check_array(weight, ensure_2d=False, dtype=float, input_name="sample_weight")
            if weight.shape != y.shape or not weight.any():
                raise ValueError("sample_weight must have one weight per row, not all zero.")
            if unweighted := [name for name, x in self._named() if not _weight_argument(x)]:
                _host.warn(
                    f"{listed(unweighted)} cannot fit with sample_weight. They are judged by it."
                )
        X = indexable(X, y, groups)[0]
        return X if hasattr(X, "shape") or isinstance(X, list) else np.asarray(X), y, weight

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None
    ) -> "AggregatingRegressor":
        """Fits every learner on each split, blends them, and refits those that have weight."""
        data = X, y, weight = self._check(X, y, sample_weight, groups)
        learners, plans = dict(self._named()), self._plans(X, y, groups)
        splits = [split for plan in plans for split in plan]
        numbers = np.arange(len(splits)).reshape(len(plans), -1).tolist()
        jobs = ((name, k, split) for name in learners for k, split in enumerate(splits))
        found = self._train_all(learners, jobs, *data)
        everything = (None if splits[0][0] is None else np.arange(len(y)), None)
        while True:  # A learner may still fail on all rows, and the rest are then blended again.
            tables = [
                {name: np.concatenate([found[name, k][1] for k in ks]) for name in learners}
                for ks in numbers
            ]
            self.blends_ = [
                self._combine(table, plan, y, weight, groups)
                for table, plan in zip(tables, plans, strict=True)
            ]
            needed, before = {name for blend in self.blends_ for name in blend.used}, len(learners)
            todo = [name for name in learners if name in needed and (name, -1) not in found]
            if self.refit:
                found |= self._train_all(learners, ((name, -1, everything) for name in todo), *data)
            if len(learners) == before:
                break
        self.estimators_ = [
            {name: [found[name, k][0] for k in ([-1] if self.refit else ks)] for name in blend.used}
            for blend, ks in zip(self.blends_, numbers, strict=True)
        ]
        pairs = zip(self.blends_, tables, strict=True)
        weights = np.mean([blend.weights_at(table).mean(axis=0) for blend, table in pairs], axis=0)
        self.weights_ = dict.fromkeys(dict(self._named()), 0.0)
        self.weights_.update(zip(learners, weights.tolist(), strict=True))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The blend of the learners' predictions."""
        check_is_fitted(self)
        distinct = {id(x): x for found in self.estimators_ for xs in found.values() for x in xs}
        predicted = {key: np.ravel(model.predict(X)) for key, model in distinct.items()}
        validate_data(self, X, reset=False, skip_check_array=True)
        blank = np.zeros(X.shape[0] if hasattr(X, "shape") else len(np.asarray(X, object)))
        results = []
        for blend, found in zip(self.blends_, self.estimators_, strict=True):
            table = {name: np.mean([predicted[id(x)] for x in xs], 0) for name, xs in found.items()}
            results.append(blend.predict(table or {"": blank}))
        return np.mean(results, axis=0)
