import numpy as np
import pandas as pd
import pytest

import jaxagg
from jaxagg import methods
from tests import reference
from tests.reference import library, mse

both = pytest.mark.parametrize("method", ["auto", "local"])
P, Y = library(6000, 12)
FIT, TEST = np.s_[:1500], np.s_[1500:]


@pytest.mark.parametrize("candidates", [12, 300])
def test_it_takes_a_correction_that_clearly_pays(candidates):
    predictions, y = library(6000, candidates)
    y = 5 + y + predictions[:, 0] - predictions[:, 1] if candidates == 12 else 5 + 2 * y
    blend = jaxagg.combine(predictions[FIT], y[FIT])
    design = np.c_[predictions, np.ones(6000)]
    least_squares = design[TEST] @ np.linalg.lstsq(design[FIT], y[FIT])[0]
    assert mse(blend.predict(predictions[TEST]), y[TEST]) < 1.02 * mse(least_squares, y[TEST])
    np.testing.assert_allclose(
        blend.predict(predictions), predictions @ blend.weights + blend.intercept
    )


def test_it_stays_sparse_and_near_convex_when_nothing_more_pays():
    y = P[:, :2].mean(axis=1) + np.random.default_rng(3).normal(size=6000)
    blend = jaxagg.combine(P[FIT], y[FIT])
    assert blend.details["correction"] == 0
    assert len(blend.used) < 9
    assert mse(blend.predict(P[TEST]), y[TEST]) < 1.005 * mse(
        P[TEST] @ reference.convex(P[FIT], y[FIT]), y[TEST]
    )


def test_local_learns_who_is_right_where(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.uniform(-3, 3, 6000)
    noise = np.where(truth[:, None] > 0, [0.05, 1, 0.6], [1, 0.05, 0.6]) * rng.normal(
        size=(6000, 3)
    )
    predictions, y = truth[:, None] + noise, truth + 0.2 * rng.normal(size=6000)
    local, auto = (jaxagg.combine(predictions[FIT], y[FIT], m) for m in ("local", "auto"))
    new = predictions[TEST]
    assert mse(local.predict(new), y[TEST]) < 0.6 * mse(auto.predict(new), y[TEST])
    weights = local.weights_at(new)
    assert weights[truth[TEST] > 1, 0].mean() > 0.7 > 0.3 > weights[truth[TEST] < -1, 0].mean()
    np.testing.assert_allclose(local.predict(new), (weights * new).sum(1) + local.intercept_at(new))
    assert not hasattr(local, "weights")
    local.save(tmp_path / "local.json")
    np.testing.assert_array_equal(
        jaxagg.load(tmp_path / "local.json").predict(new), local.predict(new)
    )


@both
@pytest.mark.parametrize("candidates", [2, 3, 12])
def test_the_guard_clips_a_wild_candidate_and_lets_trends_pass(method, candidates):
    predictions = P[:, :candidates]
    blend = jaxagg.combine(predictions[FIT], Y[FIT], method)
    wild = predictions[:5].copy()
    wild[:, blend.weights_at(predictions).mean(axis=0).argmax()] = 1e6
    assert np.abs(blend.predict(wild) - Y[:5]).max() < 5
    assert np.abs(blend.predict(wild, guard=False)).min() > 1e4
    for trend in (predictions + 1e4, (predictions + 10) * 50):
        np.testing.assert_allclose(blend.predict(trend), blend.predict(trend, guard=False))
    assert jaxagg.combine(predictions, Y, methods.Auto(guard=False)).guard is None


@both
def test_natural_ranges_are_kept_unless_the_candidates_leave_them(method):
    predictions, y = np.clip(0.5 + P / 4, 0, 1), np.clip(0.5 + Y, 0, 1)
    blend = jaxagg.combine(predictions, y, method)
    assert blend.predict(predictions, guard=False).max() > 1 or method == "local"
    assert 0 <= blend.predict(predictions).min() <= blend.predict(predictions).max() <= 1
    assert jaxagg.combine(predictions * 9, y * 9, method).predict(predictions * 9).min() >= 0
    assert blend.predict(predictions + 5).min() > 2


@pytest.mark.parametrize("method", ["auto", "local", "arm"])
def test_time_decides_whatever_the_order_of_rows(method):
    frame = pd.DataFrame(P[FIT]).assign(y=Y[FIT], day=pd.date_range("2020", periods=500).repeat(3))
    shuffled = frame.sample(frac=1, random_state=0).astype({"day": str})
    a, b = (jaxagg.combine(x, "y", method, time="day").predict(frame) for x in (frame, shuffled))
    np.testing.assert_allclose(a, b, atol=1e-7)


def test_groups_stop_repeated_rows_from_passing_for_evidence():
    predictions, y = (x[:60].repeat(30, axis=0) for x in library(60, 40, noise=1.5))
    naive = jaxagg.combine(predictions, y)
    grouped = jaxagg.combine(predictions, y, groups=[f"g{i // 30}" for i in range(1800)])
    assert naive.details["correction"] > 0.9
    assert grouped.details["correction"] < 0.3


@pytest.mark.parametrize("method", ["best", "convex", "greedy"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_whole_sample_weights_are_repeats(method, loss):
    counts = np.random.default_rng(0).integers(0, 4, 300)
    weighted = jaxagg.combine(P[:300], Y[:300], method, loss=loss, sample_weight=counts)
    repeated = jaxagg.combine(P[:300].repeat(counts, 0), Y[:300].repeat(counts), method, loss=loss)
    np.testing.assert_allclose(weighted.weights, repeated.weights, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "local", "arm", "l1_mixture"])
def test_rows_of_weight_zero_are_left_out(method):
    weight = np.arange(200) % 4 > 0
    weighted = jaxagg.combine(
        P[:200, :2], np.where(weight, Y[:200], np.nan), method, sample_weight=7 * weight
    )
    plain = jaxagg.combine(P[:200][weight, :2], Y[:200][weight], method)
    np.testing.assert_allclose(weighted.predict(P[:, :2]), plain.predict(P[:, :2]), atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "arm", "loss": "absolute"}, "'arm' cannot honour loss. These can: auto"),
        ({"method": "mean", "max_models": 2}, "cannot honour max_models"),
        ({"method": "local", "series": Y > 0}, "cannot honour series"),
        ({"max_models": 2, "missing": "skip"}, "excludes max_models"),
        ({"loss": lambda p, y: ((p - y) ** 2).mean()}, "one value per prediction"),
        ({"loss": lambda p, y: np.abs(p - y)}, "jax.numpy"),
        ({"loss": "l3"}, "Unknown loss"),
        ({"sample_weight": Y}, "sample_weight is negative"),
        ({"groups": [None, *"ab" * 2999, "c"]}, "groups is blank at row 0"),
        ({"time": ["1/2/2020"] * 6000}, "order is ambiguous"),
        ({"time": np.arange(6000) // 2, "groups": np.arange(6000) % 2}, "cannot be split"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxagg.combine(P, Y, **options)
