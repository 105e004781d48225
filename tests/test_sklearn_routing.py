"""Row weights reach the learners that scikit-learn's StackingRegressor would give them to."""

import numpy as np
import pytest
import sklearn
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingRegressor, StackingRegressor, VotingRegressor
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.feature_selection import RFE, RFECV
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from jaxagg.sklearn import AggregatingRegressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(90, 3))
WEIGHT = RNG.choice([0.01, 1, 3], 90)
Y = X[:, 0] + 0.3 * RNG.normal(size=90) + 20 * (WEIGHT < 1)
GROUPS = np.arange(90) // 6

WRAPPERS = {
    "target": lambda inner: TransformedTargetRegressor(inner, transformer=StandardScaler()),
    "search": lambda inner: GridSearchCV(inner, {}, cv=2),
    "voting": lambda inner: VotingRegressor([("inner", inner)]),
    "stacking": lambda inner: StackingRegressor([("inner", inner)], Ridge(), cv=2),
    "elimination": lambda inner: RFE(inner, n_features_to_select=3),
    "bagging": lambda inner: BaggingRegressor(inner, 2, random_state=0),
    "nested": lambda inner: WRAPPERS["search"](WRAPPERS["target"](inner)),
}


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def requesting(learner, request=True):
    learner.set_fit_request(sample_weight=request)
    if hasattr(learner, "score"):
        learner.set_score_request(sample_weight=request)
    return learner


def assert_fitted_as_in_stacking(learner, **metadata):
    model = AggregatingRegressor([("only", learner)], "mean").fit(X, Y, **metadata)
    stacking = StackingRegressor([("only", learner)]).fit(X, Y, **metadata)
    np.testing.assert_allclose(model.predict(X), stacking.estimators_[0].predict(X))
    return model


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_weights_pass_through_meta_estimators(wrapper):
    model = assert_fitted_as_in_stacking(WRAPPERS[wrapper](Ridge()), sample_weight=WEIGHT)
    assert model.predict(X).mean() < 1


@pytest.mark.parametrize("wrapper", ["target", "search", "nested"])
def test_weights_reach_a_pipeline_inside_a_wrapper(wrapper):
    learner = WRAPPERS[wrapper](make_pipeline(StandardScaler(), LinearRegression()))
    model = AggregatingRegressor([learner], "mean").fit(X, Y, WEIGHT)
    np.testing.assert_allclose(model.predict(X), LinearRegression().fit(X, Y, WEIGHT).predict(X))


@pytest.mark.parametrize("wrapper", ["target", "search", "voting", "stacking"])
def test_a_wrapped_learner_that_takes_no_weights_is_kept_with_a_warning(wrapper):
    learner = WRAPPERS[wrapper](KNeighborsRegressor())
    with pytest.warns(UserWarning, match="'knn' cannot fit with sample_weight"):
        model = AggregatingRegressor({"knn": learner}, "mean").fit(X, Y, WEIGHT)
    np.testing.assert_allclose(model.predict(X), clone(learner).fit(X, Y).predict(X))


def test_a_learner_that_refuses_weights_is_an_error_and_not_a_failure():
    model = AggregatingRegressor([RFECV(Ridge()), Ridge()], "mean")
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, Y, WEIGHT)


@pytest.mark.parametrize("wrapper", ["target", "search", "voting", "elimination"])
def test_requests_are_routed_through_meta_estimators(wrapper, routing):
    model = assert_fitted_as_in_stacking(
        WRAPPERS[wrapper](requesting(Ridge())), sample_weight=WEIGHT
    )
    assert model.predict(X).mean() < 1


@pytest.mark.parametrize("scaler", [True, False])
@pytest.mark.parametrize("ridge", [True, False])
def test_each_step_of_a_pipeline_gets_what_it_requests(scaler, ridge, routing):
    steps = [requesting(StandardScaler(), scaler), requesting(Ridge(30), ridge)]
    other = requesting(Ridge())
    pairs = [("pipeline", make_pipeline(*steps)), ("other", other)]
    model = AggregatingRegressor(pairs, "mean").fit(X, Y, WEIGHT)
    stacking = StackingRegressor(pairs).fit(X, Y, sample_weight=WEIGHT)
    np.testing.assert_allclose(model.predict(X), stacking.transform(X).mean(axis=1))


@pytest.mark.parametrize("wrap", [clone, make_pipeline])
@pytest.mark.parametrize("blender", [AggregatingRegressor, StackingRegressor])
def test_a_request_that_is_not_set_is_an_error(wrap, blender, routing):
    pairs = [("unset", wrap(requesting(Ridge(), None))), ("set", requesting(Ridge()))]
    with pytest.raises(UnsetMetadataPassedError):
        blender(pairs).fit(X, Y, sample_weight=WEIGHT)


def test_aliases_and_groups_are_routed(routing):
    search = GridSearchCV(requesting(Ridge(), "trust"), {"alpha": [1]}, cv=GroupKFold(2))
    model = AggregatingRegressor([search], "mean").fit(X, Y, groups=GROUPS, trust=WEIGHT.tolist())
    np.testing.assert_allclose(model.predict(X), Ridge().fit(X, Y, WEIGHT).predict(X))


def test_other_metadata_need_routing():
    with pytest.raises(TypeError, match=r"'trust'.*enable_metadata_routing"):
        AggregatingRegressor([Ridge()]).fit(X, Y, trust=WEIGHT)


def test_it_needs_no_request_of_its_own_inside_other_estimators(routing):
    model = AggregatingRegressor([requesting(Ridge())], "mean")
    pipeline = make_pipeline(requesting(StandardScaler(with_std=False), False), model)
    metadata = {"sample_weight": WEIGHT, "groups": GROUPS}
    found = cross_validate(pipeline, X, Y, cv=GroupKFold(3), params=metadata)
    expected = cross_validate(requesting(Ridge()), X, Y, cv=GroupKFold(3), params=metadata)
    np.testing.assert_allclose(found["test_score"], expected["test_score"])
