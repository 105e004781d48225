"""What `shrink_means` computes."""

import re

import jax
import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import softmax
from scipy.stats import norm

from jaxagg import shrink, shrink_means
from jaxagg._host import full_precision
from jaxagg.shrink.bayes.cells import Cells
from jaxagg.shrink.bayes.flexible import fit_flexible
from jaxagg.shrink.bayes.grids import Grid
from jaxagg.shrink.bayes.intervals import equal_tailed
from jaxagg.shrink.bayes.mixtures import Mixture

EFFECTS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
ERRORS = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def sparse(rows, seed=0):
    """Means of which a tenth are 5, their estimates, and their standard errors."""
    rng = np.random.default_rng(seed)
    mu = 5.0 * (np.arange(rows) % 10 == 0)
    se = rng.lognormal(0, 0.3, rows)
    return mu, rng.normal(mu, se), se


def sparse_oracle(y, se):
    return 5 / (1 + 9 * norm.pdf(y, 0, se) / norm.pdf(y, 5, se))


def loss(means, mu):
    return np.mean((means - mu) ** 2)


def hierarchical(y, se, design):
    """Weights, means and variances of the normal model's posterior, on a fine grid of tau."""
    tau = np.geomspace(1e-4, 1e5, 2000)[:, None]
    weight = 1 / (tau**2 + se**2)
    covariance = np.linalg.inv(design.T * weight[:, None] @ design)
    centre = (covariance @ design.T @ (weight * y)[..., None])[..., 0] @ design.T
    misfit = (weight * (y - centre) ** 2 - np.log(weight)).sum(axis=1)
    shares = softmax((np.linalg.slogdet(covariance)[1] - misfit) / 2 + np.log(tau[:, 0]))
    pull = se**2 * weight
    variances = pull * tau**2 + pull**2 * np.einsum("ip,tpq,iq->ti", design, covariance, design)
    return shares, y - pull * (y - centre), variances


@pytest.mark.parametrize("rows, columns", [(8, 0), (8, 2), (4, 0), (3, 0)])
def test_a_few_estimates_get_the_hierarchical_posterior(rows, columns):
    y, se = EFFECTS[:rows], ERRORS[:rows]
    X = np.random.default_rng(0).normal(size=(rows, columns))
    shares, means, variances = hierarchical(y, se, np.c_[np.ones(rows), X])
    result = shrink_means(y, se, X=X)
    np.testing.assert_allclose(result.means, shares @ means, atol=0.03)
    second_moments = shares @ (variances + means**2)
    np.testing.assert_allclose(result.sd**2, second_moments - result.means**2, rtol=0.01)
    for end, mass in zip(result.interval(0.8), [0.1, 0.9], strict=True):
        np.testing.assert_allclose(shares @ norm.cdf(end, means, variances**0.5), mass, atol=1e-3)


def test_one_or_two_estimates_are_left_as_they_are():
    for rows in (1, 2):
        result = shrink_means(EFFECTS[:rows], ERRORS[:rows])
        np.testing.assert_array_equal([result.means, result.sd], [EFFECTS[:rows], ERRORS[:rows]])
        np.testing.assert_allclose(
            result.interval(0.9), norm.interval(0.9, result.means, result.sd)
        )


@pytest.mark.parametrize("rows", [1000, 10_000])
def test_sparse_means_come_near_the_oracle(rows):
    mu, y, se = sparse(rows)
    result = shrink_means(y, se)
    assert loss(result.means, mu) < 1.15 * loss(sparse_oracle(y, se), mu)
    assert result.weights["clustered"] > 0.9


def test_normal_means_come_near_the_oracle_and_are_covered():
    rng = np.random.default_rng(1)
    X = rng.normal(size=2000)
    mu = rng.normal(3 * X, 1)
    se = rng.lognormal(0, 0.5, 2000)
    y = rng.normal(mu, se)
    result = shrink_means(y, se, X=X)
    assert loss(result.means, mu) < 1.02 * loss(3 * X + (y - 3 * X) / (1 + se**2), mu)
    assert result.tau == pytest.approx(1, abs=0.1)
    low, high = result.interval(0.9)
    assert np.mean((low < mu) & (mu < high)) == pytest.approx(0.9, abs=0.02)


