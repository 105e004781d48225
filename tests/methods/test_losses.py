import itertools

import numpy as np
import optax
import pytest
from scipy import optimize, stats

import jaxagg
from jaxagg import methods
from jaxagg.losses import Huber, Pinball
from tests import reference
from tests.reference import library, mse

P, Y = library(400, 10)


def pinball(predicted, y, level):
    return np.mean(np.maximum(level * (y - predicted), (level - 1) * (y - predicted)), axis=0)


def linear_program(predictions, y, level):
    """The least pinball loss on the simplex, as the value of the dual program."""
    rows, size = predictions.shape
    constraints = np.c_[(y[:, None] - predictions).T, np.ones(size)]
    bounds = [(-level, 1 - level)] * rows + [(None, None)]
    return (
        -optimize.linprog(np.r_[np.zeros(rows), -1], constraints, np.zeros(size), bounds=bounds).fun
        / rows
    )


@pytest.mark.parametrize("level", [0.03, 0.5, 0.9])
@pytest.mark.parametrize("shape", [(25, 10), (400, 10), (300, 400)])
def test_pinball_reaches_the_linear_programs_optimum(shape, level):
    predictions, y = library(*shape)
    y = y + np.random.default_rng(1).standard_t(2, len(y)) / 5
    blend = jaxagg.combine(1e6 + predictions, 1e6 + y, "convex", loss=Pinball(level))
    optimum = linear_program(predictions, y, level)
    assert pinball(predictions @ blend.weights, y, level) == pytest.approx(optimum, rel=3e-4)


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (Huber(0.3), lambda e: np.where(abs(e) < 0.3, e**2 / 2, 0.3 * abs(e) - 0.045)),
        (optax.losses.log_cosh, lambda e: np.log(np.cosh(e))),
    ],
)
def test_smooth_losses_match_scipy(loss, formula):
    expected = optimize.minimize(
        lambda w: formula(P @ w - Y).mean(),
        np.full(10, 0.1),
        bounds=[(0, 1)] * 10,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
        tol=1e-13,
    )
    blend = jaxagg.combine(P, Y, "convex", loss=loss)
    np.testing.assert_allclose(blend.weights, expected.x, atol=1e-3)
    np.testing.assert_allclose(blend.losses, formula(P - Y[:, None]).mean(axis=0))


def test_default_huber_does_not_depend_on_the_units():
    small, large = (
        jaxagg.combine(P * k, Y * k, "convex", loss="huber").weights for k in (1e-3, 1e3)
    )
    np.testing.assert_allclose(small, large, atol=1e-4)


def test_best_and_greedy_follow_the_loss():
    picks = []
    for count in range(1, 6):
        picks.append(pinball((P[:, picks].sum(1)[:, None] + P) / count, Y[:, None], 0.8).argmin())
    path = [pinball(P[:, picks[:k]].mean(axis=1), Y, 0.8) for k in range(1, 6)]
    greedy = jaxagg.combine(P, Y, methods.Greedy(5), loss=Pinball(0.8))
    assert pinball(greedy.predict(P), Y, 0.8) == pytest.approx(min(path))
    assert jaxagg.combine(P, Y, "best", loss=Pinball(0.8)).weights.argmax() == picks[0]


def test_auto_calibrates_quantiles_that_never_cross(tmp_path):
    predictions, y = library(8000, 6)
    levels = [0.1, 0.5, 0.51, 0.9]
    blend = jaxagg.combine(predictions[:3000], y[:3000], loss=Pinball(levels))
    blend.save(tmp_path / "quantiles.json")
    predicted = jaxagg.load(tmp_path / "quantiles.json").predict(predictions[3000:])
    assert (np.diff(predicted) >= 0).all()
    np.testing.assert_allclose((y[3000:, None] < predicted).mean(axis=0), levels, atol=0.03)


def test_each_level_may_have_its_own_forecasts():
    levels = [0.2, 0.8]
    forecasts = P + 0.6 * stats.norm.ppf(levels)[:, None, None]
    blend = jaxagg.combine(forecasts, Y, "convex", loss=Pinball(levels))
    for level, predicted, own in zip(levels, blend.predict(forecasts).T, forecasts, strict=True):
        assert pinball(predicted, Y, level) == pytest.approx(
            linear_program(own, Y, level), rel=1e-3
        )


@pytest.mark.parametrize("seed", range(3))
def test_max_models_finds_the_best_small_blends(seed):
    predictions, y = library(300, 9, seed)
    blend = jaxagg.combine(predictions, y, "convex", max_models=3)
    for size in (1, 2, 3):
        parts = (predictions[:, s] for s in itertools.combinations(range(9), size))
        best = min(mse(part @ reference.convex(part, y), y) for part in parts)
        assert blend.details["path"][size - 1] == pytest.approx(best, rel=0.01)
    assert mse(blend.predict(predictions), y) == pytest.approx(blend.details["path"][-1])


@pytest.mark.parametrize("method", ["convex", "auto"])
@pytest.mark.parametrize(
    ("candidates", "loss", "power"), [(300, "squared", 2), (10, "absolute", 1)]
)
def test_max_models_is_no_worse_than_greedy(method, candidates, loss, power):
    predictions, y = library(400, candidates)
    ours, greedy = (
        jaxagg.combine(predictions, y, m, loss=loss, max_models=4) for m in (method, "greedy")
    )
    assert max(len(ours.used), len(greedy.used)) <= 4
    losses = [np.mean(np.abs(b.predict(predictions) - y) ** power) for b in (ours, greedy)]
    assert losses[0] <= losses[1] * 1.0001


def test_a_generous_max_models_changes_nothing():
    predictions, y = library(400, 60)
    blend = jaxagg.combine(predictions, y, "convex", max_models=1000)
    np.testing.assert_allclose(blend.weights, reference.convex(predictions, y), atol=1e-8)
