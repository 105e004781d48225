"""Long frames. The reference is each series run alone, as a plain array."""

import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxagg
from jaxagg import online
from jaxagg.online import ragged

NAMES = ["a", "b", "c"]
KEYS = {"series": "shop", "time": "day"}
START = online.init(forgetting=0.95, delay=2)
SAVED = Path(__file__).parent / "saved" / "online_3.json"


def panel(lengths, seed=0):
    """Shuffled rows, with gaps and wild values. Series start on different days."""
    rng = np.random.default_rng(seed)
    shop = np.repeat(np.arange(len(lengths)), lengths)
    day = np.concatenate([np.arange(n) + 7 * (i % 5) for i, n in enumerate(lengths)])
    y = rng.normal(size=len(shop))
    errors = rng.standard_t(2, (len(y), 3)) * rng.uniform(0.2, 2, (len(lengths), 3))[shop]
    frame = pd.DataFrame(y[:, None] + errors, columns=NAMES).assign(y=y)
    frame = frame.mask(rng.uniform(size=frame.shape) < [0, 0.1, 0.1, 0.05])
    return frame.assign(shop=shop, day=day).sample(frac=1, random_state=seed, ignore_index=True)


def alone(start, frame):
    """Each series' learner, and the forecasts and weights of all the rows."""
    learners = {}
    forecasts = np.empty(len(frame))
    weights = np.empty((len(frame), 3))
    for shop, rows in frame.sort_values("day").groupby("shop"):
        learners[shop], history = online.update(start, rows[NAMES].to_numpy(), rows.y.to_numpy())
        forecasts[rows.index] = history.forecasts
        weights[rows.index] = history.weights
    return learners, forecasts, weights


def close(found, expected):
    np.testing.assert_allclose(found, expected, atol=1e-9)


FRAME = panel([40, 33, 25, 12, 1, 30, 38, 9, 20, 36, 28])


@pytest.fixture(scope="module")
def fitted():
    return online.update(START, FRAME, "y", **KEYS)


@pytest.mark.parametrize("start", [START, online.init("after", screen=False)])
def test_each_series_gets_what_it_would_alone(start, monkeypatch):
    monkeypatch.setattr(ragged, "CPU_SHAPES", ragged.Shapes((16, 1), entries=480))
    frame = panel([400, *range(1, 25)])
    teams = ragged.plan_teams(np.bincount(frame.shop), 3)
    assert [team.width for team in teams] == [1, 16, 16]
    learner, history = online.update(start, frame, "y", **KEYS)
    learners, forecasts, weights = alone(start, frame)
    close(history.forecasts, forecasts)
    close(history.weights, weights)
    assert learner.labels == tuple(map(str, range(25)))
    close(learner.weights, [own.weights for own in learners.values()])
    for shop, own in learners.items():
        jax.tree.map(np.testing.assert_allclose, learner[shop].state, own.state)


