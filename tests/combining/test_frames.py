"""Frames as people hold them: backtests, keys, quantile files, targets and records."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.stats import trim_mean

import jaxagg
from jaxagg import Blend, combine
from jaxagg.combining.call import Call
from jaxagg.combining.holding_out import Trial
from jaxagg.combining.roles import Roles
from jaxagg.losses import Pinball
from jaxagg.mixing.folds import Plan
from tests.reference import library

P, Y = library(240, 4)
NAMES = [*"abcd"]
FRAME = pd.DataFrame(P, columns=NAMES).assign(y=Y)


def backtest(shops=6, days=40, steps=4, seed=0):
    """Overlapping windows of random walks, in the layout of statsforecast's `cross_validation`."""
    rng = np.random.default_rng(seed)
    walks = 50 + rng.normal(size=(shops, days + steps + 1)).cumsum(axis=1)
    walks *= rng.lognormal(0, 1, (shops, 1))
    shop, day, step = np.indices((shops, days, steps)).reshape(3, -1) + np.array([[0], [1], [1]])
    dates = pd.date_range("2024-01-01", periods=walks.shape[1])
    keys = {"unique_id": [f"s{k}" for k in shop], "ds": dates[day + step], "cutoff": dates[day]}
    last = walks[shop, day]
    forecasts = {"Naive": last, "Naive-lo-80": last - 1, "Naive-hi-80": last + 1}
    return pd.DataFrame(keys | forecasts).assign(
        Lagged=walks[shop, day - 1], y=walks[shop, day + step]
    )


def test_candidates_picks_columns_in_any_frame():
    expected = combine(P[:, [2, 0]], Y, "convex").weights
    for frame in (FRAME.assign(note="text"), pl.from_pandas(FRAME), dict(FRAME)):
        blend = combine(frame, "y", "convex", candidates=["c", "a"])
        assert blend.names == ("c", "a")
        np.testing.assert_allclose(blend.weights, expected)


@pytest.mark.parametrize("hold", [lambda f: f, pl.from_pandas, lambda f: f.set_index("unique_id")])
def test_a_backtest_takes_one_call(hold):
    frame = backtest()
    blend = combine(hold(frame), "y")
    spelt_out = combine(
        frame[["Naive", "Lagged"]],
        frame.y,
        series=frame.unique_id,
        time=frame.ds,
        cutoff=frame.cutoff,
    )
    assert blend.names == ("Naive", "Lagged")
    named = combine(hold(frame), "y", time="ds", cutoff="cutoff")
    np.testing.assert_array_equal(named.offsets.values, blend.offsets.values)
    future = frame.drop(columns=["y", "cutoff"])
    expected = spelt_out.predict(frame, series=frame.unique_id)
    np.testing.assert_allclose(blend.predict(hold(future)), expected)


def test_a_backtest_of_one_window_or_with_groups_keeps_its_series():
    frame = backtest()
    for blend in (combine(backtest(days=1), "y"), combine(frame, "y", groups="unique_id")):
        assert blend.offsets.column == "unique_id"


def test_keys_match_whatever_their_unit_or_order():
    frame = backtest()
    frame["h"] = (frame.ds - frame.cutoff).astype("m8[ns]")
    blend = combine(frame, "y", "mean", loss=Pinball(0.9), series=["unique_id", "h"])
    expected = blend.predict(frame)
    np.testing.assert_allclose(blend.predict(frame.astype({"h": "m8[s]"})), expected)
    np.testing.assert_allclose(blend.predict(frame, series=["h", "unique_id"]), expected)
    assert blend.predict(frame.iloc[7]) == pytest.approx(expected[7])
    with pytest.raises(ValueError, match="the columns 'h'"):
        blend.predict(frame.drop(columns="h"))


def test_quantile_frames_must_come_again_and_agree_on_their_keys():
    frame = pl.from_pandas(FRAME.assign(day=np.arange(240)))
    blend = combine({0.1: frame, 0.9: frame}, "y", "greedy", loss="pinball", time="day")
    with pytest.raises(ValueError, match="frames disagree"):
        blend.predict({0.1: frame.drop("y"), 0.9: frame.reverse()})
    with pytest.raises(ValueError, match="for each quantile level"):
        blend.predict(frame)


