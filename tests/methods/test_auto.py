import numpy as np
import pandas as pd
import pytest

import jaxagg
from jaxagg import methods
from tests import reference
from tests.reference import library, mse

P, Y = library(6000, 12)
FIT, TEST = np.s_[:1500], np.s_[1500:]


@pytest.mark.parametrize("candidates", [12, 300])
def test_it_takes_a_correction_that_clearly_pays(candidates):
    predictions, y = library(6000, candidates)
    y = 5 + y + predictions[:, 0] - predictions[:, 1] if candidates == 12 else 5 + 2 * y
    blend = jaxagg.combine(predictions[FIT], y[FIT])
    design = np.c_[predictions, np.ones(6000)]
    least_squares = design[TEST] @ np.linalg.lstsq(design[FIT], y[FIT])[0]
    assert mse(blend.predict(predictions[TEST]), y[TEST]) < 1.02 * mse(least_squares, y[TEST])
    np.testing.assert_allclose(
        blend.predict(predictions), predictions @ blend.weights + blend.intercept
    )


def test_it_stays_sparse_and_near_convex_when_nothing_more_pays():
    y = P[:, :2].mean(axis=1) + np.random.default_rng(3).normal(size=6000)
    blend = jaxagg.combine(P[FIT], y[FIT])
    assert blend.details["correction"] == 0
    assert len(blend.used) < 9
    assert mse(blend.predict(P[TEST]), y[TEST]) < 1.005 * mse(
        P[TEST] @ reference.convex(P[FIT], y[FIT]), y[TEST]
    )


def excess_without(part, make, method=methods.Auto, fitted=100, **options):
    """The mean log ratio of the test error without a part to that with it, over 30 data sets."""
    if part.keys() <= set(methods.Tuning._fields):
        part = {"tuning": methods.Tuning(**part)}
    logs = []
    for seed in range(30):
        predictions, y = make(np.random.default_rng(seed))
        errors = [
            mse(
                jaxagg.combine(predictions[:fitted], y[:fitted], m, **options).predict(
                    predictions[fitted:]
                ),
                y[fitted:],
            )
            for m in (method(**part), method())
        ]
        logs.append(np.log(errors[0] / errors[1]))
    return np.mean(logs)


def alike(rng, rows=3000):
    truth = rng.normal(size=rows)
    return truth[:, None] + rng.normal(0, 0.4, (rows, 12)), truth + rng.normal(size=rows)


def blundering(rng):
    predictions, y = alike(rng)
    return predictions + 0.15 * (np.arange(12) % 2) * rng.standard_cauchy(predictions.shape), y


def regressed(rng):
    """Each candidate is the best guess from its own noisy view, so their mean is too flat."""
    truth = rng.normal(size=3000)
    return (truth[:, None] + rng.normal(0, 0.6, (3000, 12))) / 1.36, truth + rng.normal(size=3000)


def biased(rng):
    predictions, y = alike(rng)
    return predictions + 0.3, y


def drifting(rng):
    """Each run of 25 rows has its own shock, which says nothing of the next."""
    predictions, y = alike(rng)
    return predictions + rng.normal(0, 0.7, (120, 12)).repeat(25, axis=0), y + rng.normal(
        size=120
    ).repeat(25)


