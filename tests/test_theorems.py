"""The papers' theorems, as statements about the estimators that they name."""

import itertools
import math
from functools import partial

import jax
import numpy as np
import pytest
import pywt
from scipy import optimize
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.dummy import DummyRegressor

import jaxagg
from jaxagg import mixing, risk, shrink
from jaxagg.sklearn import AggregatingRegressor
from tests.reference import mse

KEY = jax.random.key(0)


def excess_risks(estimator, truths, scales, rows, draws=40):
    """For each truth: E|f - estimate|^2, with orthogonal candidates of that sd and noise 1."""
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(len(truths), draws, rows, truths.shape[1]))
    predictions *= scales[:, None, None, None]
    y = np.einsum("tdnm,tm->tdn", predictions, truths) + rng.normal(size=predictions.shape[:3])
    weights = np.asarray(jax.jit(jax.vmap(jax.vmap(estimator)))(predictions, y))
    return scales**2 * ((weights - truths[:, None]) ** 2).sum(axis=2).mean(axis=1)


def test_proposition_1():
    """However far apart the candidates are, ARM pays about log(M) / n to match the best."""
    scales = np.geomspace(0.03, 10, 6)
    excess = excess_risks(mixing.arm_weights, np.eye(32)[[0] * 6], scales, rows=200)
    assert 0.3 < excess.max() / risk.adaptation_price(200, 32) < 4


def test_theorems_1_and_2():
    """On Theorem 2's design the worst excess risk lies between the two prices."""

    def estimator(predictions, y):
        return mixing.l1_mixture(KEY, predictions, y, radius=1).coefficients

    truths = np.array([[0, 0], [0.5, -0.5], [1, 0], [0.3, 0.2]])
    worst = excess_risks(estimator, truths, np.ones(4), rows=200).max()
    lower = risk.aggregation_lower_rate(200, math.log(2, 200))
    assert lower < worst < 2 * risk.aggregation_price(200, 2)


@pytest.mark.parametrize("rows", [100, 1000])
def test_the_lattice_is_a_net_as_fine_as_the_proof_needs(rows):
    """Equation (4) needs an epsilon^2 of order M / n."""
    resolution = mixing.lattice_priors.paper_resolution(rows, 3)
    net = np.asarray(mixing.l1_lattice(3, resolution))
    rng = np.random.default_rng(0)
    theta = rng.dirichlet(np.ones(4), 100)[:, :3] * rng.choice([-1, 1], (100, 3))
    epsilon = np.abs(theta[:, None] - net).sum(axis=2).min(axis=1).max()
    assert epsilon**2 < 4 * 3 / rows


class Counter(RegressorMixin, BaseEstimator):
    """Predicts how many rows it was fitted on, plus 1,000 on any of those rows."""

    def fit(self, X, y):
        self.seen_ = X[:, 0]
        return self

    def predict(self, X):
        return len(self.seen_) + 1000.0 * np.isin(X[:, 0], self.seen_)


@pytest.mark.parametrize(("refit", "rows"), [(False, 20), (True, 40)])
def test_the_papers_split_fits_on_one_half_and_weighs_on_the_other(refit, rows):
    X = np.arange(40.0)[:, None]
    y = 20 + np.random.default_rng(0).normal(size=40)
    # The constant would win if the counter were judged on its own rows, or fitted on more.
    learners = {"counter": Counter(), "constant": DummyRegressor(strategy="constant", constant=25)}
    model = AggregatingRegressor(learners, "best", cv="paper", refit=refit, shuffles=1)
    np.testing.assert_allclose(model.fit(X, y).predict(X + 0.5), rows)


def l1_error(coefficients):
    """The squared distance to the unit l1 ball."""
    sizes = np.abs(coefficients)
    if sizes.sum() <= 1:
        return 0
    level = optimize.brentq(lambda t: (sizes - t).clip(0).sum() - 1, 0, sizes.max())
    return (sizes.clip(0, level) ** 2).sum()


