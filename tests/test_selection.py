import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jaxagg
from jaxagg import risk, search, shrink
from tests.reference import mse


def brute_force(X, y, intercept=True):
    """The least RSS of each size."""
    X, y = (X - X.mean(axis=0), y - y.mean()) if intercept else (X, y)

    def rss(subset):
        return ((y - X[:, subset] @ np.linalg.lstsq(X[:, subset], y, rcond=1e-9)[0]) ** 2).sum()

    sizes = range(X.shape[1] + 1)
    return np.array(
        [min(map(rss, map(list, itertools.combinations(sizes[:-1], k)))) for k in sizes]
    )


def problem(seed, rows, columns):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3)) @ rng.normal(size=(3, columns)) + 0.5 * rng.normal(
        size=(rows, columns)
    )
    return X, X[:, :4] @ [1, -1, 1, -1] + rng.normal(size=rows)


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([6, 40]),
    dependent=st.booleans(),
    intercept=st.booleans(),
    sigma=st.sampled_from([0.05, 1]),
)
def test_equals_brute_force(seed, rows, dependent, intercept, sigma):
    X, y = problem(seed, rows, 10)
    if dependent:
        X[:, 7], X[:, 8], X[:, 9] = X[:, 0] - X[:, 1], X[:, 2], 0
    expected = brute_force(X, y, intercept)
    found = jaxagg.select_subset(X, y, 3.0, sigma=sigma, intercept=intercept)
    assert found.exact
    np.testing.assert_allclose(found.rss, expected[: len(found.rss)], atol=1e-7)
    assert found.objective == pytest.approx(
        (expected + 3 * sigma**2 * np.arange(11)).min(), abs=1e-7
    )
    assert rows * mse(found.predict(X), y) == pytest.approx(found.rss[len(found.support)], abs=1e-7)


def test_many_responses_and_a_spent_budget():
    X, _ = problem(0, 40, 10)
    Y = X @ np.random.default_rng(1).normal(size=(10, 4)) + np.random.default_rng(2).normal(
        size=(40, 4)
    )
    expected = np.array([brute_force(X, y) for y in Y.T])
    found, hurried = (jaxagg.select_subset(X, Y, max_size=10, budget=b) for b in (1000, 2))
    np.testing.assert_allclose(found.rss, expected)
    np.testing.assert_allclose(found.sigma**2, expected[:, -1] / 29)
    assert found.predict(X).shape == (40, 4)
    assert found.exact.all()
    assert "exact=False" in repr(hurried)
    assert (np.array(hurried.rss) < 1.5 * expected).all()


def test_an_orthonormal_dictionary_is_hard_thresholding(x64):
    X, rng = np.asarray(search.dictionary(64, "db2")), np.random.default_rng(0)
    z = rng.normal(size=64) * np.where(np.arange(64) % 3, 1, 8)
    found = jaxagg.select_subset(X, X @ z, sigma=1, intercept=False)
    assert found.exact
    np.testing.assert_allclose(
        found.coef, shrink.hard(z, shrink.universal_threshold(64)), atol=1e-9
    )


def test_a_float32_basis_is_still_proved_at_once():
    X = np.asarray(search.dictionary(256, "cosines"))
    assert jaxagg.select_subset(X, 9 * X[:, 3], sigma=1, intercept=False, budget=0).exact


def test_a_redundant_dictionary_with_unknown_noise():
    X = np.asarray(search.dictionary(256, "spikes", "cosines", "haar"))
    np.testing.assert_allclose(X @ X.T, 3 * np.eye(256), atol=1e-4)
    truth = [17, 200, 270, 300, 520]
    y = X[:, truth] @ [9, -8, 10, 12, -9] + 0.5 * np.random.default_rng(0).normal(size=256)
    found = jaxagg.select_subset(X, y, "theorem", intercept=False)
    assert found.support.tolist() == truth
    assert not found.exact
    assert found.sigma == pytest.approx(0.5, rel=0.12)


def test_degenerate_columns_change_no_fitted_value():
    X, y = problem(0, 60, 7)
    frame = pd.DataFrame(X, columns=[*"abcdefg"])
    plain = jaxagg.select_subset(frame.assign(y=y), "y", "bic")
    messy = frame.assign(a=frame.a * 1000 + 1e6, zero=0.0, constant=0.1, again=frame.b)
    np.testing.assert_allclose(
        jaxagg.select_subset(messy, y, "bic").predict(messy),
        plain.predict(frame[list(plain.used)]),
        atol=1e-7,
    )
    assert jaxagg.select_subset(X[:, :1], 2 * X[:, 0]).coef == pytest.approx([2])
    assert jaxagg.select_subset(X, np.full(60, 0.1)).predict(X) == pytest.approx(0.1)
    assert jaxagg.select_subset(X, X[:, 3]).support.tolist() == [3]


