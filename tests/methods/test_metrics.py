"""Losses by name, NumPy metrics, and the scores that results report."""

from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize
from sklearn import metrics

import jaxagg
from jaxagg import losses, methods
from tests.reference import library, mse

RNG = np.random.default_rng(0)
MEANS = RNG.lognormal(0.5, 0.8, 500)
P = MEANS[:, None] * RNG.lognormal([0.2, 0, -0.1, 0.4], [0.3, 0.4, 0.5, 0.3], (500, 4))
COUNTS = RNG.poisson(MEANS).astype(float)
NAMED = {
    "mse": metrics.mean_squared_error,
    "RMSE": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "rmsle": metrics.root_mean_squared_log_error,
    "mape": metrics.mean_absolute_percentage_error,
    "poisson": metrics.mean_poisson_deviance,
    "tweedie": partial(metrics.mean_tweedie_deviance, power=1.5),
}


@pytest.mark.parametrize("name", NAMED)
def test_a_named_loss_is_minimised_and_reported(name):
    metric = NAMED[name]
    y = COUNTS + (name == "mape")
    convex, auto = (jaxagg.combine(P, y, method, loss=name) for method in ("convex", "auto"))
    optimum = minimize(
        lambda w: metric(y, P @ w),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    np.testing.assert_allclose(convex.losses, [metric(y, own) for own in P.T])
    assert convex.score <= optimum.fun * (1 + 1e-4)
    assert auto.score < auto.losses.min()
    for blend in (convex, auto):
        assert blend.score == pytest.approx(metric(y, blend.predict(P)))
        assert f"{name.lower()} {blend.score:.6g}" in repr(blend)


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("mape", COUNTS, "no y may be 0"),
        ("poisson", COUNTS - 1, "at least 0"),
        ("auc", COUNTS, "two"),
    ],
)
def test_y_outside_the_domain_is_refused_by_name(name, y, message):
    with pytest.raises(ValueError, match=message):
        jaxagg.combine(P, y, "greedy", loss=name)


@pytest.mark.parametrize(
    "options",
    [
        *(
            {"method": name}
            for name in ("best", "mean", "convex", "greedy", "arm", "auto", "local")
        ),
        {"max_models": 2},
        {"series": np.arange(500) % 7},
        {"method": "convex", "sample_weight": np.arange(500) % 3},
    ],
    ids=str,
)
def test_the_score_is_that_of_predict(options):
    y = (COUNTS - 3).clip(0)  # Auto's blend falls below 0 here, where its guard stops it.
    blend = jaxagg.combine(P, y, **options)
    errors = blend.predict(P, series=options.get("series")) - y
    assert blend.score == pytest.approx(np.average(errors**2, weights=options.get("sample_weight")))


def test_a_stream_has_a_score():
    predictions, y = library()
    blend = jaxagg.combine_batches([(predictions, y)], loss="rmse")
    assert blend.score == pytest.approx(mse(blend.predict(predictions), y) ** 0.5)


@pytest.mark.parametrize("metric", [metrics.r2_score, metrics.mean_squared_error])
def test_a_metric_finds_its_own_direction(metric):
    weight = np.arange(500) % 3
    blend = jaxagg.combine(P, COUNTS, methods.Greedy(8), loss=metric, sample_weight=weight)
    expected = jaxagg.combine(P, COUNTS, methods.Greedy(8), sample_weight=weight)
    np.testing.assert_allclose(blend.weights, expected.weights)
    assert blend.score == pytest.approx(metric(COUNTS, blend.predict(P), sample_weight=weight))
    assert blend.metric == metric.__name__


def test_a_rank_correlation():
    blend = jaxagg.combine(P, COUNTS, methods.Greedy(5), loss=stats.spearmanr, max_models=2)
    assert blend.score == pytest.approx(stats.spearmanr(COUNTS, blend.predict(P)).statistic)
    assert blend.details["path"].tolist() == pytest.approx([blend.losses.max(), blend.score])


def test_a_direction_may_be_stated():
    def spread(y, predictions):
        return np.ptp(predictions)

    with pytest.raises(ValueError, match="greater_is_better"):
        jaxagg.combine(P, COUNTS, "best", loss=spread)
    blend = jaxagg.combine(P, COUNTS, "best", loss=losses.Metric(spread, greater_is_better=True))
    assert blend.weights.argmax() == np.ptp(P, axis=0).argmax()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "auto", "loss": metrics.r2_score}, "These can: best, mean, .*greedy"),
        ({"loss": lambda predictions, y: jnp.mean(predictions - y)}, r"takes \(y, predictions\)"),
        ({"loss": lambda a, b: np.abs(np.asarray(a) - b)}, "one number"),
        ({"loss": stats.spearmanr, "sample_weight": COUNTS}, "no sample_weight"),
        ({"loss": metrics.r2_score, "series": COUNTS}, "series"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxagg.combine(P, COUNTS, **{"method": "greedy", **options})


def test_compare_reports_the_root():
    squared, root = (jaxagg.compare(P, COUNTS, ["convex"], loss=name) for name in ("mse", "rmse"))
    assert root.losses["convex"] == pytest.approx(squared.losses["convex"] ** 0.5)
    by_delta_method = squared.standard_errors["convex"] / (2 * root.losses["best"])
    assert root.standard_errors["convex"] == pytest.approx(by_delta_method, rel=0.05)


def test_scikit_learns_negated_names_are_the_losses():
    assert jaxagg.losses.resolve("neg_mean_absolute_error") == jaxagg.losses.Absolute()
    assert jaxagg.losses.resolve("neg_log_loss") == jaxagg.losses.Log()