@pytest.mark.parametrize("n", [8, 60, 5000])
def test_section_4s_bounds_equal_brute_force(n, x64):
    theta = np.random.default_rng(n).normal(0, 0.4, (4, 3)) * [[0.1], [1], [0.02], [0.7]]

    def eta(features, N):
        return (theta**2).sum() - (theta[[j for j in features if j < 4], :N] ** 2).sum()

    def psi(M):
        return M * np.log1p(n / M) / n if n > M**2 else np.log(M) / (n * np.log(n)) ** 0.5

    grid = list(itertools.product(range(1, 5), range(1, 4)))
    expected = [
        min(eta([j - 1], N) + (N + np.log(j * N)) / n for j, N in grid),
        min(eta(range(L), N) + (L * N + np.log(L * N)) / n for L, N in grid),
        min(
            eta(S, N) + (k * N + np.log(L * N) + k * np.log(L)) / n
            for L, N in itertools.product(range(2, 7), range(1, 4))
            for k in range(1, L)
            for S in itertools.combinations(range(L), k)
        ),
        min(
            eta(range(L), N)
            + l1_error(np.append(theta[:L, :N], 0.3))
            + psi(L * N + 1)
            + np.log(L * N) / n
            for L, N in grid
        ),
    ]
    np.testing.assert_allclose(risk.additive_bounds(theta, n, -0.3), expected, rtol=1e-9)


def test_section_4s_conditions():
    norms = risk.additive_norms(np.array([[1, -2], [3, 0]]), s=1.5, beta=1, intercept=-4)
    np.testing.assert_allclose(norms, [1 + 8 * 4 + 4 * 9, 10], rtol=1e-6)
    with pytest.raises(ValueError, match="features, terms"):
        risk.additive_norms(np.ones(3), 1, 1)


@pytest.mark.parametrize(("s", "beta", "nu"), [(1, 1, 0.5), (2, 0.7, 0.2), (0.3, 0.4, 0.8)])
def test_corollary_2s_rates_are_the_least_bounds(s, beta, nu, x64):
    """The minima in its proof, over a grid of L and N, fall with n as the rates do."""
    n = np.array([1e12, 1e20])[:, None, None]
    N = np.geomspace(1, 1e14, 400)
    L = N[:, None]
    error = N ** (-2 * s) + L ** (-2 * beta)
    bounds = [error + L * N / n, N ** (-2 * s) + N / n, error + L**nu * N / n]
    least = np.array([bound.min(axis=(1, 2)) for bound in bounds])
    rates = risk.additive_rates(n.ravel(), s, beta, nu)
    constants = least / np.array(rates[:3])
    np.testing.assert_allclose(constants[:, 0], constants[:, 1], rtol=0.02)
    assert rates.l1[0] == pytest.approx(min(rates.dense[0], (np.log(1e12) / 1e12) ** 0.5))


def test_the_wiener_filter_has_the_ideal_linear_risk():
    mu = np.linspace(-1, 2, 30)
    found = risk.monte_carlo(KEY, lambda y: shrink.wiener(y, mu @ mu, 2.0), mu, 2.0)
    assert abs(found.risk - risk.ideal_linear(30, mu @ mu, 2.0)) < 4 * found.standard_error


def test_theorem_4():
    """On Pinsker's hardest sequences the risk nears the minimax risk, whatever alpha and C are."""
    levels = risk.dyadic_levels(2**11 - 1)
    noise = np.random.default_rng(0).normal(size=(100, len(levels)))

    def ratio(alpha, radius, sigma):
        weights = 2.0 ** (alpha * levels)
        cut = optimize.brentq(
            lambda c: sigma**2 * weights @ (c - weights).clip(0) - radius**2, 0, 1e9
        )
        theta = sigma * np.sqrt((cut / weights - 1).clip(0))
        estimate = shrink.levelwise_james_stein(theta + sigma * noise, sigma)
        return len(theta) * mse(estimate, theta) / risk.pinsker(weights, radius, sigma)

    for alpha, radius, small in [(0.5, 1, 2.0**-9), (1, 3, 2.0**-12)]:
        assert 0.97 < ratio(alpha, radius, small) < 1.06 < ratio(alpha, radius, 0.1)


@pytest.mark.parametrize("order", [1, 3])
def test_theorems_6_and_9(order, x64):
    """The bound climbs to 2 log p. At order 1 it stays under what Theorem 5 attains."""
    n = np.array([1e2, 1e8, 1e30, 1e300])
    log_p = order * np.log(n) - math.lgamma(order + 1)
    share = np.asarray(risk.oracle_lower_bound(n, order)) / (2 * log_p)
    assert (np.diff(share) > 0).all()
    assert 0.85 < share[-1] < 1


