import numpy as np
import pandas as pd
import pytest
import pywt
import xarray as xr

import jaxagg
from jaxagg.denoising.plan import METHODS
from tests.reference import mse

every_method = pytest.mark.parametrize("method", METHODS)


def noisy(clean, sigma=1.0, seed=0):
    return clean + sigma * np.random.default_rng(seed).normal(size=np.shape(clean))


def classic(name):
    signal = pywt.data.demo_signal(name, 2048)
    return 7 * signal / signal.std()


CLEAN = 10 * np.sin(np.arange(151) / 12) + 8 * (np.arange(151) > 70)
X = noisy(CLEAN)


@pytest.mark.parametrize(
    ("name", "limit"), [("Blocks", 0.04), ("Bumps", 0.11), ("HeaviSine", 0.035), ("Doppler", 0.06)]
)
def test_auto_on_the_classic_signals(name, limit):
    result = jaxagg.denoise(noisy(np.tile(classic(name), (12, 1))), axes=-1)
    assert mse(result.signal, classic(name)) < limit
    np.testing.assert_allclose(result.sigma, 1, atol=0.13)


def test_universal_is_soft_thresholding_away_from_the_ends():
    x = noisy(classic("Bumps"))
    approximation, *details = pywt.wavedec(x, "db2", "periodization", 3)
    shrunk = [pywt.threshold(d, 1.5 * np.sqrt(2 * np.log(2048))) for d in details]
    expected = pywt.waverec([approximation, *shrunk], "db2", "periodization")
    found = jaxagg.denoise(x, "universal", sigma=1.5, wavelet="db2", levels=3).signal
    np.testing.assert_allclose(found[30:-30], expected[30:-30], atol=1e-9)


@every_method
def test_length_scale_and_type(method):
    result = jaxagg.denoise(X, method).signal
    assert result.shape == (151,)
    assert mse(result, CLEAN) < (0.5 if method == "auto" else 1.1)
    np.testing.assert_allclose(
        jaxagg.denoise(1000 * X + 1e9, method).signal - 1e9, 1000 * result, atol=0.01
    )
    whole = np.round(4 * X + 100)
    found = jaxagg.denoise(whole.astype(np.uint8), method).signal
    np.testing.assert_allclose(found, jaxagg.denoise(whole.tolist(), method).signal)


@every_method
def test_what_has_no_noise_is_left_alone(method):
    steps = np.repeat([0.1, 7, -2.5], [50, 50, 51])
    for x, sigma in [(np.full(151, 0.3), None), (np.full(151, 0.3), 1), (X, 0), (steps, None)]:
        np.testing.assert_array_equal(jaxagg.denoise(x, method, sigma=sigma).signal, x)


@every_method
@pytest.mark.parametrize("rise", [30, 3000])
def test_a_trend_has_no_artefact_at_its_ends(rise, method):
    trend = np.linspace(0, rise, 151)
    errors = jaxagg.denoise(noisy(np.tile(trend, (12, 1))), method, axes=1).signal - trend
    assert (errors[:, [0, 1, -2, -1]] ** 2).mean() < 1
    assert (errors**2).mean() < 0.6


def test_a_seasonal_series_keeps_its_cycle():
    nino = pywt.data.nino()[1]
    result = jaxagg.denoise(noisy(np.tile(nino, (12, 1)), 0.2), axes=-1)
    assert mse(result.signal, nino) < 1.2 * 0.2**2


@pytest.mark.parametrize("fill", [0, 123.456])
def test_flat_stretches_do_not_hide_the_noise(fill):
    clean = classic("HeaviSine")[:1200]
    result = jaxagg.denoise(np.r_[noisy(clean), np.full(848, fill)])
    assert result.sigma == pytest.approx(1, abs=0.12)
    assert mse(result.signal[:1200], clean) < 0.1


def test_correlated_noise_by_level():
    clean, white = classic("Blocks"), noisy(np.zeros(2050))
    x = clean + np.convolve(white, [0.5, 0.8, 0.5], "valid")
    result = jaxagg.denoise(x, sigma="levelwise")
    assert result.sigma[2] > 2 * result.sigma[0]
    assert mse(result.signal, clean) < 0.5 * mse(x, clean)


def test_a_batch_is_its_signals_with_their_own_sigmas():
    sigma = np.linspace(0.5, 2, 301)
    batch = np.float32(classic("Doppler")[:, None] + noisy(np.zeros((2048, 301))) * sigma)
    options = {"method": "sure", "wavelet": "db2", "levels": 3}
    result = jaxagg.denoise(batch, axes=0, sigma=sigma, **options)
    assert result.signal.dtype == np.float32
    for i in (0, 150, 300):
        alone = jaxagg.denoise(batch[:, i], sigma=sigma[i], **options).signal
        np.testing.assert_allclose(result.signal[:, i], alone, atol=1e-3)


