"""`denoise` on gaps, correlated noise and uneven times, and its estimate of its own error."""

from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
import pywt
import xarray as xr
from scipy.linalg import circulant
from scipy.signal import lfilter

import jaxagg
from jaxagg.denoising import interpolation
from jaxagg.denoising.plan import METHODS
from tests.reference import mse

TIME = np.arange(1024)
ECG = pywt.data.ecg() / 15
SCATTERED = np.random.default_rng(1).random((6, 1024)) < 0.3
QUICK = {"method": "bayes", "wavelet": "haar", "levels": 1}  # To compile.

fill = partial(jaxagg.denoise, missing="skip")


def noise(memory=0.0, shape=(6, 1024), seed=0):
    """Autoregressive, with sd 1. Most tests share this shape, so that it compiles once."""
    innovations = np.random.default_rng(seed).normal(size=(*shape[:-1], 100 + shape[-1]))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], innovations)[..., 100:]


def without(x, gaps):
    return np.where(gaps, np.nan, x)


LEVEL_SDS = [
    level.std() for level in pywt.wavedec(noise(0.8, (2**16,)), "sym8", "periodization", 7)[:0:-1]
]
GAPPED = without(ECG + noise(), SCATTERED)


def test_scattered_gaps_in_an_ecg():
    result = fill(GAPPED, axes=1)
    assert mse(result.signal, ECG) < 0.3
    assert result.sigma.mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize(
    ("clean", "gaps", "limit"),
    [
        (5 * np.sin(2 * np.pi * TIME / 24.3), (TIME > 400) & (TIME < 480), 0.5),
        (20.0 * TIME, (TIME < 50) | (TIME > 950), 0.5),
        (0.0 * TIME, (TIME < 50) | (TIME % 300 > 200), 0.2),
        (30 * np.sin(TIME / 4), TIME % 2 == 1, 1),
    ],
    ids=["a cycle crosses a run", "a trend passes the ends", "a level", "every other sample"],
)
def test_what_gaps_are_filled_with(clean, gaps, limit):
    result = fill(without(clean + noise(), gaps), axes=1)
    assert mse(result.signal[:, gaps], clean[gaps]) < limit


