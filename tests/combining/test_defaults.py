"""Inputs on which a default must give the right answer, or say that it cannot."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import jaxagg
from jaxagg.combining import streaming
from jaxagg.losses import Pinball
from tests.reference import forecasts, mse

P, Y = forecasts()
NEW, NEW_Y = forecasts(20_000, seed=1)
FRAME = pd.DataFrame(P, columns=[*"abc"])
BAND = Pinball([0.1, 0.9])


def coverage(band, y):
    return np.mean((band[:, 0] <= y) & (y <= band[:, 1]))


def bias(blend, shift):
    return abs(np.mean(blend.predict(NEW + shift) - NEW_Y))


@pytest.mark.parametrize(("factor", "shift"), [(0.8, 0), (1.5, -4), (0.05, 0)])
def test_a_band_is_as_narrow_on_miscalibrated_candidates(factor, shift):
    plain = jaxagg.combine(P, Y, loss=BAND).predict(NEW)
    band = jaxagg.combine(factor * P + shift, Y, loss=BAND).predict(factor * NEW + shift)
    assert coverage(band, NEW_Y) == pytest.approx(0.8, abs=0.025)
    assert np.diff(band).mean() == pytest.approx(np.diff(plain).mean(), rel=0.04)


LOSSES = {
    "log1p": lambda p, y: (jnp.log1p(p) - jnp.log1p(y)) ** 2,
    "poisson": lambda p, y: p - y - y * jnp.log(p / y),
    "relative": lambda p, y: jnp.abs(p - y) / y,
    "bounded": lambda p, y: 1 - jnp.exp(-((p - y) ** 2)),
}


@pytest.mark.parametrize("method", ["convex", "auto"])
@pytest.mark.parametrize("name", LOSSES)
def test_other_losses_beat_the_best_column(name, method):
    predictions, y = (np.exp((x - 20) / 3) for x in (P, Y))
    blend = jaxagg.combine(predictions, y, method, loss=LOSSES[name])
    assert LOSSES[name](blend.predict(predictions), y).mean() < 0.99 * blend.losses.min()


def test_a_column_that_leaves_the_domain_once_is_named_and_still_used():
    predictions = np.c_[P[:, 0], P[:, 1] + 3 * (P[:, 2] - P[:, 0]) + 1]
    predictions[7, 0] = -2
    with pytest.warns(UserWarning, match="'0': the loss is NaN"):
        blend = jaxagg.combine(predictions, Y, "convex", loss=LOSSES["log1p"])
    assert blend.weights[0] > 0.3
    assert blend.predict(predictions).min() > -1


@pytest.mark.parametrize("loss", [lambda p, y: p - y, lambda p, y: -((p - y) ** 2)])
@pytest.mark.parametrize("options", [{}, {"method": "mean", "series": np.arange(3000) % 5}])
def test_a_loss_without_a_lower_bound_is_refused(loss, options):
    with pytest.raises(ValueError, match="lower bound"):
        jaxagg.combine(P, Y, loss=loss, **options)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("role", ["groups", "time"])
@pytest.mark.parametrize("parts", [2, 3, 4, 5, 11])
def test_a_bias_goes_however_few_the_groups_or_dates(parts, role, seed):
    labels = np.arange(3000) * parts // 3000
    assert bias(jaxagg.combine(P + 3, Y, seed=seed, **{role: labels}), 3) < 0.1


@pytest.mark.parametrize("method", ["auto", "local"])
def test_caution_has_no_cliff_in_the_rows(method):
    for rows in (8, 15, 30, 39, 40, 63, 64):
        assert bias(jaxagg.combine(P[:rows] + 3, Y[:rows], method), 3) < 3.5 / rows**0.5


@pytest.mark.parametrize("gap", [1e-2, 1e-3, 1e-6])
@pytest.mark.parametrize("seed", range(3))
def test_near_twins_share_their_weight(gap, seed):
    twins = 1.3 * P[:, :1] + gap * np.random.default_rng(seed).normal(size=(3000, 2))
    weights = jaxagg.combine(twins, Y).weights
    np.testing.assert_allclose(weights, 0.5 / 1.3, atol=0.05 if gap < 1e-2 else 0.45)


KEYS = {
    "Unnamed: 0": np.arange(3000),
    "shuffled": np.random.default_rng(0).permutation(3000),
    "a fold": np.random.default_rng(0).integers(0, 5, 3000),
    "steps ahead": np.arange(3000) % 6 + 1.0,
    "h": np.full(3000, 28),
    "lag": np.array([6, 12, 24, 48])[np.arange(3000) % 4],
    "store": np.random.default_rng(0).choice([1003, 1017, 2950], 3000),
    "horizon": np.digitize(Y + 9 * (P[:, 0] - P[:, 1]), [12, 16, 20]),
}


@pytest.mark.parametrize("method", ["auto", "mean"])
@pytest.mark.parametrize("name", KEYS)
def test_a_key_gets_no_weight(name, method):
    frame = FRAME.assign(**{name: KEYS[name]})
    with pytest.warns(UserWarning, match=f"'{name}'.*counter, id, fold or horizon"):
        blend = jaxagg.combine(frame, Y, method)
    with pytest.warns(UserWarning, match=f"'{name}'.*counter"):
        streamed = jaxagg.combine_batches([(frame[:900], Y[:900]), (frame[900:], Y[900:])], method)
    expected = jaxagg.combine(P, Y, method).weights
    np.testing.assert_allclose([blend.weights, streamed.weights], [[*expected, 0]] * 2, atol=1e-6)


def test_a_counter_is_a_key_even_if_y_trends_and_does_not_fill_empty_rows():
    trend = np.arange(3000) / 20
    values = np.c_[P + trend[:, None], np.arange(3000)]
    values[:50, :3] = np.nan
    with pytest.warns(UserWarning, match="'3'.*counter"):
        assert jaxagg.combine(values, Y + trend).weights[3] == 0


@pytest.mark.parametrize("rows", [12, 60, 3000])
def test_real_forecasts_in_whole_numbers_are_kept(rows):
    rng = np.random.default_rng(0)
    counts, stars = rng.poisson(2, rows + 1), rng.integers(1, 6, rows + 1)
    libraries = [
        (np.c_[P.round(), (0.5 * P[:, 0]).round(), P[:, 1].round() + 30][:rows], Y[:rows]),
        (
            np.c_[counts[:-1], np.full(rows, 2), np.zeros(rows), rng.normal(2, 0.1, rows)],
            counts[1:],
        ),
        (np.c_[stars[:-1], np.full(rows, 3.1)], stars[1:]),
        (
            np.c_[np.arange(rows), np.arange(rows) + rng.normal(size=rows)],
            np.arange(rows) + Y[:rows] - 20,
        ),
    ]
    for predictions, y in libraries:
        assert jaxagg.combine(predictions, y, "mean").weights.all()


@pytest.mark.filterwarnings("ignore:Column")
@pytest.mark.parametrize("junk", [np.arange(3000), 500 + 40 * P[:, 0], 300 * np.sin(Y * 99)])
def test_gaps_are_filled_only_by_candidates_that_deserve_it(junk):
    blend = jaxagg.combine(FRAME.assign(junk=junk), Y, missing="skip")
    row = {"a": [np.nan], "b": [1.0], "c": [1.0], "junk": [2000.0]}
    assert blend.skipped.tolist() == [1, 1, 1, 0]
    assert blend.predict(row) == pytest.approx(blend.predict(row | {"a": [1.0]}))
    assert blend.predict(row) == pytest.approx(1, abs=0.3)


def test_a_tall_memmap_with_gaps_and_a_wild_column_is_an_array(tmp_path, monkeypatch):
    values = np.c_[P, 1e6 * P[:, 0]]
    values[::3, 0] = values[:1000, 3] = np.nan
    np.save(tmp_path / "values.npy", values)
    monkeypatch.setattr(streaming, "TALL_ROWS", 1000)
    batches = [(values[k : k + 500], Y[k : k + 500]) for k in range(0, 3000, 500)]
    with pytest.warns(UserWarning, match="'3'.*too large"):
        expected, *others = (
            jaxagg.combine(values, Y, missing="skip"),
            jaxagg.combine(np.load(tmp_path / "values.npy", mmap_mode="r"), Y, missing="skip"),
            jaxagg.combine_batches(batches, missing="skip"),
        )
    for blend in others:
        np.testing.assert_allclose(blend.predict(values), expected.predict(values), atol=1e-6)


SKEWED = FRAME.assign(a=FRAME.a + 4 * (FRAME.b - FRAME.c))


@pytest.mark.parametrize("hold", [pd.DataFrame, pl.from_pandas, dict])
def test_a_frame_for_each_level_is_matched_by_name(hold):
    low, high = SKEWED - 1.3, SKEWED + 1.3
    expected = jaxagg.combine(np.stack([low, high]), Y, "convex", loss=BAND)
    given = [hold(low.assign(y=Y)), hold(high.assign(y=Y)[["c", "y", "a", "b"]])]
    blend = jaxagg.combine(given, "y", "convex", loss=BAND)
    reordered = [hold(low[["b", "c", "a"]]), hold(high[["c", "b", "a"]])]
    assert blend.names == ("a", "b", "c")
    np.testing.assert_allclose(blend.predict(reordered), expected.predict(np.stack([low, high])))


@pytest.mark.parametrize(
    ("second", "message"),
    [(FRAME[["a", "b"]], "Frame 1 of the list lacks the columns 'c'"), (FRAME[::-1], "indexes")],
)
def test_frames_of_a_list_must_agree(second, message):
    with pytest.raises(ValueError, match=message):
        jaxagg.combine([FRAME, second], Y, loss=BAND)


def test_rows_are_never_paired_against_their_indexes():
    y = pd.Series(Y)
    unnamed = xr.DataArray(P, {"row": range(3000)}, ("row", "model"))
    for predictions, targets in [([FRAME[::-1]] * 2, [y, y]), (unnamed, y[::-1])]:
        with pytest.raises(ValueError, match="another pandas index"):
            jaxagg.combine(predictions, targets, "convex")


def test_xarray_and_record_arrays_are_matched_by_name():
    array = xr.DataArray(SKEWED, dims=("row", "model"))
    expected = jaxagg.combine(SKEWED, Y).predict(SKEWED)
    for data in (array, SKEWED.to_records(index=False)):
        blend = jaxagg.combine(data, Y)
        np.testing.assert_allclose(blend.predict(array.sel(model=["c", "a", "b"])), expected)
        np.testing.assert_allclose(blend.predict(SKEWED[["b", "c", "a"]]), expected)
    with pytest.raises(ValueError, match="another pandas index"):
        jaxagg.combine(array, xr.DataArray(pd.Series(Y))[::-1])


def test_several_targets_are_not_silently_a_batch():
    with pytest.warns(UserWarning, match=r"1,000 separate problems of 3 rows.*in a dict or a list"):
        jaxagg.combine(P.reshape(1000, 3, 3), Y.reshape(1000, 3), "mean")


def test_a_misspelt_column_is_not_silently_absent():
    frame = FRAME.assign(y=Y)
    blend = jaxagg.combine(frame, "y", missing="skip")
    assert mse(blend.predict(frame.drop(columns="a")), Y) < 1.2
    with pytest.warns(UserWarning, match="absent: 'a'.*unknown: 'A'"):
        blend.predict(frame.rename(columns={"a": "A"}))


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (20, {"time": np.arange(20)}),
        (12, {"time": np.arange(12)}),
        (300, {"series": ["only"] * 300}),
        (300, {"groups": np.arange(300) // 30, "time": np.arange(300)}),
        (300, {"time": np.arange(300) // 100}),
    ],
)
def test_compare_takes_as_many_folds_as_there_can_be(rows, options):
    result = jaxagg.compare(
        P[:rows] + 3, Y[:rows], ["auto", "arm"][: 2 - ("series" in options)], **options
    )
    assert result.losses["auto"] < 4


@pytest.mark.parametrize("options", [{"groups": [1] * 300}, {"time": np.arange(300) // 150}])
def test_compare_says_why_it_cannot_split(options):
    with pytest.raises(ValueError, match=r"300 rows, in [12] parts"):
        jaxagg.compare(P[:300], Y[:300], **options)