def test_splitting_and_saving_change_nothing(fitted, tmp_path):
    learner = START
    roles = {"y": "y", **KEYS}
    forecasts = np.empty(len(FRAME))
    # Series come and go, and the later ones sort before the earlier.
    for _, part in FRAME.groupby((FRAME.day - 3 * FRAME.shop) // 9):
        learner, history = online.update(learner, part, **roles, keep_weights=False)
        forecasts[part.index] = history.forecasts
        roles = {}
        learner.save(tmp_path / "state.json")
        learner = jaxagg.load(tmp_path / "state.json")
    close(forecasts, fitted[1].forecasts)
    assert (learner.labels, learner.clock) == (fitted[0].labels, fitted[0].clock)
    close(learner.weights, fitted[0].weights)
    after, history = online.update(learner, FRAME[:0])
    assert history.forecasts.shape == (0,)
    close(after.weights, learner.weights)


def test_every_kind_of_input_gives_the_same(fitted):
    dated = FRAME.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(FRAME.day, "D"))
    two_keys = FRAME.drop(columns="shop").assign(town=FRAME.shop // 3, street=FRAME.shop % 3)
    backtest = dated.assign(cutoff=dated.day, **{"a-lo-80": 0.5, "a-hi-80": 1.5})
    for data, y, roles in [
        (pl.from_pandas(dated), "y", KEYS),
        (FRAME.to_dict("list"), "y", KEYS),
        (dated.set_index(["shop", "day"]), "y", KEYS),
        (backtest, "y", KEYS),
        (FRAME.assign(note="x", price=0.5), "y", KEYS | {"candidates": NAMES}),
        (two_keys, "y", KEYS | {"series": ["town", "street"]}),
        (FRAME[NAMES].to_numpy(), FRAME.y, {"series": FRAME.shop, "time": FRAME.day}),
    ]:
        learner, history = online.update(START, data, y, **roles)
        close(history.forecasts, fitted[1].forecasts)
        series = FRAME.shop if isinstance(data, np.ndarray) else None
        close(learner.predict(data, series=series), fitted[0].predict(FRAME))


def test_series_without_time_and_time_without_series(fitted):
    in_order = FRAME.sort_values("day").drop(columns="day")
    _, history = online.update(START, in_order, "y", series="shop")
    close(history.forecasts, fitted[1].forecasts[in_order.index])
    one = FRAME[FRAME.shop == 0].drop(columns="shop")
    learner, history = online.update(START, one, "y", time="day")
    close(history.forecasts, fitted[1].forecasts[one.index])
    close(learner.predict(one), fitted[0].predict(FRAME)[one.index])
    with pytest.raises(ValueError, match="The series goes back in time"):
        online.update(learner, one)


def test_predict_uses_each_series_own_weights_and_equal_ones_for_a_stranger(fitted):
    learners, _, _ = alone(START, FRAME)
    frame = panel([1000] * 13, seed=1)
    found = fitted[0].predict(frame)
    for shop, rows in frame.groupby("shop"):
        expected = rows[NAMES].mean(axis=1)
        if shop in learners:
            expected = learners[shop].predict(rows[NAMES].to_numpy())
        close(found[rows.index], expected)
    close(online.init().predict(frame.drop(columns="y"), **KEYS), frame[NAMES].mean(axis=1))


def test_a_record_gives_a_number_and_can_be_learnt_from(fitted):
    learner = fitted[0]
    values = {"a": 1.0, "b": 2.0, "c": 4.0}
    record = values | {"shop": 10, "day": 99}
    found = [
        learner.predict(record),
        learner.predict(pd.Series(record)),
        learner.predict(values, series=10),
        learner.predict(values, series="10"),
        learner[10].predict(values),
        float(online.update(learner, record, 3.0)[1].forecasts[0]),
    ]
    assert set(map(type, found)) == {float}
    close(found, learner.weights[10] @ [1, 2, 4])


def test_chosen_candidates_are_remembered_and_can_grow():
    early = FRAME[FRAME.day < 20]
    late = FRAME[FRAME.day >= 20]
    learner, _ = online.update(START, early, "y", **KEYS, candidates=["a", "b"])
    assert online.update(learner, late.assign(note="x"))[0].names == ("a", "b")
    _, forecasts, _ = alone(START, FRAME.assign(c=FRAME.c.where(FRAME.day >= 20)))
    for joining in [{"candidates": NAMES}, {"newcomers": ["c"]}]:
        close(online.update(learner, late, **joining)[1].forecasts, forecasts[late.index])
    with pytest.warns(UserWarning, match="absent: 'b'.*unknown: 'bb'\\."):
        online.update(learner, late.rename(columns={"b": "bb"}))


def test_several_keys_make_tuples_whatever_order_they_are_named_in(tmp_path):
    frame = {"shop": ["p", "p", "q"], "h": [10, 2, 2], "a": [1, 1, 1], "b": [3, 3, 3]}
    learner, _ = online.update(online.init(), frame, [1, 3, 1], series=["shop", "h"])
    learner.save(tmp_path / "state.json")
    learner = jaxagg.load(tmp_path / "state.json")
    assert learner.labels == (("p", "2"), ("p", "10"), ("q", "2"))
    close(learner.predict(frame, series=["h", "shop"]), [1, 3, 1])
    assert learner.predict({"a": 1, "b": 3}, series=("p", 2)) == 3
    close(learner["p", 2].weights, [0, 1])
    with pytest.raises(ValueError, match="same keys"):
        learner.predict(frame, series="shop")


DAYS = pd.date_range("2024-03-09", periods=2)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (DAYS, DAYS.date),
        (DAYS.strftime("%Y-%m-%d %H:%M:%S"), DAYS.as_unit("s")),
        (DAYS.tz_localize("UTC"), DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        (DAYS.to_period("D"), DAYS.to_period("D")),
        (DAYS - DAYS[0], (DAYS - DAYS[0]).as_unit("s")),
        ([9, 10], [9.0, 10.0]),
        ([2**60, 2**60 + 1], [2**60, 2**60 + 1]),
    ],
)
def test_times_are_compared_however_they_are_stored(first, second, tmp_path):
    before = pd.DataFrame({"a": 0.5, "y": 1.0, "day": first})
    after = before.assign(day=second)
    online.update(START, before[:1], "y", time="day")[0].save(tmp_path / "state.json")
    learner = jaxagg.load(tmp_path / "state.json")
    with pytest.raises(ValueError, match="back in time"):
        online.update(learner, after[:1])
    learner, _ = online.update(learner, after[1:])
    with pytest.raises(ValueError, match="back in time"):
        online.update(learner, before[1:])


