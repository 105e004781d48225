import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxagg
from jaxagg import online
from tests.reference import library, mse

P, Y = library(200, 4)
GAPPY = np.where(np.random.default_rng(0).uniform(size=P.shape) < [0, 0.2, 0.2, 0.6], np.nan, P)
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
    predictions = noise * np.where(np.arange(1000)[:, None] < 500, [0.1, 2], [2, 0.1])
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
    named, _ = online.update(online.init(), {"a": Y}, Y)
    for call, message in [
        (lambda: online.update(learner, P[:, :3], Y), r"shape \(rows, 4\)"),
        (lambda: online.update(learner, P, np.r_[Y[:-1], np.inf]), "y is infinite at row 199"),
        (lambda: learner.predict([[0, np.inf, 0, 0]]), "'1' is infinite at row 0"),
        (lambda: online.update(named, {"a": Y, "day": Y}, Y), "'day'.*newcomers"),
        (lambda: online.init("hedge"), "mlpol"),
        (lambda: online.init(forgetting=0), "forgetting"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
