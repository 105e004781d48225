import json
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxagg
from jaxagg import mixing, online
from jaxagg.online import blocks
from tests.reference import library, mse

P, Y = library(200, 4)
GAPPY = np.where(np.random.default_rng(0).uniform(size=P.shape) < [0, 0.2, 0.2, 0.6], np.nan, P)
SAVED = Path(__file__).parent / "saved"
rules = pytest.mark.parametrize("rule", ["mlpol", "after"])


@pytest.mark.parametrize("kept", [1, 0.9])
def test_mlpol_matches_a_plain_loop(kept):
    regret, squares, largest, expected = np.zeros(4), np.zeros(4), 0, []
    for row, outcome in zip(GAPPY, Y, strict=True):
        awake = ~np.isnan(row)
        scores = awake * regret.clip(0) / (squares + largest + 1e-300)
        expected.append(np.average(row[awake], weights=scores[awake] if scores.any() else None))
        gained = np.nan_to_num(2 * (expected[-1] - outcome) * (expected[-1] - row))
        regret, squares, largest = (
            kept * regret + gained,
            kept * squares + gained**2,
            max(kept * largest, *gained**2),
        )
    np.testing.assert_allclose(
        online.update(online.init(forgetting=kept), GAPPY, Y)[1].forecasts, expected
    )


def test_after_is_a_product_of_likelihoods():
    weights, errors, blend_errors, expected = np.ones(4), P - Y[:, None], [], []
    for t in range(200):
        expected.append(weights / weights.sum())
        if t:
            variance = ((errors[:t] ** 2).sum(axis=0) + np.mean(np.square(blend_errors))) / (t + 1)
            weights = expected[-1] * stats.norm.pdf(errors[t], scale=variance**0.5)
        blend_errors.append(expected[-1] @ errors[t])
    np.testing.assert_allclose(
        online.update(online.init("after"), P, Y)[1].weights, expected, atol=1e-12
    )


@rules
@pytest.mark.parametrize("delay", [0, 3])
def test_weights_use_only_outcomes_known_before_their_row(rule, delay):
    learner, changed = online.init(rule, delay=delay), np.where(np.arange(200) < 9, Y, -5 * Y)
    a, b = (online.update(learner, P, y)[1].weights for y in (Y, changed))
    assert np.flatnonzero((a != b).any(axis=1))[0] == 9 + delay + 1


@rules
@pytest.mark.parametrize("delay", [0, 2])
def test_saving_and_resuming_with_a_newcomer_changes_nothing(rule, delay, tmp_path):
    frame = pd.DataFrame(GAPPY).assign(y=np.where(np.arange(200) % 9, Y, np.nan))
    frame.loc[:76, 3] = np.nan
    start = online.init(rule, forgetting=0.97, delay=delay)
    online.update(start, frame[:77].drop(columns=3), "y")[0].save(tmp_path / "state.json")
    learner = jaxagg.load(tmp_path / "state.json")
    whole, rest = (
        online.update(*x, "y", newcomers=[3])[1].forecasts
        for x in [(start, frame), (learner, frame[77:])]
    )
    np.testing.assert_allclose(rest, whole[77:], atol=1e-12)
    assert learner.predict(frame[76:77]).shape == (1,)


def test_forgetting_follows_a_change():
    rule = "after"
    noise = np.random.default_rng(0).normal(size=(1000, 2))
    # Too mild a change to be wild, which the screen would follow without any forgetting.
    predictions = noise * np.where(np.arange(1000)[:, None] < 500, [0.5, 2], [2, 0.5])
    slow, quick = (
        online.update(online.init(rule, forgetting=f), predictions, np.zeros(1000))
        for f in (1, 0.9)
    )
    assert mse(quick[1].forecasts, 0) < 0.5 * mse(slow[1].forecasts, 0)
    assert quick[0].weights[1] > 0.9
    assert quick[0].predict([[0, 1]]) == pytest.approx(quick[0].weights[1])


@rules
def test_many_series_are_each_on_their_own_scale(rule):
    scales = np.logspace(-12, 12, 301)[:, None]
    learner, history = online.update(online.init(rule), GAPPY * scales[..., None], Y * scales)
    alone = online.update(online.init(rule), GAPPY, Y)
    np.testing.assert_allclose(
        history.forecasts / scales, np.tile(alone[1].forecasts, (301, 1)), atol=1e-8
    )
    np.testing.assert_allclose(learner.weights[-1], alone[0].weights, atol=1e-8)