def test_no_fold_trains_on_an_outcome_later_than_its_cutoff():
    frame = backtest()
    call = Call(frame, Roles("y"), "squared").of_numbers("auto")
    request = call.request("auto")
    with jaxagg._host.full_precision():
        trial = Trial.of(call.inputs(), request, "compare")
        summary = trial.source.summary(request.seed)
    pairs = trial.splits(5, request.seed)
    plan = Plan.of(summary.fold_weights, summary.folding, summary.precedence)
    fold = summary.sample.fold
    for k in np.flatnonzero(plan.is_tested):
        pairs.append((np.flatnonzero(plan.trains_on[k + 1][fold]), np.flatnonzero(fold == k)))
    assert len(pairs) > 8
    assert all(frame.ds[train].max() <= frame.cutoff[test].min() for train, test in pairs)


def test_several_keys_are_one_series_however_they_are_held():
    keyed = FRAME.assign(shop=np.arange(240) % 3, item=np.tile(["u", "v"], 120))
    keyed["y"] += 5 * keyed.shop * (keyed.item == "u")
    blend = combine(keyed, "y", "convex", series=["shop", "item"])
    expected = blend.predict(keyed)
    assert blend.offsets.labels[0] == ("0", "u")
    assert np.mean((expected - keyed.y) ** 2) < 1
    indexed = keyed.set_index(["shop", "item"])
    for data, series in [(indexed, ["shop", "item"]), (indexed, indexed.index)]:
        found = combine(data, "y", "convex", series=series).predict(data, series=series)
        np.testing.assert_allclose(found, expected)
    for series in (None, ("shop", "item"), (1, "v")):
        assert blend.predict(keyed.iloc[7], series=series) == pytest.approx(expected[7])
    with pytest.raises(ValueError, match="fitted with 2"):
        blend.predict(keyed, series="shop")


