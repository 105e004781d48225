import itertools

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import integrate, optimize, special, stats

from jaxagg import risk, shrink


def normal_mean(f, breaks=()):
    points = sorted(np.clip([-30, 0, 30, *breaks], -30, 30))
    pieces = (
        integrate.quad(lambda z: f(z) * stats.norm.pdf(z), a, b, epsabs=0, epsrel=1e-12)[0]
        for a, b in itertools.pairwise(points)
    )
    return sum(pieces)


@pytest.mark.parametrize(
    ("mu", "t"), [(0, 0), (0, 1), (0, 3.905), (0, 8), (1e-3, 8), (-2.5, 2), (0.9, 3.9), (1e4, 4)]
)
def test_threshold_risks_match_quadrature(mu, t, dtype):
    breaks = [t - mu, -t - mu]
    soft = normal_mean(lambda z: (z - np.clip(mu + z, -t, t)) ** 2, breaks)
    hard = normal_mean(lambda z: z**2 if abs(mu + z) > t else mu**2, breaks)
    tolerance = 1e-9 if dtype == np.float64 else 1e-4
    assert float(risk.soft(dtype(3 * mu), 3 * t, 3)) == pytest.approx(9 * soft, tolerance, 0)
    assert float(risk.hard(dtype(3 * mu), 3 * t, 3)) == pytest.approx(9 * hard, tolerance, 0)


def poisson_mixture(n, norm2):
    """Both James-Stein risks, from |y|^2 as a Poisson mixture of central chi-squares."""
    k = np.arange(max(int(norm2 / 2 - 12 * norm2**0.5), 0), int(norm2 / 2 + 12 * norm2**0.5) + 30)
    chance = stats.poisson.pmf(k, norm2 / 2)
    df, c, chance = n + 2 * k, n - 2, chance / chance.sum()
    below = [special.gammainc(df / 2 + shift, c / 2) for shift in (-1, 0, 1)]
    saving = 2 * n * below[1] - df * below[2] - c**2 / (df - 2) * below[0]
    plain = chance @ (2 + c * 2 * k / (df - 2))
    return plain, plain - chance @ saving


def test_james_stein_matches_the_poisson_mixture(dtype):
    grid = np.array([(n, m) for n in (3, 4, 7, 30, 1000, 10**5) for m in (0, 0.3, 4, 25, 300, 1e6)])
    expected = np.array([poisson_mixture(*case) for case in grid]).T
    for positive in (False, True):
        found = risk.james_stein(dtype(grid[:, 0]), dtype(4 * grid[:, 1]), 2, positive) / 4
        np.testing.assert_allclose(
            found, expected[+positive], 1e-9 if dtype == np.float64 else 1e-4
        )


@pytest.mark.parametrize("positive", [False, True])
def test_james_stein_has_nine_digits_for_few_coordinates(positive, x64):
    grid = np.array([(n, m) for n in range(3, 16) for m in [45.98, *np.linspace(0, 120, 31)]])
    expected = [poisson_mixture(*case)[positive] for case in grid]
    np.testing.assert_allclose(risk.james_stein(*grid.T, positive=positive), expected, rtol=1e-9)


def test_edge_cases_and_gradients(x64):
    np.testing.assert_array_equal(risk.james_stein(np.array([1, 2]), 5.0, 3.0), [9, 18])
    np.testing.assert_array_equal(risk.soft(np.array([0.5, 1, 3]), 1, 0), [0.25, 1, 1])
    assert risk.james_stein(5, 1.0, 0.0) == 0
    for function, at in [
        (lambda m: risk.james_stein(6, m), 0.0),
        (lambda s: risk.james_stein(60, 30.0, s), 1.3),
        (lambda m: risk.soft(m, 4.0), 0.5),
        (lambda t: risk.hard(0.0, t), 2.0),
        (shrink.minimax_threshold, 100.0),
    ]:
        slope = float(function(at + 1e-6) - function(at)) / 1e-6
        assert float(jax.grad(function)(at)) == pytest.approx(slope, rel=1e-4)


