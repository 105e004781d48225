"""Weights for each series."""

import jax
import numpy as np
import pytest

import jaxagg
from jaxagg import combine
from tests.reference import mse


def two_kinds(seed, series=100, rows=40, candidates=4, good=0.3):
    """Even series suit the first candidate, and odd ones the second."""
    rng = np.random.default_rng(seed)
    label = np.tile(np.arange(series), rows)
    truth = rng.normal(20, 5, len(label))
    sd = np.where(np.arange(candidates) == (label % 2)[:, None], good, 1.5)
    predictions = truth[:, None] + sd * rng.normal(size=sd.shape)
    return predictions, truth + rng.normal(0, 0.5, len(label)), label


P, Y, LABEL = two_kinds(0)
LATER, OUTCOMES, _ = two_kinds(1)


@pytest.fixture(scope="module")
def blend():
    return combine(P, Y, "local", series=LABEL)


def test_it_is_nearly_as_good_as_knowing_each_series_model(blend):
    knowing = mse(LATER[np.arange(len(LABEL)), LABEL % 2], OUTCOMES)
    assert mse(blend.predict(LATER, series=LABEL), OUTCOMES) < 1.1 * knowing
    assert blend.series_weights["0"][0] > 0.7 > 0.2 > blend.series_weights["1"][0]


def test_series_that_are_alike_and_new_ones_get_the_pooled_blend(blend):
    pooled = combine(P, Y, series=LABEL).predict(LATER, series=LABEL + 1000)
    np.testing.assert_allclose(blend.predict(LATER, series=LABEL + 1000), pooled)
    alike, y, _ = two_kinds(2, good=1.5)
    local, auto = (combine(alike, y, name, series=LABEL) for name in ("local", "auto"))
    np.testing.assert_allclose(*(one.predict(LATER, series=LABEL) for one in (local, auto)))


def test_row_weights_give_the_prediction_and_survive_saving(blend, tmp_path):
    blend.save(tmp_path / "blend.json")
    loaded = jaxagg.load(tmp_path / "blend.json")
    label = LABEL + 50
    weights = loaded.weights_at(LATER, series=label)
    rebuilt = np.vecdot(weights, LATER) + loaded.intercept_at(LATER, series=label)
    np.testing.assert_allclose(rebuilt, blend.predict(LATER, series=label))


def test_a_wild_forecast_is_not_magnified(blend):
    weights = blend.weights_at([[1e4, 20, 20, 20]], series=[0])
    np.testing.assert_allclose(weights[0], blend.base_weights, atol=0.03)


def test_units_do_not_matter(blend):
    moved = combine(1e3 * P + 1e6, 1e3 * Y + 1e6, "local", series=LABEL)
    np.testing.assert_allclose(moved.series_weights["3"], blend.series_weights["3"], atol=1e-3)


def test_it_traces(blend):
    def fitted(values, y):
        return combine(values, y, "local", series=LABEL).predict(LATER, series=LABEL)

    np.testing.assert_allclose(jax.jit(fitted)(P, Y), blend.predict(LATER, series=LABEL), atol=0.02)
