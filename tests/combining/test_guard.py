import jax
import numpy as np
import pytest

import jaxagg
from jaxagg import methods
from tests.reference import forecasts, library

both = pytest.mark.parametrize("method", ["auto", "local"])
P, Y = forecasts()


def extrapolating(x, rng):
    """A linear model of 3x, and two that go flat beyond 10."""
    flat = 3 * x.clip(0, 10)[:, None] + rng.normal(0, 0.8, (len(x), 2))
    return np.c_[3 * x + rng.normal(0, 0.2, len(x)), flat]


@both
def test_most_of_the_weight_is_never_overruled(method):
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 3000)
    blend = jaxagg.combine(extrapolating(x, rng), 3 * x + rng.normal(size=3000), method)
    x = np.array([10.8, 15, 30, 100])
    new = np.c_[3 * x, np.full((4, 2), 30)]
    assert (np.diff(blend.predict(new)) > 0).all()
    assert blend.predict(new)[2] == pytest.approx(83, abs=7)
    np.testing.assert_allclose(blend.predict(new), blend.predict(new, guard=False))


def test_a_column_without_weight_is_never_consulted():
    blend = jaxagg.combine(P, Y, max_models=1)
    row = np.where(blend.weights != 0, 200.0, 20.0)
    assert blend.predict([row]) == pytest.approx(row @ blend.weights + blend.intercept)


@both
@pytest.mark.parametrize("streamed", [False, True])
def test_no_fitted_row_is_clipped(method, streamed):
    predictions, y = forecasts(100_000)
    predictions[::7000, 0] += 500
    y[::7000] += 500
    predictions[:, 1:] += 0.1 * (y[:, None] - predictions[:, 1:]) * (y[:, None] < 99)
    predictions[5, 2] = -1500
    if streamed:
        blend = jaxagg.combine_batches(
            zip(np.split(predictions, 4), np.split(y, 4), strict=True), method
        )
    else:
        blend = jaxagg.combine(predictions, y, method)
    np.testing.assert_array_equal(
        blend.predict(predictions), blend.predict(predictions, guard=False)
    )


@both
@pytest.mark.parametrize("column", range(3))
@pytest.mark.parametrize("wild", [1e6, -1e30])
def test_one_wild_prediction_is_stopped(method, column, wild):
    blend = jaxagg.combine(P, Y, method)
    new = P[:5].copy()
    new[:, column] = wild
    assert np.abs(blend.predict(new) - Y[:5]).max() < np.ptp(Y)
    assert np.abs(blend.predict(new, guard=False)).min() > 1e4


def test_no_rows_may_be_traced():
    assert jax.eval_shape(jaxagg.combine(P, Y).predict, P[:0]).shape == (0,)


def test_it_is_continuous():
    blend = jaxagg.combine(P, Y)
    path = np.linspace(-400, 400, 8001)[:, None]
    for direction in ([1, 0, 0], [1, 1, 0], [1, -1, 0.3]):
        assert np.abs(np.diff(blend.predict(20 + path * direction))).max() < 0.31


@both
def test_trends_pass_and_the_guard_can_be_left_off(method):
    predictions, y = library(1500, 12)
    blend = jaxagg.combine(predictions, y, method)
    for trend in (predictions + 1e4, (predictions + 10) * 50):
        np.testing.assert_allclose(blend.predict(trend), blend.predict(trend, guard=False))
    assert jaxagg.combine(predictions, y, methods.REGISTRY[method](guard=False)).guard is None


@both
def test_natural_ranges_are_kept_unless_the_candidates_leave_them(method):
    predictions, y = library(6000, 12)
    predictions = np.clip(0.5 + predictions / 6, 0, 1)
    y = np.clip(0.5 + y / 2, 0, 1)
    blend = jaxagg.combine(predictions, y, method)
    assert blend.predict(predictions, guard=False).max() > 1
    assert 0 <= blend.predict(predictions).min() <= blend.predict(predictions).max() <= 1
    assert jaxagg.combine(predictions * 9, y * 9, method).predict(predictions * 9).min() >= 0
    assert blend.predict(predictions + 5).min() > 2


def test_a_wild_answer_does_not_take_over_by_filling_a_gap():
    predictions, y = forecasts()
    blend = jaxagg.combine(np.c_[predictions, predictions[::-1, 0] / 20 + y], y, missing="skip")
    assert abs(blend.predict([[np.nan, 20, 1e6, 21]])[0] - 20) < 2 * np.ptp(y)


@both
def test_a_wide_librarys_guard_knows_the_peaks_of_the_columns_that_it_uses(method):
    predictions, y = library(3000, 140)
    predictions[:, 77] = y + 0.01 * predictions[:, 0]
    predictions[5] = y[5]
    predictions[5, 77] = y[5] + 2.5 * np.ptp(y)
    blend = jaxagg.combine(predictions, y, method)
    assert "77" in blend.used
    np.testing.assert_allclose(blend.predict(predictions), blend.predict(predictions, guard=False))
