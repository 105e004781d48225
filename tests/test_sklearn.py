import ast
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import BayesianRidge, LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import d2_pinball_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    PredefinedSplit,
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
from jaxagg.losses import Pinball
from jaxagg.sklearn import EXPECTED_FAILED_CHECKS, AggregatingRegressor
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
@pytest.mark.parametrize(
    ("method", "other"),
    [
        ("convex", Ridge(alpha=30)),
        ("auto", Ridge(alpha=30)),
        ("convex", LEARNERS["tree"]),  # It takes NaN, and Ridge does not.
        ("convex", make_pipeline(SimpleImputer(), Ridge(alpha=30))),
        ("convex", DummyRegressor()),  # It takes anything.
        ("convex", BayesianRidge()),  # It takes no sparse input, and Ridge does.
    ],
)
def test_check_estimator(method, other):
    model = AggregatingRegressor([Ridge(), other], method)
    results = check_estimator(model, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert set(EXPECTED_FAILED_CHECKS) <= {r["check_name"] for r in results}


def test_integer_weights_are_repeated_rows_for_convex():
    counts = np.arange(150) % 4
    folds = np.arange(150) % 3
    learners = [Ridge(), Ridge(alpha=300, fit_intercept=False), DummyRegressor()]
    weighted = AggregatingRegressor(learners, "convex", cv=PredefinedSplit(folds))
    repeated = clone(weighted).set_params(cv=PredefinedSplit(folds.repeat(counts)))
    weighted.fit(X, Y, counts)
    repeated.fit(X.repeat(counts, axis=0), Y.repeat(counts))
    np.testing.assert_allclose(weighted.predict(X), repeated.predict(X), atol=1e-7)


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


@pytest.mark.parametrize(
    "learner",
    [
        LogisticRegression(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        GridSearchCV(LogisticRegression(), {"C": [1]}),
        KMeans(2),
        StandardScaler(),
        Ridge,
        None,
    ],
)
def test_what_is_not_a_regressor_is_refused(learner):
    with pytest.raises(ValueError, match="'odd' should be a regressor"):
        AggregatingRegressor({**LEARNERS, "odd": learner}).fit(X, Y > 1)


def test_a_dropped_learner_is_left_out_in_silence():
    model = AggregatingRegressor(LEARNERS, "mean").set_params(tree="drop")
    model = clone(model).fit(X, Y, np.ones(150))
    assert model.weights_ == {"ridge": 1, "tree": 0}
    np.testing.assert_allclose(model.predict(X), Ridge().fit(X, Y).predict(X))
    with pytest.raises(ValueError, match="All estimators are dropped"):
        model.set_params(ridge="drop").fit(X, Y)


@pytest.mark.parametrize("cv", [5, "paper"])
def test_several_pinball_levels_give_a_band(cv):
    learners = {**LEARNERS, "none": "drop"}
    model = AggregatingRegressor(learners, cv=cv, shuffles=2, loss=Pinball([0.1, 0.9])).fit(X, Y)
    low, high = model.predict(X).T
    assert 0.7 < np.mean((low < Y) & (high > Y)) < 0.95
    assert [len(weights) for weights in model.weights_.values()] == [2, 2, 2]
    scores = [d2_pinball_score(Y, low, alpha=0.1), d2_pinball_score(Y, high, alpha=0.9)]
    assert model.score(X, Y) == pytest.approx(np.mean(scores))


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        sparse.coo_array,
        lambda X: pd.DataFrame(X, index=np.arange(150)[::-1]),
        pl.DataFrame,
        lambda X: pa.table(dict(zip("abc", X.T, strict=True))),
    ],
    ids=["list", "sparse", "pandas", "polars", "arrow"],
)
def test_rows_of_any_container(convert):
    model = AggregatingRegressor(LEARNERS, "convex")
    found = clone(model).fit(convert(X), Y).predict(convert(X))
    np.testing.assert_allclose(found, model.fit(X, Y).predict(X), atol=1e-3)


def test_tracers_are_refused_with_what_to_use():
    model = AggregatingRegressor(LEARNERS, "mean")
    with pytest.raises(TypeError, match=r"fit cannot be traced.*jaxagg\.combine"):
        jax.jit(lambda y: model.fit(X, y).predict(X))(Y)
    with pytest.raises(TypeError, match=r"cannot be traced.*blends_"):
        jax.jit(model.fit(X, Y).predict)(X)


def test_no_private_name_of_scikit_learn_is_imported():
    sources = list(Path(jaxagg.__file__).parent.rglob("*.py"))
    nodes = [node for path in sources for node in ast.walk(ast.parse(path.read_text("utf-8")))]
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    names = [f"{node.module}.{alias.name}" for node in imports for alias in node.names]
    assert "sklearn.base.clone" in names
    assert [name for name in names if name.startswith("sklearn.") and "._" in name] == []