@given(n=st.integers(3, 10**6), signal=st.floats(0, 1e7), sigma=st.floats(1e-3, 1e3))
def test_theorem_3(n, signal, sigma):
    with jax.enable_x64(True):
        case = n, signal * sigma**2, sigma
        chain = [risk.james_stein(*case), risk.james_stein(*case, positive=False)]
        chain += [risk.james_stein_bound(*case), risk.linear_oracle_bound(*case)]
        assert (np.diff(np.array(chain) / chain[1]) > -1e-9).all()


@given(
    mu=st.sampled_from([2, 9, 300]).flatmap(lambda n: arrays(float, n, elements=st.floats(-9, 9))),
    sigma=st.floats(0.01, 100),
)
def test_theorem_5(mu, sigma):
    total = risk.soft(mu, shrink.universal_threshold(len(mu), sigma), sigma).sum()
    assert total <= risk.threshold_oracle_bound(mu, sigma)


def test_linear_and_ideal_risks(x64):
    rng = np.random.default_rng(0)
    mu, X = rng.normal(size=9), rng.normal(size=(9, 3))
    hat = X @ np.linalg.pinv(X)
    expected = 4 * 3 + ((hat @ mu - mu) ** 2).sum()
    assert risk.linear(hat, mu, 2) == pytest.approx(expected)
    assert risk.projection(np.c_[X, 1e9 * X[:, 0], 0 * mu], mu, 2) == pytest.approx(expected)
    best = optimize.minimize_scalar(lambda c: 9 * 4 * c**2 + (1 - c) ** 2 * (mu @ mu)).fun
    assert risk.ideal_linear(9, mu @ mu, 2) == pytest.approx(best)
    large = (np.abs(mu) > 0.5).sum()
    tail = risk.compression_numbers(mu)[large]
    assert risk.ideal_diagonal(mu, 0.5) == pytest.approx(0.25 * large + tail**2)


def test_two_point_bayes_risk(x64):
    def estimate(y):
        return 3 * special.expit(np.log(0.01 / 0.99) + 3 * y - 4.5)

    expected = normal_mean(lambda z: 0.99 * estimate(z) ** 2 + 0.01 * (estimate(3 + z) - 3) ** 2)
    assert risk.two_point_bayes(0.01, 6, 2) == pytest.approx(4 * expected, rel=1e-9)


def test_dyadic_norms(x64):
    theta = np.random.default_rng(0).normal(size=15)
    levels = risk.dyadic_levels(15)
    assert risk.dyadic_norm(theta, 1.5) ** 2 == pytest.approx((8.0**levels * theta**2).sum())
    squares = 1 + np.array([4, 9]) * 2**3
    for p, expected in [(1, np.sqrt(squares).mean()), (np.inf, squares[1] ** 0.5)]:
        assert risk.dyadic_norm(np.array([1, 2, 3]), 1, p) == pytest.approx(expected)


def test_pinsker_is_the_hardest_ideal_linear_risk(x64):
    weights = np.array([4, 1, 2, 2, 9.0])
    hardest = optimize.minimize(
        lambda v: -(0.25 * v / (0.25 + v)).sum(),
        np.zeros(5),
        bounds=[(0, None)] * 5,
        constraints={"type": "ineq", "fun": lambda v: 9 - weights**2 @ v},
        tol=1e-12,
    )
    assert risk.pinsker(weights, 3, 0.5) == pytest.approx(-hardest.fun, rel=1e-6)


def test_monte_carlo_matches_exact_risks():
    mu, key = np.full(300, 0.2), jax.random.key(0)
    found = risk.monte_carlo(key, lambda y: shrink.james_stein(y, 2.0), mu, 2.0, draws=5003)
    assert abs(found.risk - risk.james_stein(300, mu @ mu, 2.0)) < 4 * found.standard_error
    plain = risk.monte_carlo(key, lambda y: y, mu, draws=5003)
    assert plain.standard_error == pytest.approx((600 / 5003) ** 0.5, rel=0.05)