def test_refusals(fitted):
    learner, history = fitted
    later = FRAME.assign(day=FRAME.day + 100)
    lone, _ = online.update(START, FRAME[NAMES], FRAME.y)
    infinite = later.assign(b=later.b.mask(later.index == 17, np.inf))
    for call, message in [
        (lambda: online.update(learner, pd.concat([later, later[5:6]])), "rows 5 and 272.*horizon"),
        (lambda: online.update(learner, FRAME[FRAME.shop == 4]), "'4' goes back.*later rows"),
        (lambda: online.update(learner, later.drop(columns="day")), "lacks 'day'"),
        (lambda: learner.predict(FRAME[NAMES]), "lacks 'shop'"),
        (lambda: online.update(START, FRAME), "needs y="),
        (lambda: online.update(START, FRAME.drop(columns=NAMES), "y", **KEYS), "no candidates"),
        (lambda: online.update(START, FRAME, "y", series="shp"), "Did you mean 'shop'"),
        (lambda: online.update(learner, later.assign(shop=np.nan)), "series is blank at row 0"),
        (lambda: online.update(learner, later.assign(day=np.nan)), "time is blank at row 0"),
        (lambda: online.update(learner, infinite), "'b' is infinite at row 17\\."),
        (lambda: online.update(learner, later, candidates=["a", "b"]), "leaves out 'c'"),
        (lambda: online.update(learner, later, candidates=[*NAMES, "y"]), "another role"),
        (lambda: online.update(lone, FRAME, "y", **KEYS), "began without series"),
        (lambda: online.update(START, np.ones((2, 3, 4)), np.ones((2, 3)), time=[1, 2, 3]), "long"),
        (lambda: history[11], "no series 11"),
        (lambda: lone["p"], "not given series"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    with pytest.raises(TypeError, match="dates in every update"):
        online.update(learner, later.assign(day=pd.to_datetime(later.day, unit="D")))


def test_a_numeric_key_without_a_role_is_not_blended(fitted):
    with pytest.warns(UserWarning, match="'horizon'.*counter"):
        _, history = online.update(START, FRAME.assign(horizon=FRAME.day % 12), "y", **KEYS)
    close(history.forecasts, fitted[1].forecasts)


def test_work_is_in_proportion_to_the_rows():
    rng = np.random.default_rng(0)
    for lengths in [np.r_[10**6, [5] * 10_000, 0], rng.zipf(1.5, 10_000).clip(max=10**6)]:
        teams = ragged.plan_teams(lengths, 20)
        assert sum(team.width * lengths[team.members].max() for team in teams) < 2 * lengths.sum()
        assert len(teams) < 10_000 / 50


def test_panels_of_any_shape_compile_three_times_at_most(compilations):
    rng = np.random.default_rng(0)
    online.update(START, panel(rng.geometric(0.1, 1)), "y", **KEYS)
    compilations.clear()  # A process's first update also asks XLA which options it knows.
    for series in [2, 5, 17, 40, 130, 300]:
        online.update(START, panel(rng.geometric(0.1, series)), "y", **KEYS)
    assert len(compilations) <= 2


def test_printing_shows_each_series():
    frame = {"shop": [*"pqpq"], "a": [1] * 4, "b": [3] * 4, "y": [1, 3, 1, 3]}
    learner, history = online.update(online.init(), frame, "y", series="shop")
    assert repr(learner).split()[-9:] == ["series", "a", "b", "p", "1", "0", "q", "0", "1"]
    assert repr(history).split()[-6:] == ["p", "0.75", "0.25", "q", "0.25", "0.75"]
    batch, history = online.update(online.init(), np.tile(np.arange(8), (2, 1, 1)), [[0], [7]])
    assert repr(batch).count("\n") == 3
    assert repr(history).split()[-2:] == ["0.125", "0.375"]
    assert "3 others" in repr(history)


def test_results_are_pytrees(fitted, x64):
    learner, history = jax.jit(lambda results: results)(fitted)
    close(learner.predict(FRAME), fitted[0].predict(FRAME))
    rows = FRAME[FRAME.shop == 3].sort_values("day").index
    close(history[3].forecasts, fitted[1].forecasts[rows])


def test_a_saved_file_resumes_as_if_never_interrupted(tmp_path):
    """It holds the days before 20, of the first three shops."""
    frame = FRAME[FRAME.shop < 3].reset_index(drop=True)
    rest = frame[frame.day >= 20]
    _, history = online.update(jaxagg.load(SAVED), rest)
    close(history.forecasts, alone(START, frame)[1][rest.index])
    with pytest.raises(ValueError, match="back in time"):
        online.update(jaxagg.load(SAVED), frame[frame.day >= 19])
    good = json.loads(SAVED.read_text())
    for damage in [
        {"roster": good["roster"] | {"labels": ["0", "1"]}},
        {"roster": good["roster"] | {"labels": ["0", "1", "1"]}},
        {"clock": good["clock"] | {"latest": [19]}},
    ]:
        (tmp_path / "state.json").write_text(json.dumps(good | damage))
        with pytest.raises(ValueError, match="damaged"):
            jaxagg.load(tmp_path / "state.json")


def test_labels_survive_a_change_of_type_unless_both_spellings_come():
    rows = {"a": [1.0, 1.0], "b": [3.0, 3.0]}
    learner, _ = online.update(online.init(), rows, [1, 3], series=["003", "100"])
    assert online.update(learner, rows, [1, 3], series=[3, 100])[0].labels == ("003", "100")
    assert learner.predict(rows, series=["003", "3"]).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("known", "later", "labels"),
    [("3", ["03", "7", "07"], {"3", "7", "07"}), ("1.1", ["1.10"], {"1.1", "1.10"})],
)
def test_each_spelling_of_a_later_label_finds_its_series(known, later, labels):
    learner, _ = online.update(online.init(), np.ones((1, 2)), [1], series=[known])
    rows = np.ones((len(later), 2))
    assert set(online.update(learner, rows, rows[:, 0], series=later)[0].labels) == labels
