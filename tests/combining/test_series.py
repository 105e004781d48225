import numpy as np
import pytest

import jaxagg
from jaxagg.losses import Pinball
from tests.reference import forecasts, mse

P, Y = forecasts()
NEW, NEW_Y = forecasts(30_000, seed=1)
BAND = Pinball([0.1, 0.9])


def coverage(band, y):
    return np.mean((band[:, 0] <= y) & (y <= band[:, 1]))


def panel(predictions, y, count, offset_sd, log_scale_sd, seed=0):
    """Series with their own offsets and units."""
    rng = np.random.default_rng(seed)
    series = np.arange(len(y)) % count
    offset = offset_sd * rng.normal(size=count)[series]
    scale = np.exp(log_scale_sd * rng.normal(size=count))[series]
    return predictions * scale[:, None], (y + offset) * scale, series


@pytest.mark.parametrize(("offset_sd", "log_scale_sd"), [(0, 0), (2, 0), (0, 3), (1, 1)])
@pytest.mark.parametrize("count", [1, 2, 20, 500, 1000])
def test_bands_hold_their_level(count, offset_sd, log_scale_sd):
    predictions, y, series = panel(P, Y, count, offset_sd, log_scale_sd)
    new, new_y, new_series = panel(NEW, NEW_Y, count, offset_sd, log_scale_sd)
    band = jaxagg.combine(predictions, y, loss=BAND, series=series).predict(new, series=new_series)
    assert coverage(band, new_y) == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("count", "offset_sd"), [(2, 0), (20, 0), (300, 1)])
def test_a_new_series_gets_a_band(count, offset_sd):
    predictions, y, series = panel(P, Y, count, offset_sd, 0)
    new, new_y, _ = panel(NEW, NEW_Y, 3000, offset_sd, 0, seed=1)
    blend = jaxagg.combine(predictions, y, loss=BAND, series=series)
    assert coverage(blend.predict(new, series=["new"] * len(new)), new_y) == pytest.approx(
        0.8, abs=0.04
    )


@pytest.mark.parametrize("scale", [0.03, 1, 30])
def test_a_new_series_gets_the_scale_of_its_own_predictions(scale):
    predictions, y, series = panel(P, Y, 50, 0, 2)
    blend = jaxagg.combine(predictions, y, loss=BAND, series=series)
    band = blend.predict(scale * NEW, series=["new"] * len(NEW))
    assert coverage(band, scale * NEW_Y) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
@pytest.mark.parametrize("method", ["auto", "mean"])
@pytest.mark.parametrize("count", [1, 2, 500])
def test_a_common_bias_is_removed(count, method, loss):
    blend = jaxagg.combine(P + 3, Y, method, loss=loss, series=np.arange(3000) % count)
    for label in (0, -1):
        assert mse(blend.predict(NEW + 3, series=np.full(len(NEW), label)), NEW_Y) < 1.07


def test_an_outlier_does_not_move_a_median():
    y = Y.copy()
    y[0] = 1e3
    blend = jaxagg.combine(P, y, loss="absolute", series=np.arange(3000) % 30)
    assert np.abs(blend.offsets.values).max() < 0.2


def test_series_that_are_exact_or_of_one_row_stay_finite():
    predictions, y = P.copy(), Y.copy()
    predictions[:100], y[:100] = 0, 0
    for series in (np.arange(3000) // 100, np.arange(3000)):
        band = jaxagg.combine(predictions, y, loss=BAND, series=series).predict(P, series=series)
        assert coverage(band[100:], Y[100:]) == pytest.approx(0.8, abs=0.06)


def test_a_series_whose_rows_are_all_left_out_is_a_new_one():
    series = np.arange(3000) % 20
    blend = jaxagg.combine(1000 * P, 1000 * Y, loss=BAND, series=series, sample_weight=series != 0)
    left_out, new = (blend.predict(1000 * P, series=np.full(3000, label)) for label in (0, -1))
    np.testing.assert_allclose(left_out, new)


def test_one_series_has_a_slope():
    blend = jaxagg.combine(0.8 * P, Y, loss=BAND, series=np.zeros(3000))
    band = blend.predict(0.8 * NEW, series=np.zeros(len(NEW)))
    assert coverage(band, NEW_Y) == pytest.approx(0.8, abs=0.03)
    assert np.diff(band).mean() < 2.7


def test_a_small_series_is_guarded_on_its_own_scale():
    series = np.arange(3000) % 20
    scale = 10.0 ** (series % 4)
    predictions = P * scale[:, None]
    blend = jaxagg.combine(predictions, Y * scale, series=series)
    assert blend.predict([[2e4, 20, 20]], series=[0]) < 60
    fitted, unguarded = (
        blend.predict(predictions, series=series, guard=on) for on in (True, False)
    )
    np.testing.assert_array_equal(fitted, unguarded)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [(["003", "100"], [3, 100]), (np.float32([0.1, 0.7]), [0.1, 0.7]), ([3, 100], ["03", "100"])],
)
def test_labels_survive_a_change_of_type(fitted, given):
    code = np.arange(len(Y)) % 2
    blend = jaxagg.combine(P, Y + 5 * code, "mean", series=np.asarray(fitted)[code])
    expected = blend.predict(P[:2], series=fitted)
    np.testing.assert_array_equal(blend.predict(P[:2], series=given), expected)