def test_refusals():
    learner, _ = online.update(online.init(), P, Y)
    named, _ = online.update(online.init(), {"a": Y + 1}, Y)
    for call, message in [
        (lambda: online.update(learner, P[:, :3], Y), r"shape \(rows, 4\)"),
        (lambda: online.update(learner, P, np.r_[Y[:-1], np.inf]), "y is infinite at row 199"),
        (lambda: learner.predict([[0, np.inf, 0, 0]]), "'1' is infinite at row 0"),
        (lambda: online.update(named, {"a": Y, "day": Y}, Y), "'day'.*newcomers"),
        (lambda: online.update(named, {"a": Y}, "a"), "one of the candidates"),
        (lambda: online.init("hedge"), "mlpol"),
        (lambda: online.init(forgetting=0), "forgetting"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@rules
def test_predict_is_the_next_forecast_and_compiles_nothing(rule, compilations):
    learner, _ = online.update(online.init(rule), GAPPY[:100], Y[:100])
    _, unknown = online.update(learner, GAPPY, np.full(200, np.nan))
    compilations.clear()
    for rows in range(1, 101):
        np.testing.assert_allclose(learner.predict(GAPPY[:rows]), unknown.forecasts[:rows])
    assert not compilations
    assert np.isnan(learner.predict(np.full((1, 4), np.nan))).all()


def test_updates_of_many_lengths_under_a_delay_compile_a_few_times(compilations):
    predictions, y = library(820, 4)
    learner = online.init(delay=7)
    _, whole = online.update(learner, predictions, y)
    compilations.clear()
    forecasts = []
    for rows in np.split(np.arange(820), np.arange(1, 40).cumsum()):
        learner, history = online.update(learner, predictions[rows], y[rows])
        forecasts.extend(history.forecasts)
    assert len(compilations) <= 3  # For 16, 32 and 64 rows.
    np.testing.assert_allclose(forecasts, whole.forecasts, atol=1e-12)


def test_a_misspelt_column_is_noticed_and_the_outcome_is_not(tmp_path):
    frame = pd.DataFrame(P, columns=["ets", "gbm", "knn", "mlp"]).assign(sales=Y)
    online.update(online.init(), frame, "sales")[0].save(tmp_path / "state.json")
    learner = jaxagg.load(tmp_path / "state.json")
    misspelt = frame.rename(columns={"gbm": "gmb"})
    with pytest.warns(UserWarning, match="absent: 'gbm'.*unknown: 'gmb'\\."):
        learner.predict(misspelt)
    with pytest.raises(ValueError, match=r"'gmb'.*misspelt"):
        online.update(learner, misspelt, "sales")
    # Any warning here is an error.
    absent = frame.drop(columns="gbm")
    _, history = online.update(learner, absent, "sales")
    assert learner.predict(absent)[0] == pytest.approx(history.forecasts[0])


def test_a_frame_with_its_outcome_can_follow_an_array():
    learner, _ = online.update(online.init(), P, Y)
    _, expected = online.update(learner, P, Y)
    _, found = online.update(learner, pd.DataFrame(P).assign(y=Y), "y")
    np.testing.assert_array_equal(found.forecasts, expected.forecasts)


def test_results_are_pytrees_whose_state_the_kernel_takes(x64):
    learner, _ = online.update(online.init("after", delay=2), P[:100], Y[:100])
    _, history = online.update(learner, P[100:], Y[100:])

    @jax.jit
    def rerun(learner, history):
        assert repr(learner) == "Traced Learner"
        _, forecasts, _ = mixing.online_update(
            learner.kernel_rule, learner.state, P[100:, :, None], Y[100:, None]
        )
        return learner, forecasts[:, 0] - history.forecasts

    returned, gaps = rerun(learner, history)
    np.testing.assert_allclose(gaps, 0, atol=1e-12)
    resumed = online.update(returned, P[100:], Y[100:])[1]
    np.testing.assert_array_equal(resumed.forecasts, history.forecasts)


def test_tracers_are_refused_with_the_name_of_the_kernel():
    learner, _ = online.update(online.init(), P, Y)
    for call, argument in [
        (lambda predictions: online.update(learner, predictions, Y), P),
        (lambda y: online.update(learner, {"a": Y}, y), Y),
        (lambda traced: online.update(traced, P, Y), learner),
        (learner.predict, P),
        (lambda traced: traced.predict(P), learner),
    ]:
        with pytest.raises(TypeError, match=r"mixing\.online_update"):
            jax.jit(call)(argument)


def test_an_accelerator_takes_many_series_at_a_time(monkeypatch):
    assert len(blocks.plan_blocks(10_000, 1000, 20)[0]) == 79
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert len(blocks.plan_blocks(10_000, 1000, 20)[0]) == jax.local_device_count()
    parts, height = blocks.plan_blocks(10**6, 1000, 5000)
    assert parts[0].items.stop * height * 5000 <= 2 * blocks.ACCELERATOR_BLOCK.entries


@pytest.mark.parametrize("name", ["online_batch_1.json", "online_2.json"])
def test_a_saved_file_resumes_as_if_never_interrupted(name):
    """Each holds the first 50 rows of its case."""
    start, predictions, y = {
        "online_batch_1.json": (
            online.init("after", forgetting=0.97, delay=2),
            np.stack([GAPPY, 2 * P]),
            np.stack([Y, 2 * Y]),
        ),
        "online_2.json": (
            online.init(delay=1),
            np.where(np.arange(200)[:, None] == 48, [1e4, 0, 0, 0], 0) + P,
            Y,
        ),
    }[name]
    _, whole = online.update(start, predictions, y)
    _, rest = online.update(jaxagg.load(SAVED / name), predictions[..., 50:, :], y[..., 50:])
    np.testing.assert_allclose(rest.forecasts, whole.forecasts[..., 50:], atol=1e-9)


def test_a_new_learner_saves_and_a_damaged_file_is_refused(tmp_path):
    path = tmp_path / "state.json"
    online.init("after", delay=3, screen=False).save(path)
    loaded = jaxagg.load(path)
    assert (loaded.rule, loaded.delay, loaded.screen, loaded.state) == ("after", 3, False, None)
    good = json.loads((SAVED / "online_2.json").read_text())
    for damage in [
        {"names": ["a"]},
        {"delay": 5},
        {"state": good["state"] | {"usual": [[None]] * 4}},
    ]:
        path.write_text(json.dumps(good | damage))
        with pytest.raises(ValueError, match="damaged"):
            jaxagg.load(path)


@rules
@pytest.mark.parametrize(("series", "candidates"), [(1, 4095), (63, 65), (128, 33)])
def test_the_cpu_tuning_changes_no_result(rule, series, candidates, monkeypatch):
    """The shapes are on both sides of `blocks.SMALL_LOOP`."""
    predictions = np.random.default_rng(0).standard_t(3, (series, 40, candidates))
    y = np.zeros((series, 40))
    _, tuned = online.update(online.init(rule), predictions, y)
    monkeypatch.setattr(blocks, "CPU_OPTIONS", {"xla_no_such_option": 1})
    monkeypatch.setattr(blocks, "_kernel_for", blocks._kernel_for.__wrapped__)
    _, plain = online.update(online.init(rule), predictions, y)
    np.testing.assert_allclose(tuned.weights, plain.weights, atol=1e-9)


def test_a_row_counter_is_not_a_candidate():
    with pytest.warns(UserWarning, match="'Unnamed: 0'.*counter"):
        _, history = online.update(online.init(), {"a": P[:, 0], "Unnamed: 0": range(200)}, Y)
    np.testing.assert_allclose(history.forecasts, P[:, 0])


def test_a_fresh_learner_takes_a_series_as_one_record():
    assert online.init().predict(pd.Series({"a": 1.0, "b": 2.0})) == 1.5
    learner, _ = online.update(online.init(), pd.Series({"a": 1.0, "b": 2.0, "y": 1.0}), "y")
    assert learner.weights.tolist() == [1, 0]


def test_a_column_of_y_looks_leaked():
    with pytest.warns(UserWarning, match="'4': equal to y"):
        online.update(online.init(), np.c_[P, Y], Y)
