"""Bad values must not mislead the online rules for long, and real changes must be followed."""

import jax
import numpy as np
import pytest

from jaxagg import mixing, online

SERIES, ROWS, LEVEL = 8, 900, 100.0
SD = np.array([1.0, 1, 5, 5])
NOISE = np.random.default_rng(0).normal(size=(SERIES, ROWS, 4))
P = LEVEL + SD * NOISE
Y = np.full((SERIES, ROWS), LEVEL)
rules = pytest.mark.parametrize("rule", ["mlpol", "after"])

# The column, or None for the outcome, and what is put there.
FAULTS = [(None, 0), (None, 130), (None, -1e300), (0, 1e4), (1, 0), (3, 1e4), (0, 1e300)]
PLACES = [[0], [1], [6], [12], [400], [0, 1, 2], [2, 9, 15], range(400, 405), range(30, 500, 60)]


def forecasts(learner, predictions, y):
    return online.update(learner, predictions, y)[1].forecasts


def rmse(found, start, truth=Y):
    """For each series, over 300 rows."""
    return np.sqrt(np.nanmean((found - truth)[:, start : start + 300] ** 2, axis=1))


def spoil(predictions, rows, column, value):
    predictions, y = predictions.copy(), Y.copy()
    if column is None:
        y[:, rows] = value
    else:
        predictions[:, rows, column] = value
    return predictions, y


@rules
@pytest.mark.parametrize(
    ("options", "gaps"), [({}, 0), ({"delay": 4}, 0), ({"forgetting": 0.995}, 0), ({}, 0.2)]
)
def test_bad_values_are_soon_forgotten(rule, options, gaps):
    learner = online.init(rule, **options)
    predictions = np.where(np.random.default_rng(1).uniform(size=P.shape) < gaps, np.nan, P)
    clean = forecasts(learner, predictions, Y)
    for rows in PLACES:
        for fault in FAULTS:
            found = forecasts(learner, *spoil(predictions, rows, *fault))
            soon = rows[-1] + 30
            assert (rmse(found, soon) < 1.2 * rmse(clean, soon)).all(), (rows, fault)


@rules
def test_clean_data_is_left_to_the_rule_and_one_series_does_not_affect_another(rule):
    predictions, y = P.copy(), Y.copy()
    predictions[0, 300, 0] = 1e4
    y[1, 500] = 0
    screened = forecasts(online.init(rule), predictions, y)
    plain = forecasts(online.init(rule, screen=False), predictions, y)
    np.testing.assert_allclose(screened[2:], plain[2:], rtol=1e-12)
    assert not np.allclose(screened[:2], plain[:2])


@rules
@pytest.mark.parametrize("rows", [slice(None), slice(300, None), slice(None, None, 10)])
def test_a_candidate_that_keeps_failing_gets_no_weight(rule, rows):
    without = forecasts(online.init(rule), P[..., 1:], Y)
    found = forecasts(online.init(rule), *spoil(P, rows, 0, 1e6))
    assert (rmse(found, 400) < 1.1 * rmse(without, 400)).all()


@rules
@pytest.mark.parametrize("fault", [(None, 0), (0, 0)])
def test_the_blend_recovers_from_an_outage(rule, fault):
    clean = forecasts(online.init(rule), P, Y)
    found = forecasts(online.init(rule), *spoil(P, slice(300, 340), *fault))
    assert (rmse(found, 400) < 1.2 * rmse(clean, 400)).all()


@rules
@pytest.mark.parametrize("row", [2, 300])
def test_a_candidate_that_answers_once_and_wildly_does_no_lasting_harm(rule, row):
    visitor = np.where(np.arange(ROWS) == row, 1e4, np.nan) + 0 * Y
    clean = forecasts(online.init(rule), P, Y)
    found = forecasts(online.init(rule), np.dstack([P, visitor]), Y)
    assert (rmse(found, row + 30) < 1.2 * rmse(clean, row + 30)).all()