def test_groups_take_several_columns():
    keyed = FRAME.assign(g=np.arange(240) // 60, h=np.arange(240) % 2)
    joint = combine(FRAME, "y", groups=2 * keyed.g + keyed.h).weights
    np.testing.assert_allclose(combine(keyed, "y", groups=["g", "h"]).weights, joint)


@pytest.mark.parametrize("is_new", [False, True])
def test_a_band_holds_at_every_horizon(is_new):
    frame = backtest(shops=60, days=100, steps=6)
    frame["h"] = (frame.ds - frame.cutoff).dt.days
    earlier, later = frame[frame.ds <= "2024-02-20"], frame[frame.cutoff >= "2024-02-20"]
    blend = combine(earlier, "y", loss=Pinball([0.1, 0.9]), series=["unique_id", "h"])
    low, high = blend.predict(later.assign(unique_id="new") if is_new else later).T
    np.testing.assert_allclose(later.y.between(low, high).groupby(later.h).mean(), 0.8, atol=0.05)


def test_quantile_frames_go_by_level_and_by_name():
    frames = {0.9: FRAME[NAMES] + 0.6, 0.1: FRAME[NAMES[::-1]] - 0.6}
    blend = combine(frames, Y, "greedy", loss=Pinball([0.1, 0.9]))
    stacked = combine(np.stack([P - 0.6, P + 0.6]), Y, "greedy", loss=Pinball([0.1, 0.9]))
    np.testing.assert_allclose(blend.predict(frames), stacked.predict(np.stack([P - 0.6, P + 0.6])))
    np.testing.assert_allclose(blend[0.9].predict(frames[0.9]), (P + 0.6) @ stacked.weights[1])
    assert combine(frames, Y, "greedy", loss="pinball").levels.tolist() == [0.1, 0.9]
    with pytest.raises(ValueError, match='loss="pinball"'):
        combine(frames, Y)
    with pytest.raises(ValueError, match="one table for each level"):
        combine(frames, Y, loss=Pinball([0.1, 0.5]))


def test_several_targets(tmp_path):
    y = pd.DataFrame({"u": Y, "v": Y[::-1]})
    models = {
        name: pd.DataFrame({"v": P[::-1, 3 - j], "u": P[:, j]}) for j, name in enumerate(NAMES)
    }
    blend = combine(models, y, "convex")
    weights = combine(P, Y, "convex").weights
    np.testing.assert_allclose(blend.weights, [weights, weights[::-1]], atol=1e-9)
    np.testing.assert_allclose(blend["v"].weights, blend[1].weights)
    assert [line.split()[0] for line in repr(blend).splitlines()[2:]] == ["u", "v"]
    expected = np.transpose([P @ weights, P[::-1] @ weights])
    blend.save(tmp_path / "blend.json")
    np.testing.assert_allclose(jaxagg.load(tmp_path / "blend.json").predict(models), expected)
    arrays = [model[["u", "v"]].to_numpy() for model in models.values()]
    np.testing.assert_allclose(combine(arrays, y.to_numpy(), "convex").predict(arrays), expected)


def test_a_record_gives_a_number():
    blend = combine(FRAME, "y")
    expected = pytest.approx(blend.predict(FRAME)[3])
    row = FRAME.iloc[3]
    assert blend.predict(row) == expected
    assert blend.predict(row[::-1].to_dict() | {"note": "text"}) == expected
    with pytest.raises(ValueError, match="absent: 'a'"):
        blend.predict(row.drop("a"))


def test_a_record_finds_a_series_that_is_a_date():
    keyed = FRAME.assign(launch=np.tile(pd.date_range("2024-01-01", periods=3), 80))
    keyed["y"] += 9 * (np.arange(240) % 3)
    blend = combine(keyed, "y", "convex", series="launch")
    assert blend.predict(keyed.iloc[2]) == pytest.approx(blend.predict(keyed)[2])


def test_the_median_and_the_trimmed_mean(tmp_path):
    wide, y = library(60, 11)
    rules = {"median": np.median(wide, axis=1), "trimmed_mean": trim_mean(wide, 0.2, axis=1)}
    for name, expected in rules.items():
        combine(wide, y, name).save(tmp_path / "rule.json")
        blend = jaxagg.load(tmp_path / "rule.json")
        np.testing.assert_allclose(blend.predict(wide), expected)
        np.testing.assert_allclose(np.vecdot(blend.weights_at(wide), wide), expected)
        assert blend.score == pytest.approx(np.mean((expected - y) ** 2))
    predict = jax.jit(combine(wide, y, "median").predict)
    np.testing.assert_allclose(predict(wide), rules["median"], atol=1e-6)
    assert np.isnan(predict(np.where(np.arange(11) == 3, np.nan, wide))).all()

    wide[::2, :3] = np.nan
    skipping = combine(wide, y, "median", missing="skip")
    np.testing.assert_allclose(skipping.predict(wide), np.nanmedian(wide, axis=1))
    assert {"median", "trimmed_mean"} < set(jaxagg.compare(P, Y, []).losses)


def test_from_weights(tmp_path):
    for weights in ({"b": 0.25, "a": 0.75}, pd.Series({"b": 0.25, "a": 0.75})):
        Blend.from_weights(weights, intercept=1).save(tmp_path / "given.json")
        blend = jaxagg.load(tmp_path / "given.json")
        np.testing.assert_allclose(blend.predict(FRAME), 0.75 * FRAME.a + 0.25 * FRAME.b + 1)
    assert repr(blend).splitlines()[2].split() == ["a", "0.7500"]
    np.testing.assert_allclose(Blend.from_weights([0, 1, 0, 2]).predict(P), P @ [0, 1, 0, 2])
    for bad in ({}, {"a": np.nan}, [[1, 2]]):
        with pytest.raises(ValueError, match="weights must"):
            Blend.from_weights(bad)


@pytest.mark.parametrize(
    ("predictions", "y", "options", "message"),
    [
        (FRAME, "Y", {}, "Did you mean 'y'"),
        (FRAME, "y", {"candidates": ["a", "B"]}, "Did you mean 'b'"),
        (FRAME, "y", {"candidates": ["a", "y"]}, "another role"),
        (FRAME, "y", {"series": ["a", "shop"]}, "'shop' is not a column"),
        (P, Y, {"candidates": ["a"]}, r"array\[:, columns\]"),
        (FRAME.assign(shop="x"), "y", {}, "name it in series="),
        (np.r_[[[-9999] * 4], P[1:]], Y, {}, "-9999.0 at row 0.*placeholder"),
        ("oof.csv", "y", {}, "read it first"),
        (Path("oof.parquet"), Y, {}, "read it first"),
        ({"a": P[:, :2], "b": P[:, 2:]}, Y, {}, "2 columns, but y has one"),
        (FRAME, "y", {"cutoff": np.arange(240)}, "needs time"),
        (FRAME, "y", {"time": np.arange(240), "cutoff": np.arange(240) + 1}, "before cutoff"),
        ({"a": P[:, :2], "b": P[:, :3]}, P[:, :2], {}, r"Expected \(rows, 2 targets\)"),
    ],
)
def test_refusals_say_what_to_pass(predictions, y, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        combine(predictions, y, **options)


def test_a_polars_enum_is_a_time_in_its_own_order():
    months = ["jan", "feb", "mar", "apr", "may", "jun"]
    month = pl.Series(np.repeat(months, 40), dtype=pl.Enum(months))
    blend = combine(pl.from_pandas(FRAME).with_columns(month=month), "y", time="month")
    np.testing.assert_allclose(blend.weights, combine(P, Y, time=np.arange(240) // 40).weights)