def test_each_signal_of_a_batch_is_filled_alone():
    counts = np.random.default_rng(0).poisson(0.1, 1024)
    steps = 0.3 * (TIME // 200)
    whole = ECG + noise()[1]
    batch = [GAPPED[0], whole, *without([counts, steps], SCATTERED[0]), np.nan * TIME]
    batch = np.array([*batch, without(whole, TIME > 4)])
    with pytest.warns(UserWarning, match=r"signals at \[4\], \[5\] of the batch have all NaN"):
        result = fill(batch, axes=1)
    np.testing.assert_allclose(result.signal[0], fill(GAPPED, axes=1).signal[0], atol=1e-6)
    plain = jaxagg.denoise(ECG + noise(), axes=1)
    np.testing.assert_allclose(result.signal[1], plain.signal[1], atol=1e-6)
    assert result.sigma[2] == pytest.approx(0.1**0.5, rel=0.15)
    known = TIME[~SCATTERED[0]]
    np.testing.assert_allclose(result.signal[3], np.interp(TIME, known, steps[known]), atol=1e-9)
    assert np.isnan(result.signal).any(axis=1).tolist() == [False] * 4 + [True, False]
    assert np.isnan(result.sigma).tolist() == [False] * 4 + [True, True]


def test_gaps_do_not_depend_on_units():
    plain = fill(GAPPED, axes=1, **QUICK)
    scaled = fill(1e-6 * GAPPED + 1, axes=1, **QUICK)
    np.testing.assert_allclose(1e6 * (scaled.signal - 1), plain.signal, atol=1e-5)
    np.testing.assert_allclose(1e12 * scaled.risk, plain.risk, rtol=1e-4)


@pytest.mark.parametrize(
    "hold",
    [
        lambda x: np.ma.masked_array(np.nan_to_num(x).astype(int), np.isnan(x)),
        lambda x: pd.Series(x).astype("Int64"),
        lambda x: pl.Series(x).fill_nan(None).cast(pl.Int32),
    ],
    ids=["masked", "pandas", "polars"],
)
def test_nulls_are_gaps(hold):
    x = GAPPED[0].round()
    np.testing.assert_array_equal(fill(hold(x), **QUICK).signal, fill(x, **QUICK).signal)


def test_holes_in_a_colour_image():
    grey = pywt.data.camera()[100:164, 200:264] / 15
    clean = np.stack([grey, 0.9 * grey, 0.8 * grey + 2], axis=-1)
    x = clean + noise(shape=clean.shape)
    gaps = np.random.default_rng(1).random(x.shape) < 0.2
    gaps[7] = gaps[:, 9] = gaps[40:46, 40:46] = True
    denoise = partial(fill, method="bayes", wavelet="haar", levels=2, channel_axis=-1)
    result = denoise(without(x, gaps))
    error = mse(result.signal, clean)
    assert error < 1.6 * mse(denoise(x).signal, clean)
    assert result.sigma == pytest.approx(1, abs=0.1)
    assert result.risk == pytest.approx(error, rel=0.25)


def test_kriging_is_the_conditional_mean():
    spectrum = 1 / abs(1 - 0.6 * np.exp(-2j * np.pi * np.fft.rfftfreq(40))) ** 2
    covariance = circulant(np.fft.irfft(spectrum))
    seen = ~SCATTERED[0, :40]
    x = noise(shape=(40,)) * seen
    expected = covariance[:, seen] @ np.linalg.solve(covariance[np.ix_(seen, seen)], x[seen])
    found = interpolation.kriged(x[None], seen[None], spectrum[None])
    np.testing.assert_allclose(found[0], expected, atol=1e-8)


@pytest.mark.parametrize("gaps", [False, SCATTERED], ids=["whole", "gaps"])
@pytest.mark.parametrize("sigma", ["levelwise", LEVEL_SDS], ids=["estimated", "given"])
def test_autoregressive_noise_on_an_ecg(sigma, gaps):
    result = fill(without(ECG + noise(0.8), gaps), sigma=sigma, axes=1)
    assert mse(result.signal, ECG) < 0.5
    np.testing.assert_allclose(result.sigma.mean(axis=0), LEVEL_SDS, rtol=0.3)


def test_each_level_is_thresholded_by_its_own_sigma():
    x = ECG + noise()[0]
    sigma = [0.2, 1.5, 0.7]
    approximation, *details = pywt.wavedec(x, "db2", "periodization", 3)
    thresholds = np.sqrt(2 * np.log(1024)) * np.flip(sigma)
    shrunk = map(pywt.threshold, details, thresholds)
    expected = pywt.waverec([approximation, *shrunk], "db2", "periodization")
    result = jaxagg.denoise(x, "universal", sigma=sigma, wavelet="db2")
    np.testing.assert_allclose(result.signal[30:-30], expected[30:-30], atol=1e-9)
    assert result.sigma.tolist() == sigma


def test_the_sigmas_of_a_result_can_be_given_back():
    x = ECG + noise(0.8)
    first = jaxagg.denoise(x, sigma="levelwise", axes=1)
    np.testing.assert_array_equal(jaxagg.denoise(x, sigma=first.sigma, axes=1).signal, first.signal)


def test_a_column_of_sigmas_is_not_one_level():
    x = ECG + noise()
    column = jaxagg.denoise(x, sigma=np.ones((6, 1)), axes=1)
    np.testing.assert_array_equal(column.signal, jaxagg.denoise(x, sigma=1, axes=1).signal)


def calendar(freq, periods=1024):
    """Dates that cross changes of the clocks, and that do not know their frequency."""
    return pd.DatetimeIndex(list(pd.date_range("1990", periods=periods, freq=freq, tz="CET")))


@pytest.mark.parametrize(
    "index",
    [
        *(calendar(freq) for freq in ("ME", "B", "D", "6h")),
        calendar("MS") + pd.Timedelta(days=14),
        calendar("B")[::-1].date,
        pd.period_range("1990", periods=1024, freq="Q"),
        pd.to_timedelta(TIME + noise()[0] / 30, "s"),
        TIME / 10,
        TIME**2,
    ],
    ids=["month", "B", "day", "hours", "15th", "dates", "period", "jitter", "float", "labels"],
)
def test_a_regular_index_changes_nothing(index):
    x = ECG + noise()[0]
    found = jaxagg.denoise(pd.Series(x, index), **QUICK).signal
    np.testing.assert_array_equal(found, jaxagg.denoise(x, **QUICK).signal)


@pytest.mark.parametrize(
    "index", [calendar("h"), calendar("B"), calendar("MS"), pd.Index(TIME / 10)], ids=list("hBMf")
)
def test_absent_rows_are_gaps(index):
    whole = pd.Series(GAPPED[1], index, name="mV")
    whole.iloc[[0, -1]] = 0
    rows = whole.dropna()
    expected = fill(whole, **QUICK).signal[rows.index]
    with pytest.warns(UserWarning, match="irregular"):
        pd.testing.assert_series_equal(jaxagg.denoise(rows, **QUICK).signal, expected)
    np.testing.assert_array_equal(fill(xr.DataArray(rows), **QUICK).signal, expected)
    np.testing.assert_array_equal(fill(rows.to_frame().T, **QUICK).signal.iloc[0], expected)


def test_random_times_are_not_taken_as_even():
    times = np.random.default_rng(0).exponential(size=(330,)).cumsum()
    clean = 30 * np.sin(times / 10)
    x = pd.Series(clean + noise(shape=(330,)), pd.to_datetime(times, unit="s"))
    denoise = partial(fill, method="bayes", wavelet="db2", levels=4)
    result = denoise(x)
    error = mse(result.signal, clean)
    assert error < 0.7 * mse(denoise(x.to_numpy()).signal, clean)
    assert result.risk == pytest.approx(error, rel=0.5)


def mean_risk_over_error(batches, **options):
    results = [fill(x, axes=1, **options) for x in batches]
    risks = [result.risk for result in results]
    return np.mean(risks) / np.mean([mse(result.signal, ECG) for result in results])


@pytest.mark.parametrize(
    ("memory", "sigma"), [(0, None), (0, 1), (0.8, LEVEL_SDS)], ids=["estimated", "given", "levels"]
)
def test_the_risk_is_the_mean_squared_error(memory, sigma):
    batches = ECG + noise(memory, (5, 6, 1024))
    assert mean_risk_over_error(batches, sigma=sigma) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("method", METHODS[1:])
def test_the_risk_of_every_rule(method):
    batches = ECG + noise(shape=(4, 6, 1024))
    options = {**QUICK, "method": method}
    assert mean_risk_over_error(batches, **options) == pytest.approx(1, abs=0.1)


def test_the_risk_counts_the_gaps():
    gaps = (TIME + 37 * np.arange(6)[:, None]) % 40 < 8
    batch = without(ECG + noise(), gaps)
    assert mean_risk_over_error([batch], **QUICK) == pytest.approx(1, abs=0.25)


def test_the_risk_is_of_the_input_as_it_was():
    x = ECG + noise()
    expected = jaxagg.denoise(x, axes=1, **QUICK).risk
    result = jaxagg.denoise(x, axes=1, **QUICK)
    x[:] = result.signal[:] = 0
    np.testing.assert_array_equal(result.risk, expected)
    assert jaxagg.denoise(TIME // 200, **QUICK).risk == 0


def test_gaps_and_risk_under_jit_and_vmap(x64):
    denoise = partial(fill, **QUICK)
    expected = denoise(GAPPED, axes=1)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        found = jax.jit(jax.vmap(denoise))(GAPPED)
    np.testing.assert_allclose(found.signal, expected.signal, atol=1e-6)
    np.testing.assert_allclose(found.risk, expected.risk, rtol=1e-4)


def test_a_traced_risk_with_sigmas_for_each_level(x64):
    def risk(x, sigma):
        return jaxagg.denoise(x, "bayes", sigma=sigma, wavelet="haar", axes=-1).risk

    x = ECG + noise(0.8)
    sigma = np.outer(np.linspace(0.9, 1.1, 6), LEVEL_SDS[:2])
    np.testing.assert_allclose(jax.jit(jax.vmap(risk))(x, sigma), risk(x, sigma), rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (GAPPED[0], {"missing": "raise"}, r'nan at position \[2\]. Pass missing="skip"'),
        (GAPPED[0], {"missing": "drop"}, '"raise" or "skip"'),
        (np.where(TIME == 9, np.inf, GAPPED[0]), {}, r"inf at position \[9\]"),
        (np.nan * TIME, QUICK, "all NaN"),
        (ECG, {"sigma": np.ones(1024)}, r"shape \(7,\) for each of 7 levels"),
        (ECG, {"sigma": [1, 2], "levels": 3}, "each of 3 levels"),
        (GAPPED, {"sigma": np.ones(5), "axes": 1}, r"shape \(6,\) for each signal"),
        (pd.Series(ECG, pd.to_datetime(TIME // 2)), {}, "repeated"),
        (pd.Series(ECG, pd.to_datetime(TIME * 7 % 1024)), {}, "out of order"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises(ValueError, match=message):
        fill(x, **options)


@pytest.mark.parametrize("dtype", ["timestamp[ns][pyarrow]", str])
def test_dates_count_however_they_are_stored(dtype):
    days = pd.date_range("2020", periods=1024)[~SCATTERED[0]]
    recording = pd.Series(ECG[~SCATTERED[0]], days)
    stored = recording.set_axis(days.astype(dtype))
    np.testing.assert_array_equal(fill(stored, **QUICK).signal, fill(recording, **QUICK).signal)
