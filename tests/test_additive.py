import jax
import numpy as np
import pandas as pd
import pytest

import jaxagg
from jaxagg import risk
from jaxagg.mixing.additive import (
    BASES,
    Moments,
    basis_functions,
    list_families,
    smoothest_functions,
)
from jaxagg.mixing.additive.lasso import Lasso
from jaxagg.mixing.additive.series import Nested
from jaxagg.mixing.lengths import lengthening_path


@pytest.mark.parametrize("basis", BASES)
def test_bases_are_orthonormal_with_mean_zero(basis, x64):
    values = np.asarray(basis_functions((np.arange(4096) + 0.5) / 4096, basis, 9))
    np.testing.assert_allclose(values.T @ values / 4096, np.eye(9), atol=1e-3)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-4)


def test_the_smoothest_functions_are_a_line_and_then_the_modes_of_a_free_beam():
    x = (np.arange(1000) + 0.5) / 1000
    values = smoothest_functions(x, np.full(1000, 1e-3), 9)
    np.testing.assert_allclose(values.T @ values / 1000, np.eye(9), atol=1e-6)
    np.testing.assert_allclose(values[:, 0], 12**0.5 * (x - 0.5), atol=1e-5)
    k = 4.73004  # The least root of cos k cosh k = 1.
    mode = np.cos(k * (x - 0.5)) / np.cos(k / 2) + np.cosh(k * (x - 0.5)) / np.cosh(k / 2)
    assert abs(np.corrcoef(mode, values[:, 1])[0, 1]) > 0.9999


def random_moments(columns):
    rng = np.random.default_rng(0)
    design = np.c_[np.ones(400), rng.normal(size=(400, columns))]
    y = design[:, 1] - design[:, 3] / 2 + rng.normal(size=400)
    return design, y, Moments(design.T @ design, design.T @ y, y @ y)


def test_nested_fits_are_least_squares():
    design, y, moments = random_moments(120)
    counts = (1, 50, 120)
    for count, found in zip(counts, Nested(counts)(moments).coefficients, strict=True):
        expected = np.linalg.lstsq(design[:, : count + 1], y)[0]
        np.testing.assert_allclose(found, np.pad(expected, (0, 120 - count)), atol=1e-3)
        assert moments.mean_squares(found) == pytest.approx(np.mean((design @ found - y) ** 2))


def test_the_lasso_meets_its_conditions_of_optimality():
    design, y, moments = random_moments(20)
    (found,) = Lasso((0.5,))(moments).coefficients
    slopes = design.T @ (y - design @ found) / (0.5 * np.linalg.norm(y))
    assert 2 < np.count_nonzero(found) < 20
    assert np.abs(slopes).max() < 1.01
    np.testing.assert_allclose(slopes[found != 0], np.sign(found[found != 0]), atol=0.01)


def test_every_family_is_the_same_under_jit(x64):
    def candidates(moments):
        last_of_each = {one.aggregate: one for one in list_families(moments, 3, 400, 6)}
        return [
            (one.estimator(moments.of_columns(one.columns)).coefficients, one.log_prior)
            for one in last_of_each.values()
        ]

    *_, moments = random_moments(6)
    leaves = map(jax.tree.leaves, (jax.jit(candidates)(moments), candidates(moments)))
    for traced, eager in zip(*leaves, strict=True):
        np.testing.assert_allclose(traced, eager, atol=1e-2)


@pytest.fixture(scope="module")
def example():
    rng = np.random.default_rng(0)
    Z = rng.multivariate_normal(np.zeros(4), 0.3 * np.eye(4) + 0.7, 2000)
    parts = np.column_stack([np.tanh(2 * Z[:, 0]), 0 * Z[:, 1], Z[:, 2] > 0, 0 * Z[:, 3]])
    X = pd.DataFrame({"a": 1e6 * np.exp(Z[:, 0]), "b": Z[:, 1], "c": Z[:, 2] > 0, "d": 7})
    y = 100 + parts.sum(axis=1) + 0.2 * rng.normal(size=2000)
    return X, y, parts, jaxagg.fit_additive(X[:500].assign(y=y[:500]), "y")


def test_correlated_features_on_any_scale(example):
    X, _, parts, fit = example
    assert np.mean((fit.predict(X[500:]) - 100 - parts[500:].sum(axis=1)) ** 2) < 0.005
    assert (fit.components(X) - parts).std(axis=0).max() < 0.06
    assert sum(fit.weights.values()) == pytest.approx(1)
    assert repr(fit).splitlines()[2].startswith("a")


