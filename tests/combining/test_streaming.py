import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import jaxagg
from jaxagg.combining import front, streaming
from tests.reference import library

P, Y = library(20_000, 6)
DRIFT = np.linspace(0, 1, 20_000) ** 2
P, Y = (
    P + 1e4 + (50 * DRIFT)[:, None] + DRIFT[:, None] * np.arange(6) / 5,
    1.1 * Y + 1e4 + 50 * DRIFT,
)
FRAME = pd.DataFrame(P, columns=[*"abcdef"]).assign(y=Y)
CUTS = [0, 1, 1, 700, 9000, 9003, 20_000]
ROWS = list(map(slice, CUTS, CUTS[1:]))


def same(streamed, expected, predictions=P):
    np.testing.assert_allclose(
        streamed.predict(predictions), expected.predict(predictions), atol=2e-5, rtol=0
    )


@pytest.mark.parametrize("method", ["best", "mean", "greedy", "convex", "auto", "local"])
def test_one_pass_equals_memory(method):
    same(jaxagg.combine_batches(((P[r], Y[r]) for r in ROWS), method), jaxagg.combine(P, Y, method))


@pytest.mark.parametrize(
    ("role", "values"),
    [
        ("sample_weight", np.arange(20_000) % 5),
        ("groups", (np.arange(20_000) // 77).astype(str)),
        ("groups", np.arange(20_000) // 3000),
        ("groups", np.arange(20_000) // 1700),
        ("time", pd.date_range("2020", periods=200).repeat(100)),
    ],
)
def test_per_row_options_from_arrow_batches(role, values):
    frame = FRAME.assign(extra=values)
    batches = pa.Table.from_pandas(frame).to_batches(1000 if role == "time" else 1234)
    same(
        jaxagg.combine_batches(batches, y="y", **{role: "extra"}),
        jaxagg.combine(frame, "y", **{role: "extra"}),
    )


@pytest.mark.parametrize("method", ["auto", "local"])
def test_a_support_wider_than_the_shortlist(method):
    rng = np.random.default_rng(0)
    y = rng.normal(size=4000)
    predictions = y[:, None] + rng.normal(size=(4000, 300))
    blend = jaxagg.combine(predictions[:3000], y[:3000], method)
    same(jaxagg.combine_batches([(predictions[:3000], y[:3000])], method), blend, predictions)
    assert np.mean((blend.predict(predictions[3000:]) - y[3000:]) ** 2) < 1.2 / 300


def test_wide_data_with_max_models_and_reordered_columns():
    predictions, y = library(900, 200)
    frame = pd.DataFrame(predictions)
    batches = [(frame[:400], y[:400]), (frame.iloc[400:, ::-1], y[400:])]
    for options in ({}, {"max_models": 3}):
        same(
            jaxagg.combine_batches(batches, "convex", **options),
            jaxagg.combine(frame, y, "convex", **options),
            frame,
        )


def test_failed_and_wild_columns_empty_rows_and_gaps():
    messy = np.c_[P, Y * np.nan, 1e6 * Y]
    messy[:800] = np.nan
    with pytest.warns(UserWarning, match="'[67]': (all NaN|errors over)") as caught:
        streamed = jaxagg.combine_batches([(messy[r], Y[r]) for r in ROWS])
    assert len(caught) == 2
    np.testing.assert_allclose(
        streamed.weights[:6], jaxagg.combine(P[800:], Y[800:]).weights, atol=1e-6
    )
    gappy = np.where(np.arange(20_000)[:, None] < [0, 0, 0, 800, 9500, 10**6], np.nan, P)
    streamed = jaxagg.combine_batches([(gappy[r], Y[r]) for r in ROWS], missing="skip")
    same(streamed, jaxagg.combine(gappy, Y, missing="skip"))


def test_a_job_resumes_after_a_bad_batch(tmp_path):
    good, path = [(P[r], Y[r]) for r in ROWS], tmp_path / "moments.json"
    bad = [*good[:4], (P[:5] * np.inf, Y[:5]), *good[5:]]
    with pytest.raises(ValueError, match="Batch 4: Column '0' is inf at row 0"):
        jaxagg.combine_batches(bad, checkpoint=path)
    with pytest.raises(ValueError, match="other settings"):
        jaxagg.combine_batches(good, checkpoint=path, resume=True, seed=1)
    resumed = jaxagg.combine_batches([None] * 4 + good[4:], checkpoint=path, resume=True)
    np.testing.assert_array_equal(resumed.weights, jaxagg.combine_batches(good).weights)


def test_a_checkpoint_notices_other_data(tmp_path):
    good, path = [(P[r], Y[r]) for r in ROWS], tmp_path / "moments.json"
    jaxagg.combine_batches(good[:4], checkpoint=path)
    changed = P.copy()
    changed[5000, 2] += 1e-3
    for other in (
        [(changed[r], Y[r]) for r in ROWS],
        [(P[r], Y[r] + 1) for r in ROWS],
        [(P[r, ::-1], Y[r]) for r in ROWS],
        list(zip(np.split(P, 10), np.split(Y, 10), strict=True)),
    ):
        with pytest.raises(ValueError, match="not the batch that the checkpoint covers"):
            jaxagg.combine_batches(other, checkpoint=path, resume=True)
    again = [(np.asfortranarray(P[r]), Y[r]) for r in ROWS]
    same(jaxagg.combine_batches(again, checkpoint=path, resume=True), jaxagg.combine(P, Y))


@pytest.mark.parametrize("name", ["absent/moments.json", "."])
def test_a_checkpoint_that_cannot_be_written_fails_before_any_work(name, tmp_path):
    with pytest.raises(ValueError, match="folder"):
        jaxagg.combine_batches(iter(pytest.fail, None), checkpoint=tmp_path / name)


def test_a_tall_memmap_is_streamed(tmp_path, monkeypatch):
    np.save(tmp_path / "predictions.npy", P)
    mapped, expected = np.load(tmp_path / "predictions.npy", mmap_mode="r"), jaxagg.combine(P, Y)
    monkeypatch.setattr(streaming, "TALL_ROWS", 1000)
    monkeypatch.setattr(streaming, "BATCH_BYTES", 300_000)
    monkeypatch.delattr(front, "fit_blend")
    blend = jaxagg.combine(mapped, Y)
    same(blend, expected, mapped)
    np.testing.assert_allclose(
        np.concatenate([*blend.predict_batches(P[r] for r in ROWS)]), blend.predict(P)
    )


@pytest.mark.parametrize(
    ("batches", "options", "message"),
    [
        ([(P, Y)], {"method": "arm"}, "goes back over the rows"),
        ([(P, Y)], {"loss": "absolute"}, "Only squared loss"),
        ([(P, Y), (P[:, :3], Y)], {}, "Batch 1: The columns differ"),
        ([(P, Y), (P * [1, 1, np.nan, 1, 1, 1], Y)], {}, "Batch 1: Column '2' is all NaN in some"),
        ([(P, Y, {"time": Y}), (P, Y, {"time": Y})], {}, "Batch 1: It goes back in time"),
        ([FRAME], {}, "a frame and y="),
        ([], {}, "Too few rows"),
    ],
)
def test_refusals(batches, options, message):
    with pytest.raises(ValueError, match=message):
        jaxagg.combine_batches(batches, **options)


def test_a_row_of_placeholders_is_refused_as_in_an_array():
    predictions, y = library(300, 5)
    predictions[250] = -9999
    batches = [(predictions[:200], y[:200]), (predictions[200:], y[200:])]
    with pytest.raises(ValueError, match=r"Batch 1.*row 50.*placeholder"):
        jaxagg.combine_batches(batches, "convex")