def test_small_groups_may_differ_from_large_ones():
    rng = np.random.default_rng(2)
    se = rng.lognormal(0, 0.6, 500)
    mu = rng.normal(2 * np.log(se), se**0.5)
    y = rng.normal(mu, se)
    one_prior_for_all = y - (y - mu.mean()) * se**2 / (mu.var() + se**2)
    oracle = y - (y - 2 * np.log(se)) * se / (1 + se)
    halfway = (loss(one_prior_for_all, mu) + loss(oracle, mu)) / 2
    assert loss(shrink_means(y, se).means, mu) < halfway


def test_errors_that_are_computed_from_the_estimates_do_not_undo_the_shrinkage():
    rng = np.random.default_rng(3)
    mu = rng.normal(0.27, 0.02, 300)
    y = rng.binomial(45, mu) / 45
    assert loss(shrink_means(y, np.sqrt(y * (1 - y) / 45)).means, mu) < 0.25 * loss(y, mu)


def test_skewed_noise_is_not_taken_for_skewed_means():
    rng = np.random.default_rng(4)
    mu = rng.normal(0, 0.5, 1000)
    y = mu + rng.gamma(0.25, 2, 1000) - 0.5
    assert loss(shrink_means(y, 1).means, mu) < 1.05 * loss(0.2 * y, mu)


def test_one_wild_estimate_is_kept_and_costs_the_others_little():
    mu, y, se = sparse(500)
    means = shrink_means(np.r_[y, 1e5], np.r_[se, 1]).means
    assert means[-1] == pytest.approx(1e5, abs=0.1)
    assert loss(means[:-1], mu) < loss(sparse_oracle(y, se), mu) + 0.05


@pytest.mark.parametrize("rows", [8, 300, 5000])
def test_units_sign_and_order_do_not_matter(rows):
    _, y, se = sparse(rows)
    rng = np.random.default_rng(0)
    X = rng.normal(size=rows)
    order = rng.permutation(rows)
    plain = shrink_means(y, se, X=X)
    moved = shrink_means(1 - 1e-6 * y[order], 1e-6 * se[order], X=1e6 + X[order])
    np.testing.assert_allclose((1 - moved.means) * 1e6, plain.means[order], atol=1e-5)
    np.testing.assert_allclose(moved.sd * 1e6, plain.sd[order], atol=1e-5)


@pytest.mark.parametrize("rows", [8, 200])
@pytest.mark.parametrize("useless", [np.inf, 1e30])
def test_rows_without_data_are_predicted_and_change_nothing(rows, useless):
    _, y, se = sparse(rows)
    X = np.arange(rows) % 2
    y += 20 * X
    blank = np.full(rows + 2, np.nan if useless == np.inf else 0)
    padded = shrink_means(
        np.r_[y, blank], np.r_[se, np.full(rows + 2, useless)], X=np.r_[X, np.ones(rows + 2)]
    )
    plain = shrink_means(y, se, X=X)
    np.testing.assert_allclose(padded.means[:rows], plain.means, atol=1e-4)
    assert padded.means[-1] == pytest.approx(y[X == 1].mean(), abs=1)
    assert 0.9 * plain.tau < padded.sd[-1] < 2 * plain.tau


@pytest.mark.parametrize("exact", [0, 1e-17])
def test_exact_values_are_kept_and_inform_the_rest(exact):
    rng = np.random.default_rng(5)
    mu = rng.normal(7, 0.1, 100)
    se = np.r_[np.full(95, exact), np.ones(5)]
    result = shrink_means(rng.normal(mu, se), se)
    for found in (result.means, *result.interval()):
        np.testing.assert_allclose(found[:95], mu[:95], rtol=1e-14)
    np.testing.assert_allclose(result.means[95:], 7, atol=0.1)
    assert result.sd[:95].max() < 1e-14 and all(result.sd[95:] > 0.08) and all(result.sd < 0.25)