@rules
@pytest.mark.parametrize(("shift", "followed"), [(50, 1.0), (1e4, 1.0), (100, 0.5), (1e6, 0.2)])
def test_the_weight_goes_to_the_candidate_that_follows_a_level_shift(rule, shift, followed):
    step = shift * (np.arange(ROWS) >= 400)
    predictions = P + np.outer(step, [0, 0, followed, 0])
    _, history = online.update(online.init(rule), predictions, Y + step)
    assert history.weights[:, 420:500, 2].mean() > 0.95


@rules
def test_a_regime_of_far_larger_errors_is_learnt(rule):
    sd = np.where(np.arange(ROWS)[:, None] < 400, SD, 1e3 * SD[::-1])
    found = forecasts(online.init(rule), LEVEL + sd * NOISE, Y)
    assert rmse(found, 450).mean() < 1.2e3


def test_a_cycle_of_calm_and_rough_rows_is_not_relearnt_each_time():
    sd = SD * np.where(np.arange(ROWS)[:, None] % 48 < 24, 1e-3, 1)
    screened, plain = (
        forecasts(online.init(screen=screen), LEVEL + sd * NOISE, Y) for screen in (True, False)
    )
    assert rmse(screened, 500).mean() < 1.05 * rmse(plain, 500).mean()


def test_a_huge_first_value_can_be_saved(tmp_path):
    for rule in online.RULES:
        learner, _ = online.update(online.init(rule), [[1e308, 1.0], [2.0, 1.0]], [-1e300, 1.0])
        learner.save(tmp_path / "state.json")
        assert learner.weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("rule", [mixing.MLpol(), mixing.AFTER()])
def test_the_kernel_screens_in_float32_and_under_vmap(rule):
    def run(predictions, y):
        return mixing.online_update(rule, mixing.online_init(4, dtype=np.float32), predictions, y)[
            1
        ]

    predictions, y = spoil(P, [1, 300], 0, 1e30)
    clean, found = (np.asarray(jax.vmap(run)(x, y)) for x in (P, predictions))
    assert (rmse(found, 330) < 1.2 * rmse(clean, 330)).all()


@rules
def test_the_screen_does_not_depend_on_how_rows_are_divided_among_calls(rule):
    predictions, y = spoil(P, [1, 100, 101], 0, 1e4)
    y[:, 200:220] = 0
    learner = online.init(rule, delay=2)
    whole = forecasts(learner, predictions, y)
    for rows in np.split(np.arange(ROWS), range(7, 300, 7)):
        learner, history = online.update(learner, predictions[:, rows], y[:, rows])
        np.testing.assert_allclose(history.forecasts, whole[:, rows], rtol=1e-12)


@rules
@pytest.mark.parametrize("delay", [0, 2])
@pytest.mark.parametrize("period", [14, 30, 90])
def test_missing_a_peak_that_another_foresaw_counts(rule, delay, period):
    peaks = 50.0 * (np.arange(ROWS) % period == period - 1)
    predictions = P + np.outer(peaks, [0, 0, 1, 0])
    screened, plain = (
        forecasts(online.init(rule, delay=delay, screen=screen), predictions, Y + peaks)
        for screen in (True, False)
    )
    assert rmse(screened, 400, Y + peaks).mean() < 1.1 * rmse(plain, 400, Y + peaks).mean()


@rules
@pytest.mark.parametrize("rows", [[400], [400, 401], range(400, 405)])
def test_a_candidate_that_copies_a_bad_outcome_foresaw_nothing(rule, rows):
    def with_copier(y):
        return forecasts(online.init(rule), np.dstack([P, np.roll(y, 1, axis=1)]), y)

    y = Y + 0.3 * np.random.default_rng(1).normal(size=Y.shape)
    spoilt = y.copy()
    spoilt[:, rows] = 0
    assert (rmse(with_copier(spoilt), 430, y) < 1.2 * rmse(with_copier(y), 430, y)).all()