@pytest.mark.parametrize(
    ("part", "make", "options", "least"),
    [
        ({"caution": 0.0}, alike, {"fitted": 30}, 0.01),
        ({"blunders": 0.0}, blundering, {}, 0.01),
        ({"restored": 0.0}, regressed, {"fitted": 30}, 0.001),
        ({"james_stein": False}, alike, {"fitted": 15}, 0.002),
        (
            {"step_variance": 1e9},
            biased,
            {"fitted": 10},
            0.002,
        ),
        ({"design_effect": False}, drifting, {"fitted": 200, "groups": np.arange(200) // 25}, 0.02),
        ({"patience": 0.0}, alike, {"fitted": 12, "method": methods.Local}, 0.005),
    ],
    ids=lambda value: next(iter(value)) if isinstance(value, dict) and value else "",
)
def test_each_part_earns_its_place(part, make, options, least):
    assert excess_without(part, make, **options) > least


def test_local_moves_weight_to_each_regions_best_candidate():
    def specialists(rng):
        truth = rng.uniform(-3, 3, 3000)
        noise = np.where(truth[:, None] > 0, [0.05, 1], [1, 0.05]) * rng.standard_t(3, (3000, 2))
        return truth[:, None] + noise, truth + 0.2 * rng.normal(size=3000)

    assert excess_without({"transfer": 0.0}, specialists, methods.Local) > 0.005


def test_local_learns_who_is_right_where(tmp_path):
    rng = np.random.default_rng(0)
    truth = rng.uniform(-3, 3, 6000)
    noise = np.where(truth[:, None] > 0, [0.05, 1, 0.6], [1, 0.05, 0.6]) * rng.normal(
        size=(6000, 3)
    )
    predictions, y = truth[:, None] + noise, truth + 0.2 * rng.normal(size=6000)
    local, auto = (jaxagg.combine(predictions[FIT], y[FIT], m) for m in ("local", "auto"))
    new = predictions[TEST]
    assert mse(local.predict(new), y[TEST]) < 0.6 * mse(auto.predict(new), y[TEST])
    weights = local.weights_at(new)
    assert weights[truth[TEST] > 1, 0].mean() > 0.7 > 0.3 > weights[truth[TEST] < -1, 0].mean()
    np.testing.assert_allclose(local.predict(new), (weights * new).sum(1) + local.intercept_at(new))
    assert not hasattr(local, "weights")
    local.save(tmp_path / "local.json")
    np.testing.assert_array_equal(
        jaxagg.load(tmp_path / "local.json").predict(new), local.predict(new)
    )


@pytest.mark.parametrize("method", ["auto", "local", "arm"])
def test_time_decides_whatever_the_order_of_rows(method):
    frame = pd.DataFrame(P[FIT]).assign(y=Y[FIT], day=pd.date_range("2020", periods=500).repeat(3))
    shuffled = frame.sample(frac=1, random_state=0).astype({"day": str})
    a, b = (jaxagg.combine(x, "y", method, time="day").predict(frame) for x in (frame, shuffled))
    np.testing.assert_allclose(a, b, atol=1e-7)


def test_groups_stop_repeated_rows_from_passing_for_evidence():
    predictions, y = (x[:60].repeat(30, axis=0) for x in library(60, 40, noise=1.5))
    naive = jaxagg.combine(predictions, y)
    grouped = jaxagg.combine(predictions, y, groups=[f"g{i // 30}" for i in range(1800)])
    assert naive.details["correction"] > 0.9
    assert grouped.details["correction"] < 0.3


@pytest.mark.parametrize("method", ["best", "convex", "greedy"])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_whole_sample_weights_are_repeats(method, loss):
    counts = np.random.default_rng(0).integers(0, 4, 300)
    weighted = jaxagg.combine(P[:300], Y[:300], method, loss=loss, sample_weight=counts)
    repeated = jaxagg.combine(P[:300].repeat(counts, 0), Y[:300].repeat(counts), method, loss=loss)
    np.testing.assert_allclose(weighted.weights, repeated.weights, atol=1e-6)


@pytest.mark.parametrize("method", ["auto", "local", "arm", jaxagg.methods.L1Mixture(radius=1)])
def test_rows_of_weight_zero_are_left_out(method):
    weight = np.arange(200) % 4 > 0
    weighted = jaxagg.combine(
        P[:200, :2], np.where(weight, Y[:200], np.nan), method, sample_weight=7 * weight
    )
    plain = jaxagg.combine(P[:200][weight, :2], Y[:200][weight], method)
    np.testing.assert_allclose(weighted.predict(P[:, :2]), plain.predict(P[:, :2]), atol=1e-8)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "arm", "loss": "absolute"}, "'arm' cannot honour loss. These can: auto"),
        ({"method": "mean", "max_models": 2}, "cannot honour max_models"),
        ({"method": "arm", "series": Y > 0}, "cannot honour series"),
        ({"max_models": 2, "missing": "skip"}, "excludes max_models"),
        ({"loss": lambda p, y: ((p - y) ** 2).mean()}, "one value per prediction"),
        ({"loss": lambda p, y: np.abs(p - y)}, "jax.numpy"),
        ({"loss": "l3"}, "Unknown loss"),
        ({"sample_weight": Y}, "sample_weight is negative"),
        ({"groups": [None, *"ab" * 2999, "c"]}, "groups is blank at row 0"),
        ({"time": ["1/2/2020"] * 6000}, "order is ambiguous"),
        ({"time": np.arange(6000) // 2, "groups": np.arange(6000) % 2}, "cannot be split"),
    ],
)
def test_refusals(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        jaxagg.combine(P, Y, **options)


def test_a_limit_that_admits_every_candidate_changes_nothing():
    y, shared = np.random.default_rng(0).normal(size=(2, 200))
    predictions = np.c_[y + shared, y + 2 * shared]
    limited = jaxagg.combine(predictions, y, max_models=2)
    np.testing.assert_allclose(limited.weights, jaxagg.combine(predictions, y).weights)
    assert limited.weights[1] < -0.5
