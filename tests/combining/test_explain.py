import numpy as np
import pandas as pd
import pytest

from jaxagg import combine, combine_probabilities, compare, explain
from jaxagg.losses import Pinball
from tests.reference import classifiers, library

P, Y = library(300, 4)
SD = np.array([1.0, 1.3, 1.6, 2.0])


def coverage(draw, **options):
    truth = SD**-2 / (SD**-2).sum()
    hits = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        y = rng.normal(0, 10, 300)
        found = explain(y[:, None] + SD * draw(rng), y, "convex", **options)
        hits.append((found.low <= truth) & (truth <= found.high))
    return np.mean(hits)


def test_intervals_cover_for_rows_and_for_whole_groups():
    def clustered(rng):
        return rng.normal(size=(30, 4)).repeat(10, axis=0)

    assert 0.85 <= coverage(lambda rng: rng.normal(size=(300, 4))) <= 0.95
    assert 0.85 <= coverage(clustered, groups=np.arange(300) // 10) <= 0.95
    assert coverage(clustered) < 0.6
    assert coverage(lambda rng: rng.normal(size=(300, 4)), groups=np.arange(300) % 3) > 0.83


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("convex", {"sample_weight": np.arange(300) % 3}),
        ("greedy", {"time": np.arange(300) // 3}),
        ("convex", {"loss": "rmse", "groups": np.arange(300) // 7}),
        ("best", {"loss": "mae"}),
        ("mean", {"series": np.arange(300) % 6}),
    ],
)
def test_losses_are_those_of_compare(method, options):
    def held_out(values):
        return compare(values, Y, [method], folds=5, **options).losses[method]

    found = explain(P, Y, method, resamples=20, **options)
    np.testing.assert_allclose(found.weights, combine(P, Y, method, **options).weights)
    assert found.loss == pytest.approx(held_out(P))
    largest = found.weights.argmax()
    assert found.drop_one[largest] == pytest.approx(held_out(np.delete(P, largest, 1)) - found.loss)


def test_a_twin_costs_nothing_to_drop_and_an_original_does():
    rng = np.random.default_rng(0)
    y = rng.normal(0, 3, 300)
    first, second = y + rng.normal(size=(2, 300))
    frame = pd.DataFrame({"a": first, "twin": first + rng.normal(0, 0.01, 300), "b": second})
    found = explain(frame + 5, y, resamples=30)
    assert found.names == ("a", "twin", "b")
    assert abs(found.drop_one[:2]).max() < 0.02
    assert 0.3 < found.drop_one[2] < 0.7
    assert found.loss == pytest.approx(compare(frame + 5, y, ["auto"], folds=5).losses["auto"])
    assert repr(found).splitlines()[2].split()[0] == "b"


def test_a_wide_library_and_a_single_candidate():
    wide, y = library(100, 150)
    found = explain(wide, y, "convex", resamples=20)
    assert (found.low <= found.weights).all()
    assert found.high.sum() > 1 > found.low.sum()
    assert not found.drop_one[found.weights == 0].any()
    assert (explain(wide[:, :130], y, "mean", resamples=20, folds=2).high < 1.001 / 130).all()
    assert explain(P[:, :1], Y, "convex").drop_one.tolist() == [np.inf]


def test_a_row_with_one_answer_makes_its_candidate_indispensable():
    gappy = P.copy()
    gappy[:5, 1:] = np.nan
    found = explain(gappy, Y, "mean", missing="skip", resamples=20)
    assert np.isinf(found.drop_one).tolist() == [True, False, False, False]


def test_probabilities():
    chances, y = classifiers(300, 3, 3)
    found = explain(chances, y, "convex", loss="log", resamples=20)
    np.testing.assert_allclose(found.weights, combine_probabilities(chances, y, "convex").weights)
    assert (found.high - found.low).max() > 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [({"level": 90}, "such as 0.9"), ({"loss": Pinball([0.1, 0.9])}, "one quantile level")],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        explain(P, Y, **options)