@pytest.mark.parametrize("se", [0, 1])
def test_equal_estimates_stay(se):
    result = shrink_means(np.full(50, 3.0), se)
    np.testing.assert_allclose(result.means, 3)
    np.testing.assert_allclose(np.mean(result.interval(), axis=0), 3)


def test_optimism_is_what_refitting_without_each_row_loses():
    _, y, se = sparse(40)
    grid = Grid(np.linspace(-2, 8, 64), np.full(64, 0.25))
    likelihoods = norm.pdf(y, grid.locations[:, None], np.sqrt(se**2 + 0.25))
    with full_precision():
        whole = fit_flexible(Cells(y, se**2, np.ones(40)), grid)
        others = [fit_flexible(Cells(y, se**2, 1 - left_out), grid) for left_out in np.eye(40)]
    held_out = [np.exp(fit.log_weights) @ likelihoods[:, i] for i, fit in enumerate(others)]
    lost = np.log(np.exp(whole.log_weights) @ likelihoods / held_out).sum()
    assert whole.optimism == pytest.approx(lost, rel=0.25)


@pytest.mark.parametrize("tail", [0.45, 0.05, 1e-9])
def test_quantiles_of_spikes_and_slabs(tail):
    rng = np.random.default_rng(6)
    weights = rng.dirichlet(np.full(4, 0.3), 20).T
    means = rng.normal(0, 5, (4, 20))
    sds = rng.lognormal(-2, 2, (4, 20))
    low, high = equal_tailed([Mixture(weights, means, sds**2)], np.ones(1), np.float64(tail))

    def end(mass, i):
        return brentq(lambda x: weights[:, i] @ mass(x, means[:, i], sds[:, i]) - tail, -1e4, 1e4)

    np.testing.assert_allclose(low, [end(norm.cdf, i) for i in range(20)], atol=1e-3)
    np.testing.assert_allclose(high, [end(norm.sf, i) for i in range(20)], atol=1e-3)


def test_a_few_estimates_compile_nothing_and_many_compile_once(compilations):
    shrink_means(EFFECTS, ERRORS).interval()
    assert compilations == []
    shrink_means(*sparse(30)[1:])
    compilations.clear()
    for rows in (31, 700, 4500):
        shrink_means(*sparse(rows)[1:])
    assert compilations == []


def test_a_vmapped_batch_agrees_with_eager_calls():
    _, y, se = sparse(100)
    se[1:3] = 0, np.inf
    year = 1e9 + np.arange(100)
    batch = np.float32([y, np.sqrt(np.arange(100)), np.r_[y[:-1], np.nan]])
    found = jax.vmap(lambda y: shrink_means(y, se, X=year))(batch)
    assert found.means.dtype == np.float32 and np.isnan(found.means[2]).all()
    assert "(3, 100)" in repr(found)
    ends = np.array(found.interval(0.8))
    for i in range(2):
        eager = shrink_means(batch[i], se, X=year)
        np.testing.assert_allclose(found.means[i], eager.means, atol=5e-3)
        np.testing.assert_allclose(found.sd[i], eager.sd, atol=5e-3)
        np.testing.assert_allclose(ends[:, i], eager.interval(0.8), atol=2e-2)


def test_flexible_priors_lower_for_accelerators_under_strict_promotion(x64):
    def ends(y, se, flag):
        return shrink_means(y, se, X={"flag": flag, "kind": ["a", "b"] * 2500}).interval()

    y = np.ones(5000, np.float32)
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        exported = jax.export.export(jax.jit(ends), platforms=["cuda", "tpu"])(y, y, y > 0)
    assert all(out.dtype == np.float32 for out in exported.out_avals)
    assert all("HIGHEST" in line for line in re.findall("dot_general .*", exported.mlir_module()))


def test_the_risk_of_a_bayes_rule_follows_from_its_variance():
    """By Tweedie's formula, dm/dy is the posterior variance over s^2."""
    result = shrink_means(EFFECTS, ERRORS)
    expected = ((result.means - EFFECTS) ** 2 + 2 * result.sd**2 - ERRORS**2).sum()
    assert shrink.empirical_bayes_risk(EFFECTS, ERRORS) == pytest.approx(expected, abs=0.1)
