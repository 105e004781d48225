import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import check_estimator

import jaxagg
from jaxagg.sklearn import EXPECTED_FAILED_CHECKS, AggregatingClassifier

X, CODES = make_classification(240, 6, n_informative=4, n_classes=3, random_state=0)
Y = np.array(["cat", "dog", "eel"])[CODES]
LEARNERS = {
    "logistic": LogisticRegression(),
    "bayes": GaussianNB(),
    "tree": DecisionTreeClassifier(max_depth=4, random_state=0),
}


@pytest.mark.filterwarnings("ignore")
def test_check_estimator():
    model = AggregatingClassifier([LEARNERS["logistic"], LEARNERS["tree"]], cv=3)
    results = check_estimator(model, expected_failed_checks=EXPECTED_FAILED_CHECKS, on_fail=None)
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"]
    assert "check_classifiers_train" in {r["check_name"] for r in results}


def test_it_blends_stratified_out_of_fold_probabilities():
    model = AggregatingClassifier(LEARNERS).fit(X, Y)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    order = np.concatenate([test for _, test in folds.split(X, Y)])
    held_out = {
        name: cross_val_predict(learner, X, Y, cv=folds, method="predict_proba")[order]
        for name, learner in LEARNERS.items()
    }
    blend = jaxagg.combine_probabilities(held_out, Y[order])
    refitted = {name: learner.fit(X, Y).predict_proba(X) for name, learner in LEARNERS.items()}
    np.testing.assert_allclose(model.predict_proba(X), blend.predict_proba(refitted))
    np.testing.assert_array_equal(model.predict(X), blend.predict(refitted))
    assert list(model.weights_.values()) == pytest.approx(blend.weights)


@pytest.mark.parametrize("options", [{"cv": KFold(4)}, {"cv": KFold(4), "refit": False}])
def test_a_class_that_a_fold_lacks(options):
    y = np.where(np.arange(240) < 2, "ant", Y)
    model = AggregatingClassifier(LEARNERS, **options).fit(X, y)
    assert model.classes_.tolist() == ["ant", "cat", "dog", "eel"]
    assert model.predict_proba(X).min() > 0
    assert model.score(X, y) > 0.65


@pytest.mark.parametrize(("cv", "groups"), [("paper", None), (3, np.arange(240) // 8)])
def test_other_splits(cv, groups):
    model = AggregatingClassifier(LEARNERS, "convex", cv, shuffles=2).fit(X, Y, groups=groups)
    np.testing.assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, Y) > 0.65


@pytest.mark.parametrize("learner", [SVC(), Ridge()])
def test_a_learner_without_probabilities_is_refused(learner):
    with pytest.raises(ValueError, match="predict_proba"):
        AggregatingClassifier([learner]).fit(X, Y)


def test_a_learner_that_was_fitted_on_these_rows_looks_leaked():
    learners = [model.fit(X, Y) for model in (DecisionTreeClassifier(), GaussianNB())]
    with pytest.warns(UserWarning, match="leaked"):
        AggregatingClassifier(learners, "best", cv="prefit").fit(X, Y)


def test_a_blank_label_is_refused_by_row():
    with pytest.raises(ValueError, match="blank at row 0"):
        AggregatingClassifier(LEARNERS).fit(X, pd.Series([None, *Y[1:]], dtype="string"))