def test_columns_go_by_name_and_empty_rows_are_left_out(example):
    X, y, _, fit = example
    padded = X[:500].assign(y=y[:500]).reindex(range(-3, 500))
    np.testing.assert_allclose(
        jaxagg.fit_additive(padded, "y").predict(X.iloc[:, ::-1]), fit.predict(X)
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int8, bool])
def test_the_features_dtype_does_not_matter(dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(-100, 101, size=(500, 4)).astype(dtype)
    y = np.sin(X[:, 0].astype(float) / 3) + 0.1 * rng.normal(size=500)
    fits = [jaxagg.fit_additive(held, y, bases="smooth") for held in (X, X.astype(float))]
    np.testing.assert_allclose(fits[0].predict(X), fits[1].predict(X))


def cosine_fit(theta, **options):
    """A fit to 500 rows with noise 1 around this cosine series, and its risk."""
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(2500, 4))
    f = (2**0.5 * np.cos(np.pi * X[..., None] * np.arange(1, 17)) * theta).sum(axis=(1, 2))
    fit = jaxagg.fit_additive(X[:500], f[:500] + rng.normal(size=500), **options)
    return fit, np.mean((fit.predict(X[500:]) - f[500:]) ** 2)


FEATURE, TERM = np.ogrid[1.0:5, 1.0:17]


@pytest.mark.parametrize(
    "theta", [(FEATURE * TERM) ** -1.6, (FEATURE == 3) * TERM**-1.6], ids=["dense", "univariate"]
)
def test_the_risk_is_within_a_multiple_of_the_least_bound(theta):
    _, found = cosine_fit(theta)
    assert found < 1.5 * min(risk.additive_bounds(theta, 500)[:3])


def test_each_component_has_its_own_length():
    lengths = np.array([1, 14, 0, 3])
    fit, _ = cosine_fit(0.4 * (lengths[:, None] >= TERM), bases="cosine")
    np.testing.assert_allclose(fit.lengths, lengths, atol=1.5)


def test_the_path_passes_through_the_best_lengths_for_any_penalty():
    cross = np.random.default_rng(0).normal(size=(3, 4))
    select = jax.jit(lengthening_path, static_argnums=(2, 3))
    path = np.asarray(select(np.eye(13), np.append(1, cross), 3, 12, 1e-6))
    visited = [np.bincount(path[:k] // 4, minlength=3).tolist() for k in range(13)]
    gains = np.pad((cross**2).cumsum(axis=1), [(0, 0), (1, 0)])
    costs = np.r_[0, np.arange(1, 5) + np.log(3)]
    for penalty in np.geomspace(1e-3, 3, 30):
        assert (gains - penalty * costs).argmax(axis=1).tolist() in visited


def test_a_line_in_skewed_features_costs_few_parameters():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 0.5, (3000, 2))  # More distinct values than knots.
    f = X @ [2, -1]
    fit = jaxagg.fit_additive(X, f + 0.01 * rng.normal(size=3000), shuffles=7)
    assert 3000 * np.mean((fit.predict(X) - f) ** 2) < 15 * 0.01**2
    assert len(fit.knots[0][0]) < 3000


def test_constant_target(example):
    X = example[0][:500]
    np.testing.assert_array_equal(jaxagg.fit_additive(X, np.full(500, 2.5)).predict(X), 2.5)


def test_refusals(example):
    X, y, _, fit = example
    gap = X.assign(b=X.b.where(X.index != 5))
    for call, message in [
        (lambda: jaxagg.fit_additive(gap, y), "'b' is nan at row 5"),
        (lambda: fit.predict(gap), "'b' is nan at row 5"),
        (lambda: jaxagg.fit_additive(X[:5], y[:5]), "Too few rows"),
        (lambda: jaxagg.fit_additive(X, y, bases="spline"), "bases must be"),
        (lambda: jaxagg.fit_additive(np.ones((20, 600)), y[:20]), "limit of 512"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_tracers_are_refused_with_the_name_of_a_kernel():
    with pytest.raises(TypeError, match=r"mixing\.l1_mixture"):
        jax.jit(jaxagg.fit_additive)(np.ones((20, 2)), np.ones(20))


def test_one_record_gives_one_number(example):
    X, _, _, fit = example
    assert fit.predict(X.iloc[0].to_dict()) == pytest.approx(fit.predict(X)[0])
