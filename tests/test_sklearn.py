import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    RepeatedKFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import check_estimator

import jaxagg
from jaxagg.sklearn import AggregatingRegressor
from tests import reference

RNG = np.random.default_rng(0)
X = RNG.normal(size=(150, 3))
Y = X[:, 0] + 2 * (X[:, 1] > 0) + 0.3 * RNG.normal(size=150)
LEARNERS = {"ridge": Ridge(), "tree": DecisionTreeRegressor(max_depth=3, random_state=0)}


class Picky(Ridge):
    """Fails on `alpha` rows or more."""

    def fit(self, X, y):
        if len(y) >= self.alpha:
            raise RuntimeError("too many rows")
        self.coef_, self.intercept_ = np.array([1, 0.8, 0]), 1.0
        return self


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    results = check_estimator(AggregatingRegressor([Ridge(), Ridge(alpha=30)]), on_fail=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]


def test_it_is_combine_on_out_of_fold_predictions():
    model = AggregatingRegressor(LEARNERS, "convex", cv=KFold(4), n_jobs=2).fit(X, Y)
    held_out = np.column_stack([cross_val_predict(m, X, Y, cv=4) for m in LEARNERS.values()])
    weights = reference.convex(held_out, Y)
    refitted = np.column_stack([clone(m).fit(X, Y).predict(X) for m in LEARNERS.values()])
    np.testing.assert_allclose(list(model.weights_.values()), weights)
    np.testing.assert_allclose(model.predict(X), refitted @ weights)


@pytest.mark.parametrize("refit", [True, False])
@pytest.mark.parametrize(
    "cv",
    [3, "paper", GroupKFold(3), TimeSeriesSplit(3), RepeatedKFold(n_repeats=2, random_state=0)],
)
def test_splitters(cv, refit):
    groups = np.arange(150) // 5 if isinstance(cv, GroupKFold | int) else None
    model = AggregatingRegressor(LEARNERS, "arm", cv=cv, refit=refit, shuffles=3)
    assert model.fit(X, Y, groups=groups).score(X, Y) > 0.8
    assert len(model.blends_) == (3 if cv == "paper" else 1)


def test_prefit_survives_cloning():
    fitted = [clone(m).fit(X[:75], Y[:75]) for m in LEARNERS.values()]
    model = clone(AggregatingRegressor(fitted, "convex", cv="prefit")).fit(X[75:], Y[75:])
    held_out = np.column_stack([m.predict(X[75:]) for m in fitted])
    np.testing.assert_allclose(
        model.predict(X[75:]), jaxagg.combine(held_out, Y[75:], "convex").predict(held_out)
    )


def test_only_learners_with_weight_are_refitted():
    model = AggregatingRegressor({**LEARNERS, "mean": DummyRegressor()}, "best").fit(X, Y)
    assert list(model.estimators_[0]) == [max(model.weights_, key=model.weights_.get)]


@pytest.mark.parametrize("limit", [1, 150])
def test_a_failing_learner_gets_weight_zero(limit):
    with pytest.warns(UserWarning, match="'picky' failed.*too many rows"):
        model = AggregatingRegressor({**LEARNERS, "picky": Picky(limit)}, "mean").fit(X, Y)
    assert model.weights_ == {"ridge": 0.5, "tree": 0.5, "picky": 0}


def test_sample_weights_reach_pipelines_and_the_blend():
    weight = np.arange(150) % 2
    corrupted = np.where(weight, Y, 1000)
    learners = {
        "linear": make_pipeline(StandardScaler(), LinearRegression()),
        "knn": KNeighborsRegressor(),
    }
    with pytest.warns(UserWarning, match="'knn' cannot fit with sample_weight"):
        model = AggregatingRegressor(learners, "best").fit(X, corrupted, weight)
    np.testing.assert_allclose(model.predict(X), LinearRegression().fit(X, Y, weight).predict(X))


def test_grid_search_over_a_pipeline_and_a_learner():
    pipeline = make_pipeline(StandardScaler(), AggregatingRegressor(LEARNERS, "mean"))
    grid = {"aggregatingregressor__ridge__alpha": [1e6, 1]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(pd.DataFrame(X), Y)
    assert list(search.best_params_.values()) == [1]