@pytest.mark.parametrize("spikes", range(5))
def test_theorem_9s_dictionary_fits_spikes_in_pairs(spikes):
    mu = 9.0 * (np.arange(4) < spikes)
    ideal = risk.ideal_subset(risk.spike_sums(4, 2), mu)
    assert ideal == pytest.approx(math.ceil(spikes / 2), abs=1e-3)


def test_a_dictionary_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="limit"):
        risk.spike_sums(10**6, 10**5)


def test_dyadic_soft_thresholds_up_to_the_cutoff_and_has_its_risk():
    theta = np.random.default_rng(0).normal(size=63) / np.arange(1, 64)
    for n, kept in [(8, 7), (9, 15), (32, 31)]:
        shrunk = pywt.threshold(theta[:kept], (2 * np.log(n) / n) ** 0.5)
        found = shrink.dyadic_soft(theta, n**-0.5)
        np.testing.assert_allclose(found, np.pad(shrunk, (0, 63 - kept)), atol=1e-6)
    np.testing.assert_allclose(shrink.dyadic_soft(theta, 0.0), theta, rtol=1e-6)
    simulated = risk.monte_carlo(KEY, partial(shrink.dyadic_soft, sigma=0.2), theta, 0.2)
    assert abs(simulated.risk - risk.dyadic_soft(theta, 0.2)) < 4 * simulated.standard_error


def on_the_sphere(alpha, p, levels=13):
    """Sequences of norm 1: each has 2^i equal coefficients on a level j, for every i <= j."""
    thetas = np.zeros((levels * (levels + 1) // 2, 2**levels - 1))
    for theta, (j, i) in zip(thetas, zip(*np.tril_indices(levels), strict=True), strict=True):
        theta[2**j - 1 :][: 2**i] = 1
    return thetas / np.asarray(risk.dyadic_norm(thetas, alpha, p))[:, None]


@pytest.mark.parametrize(("alpha", "p"), [(1, 1), (2, 0.5), (0.5, 2), (1, 4)])
def test_theorem_7(alpha, p):
    thetas = on_the_sphere(alpha, p)
    for sigma in [2.0**-3, 2.0**-6]:
        ball = risk.dyadic_ball(alpha, p, 1, sigma)
        exact = np.asarray(risk.dyadic_soft(thetas, sigma))
        assert (exact <= np.asarray(risk.dyadic_soft_bound(thetas, sigma))).all()  # (9)
        assert 0.4 < risk.ideal_diagonal(thetas, sigma).max() / ball.rate < 2  # (10)
        assert ball.threshold / 10 < exact.max() <= ball.threshold
    sigmas = np.geomspace(1e-2, 1e-12, 6)
    ball = risk.dyadic_ball(alpha, p, 1, sigmas)
    assert (ball.threshold < 8 * np.log(sigmas**-2) * ball.rate).all()


def test_thresholding_beats_every_linear_rule_only_for_p_below_2():
    sigma = 2.0**-6
    spikes = on_the_sphere(1, 1)[np.arange(13).cumsum()]
    # Against one level's spikes, of either sign, no matrix does better than the best multiple.
    factors = np.linspace(0, 1, 1001)[:, None]
    linear = factors**2 * 2 ** np.arange(13) * sigma**2 + (1 - factors) ** 2 * (spikes**2).sum(1)
    assert risk.dyadic_ball(1, 1, 1, sigma).linear == pytest.approx(linear.min(0).max(), rel=1e-4)

    sigmas = np.geomspace(1e-2, 1e-12, 6)
    for alpha, p, wins in [(1, 1, True), (2, 0.5, True), (1, 2, False)]:
        ball = risk.dyadic_ball(alpha, p, 1, sigmas)
        assert (ball.linear[-1] > 10 * ball.threshold[-1]) == wins


def test_corollary_10():
    """As images grow, the risk falls as the bound does, and faster than a rougher edge's bound."""

    def ratios(size):
        t = (np.arange(size) + 0.5) / size
        clean = 1.0 * (t[:, None] < 0.5 + 0.25 * np.sin(5 * t))
        images = clean + np.random.default_rng(0).normal(size=(6, size, size))
        fits = [jaxagg.fit_horizon(image, sigma=1, levels=(1, 0)).image for image in images]
        return mse(fits, clean) / np.asarray(risk.horizon_bound(np.array([2, 1]), 1, 1 / size))

    smooth, rough = ratios(192) / ratios(24)
    assert 0.6 < smooth < 1.2
    assert rough < 0.6
    assert risk.horizon_bound(1, 9, 0.25) == pytest.approx(4 * 3 * 0.25)
