import jax
import numpy as np
import pandas as pd
import pytest

import jaxagg
from jaxagg.mixing.additive import BASES, basis_functions


@pytest.mark.parametrize("basis", BASES)
def test_bases_are_orthonormal_with_mean_zero(basis, x64):
    values = np.asarray(basis_functions((np.arange(4096) + 0.5) / 4096, basis, 9))
    np.testing.assert_allclose(values.T @ values / 4096, np.eye(9), atol=1e-3)
    np.testing.assert_allclose(values.mean(axis=0), 0, atol=1e-4)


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