@pytest.mark.parametrize("design", ["orthogonal", "tall", "close", "wide"])
def test_an_empty_response_chooses_nothing(design):
    X, y = problem(0, 8, 12)
    designs = {"orthogonal": np.eye(8), "tall": X[:, :3], "close": X[:, :3] + 1e9, "wide": X}
    found = jaxagg.select_subset(designs[design], np.column_stack([y, 0 * y]), intercept=False)
    assert found.exact.all()
    assert found.support[1].size == 0
    assert found.objective[1] == 0


def test_theorem_8(x64):
    X, mu = problem(0, 6, 10)
    ideal = risk.ideal_subset(X, mu, 0.3)
    assert ideal == pytest.approx((brute_force(X, mu, False) + 0.09 * np.arange(11)).min())
    Y = mu[:, None] + 0.3 * np.random.default_rng(0).normal(size=(6, 100))
    fitted = jaxagg.select_subset(X, Y, "theorem", sigma=0.3, intercept=False, zeta=2).predict(X)
    assert ideal < 6 * mse(fitted, mu[:, None]) < risk.subset_oracle_bound(ideal, 10, 0.3, zeta=2)
    assert risk.subset_penalty(10, 2, 1) == pytest.approx(4 * (1 + 2 * np.log(11) ** 0.5) ** 2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"penalty": "cp"}, "aic"),
        ({"zeta": 2}, "only to"),
        ({"sigma": -1}, "sigma"),
        ({"max_size": -1}, "max_size"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        jaxagg.select_subset(*problem(0, 20, 5), **options)


@pytest.mark.parametrize("giant", [1e6, 1e10])
@pytest.mark.parametrize("sigma", [None, 1])
def test_a_giant_effect_does_not_hide_the_others(giant, sigma):
    *columns, noise = np.random.default_rng(0).normal(size=(6, 200))
    X = np.column_stack(columns)
    rest = 3 * X[:, 1] - 2 * X[:, 3] + noise
    found, plain = (jaxagg.select_subset(X, k * X[:, 0] + rest, sigma=sigma) for k in (giant, 99))
    assert found.support.tolist() == [0, 1, 3]
    np.testing.assert_allclose(found.rss[1:], plain.rss[1:], rtol=1e-4)
    np.testing.assert_allclose(found.coef - plain.coef, [giant - 99, 0, 0, 0, 0], atol=1e-4)


@pytest.mark.parametrize("columns", [1, 2, 3])
def test_a_few_columns_of_noise_are_rarely_chosen(columns):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(100, columns))
    Y = rng.normal(size=(100, 1000))
    chosen = jaxagg.select_subset(X, Y).coef != 0
    assert chosen.mean() < 0.05
    assert (jaxagg.select_subset(X, Y + 0.6 * X[:, :1]).coef[:, 0] != 0).mean() > 0.98


def test_ric_is_2_log_p_from_ten_columns_on():
    X, y = problem(0, 40, 12)
    found = jaxagg.select_subset(X, y, sigma=1)
    size = len(found.support)
    assert found.objective == pytest.approx(found.rss[size] + 2 * np.log(12) * size)


@pytest.mark.parametrize("traced", ["X", "y", "sigma", "penalty"])
def test_tracers_are_refused_with_the_kernel_to_use(traced):
    X, y = problem(0, 20, 5)
    arguments = {"X": X, "y": y, "sigma": 1.0, "penalty": 2.0}

    def select(value):
        return jaxagg.select_subset(**{**arguments, traced: value}).coef

    with pytest.raises(TypeError, match=r"select_subset cannot be traced.*shrink\.hard"):
        jax.jit(select)(arguments[traced])


def test_a_traced_predict_is_refused_with_the_formula():
    X, y = problem(0, 20, 5)
    with pytest.raises(TypeError, match=r"cannot be traced.*selection\.coef"):
        jax.jit(jaxagg.select_subset(X, y).predict)(X)


@pytest.mark.parametrize("seed", range(3))
def test_many_equal_effects_are_not_taken_for_noise(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(50, 60))
    chosen = jaxagg.select_subset(X, 5 * X[:, :10].sum(axis=1) + rng.normal(size=50), budget=0)
    assert set(range(10)) <= set(chosen.support)
    assert chosen.sigma < 1.5


def test_sigmas_and_records_go_by_name():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(50, 3)), columns=list("abc"))
    Y = pd.DataFrame({"u": 5 * X.b, "v": 500 * X.b}) + rng.normal(0, [1, 100], (50, 2))
    chosen = jaxagg.select_subset(X, Y, sigma=pd.Series({"v": 100, "u": 1}))
    assert chosen.sigma.tolist() == [1, 100]
    np.testing.assert_allclose(chosen.predict(X.iloc[0].to_dict()), chosen.predict(X)[0])
