"""What each method makes of clean probabilities."""

import itertools

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn import metrics

import jaxagg
from jaxagg import combine_probabilities, methods
from tests.reference import arm_of_classes, classifiers

METHODS = ["best", "mean", "convex", "greedy", "auto"]
P, Y = classifiers()
P2, Y2 = classifiers(classes=2)


def log_loss(y, chances):
    return -np.log(chances[np.arange(len(y)), y]).mean()


def brier(y, chances):
    classes = chances.shape[1]
    return ((chances - np.eye(classes)[y]) ** 2).sum(axis=1).mean() / (2 if classes == 2 else 1)


def auc(y, chances):
    scores = chances[:, 1] if chances.shape[1] == 2 else chances
    return metrics.roc_auc_score(y, scores, multi_class="ovr")


SCORES = {"log": log_loss, "brier": brier, "auc": auc}


def pool(chances, weights):
    return np.einsum("ijk,j->ik", chances, weights)


def optimum(chances, y, score):
    size = chances.shape[1]
    return minimize(
        lambda w: score(y, pool(chances, w)),
        np.ones(size) / size,
        bounds=[(0, 1)] * size,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-13,
    )


@pytest.mark.parametrize("loss", ["log", "brier"])
@pytest.mark.parametrize(("given", "chances", "y"), [(P, P, Y), (P2, P2, Y2), (P2[..., 1], P2, Y2)])
def test_convex_is_the_optimal_linear_pool(given, chances, y, loss):
    blend = combine_probabilities(given, y, "convex", loss=loss)
    np.testing.assert_allclose(blend.weights, optimum(chances, y, SCORES[loss]).x, atol=1e-4)
    np.testing.assert_allclose(blend.predict_proba(given), pool(chances, blend.weights))


@pytest.mark.parametrize("loss", SCORES)
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("given", "chances", "y"), [(P, P, Y), (P2[..., 1], P2, Y2)])
def test_results_are_in_the_metric(given, chances, y, method, loss):
    if (method, loss) == ("convex", "auc"):
        with pytest.raises(ValueError, match="greedy"):
            combine_probabilities(given, y, method, loss=loss)
        return
    blend = combine_probabilities(given, y, method, loss=loss)
    own = [SCORES[loss](y, chances[:, j]) for j in range(5)]
    np.testing.assert_allclose(blend.losses, own, rtol=2e-5)
    assert blend.score == pytest.approx(SCORES[loss](y, blend.predict_proba(given)), rel=2e-5)
    assert f"{blend.metric} {blend.score:.6g}" in repr(blend)


@pytest.mark.parametrize(
    ("loss", "score", "sign"),
    [("log", log_loss, 1), ("auc", auc, -1), (metrics.log_loss, log_loss, 1)],
)
def test_greedy_follows_the_metric(loss, score, sign):
    picks = []
    path = []
    for count in range(1, 7):
        blends = [(P[:, picks].sum(axis=1) + P[:, j]) / count for j in range(5)]
        trials = [sign * score(Y, chances) for chances in blends]
        picks.append(np.argmin(trials))
        path.append(min(trials))
    kept = picks[: np.argmin(path) + 1]
    blend = combine_probabilities(P, Y, methods.Greedy(6), loss=loss)
    np.testing.assert_allclose(blend.weights, np.bincount(kept, minlength=5) / len(kept))


@pytest.mark.parametrize(("chances", "y"), [(P, Y), (P2, Y2)])
def test_a_metric_of_labels_gets_the_likeliest_class(chances, y):
    blend = combine_probabilities(chances, y, methods.Greedy(3), loss=metrics.accuracy_score)
    np.testing.assert_allclose(blend.losses, (y == chances.argmax(axis=2).T).mean(axis=1))
    assert blend.score == pytest.approx((blend.predict(chances) == y).mean())
    assert blend.score >= blend.losses.max()
    with pytest.raises(ValueError, match="scorer"):
        combine_probabilities(chances, y, "greedy", loss=metrics.get_scorer("accuracy"))


@pytest.mark.parametrize(("given", "chances", "y"), [(P, P, Y), (P2[..., 1], P2, Y2)])
def test_arm_averages_the_posteriors(given, chances, y, tmp_path):
    prior = [1, 4, 2, 2, 1]
    blend = combine_probabilities(given, y, methods.ARM(prior=prior, shuffles=0))
    expected = arm_of_classes(chances, y, prior)
    np.testing.assert_allclose(blend.weights, expected, atol=1e-4)
    assert blend.score == pytest.approx(log_loss(y, pool(chances, blend.weights)), rel=1e-5)
    blend.save(tmp_path / "blend.json")
    predicted = jaxagg.load(tmp_path / "blend.json").predict_proba(given)
    np.testing.assert_allclose(predicted, pool(chances, expected), atol=1e-4)
    with pytest.raises(ValueError, match="probabilities have none"):
        combine_probabilities(given, y, methods.ARM(sigma=1.0))


