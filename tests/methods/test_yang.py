import tracemalloc

import numpy as np
import pytest
from scipy import stats

import jaxagg
from jaxagg import methods, mixing, risk
from jaxagg.sources import host
from tests import reference
from tests.reference import library


def test_a_small_lattice_is_listed_exactly():
    predictions, y = library(90, 3)
    method = methods.L1Mixture(radius=1.5, resolution=6, shuffles=0)
    blend = jaxagg.combine(predictions, y, method)
    net = np.round(np.asarray(mixing.l1_lattice(3, 6), float) * 6) / 4
    expected = reference.arm((predictions - y.mean()) @ net.T, y - y.mean()) @ net
    np.testing.assert_allclose(blend.weights, expected, atol=1e-9)
    assert blend.intercept == pytest.approx(y.mean() * (1 - expected.sum()))
    assert blend.details["monte_carlo_error"] == 0


def test_two_seeds_agree_within_the_reported_error():
    predictions, y = library(250, 30)
    method = methods.L1Mixture(shuffles=0, particles=1024)
    a, b = (jaxagg.combine(predictions, y, method, seed=seed) for seed in (0, 1))
    gap = np.std(a.predict(predictions) - b.predict(predictions)) / np.std(
        a.predict(predictions) - y
    )
    assert gap < 0.05
    assert gap / 4 < a.details["monte_carlo_error"] < 2 * gap


def test_many_equally_good_candidates_are_sampled_well():
    """The posterior on supports is then rugged. The shapes are the last test's."""
    rng = np.random.default_rng(0)
    y = rng.normal(size=250).astype(library(250, 30)[1].dtype)
    predictions = y[:, None] + rng.normal(size=(250, 30)).astype(y.dtype)
    blend = jaxagg.combine(predictions, y, methods.L1Mixture(shuffles=4, particles=4096))
    assert blend.details["monte_carlo_error"] < 0.03


@pytest.mark.parametrize(
    ("winner", "truth"),
    [
        ("adaptation", {17: 1}),
        ("first", dict.fromkeys(range(6), 0.16)),
        ("sparse", {9: 0.5, 28: -0.4}),
    ],
)
def test_corollary_1(winner, truth):
    """The right direction gets the weight, and the risk is near that direction's bound."""
    rng = np.random.default_rng(0)
    predictions, theta = 2 * rng.normal(size=(500, 30)), np.zeros(30)
    theta[list(truth)] = list(truth.values())
    y = predictions @ theta + 0.5 * rng.normal(size=500)
    blend = jaxagg.combine(predictions, y, methods.MultiDirection(particles=1024))
    shares = {name: blend.details[name] for name in ("adaptation", "first", "sparse")}
    assert max(shares, key=shares.get) == winner
    assert sum(shares.values()) == pytest.approx(1)
    price = min(
        risk.aggregation_price(500, max(truth) + 1),
        risk.aggregation_price(500, len(truth)) + len(truth) * risk.adaptation_price(500, 30),
    )
    assert 4 * ((blend.weights - theta) ** 2).sum() < 0.5**2 * price


def test_arm_with_a_sigma_per_row_and_a_bound(tmp_path):
    predictions, y = library(30, 3, noise=1)
    sigma = np.random.default_rng(0).uniform(1, 2, (30, 3))
    blend = jaxagg.combine(predictions, y, methods.ARM(shuffles=0, sigma=sigma, bound=1))
    expected = reference.arm(predictions.clip(-1, 1), y, sigma=sigma)
    blend.save(tmp_path / "blend.json")
    predicted = jaxagg.load(tmp_path / "blend.json").predict(predictions)
    np.testing.assert_allclose(predicted, predictions.clip(-1, 1) @ expected)


@pytest.mark.parametrize("case", ["estimated", "known", "classes"])
def test_arm_gathers_the_rows_of_a_large_matrix_in_parts(case, monkeypatch):
    monkeypatch.setattr(host, "HELD_BYTES", 0)
    monkeypatch.setattr(host, "_tile_height", lambda *_: 64)
    predictions, y = library(301, 3, noise=3)
    predictions = predictions[::-1]  # Its rows are not contiguous.
    if case == "estimated":
        predictions = predictions.copy()
        densities = (mixing.Gaussian(), mixing.Laplace())
        blend = jaxagg.combine(predictions, y, methods.ARM(densities, shuffles=0))
        expected = reference.arm(predictions, y, densities=(stats.norm, stats.laplace(0, 0.5**0.5)))
    elif case == "known":
        sigma = np.random.default_rng(0).uniform(3, 3.5, (301, 3))
        blend = jaxagg.combine(predictions, y, methods.ARM(shuffles=0, sigma=sigma, bound=1))
        expected = reference.arm(predictions.clip(-1, 1), y, sigma=sigma)
    else:
        chances, labels = reference.classifiers(301, 3)
        time = np.random.default_rng(0).permutation(301)
        blend = jaxagg.combine_probabilities(chances, labels, "arm", time=time)
        expected = reference.arm_of_classes(chances[time.argsort()], labels[time.argsort()])
    np.testing.assert_allclose(blend.weights, expected, atol=1e-5)


def test_arm_holds_no_copy_of_a_large_matrix():
    predictions, y = (np.float32(x) for x in library(2000, 1000))
    predictions, y = np.tile(predictions, (15, 1)), np.tile(y, 15)
    tracemalloc.start()
    jaxagg.combine(predictions, y, methods.ARM(shuffles=1))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < predictions.nbytes / 3


def test_adaptation_alone_has_the_same_details():
    blend = jaxagg.combine(*library(90, 3), methods.MultiDirection(directions=("adaptation",)))
    assert blend.details == {"adaptation": 1, "first": 0, "sparse": 0, "monte_carlo_error": 0}


@pytest.mark.parametrize("method", [methods.L1Mixture, methods.MultiDirection])
def test_a_huge_radius_is_refused(method):
    with pytest.raises(ValueError, match="grows with the radius"):
        jaxagg.combine(*library(90, 3), method(radius=1e8))


def test_prices():
    psi = risk.aggregation_price(100, np.array([9, 10]))
    np.testing.assert_allclose(psi, [0.09 * np.log(109 / 9), np.log(10) / 460.517**0.5], rtol=1e-5)
    assert risk.adaptation_price(100, 10) == pytest.approx(0.0230259, rel=1e-5)
    taus, log_n = np.array([0.25, 2]), np.log(1e4)
    upper, lower = risk.aggregation_upper_rate(1e4, taus), risk.aggregation_lower_rate(1e4, taus)
    np.testing.assert_allclose(upper, [log_n / 1000, (2 * log_n) ** 0.5 / 100], rtol=1e-5)
    np.testing.assert_allclose(lower, [1 / 1000, log_n**0.5 / 100], rtol=1e-5)
