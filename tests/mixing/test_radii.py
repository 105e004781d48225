"""The lattice mixtures with an unknown radius, other densities and a known sigma."""

import math

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

import jaxagg
from jaxagg import methods, mixing
from jaxagg.mixing import lattice_priors
from jaxagg.mixing.l1 import as_prior
from tests import reference
from tests.mixing.test_particles import KEY, nested_prior
from tests.reference import library

ERRORS = (mixing.Gaussian(), mixing.StudentT(5))
DENSITIES = (stats.norm, stats.t(5, scale=0.6**0.5))


def whole_points(limit):
    return np.round(np.asarray(mixing.l1_lattice(2, limit), float) * limit)


def dilution(z, resolution):
    """Each point's probability over that of a point with its support in the unit ball."""
    limits = np.unique(np.floor(resolution * 2 ** (np.arange(-12, 41) / 4))).astype(int)
    limits = limits[limits >= 2]
    j = 1 + np.abs(np.arange(len(limits)) - list(limits).index(resolution))
    chances = 1 / ((j + 1) * np.log(j + 1) ** 2)
    count = (z != 0).sum(axis=1)
    total = 0
    for limit, chance in zip(limits, chances / chances.sum(), strict=True):
        ratios = np.array([math.comb(resolution, k) / math.comb(limit, k) for k in range(3)])
        total += chance * ratios[count] * (np.abs(z).sum(axis=1) <= limit)
    return total


def burnt_in_arm(fitted, y, prior, densities=(stats.norm,), sigma=None):
    """The posteriors given all rows so far, averaged over the second half."""
    residuals = y[:, None] - fitted
    half = len(y) // 2
    if sigma is None:
        sigma = np.sqrt((residuals[:half] ** 2).mean(axis=0))
    terms = np.stack([h.logpdf(residuals / sigma) - np.log(sigma) for h in densities])
    evidence = logsumexp(terms.cumsum(axis=1), axis=0)[half:]
    return softmax(np.log(prior) + evidence, axis=1).mean(axis=0)


def test_the_prior_over_radii_sums_to_one():
    prior = as_prior([lattice_priors.uniform_prior(2, 2, 6)], 6, float, mixes_radii=True)
    limits, _, log_dilutions = prior.balls
    for count in range(3):
        within = np.array([math.comb(int(limit), count) for limit in limits])
        total = np.diff(within, prepend=0) @ np.exp(log_dilutions[:, count])
        assert total == pytest.approx(math.comb(6, count), rel=1e-5)


@pytest.mark.parametrize("truth", [[0.3, -0.2], [2.1, 0.9]], ids=["norm 0.5", "norm 3"])
def test_an_unknown_radius_matches_enumeration(truth):
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(60, 2)) + np.array([5, -2])
    y = predictions @ truth + 2 * rng.normal(size=60)
    z = whole_points(48)
    centred = predictions - predictions.mean(axis=0)
    expected = burnt_in_arm(centred @ z.T / 6, y - y.mean(), dilution(z, 6)) @ z / 6
    method = methods.L1Mixture(resolution=6, shuffles=0)
    with_idle_row = np.r_[predictions, [[50, 0]]], np.r_[y, -9]
    blend = jaxagg.combine(*with_idle_row, method, sample_weight=np.arange(61) < 60)
    np.testing.assert_allclose(blend.weights, expected, atol=0.01)
    assert blend.predict(predictions).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("norm", [0.5, 3, 100])
def test_remark_11(norm):
    """Whatever the norm, the default is near least squares. The shapes are the last test's."""
    rng = np.random.default_rng(1)
    truth = norm * np.array([0.6, 0.4])
    ours = theirs = 0
    for _ in range(3):
        predictions = rng.normal(size=(60, 2))
        y = predictions @ truth + rng.normal(size=60)
        blend = jaxagg.combine(predictions, y, methods.L1Mixture(shuffles=0))
        ours += np.sum((blend.weights - truth) ** 2) + blend.intercept**2
        fitted = np.linalg.lstsq(np.c_[predictions, np.ones(60)], y)[0]
        theirs += np.sum((fitted - [*truth, 0]) ** 2)
    assert ours < 2 * theirs


def test_directions_with_two_densities_and_a_sigma_per_row_match_enumeration():
    rng = np.random.default_rng(3)
    predictions = rng.normal(size=(60, 2))
    sigma = rng.uniform(0.7, 1.5, (60, 1))
    y = predictions @ [1.1, 0.2] + sigma[:, 0] * DENSITIES[1].rvs(60, random_state=rng)
    y[40] += 40  # Left out of the means, and explained by Student's t.
    precision = (np.arange(60) != 40) / sigma[:, 0] ** 2
    level = np.average(y, weights=precision)
    centred = predictions - np.average(predictions, axis=0, weights=precision)

    resolution = lattice_priors.paper_resolution(60, 2)
    z = whole_points(5 * resolution)
    log_first = np.asarray(mixing.log_star_prior(2), float)
    _, _, first, sparse = nested_prior(z, resolution, 60, log_first)
    prior = np.r_[(first + sparse) * dilution(z, resolution), np.exp(log_first)]
    fitted = np.c_[level + centred @ z.T / resolution, predictions]
    weights = burnt_in_arm(fitted, y, prior, DENSITIES, sigma)

    method = methods.MultiDirection(particles=2048, shuffles=0, errors=ERRORS, sigma=sigma)
    blend = jaxagg.combine(predictions, y, method)
    np.testing.assert_allclose(blend.predict(predictions), fitted @ weights, atol=0.025)
    assert 0.1 < weights[-2:].sum() < 0.9
    assert blend.details["adaptation"] == pytest.approx(weights[-2:].sum(), abs=0.04)


@pytest.mark.parametrize("is_known", [False, True])
def test_a_listed_lattice_takes_densities_and_sigma(is_known, x64):
    predictions, y = library(50, 2, noise=1)
    sigma = np.linspace(0.5, 2, 50)[:, None] if is_known else None
    net = whole_points(5) / 5
    centred = (predictions - y.mean()) @ net.T
    expected = reference.arm(centred, y - y.mean(), densities=DENSITIES, sigma=sigma) @ net
    found = mixing.l1_mixture(
        KEY, predictions, y, radius=1, resolution=5, errors=ERRORS, sigma=sigma
    )
    np.testing.assert_allclose(found.coefficients, expected, atol=1e-9)


def test_every_option_at_once_lowers_in_float32_under_vmap(x64):
    def fit(predictions, y, sigma):
        return mixing.l1_mixture(KEY, predictions, y, errors=ERRORS, sigma=sigma)

    shapes = [jax.ShapeDtypeStruct(s, np.float32) for s in [(2, 9, 3), (2, 9), (2, 9, 1)]]
    exported = jax.export.export(jax.jit(jax.vmap(fit)), platforms=["cuda"])(*shapes)
    assert [out.dtype for out in exported.out_avals] == [np.float32] * 3 + [bool]


@pytest.mark.parametrize("method", [methods.L1Mixture, methods.MultiDirection])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"radius": 0}, ValueError, "Pass None"),
        ({"sigma": -1.0}, ValueError, "positive"),
        ({"sigma": np.ones(20)}, ValueError, r"sigma\[:, None\]"),
        ({"errors": "laplace"}, TypeError, r"Laplace\(\)"),
    ],
)
def test_refusals(method, options, error, message):
    with pytest.raises(error, match=message):
        jaxagg.combine(*library(20, 2), method(**options))
