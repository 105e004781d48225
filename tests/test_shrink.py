import jax
import numpy as np
import pytest
import pywt
from scipy import stats

from jaxagg import shrink
from jaxagg.shrink.stein import stein_factor

RNG = np.random.default_rng(0)
Y = 2 * RNG.normal(size=(3, 200)) + 9 * (RNG.uniform(size=(3, 200)) < 0.2)
RULES = [shrink.soft, shrink.hard, shrink.garrote]


@pytest.mark.parametrize("rule", RULES)
def test_rules(rule):
    np.testing.assert_allclose(rule(Y, 3), pywt.threshold(Y, 3, rule.__name__), atol=1e-5)
    np.testing.assert_array_equal(rule([0, 1, -2], 0), [0, 1, -2])
    np.testing.assert_array_equal(rule(np.array([1.0, -1]), 1), 0)
    assert jax.grad(rule)(0.0, 1.0) == 0


def test_complex_values_keep_their_phase():
    assert shrink.soft(3 + 4j, 1) == pytest.approx(2.4 + 3.2j)
    assert shrink.soft(0j, 0) == 0


def test_efron_and_morris_batters():
    hits = np.array([18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7]) / 45
    shrunk = shrink.james_stein(hits, np.sqrt(hits.mean() * (1 - hits.mean()) / 45), towards="mean")
    assert np.ptp(shrunk) / np.ptp(hits) == pytest.approx(0.212, abs=5e-4)


def test_james_stein():
    sigma = np.array([1, 2, 30.0])
    factor = 1 - 198 * sigma**2 / ((Y - 1) ** 2).sum(axis=1)
    for positive, kept in [(False, factor), (True, factor.clip(0))]:
        found = shrink.james_stein(Y, sigma, positive, towards=1.0)
        np.testing.assert_allclose(found, 1 + kept[:, None] * (Y - 1), rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(shrink.james_stein(Y[:, :2], 5.0), Y[:, :2], rtol=1e-6)
    np.testing.assert_array_equal(jax.jacobian(shrink.james_stein)(np.zeros(4)), 0)
    np.testing.assert_allclose(shrink.wiener(Y, 200, 2), Y / 5, rtol=1e-5)


def test_levels_and_blocks():
    y = Y[0, :15]
    expected = np.r_[y[:3], shrink.james_stein(y[3:7], 2), np.zeros(8)]
    np.testing.assert_allclose(shrink.levelwise_james_stein(y, 2, levels=3), expected, rtol=1e-5)
    blocks = [b * max(1 - 2 * len(b) * 4 / (b @ b), 0) for b in np.split(y, [4, 8, 12])]
    found = shrink.block_james_stein(y, 2, size=4, strength=2)
    np.testing.assert_allclose(found, np.concatenate(blocks), rtol=1e-4)


def test_sure_threshold_minimises_the_unbiased_risk(x64):
    def sure(y, t):
        return np.minimum(y**2, t**2).sum() + 4 * (200 - 2 * (np.abs(y) <= t).sum())

    best = [min([0, *np.abs(y)], key=lambda t, y=y: sure(y, t)) for y in Y]
    np.testing.assert_allclose(shrink.sure_threshold(Y, 2), best)
    np.testing.assert_allclose(shrink.hybrid_threshold(Y, 2), best)
    assert shrink.sure_threshold(np.array([9.0, -8]), 1) == 0
    assert shrink.hybrid_threshold(Y[0], 5) == pytest.approx(5 * (2 * np.log(200)) ** 0.5)
    exact = shrink.unbiased_risk(lambda y: shrink.soft(y, 3), Y[0], 2)
    assert exact == pytest.approx(sure(Y[0], 3))
    probed = shrink.unbiased_risk(
        lambda y: shrink.james_stein(y, 2), Y[0], 2, key=jax.random.key(0)
    )
    assert probed == pytest.approx(800 - (198 * 4) ** 2 / (Y[0] @ Y[0]), rel=0.01)


def test_other_thresholds():
    found = shrink.minimax_threshold(np.array([2, 256, 4194304]), 2) / 2
    np.testing.assert_allclose(found, [0.502324, 1.859017, 4.082284], atol=2e-5)
    discoveries = stats.false_discovery_control(2 * stats.norm.sf(np.abs(Y) / 2), axis=1) < 0.1
    np.testing.assert_array_equal(np.abs(Y) > shrink.fdr_threshold(Y, 2, 0.1)[:, None], discoveries)
    np.testing.assert_allclose(shrink.bayes_threshold(Y, 2), 4 / ((Y**2).mean(1) - 4) ** 0.5, 1e-5)
    np.testing.assert_allclose(shrink.bayes_threshold(Y, 50), np.abs(Y).max(axis=1), 1e-6)
    sigma = shrink.estimate_sigma(np.pad(Y, [(0, 0), (0, 150)]))
    np.testing.assert_allclose(sigma, np.median(np.abs(Y), axis=1) / 0.67449, rtol=1e-5)


def test_scattered_zeros_count_as_noise_and_a_lone_value_does_not():
    rng = np.random.default_rng(0)
    sparse = rng.poisson(0.02, 4000) * rng.choice([-1, 1], 4000)
    rounded = np.round(rng.normal(0, 0.4, 4000))
    padded = np.r_[rounded[:1500], np.zeros(2500)]
    lone = 9.0 * (np.arange(4000) == 70)
    found = shrink.estimate_sigma(np.stack([sparse, rounded, padded, lone]))
    np.testing.assert_allclose(found, [sparse.std(), rounded.std(), rounded.std(), 0], rtol=0.05)


def test_the_stein_factor_of_numpy_arrays_compiles_nothing(compilations):
    norm2 = np.float32([0, 1, 4, 4, 0])
    noise = np.float32([1, 2, 1, 0, 0])
    for positive, expected in [(True, [0, 0, 0.75, 1, 1]), (False, [1, -1, 0.75, 1, 1])]:
        found = stein_factor(norm2, noise, positive)
        assert type(found) is np.ndarray
        np.testing.assert_array_equal(found, np.float32(expected), strict=True)
    assert not compilations