@pytest.mark.parametrize("weight", [np.arange(600) % 3, np.arange(600) % 2])
def test_auc_counts_ties_and_weights(weight):
    rounded = P2[..., 1].round(1)
    blend = combine_probabilities(rounded, Y2, "best", loss="auc", sample_weight=weight)
    expected = [metrics.roc_auc_score(Y2, own, sample_weight=weight) for own in rounded.T]
    np.testing.assert_allclose(blend.losses, expected)
    assert blend.weights.argmax() == np.argmax(expected)


@pytest.mark.parametrize("method", ["convex", "greedy"])
@pytest.mark.parametrize("loss", ["log", "brier"])
def test_whole_weights_are_repeated_rows(method, loss):
    counts = np.arange(600) % 3
    weighted = combine_probabilities(P, Y, method, loss=loss, sample_weight=counts)
    repeated = combine_probabilities(P.repeat(counts, 0), Y.repeat(counts), method, loss=loss)
    np.testing.assert_allclose(weighted.weights, repeated.weights, atol=1e-5)


@pytest.mark.parametrize("method", ["convex", "greedy", "auto"])
def test_max_models(method):
    blend = combine_probabilities(P, Y, method, max_models=2)
    pairs = itertools.combinations(range(5), 2)
    best = min(optimum(P[:, pair], Y, log_loss).fun for pair in pairs)
    assert len(blend.used) == 2
    assert blend.details["path"][-1] == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("sharpness", [0.5, 2.5])
def test_auto_calibrates(classes, sharpness):
    chances, y = classifiers(12_000, 5, classes, sharpness=sharpness)
    auto, convex = (combine_probabilities(chances[:3000], y[:3000], m) for m in ("auto", "convex"))
    ideal = softmax(0.9 * np.log(chances[3000:]).mean(axis=1) / sharpness, axis=1)
    losses = [log_loss(y[3000:], b.predict_proba(chances[3000:])) for b in (auto, convex)]
    assert losses[0] < 0.99 * losses[1]
    assert losses[0] < 1.03 * log_loss(y[3000:], ideal)


def test_auto_cancels_a_shared_error_that_no_pool_can():
    rng = np.random.default_rng(0)
    signal, error = rng.normal(size=(2, 8000))
    y = rng.uniform(size=8000) < 1 / (1 + np.exp(-2 * signal))
    chances = 1 / (1 + np.exp(-np.c_[signal + error, error]))
    auto, convex = (combine_probabilities(chances[:2000], y[:2000], m) for m in ("auto", "convex"))
    losses = [log_loss(1 * y[2000:], b.predict_proba(chances[2000:])) for b in (auto, convex)]
    assert auto.details["correction"] > 0.8
    assert losses[0] < 0.85 * losses[1]


def test_auto_does_not_take_copies_of_a_row_for_evidence():
    chances, y = classifiers(3100, 20, 2)
    copies = np.arange(100).repeat(20)
    grouped, naive = (
        combine_probabilities(chances[copies], y[copies], groups=groups)
        for groups in (copies, None)
    )
    blends = (grouped, naive, combine_probabilities(chances[:100], y[:100]))
    losses = [log_loss(y[100:], blend.predict_proba(chances[100:])) for blend in blends]
    assert losses[0] == pytest.approx(losses[2], rel=0.02)
    assert losses[1] > 1.1 * losses[2]


def test_auto_leaves_room_for_a_first_mistake():
    chances = np.c_[Y2, P2[:, 0, 1]][:100]
    with pytest.warns(UserWarning, match="'0'.*leaked"):
        blend = combine_probabilities(chances, Y2[:100])
    assert 1e-4 < blend.predict_proba([[0, 0.5]])[0, 1] < 0.02


def test_one_positive_in_a_hundred():
    rng = np.random.default_rng(0)
    logits = rng.normal(-5.3, 1.2, 43_000)
    y = rng.uniform(size=len(logits)) < 1 / (1 + np.exp(-logits))
    balanced = 1 / (1 + np.exp(-logits[:, None] - 2 - rng.normal(0, 0.5, (len(y), 6))))
    blend = combine_probabilities(balanced[:3000], y[:3000])
    predicted = blend.predict_proba(balanced[3000:])
    assert predicted[:, 1].mean() == pytest.approx(y.mean(), rel=0.35)


def test_many_classes():
    chances, y = classifiers(900, 3, 150)
    auto, mean = (combine_probabilities(chances, y, method) for method in ("auto", "mean"))
    assert auto.predict_proba(chances).shape == (900, 150)
    assert auto.score < 1.005 * mean.score


def test_compare_stratifies_and_speaks_the_metric():
    y = np.where(np.arange(600) < 10, "rare", "common")
    chances = np.clip(P2[..., 1] / 2 + 0.3 * (y == "rare")[:, None], 0, 1)
    result = jaxagg.compare(chances, y, ["greedy", "auto"], loss="auc", classes=["common", "rare"])
    assert result.greater_is_better
    assert result.losses["mean"] == pytest.approx(
        metrics.roc_auc_score(y == "rare", chances.mean(axis=1)), abs=0.02
    )
    result = jaxagg.compare(P, Y, loss="log")
    assert result.losses["mean"] == pytest.approx(log_loss(Y, P.mean(axis=1)))
    assert result.best_candidate == "0"
    assert result.differences["auto"] < -2 * result.standard_errors["auto"]
    assert "better" in repr(result)