def test_images_colours_and_volumes():
    grey = pywt.data.camera()[100:190, 200:275].astype(float)
    assert mse(jaxagg.denoise(noisy(grey, 20), axes=(0, 1)).signal, grey) < 100
    colour = np.stack([grey, 0.9 * grey, 0.8 * grey + 30])
    together = jaxagg.denoise(noisy(colour, 20), channel_axis=0)
    apart = jaxagg.denoise(noisy(colour, 20), axes=(1, 2))
    assert mse(together.signal, colour) < 0.7 * mse(apart.signal, colour)
    assert together.sigma == pytest.approx(20, rel=0.1)
    ball = 5.0 * (((np.indices((20, 21, 22)) - 10) ** 2).sum(axis=0) < 50)
    assert mse(jaxagg.denoise(noisy(ball), axes=(0, 1, 2)).signal, ball) < 0.2


def test_pandas_keeps_its_labels():
    series = pd.Series(X, pd.date_range("2020", periods=151), name="load")
    expected = pd.Series(jaxagg.denoise(X).signal, series.index, name="load")
    pd.testing.assert_series_equal(jaxagg.denoise(series).signal, expected)
    pd.testing.assert_frame_equal(jaxagg.denoise(series.to_frame()).signal, expected.to_frame())


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.ones((20, 30)), {}, r"batch.*axes=-1.*image.*axes=\(0, 1\)"),
        (np.ones((20, 30, 3)), {"axes": (0, 1, 2)}, "channel_axis"),
        (np.where(np.arange(151) == 9, np.nan, X), {}, r"nan at position \[9\]"),
        (np.where(np.arange(151) == 9, np.inf, X), {"method": "bayes"}, r"inf at position \[9\]"),
        (X, {"sigma": -1}, "not negative"),
        (X, {"sigma": "level"}, "levelwise"),
        (X, {"levels": 12}, "from 1 to 7"),
        (X, {"method": "visu"}, "Use one of"),
        (X + 1j, {}, "real numbers"),
        ([], {}, "non-empty"),
        (np.broadcast_to(0.0, 2**26), {}, "in pieces"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxagg.denoise(x, **options)


def test_sigmas_and_axes_go_by_name():
    x = noisy(np.zeros((64, 2))) * [1, 100]
    expected = jaxagg.denoise(x, "bayes", axes=0, sigma=[1, 100]).signal
    frame = pd.DataFrame(x, columns=["a", "b"])
    for sigma in [pd.Series({"b": 100, "a": 1}), {"b": 100, "a": 1}, pd.Series([1, 100])]:
        for data, axes in [(frame, 0), (xr.DataArray(frame), "dim_0")]:
            found = jaxagg.denoise(data, "bayes", axes=axes, sigma=sigma)
            np.testing.assert_allclose(found.signal, expected, atol=1e-12)
    with pytest.raises(ValueError, match="no row labelled 'a'"):
        jaxagg.denoise(frame, axes=0, sigma={"b": 1, "c": 1})


def test_an_opaque_alpha_channel_changes_nothing():
    colours = noisy(np.tri(16)[..., None] * [9, 5, 2])
    expected = jaxagg.denoise(colours, "bayes", channel_axis=-1)
    found = jaxagg.denoise(np.dstack([colours, np.full((16, 16), 255)]), "bayes", channel_axis=-1)
    np.testing.assert_array_equal(found.signal[..., :3], expected.signal)
    assert (found.signal[..., 3] == 255).all()
    assert (found.sigma, found.risk) == (expected.sigma, expected.risk)
    colours[2, 3, 0] = np.nan
    with pytest.raises(ValueError, match=r"position \[2, 3, 1\]"):
        jaxagg.denoise(np.dstack([np.full((16, 16), 255), colours]), channel_axis=-1)


def test_a_large_signal_is_no_placeholder_for_a_small_one_beside_it():
    columns = np.float32(noisy(np.zeros((64, 2))) * [0.01, 0] + [0.05, 1e9])
    found = jaxagg.denoise(xr.DataArray(columns, dims=("t", "k")), "bayes", axes=("t",)).signal
    np.testing.assert_allclose(found, np.tile([0.05, 1e9], (64, 1)), rtol=0.5)


@pytest.mark.parametrize("value", [np.float32(1e7), -1e20, 9.97e36])
def test_a_placeholder_that_drowns_the_signal_is_refused(value):
    x = noisy(np.zeros(64)).astype(type(value))
    x[5] = value
    with pytest.raises(ValueError, match=r"position \[5\].*placeholder"):
        jaxagg.denoise(x)
    clean = np.where(x == value, x, 0)
    np.testing.assert_array_equal(jaxagg.denoise(clean, "bayes").signal, clean)
