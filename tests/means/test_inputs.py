"""What `shrink_means` reads, returns and refuses."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxagg import shrink, shrink_means

NAMES = list("ABCDEFGH")
Y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
SE = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
SIZE = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
KIND = np.array([1, 2, 7, 1, 2, 7, 1, 2])
TEXT = [f"k{kind}" for kind in KIND]
TABLE = pd.DataFrame({"y": Y, "se": SE, "size": SIZE}, NAMES)
PLAIN = shrink_means(Y, SE).means
BY_SIZE = shrink_means(Y, SE, X=SIZE).means
BY_KIND = shrink_means(Y, SE, X=np.c_[KIND == 2, KIND == 7]).means


def changed(array, value):
    return np.r_[array[:2], value, array[3:]]


def test_pandas_is_matched_by_label_and_comes_back():
    result = shrink_means(TABLE.y, TABLE.se[::-1], X=TABLE[["size"]].sort_values("size"))
    pd.testing.assert_series_equal(result.means, pd.Series(BY_SIZE, NAMES, name="y"))
    for series in (result.sd, result.standard_errors, *result.interval()):
        assert list(series.index) == NAMES
    pd.testing.assert_series_equal(pickle.loads(pickle.dumps(result)).means, result.means)
    pd.testing.assert_series_equal(shrink_means(TABLE[["y"]], SE, X=SIZE).means, result.means)


def test_an_index_may_repeat_if_it_is_shared():
    table = TABLE.set_index(KIND)
    np.testing.assert_allclose(shrink_means(table.y, table.se, X=table[["size"]]).means, BY_SIZE)


def test_dicts_are_matched_by_key_and_come_back():
    backwards = TABLE[::-1].to_dict()
    for X in (backwards["size"], {"size": backwards["size"]}, {"size": TABLE["size"][::-1]}):
        means = shrink_means(TABLE.y.to_dict(), backwards["se"], X=X).means
        assert list(means) == NAMES
        np.testing.assert_allclose(list(means.values()), BY_SIZE)


@pytest.mark.parametrize(
    "convert",
    [list, pl.Series, jnp.asarray, np.int16, lambda x: x[:, None], lambda x: pd.array(x, "Int64")],
)
def test_other_containers(convert):
    means = shrink_means(convert(Y), convert(SE), X=convert(SIZE)).means
    assert isinstance(means, jax.Array if convert is jnp.asarray else np.ndarray)
    np.testing.assert_allclose(means, BY_SIZE, rtol=1e-6)


@pytest.mark.parametrize(
    "X, expected",
    [
        ({}, PLAIN),
        (np.full(8, 0.1), PLAIN),
        (pd.DataFrame({"kind": ["a"] * 8}), PLAIN),
        (np.c_[np.ones(8), SIZE, 1e6 - 0.1 * SIZE], BY_SIZE),
        (1e-200 * SIZE, BY_SIZE),
        (TEXT, BY_KIND),
        (pd.Categorical(KIND), BY_KIND),
        (pd.DataFrame({"kind": pd.Categorical(KIND, [1, 2, 7, 9])}), BY_KIND),
        (pd.DataFrame({"kind": TEXT, "is_first": KIND == 1}), BY_KIND),
        (pl.DataFrame({"kind": TEXT}), BY_KIND),
        ({"a": KIND == 1, "b": KIND == 2, "c": KIND == 7}, BY_KIND),
    ],
)
def test_only_the_span_of_x_matters(X, expected):
    np.testing.assert_allclose(shrink_means(Y, SE, X=X).means, expected, atol=1e-6)


@pytest.mark.parametrize(
    "y, se, X, message",
    [
        (pd.Series(changed(Y, np.nan), NAMES), SE, None, "estimate of row 'C' is nan.*inf"),
        (changed(Y, np.inf), SE, None, "estimate of row 2 is inf"),
        (Y, changed(SE, np.nan), None, "standard error of row 2 is nan"),
        (Y, changed(SE, -1), None, "standard error of row 2 is -1"),
        (Y, np.inf, None, "Every standard error is inf"),
        (Y[:3], changed(SE[:3], np.inf), None, "Only 2 standard errors are finite"),
        ([], [], None, "one or more"),
        (Y, SE[:7], None, "8 estimates, but 7 standard errors"),
        (Y.reshape(2, 4), 1, None, "jax.vmap"),
        (TABLE.y, pd.Series(SE), None, "standard_errors has no row labelled 'A'"),
        (TABLE.y[1:], TABLE.se, None, "labels that the data lack: 'A'"),
        (pd.Series(Y, KIND), pd.Series(SE, KIND[::-1]), None, "some repeat"),
        (TABLE.y, SE, pd.DataFrame({"size": SIZE}), "'size' has no row labelled 'A'"),
        (Y, SE, np.array([SIZE, KIND]), "X has 2 rows, but there are 8"),
        (Y, SE, {"size": changed(SIZE, np.nan)}, "'size' is nan at row 2"),
        (Y, SE, {"kind": [*TEXT[:7], np.nan]}, "'kind' is nan at row 7"),
        (Y, SE, [[1], [1, 2]], "X must be rectangular"),
        (Y, SE, {"name": NAMES}, "'name' alone has 8 categories"),
        (np.ones(600), 1, {"id": list(map(str, range(600)))}, "'id' has 600 categories"),
        (Y, changed(SE, np.inf), {"own": changed(0 * SIZE, 1)}, "'own' makes some rows"),
    ],
)
def test_refusals(y, se, X, message):
    with pytest.raises(ValueError, match=message):
        shrink_means(y, se, X=X)


def test_refusals_of_types_and_levels():
    with pytest.raises(TypeError, match="estimates must hold real numbers"):
        shrink_means(NAMES, SE)
    with pytest.raises(TypeError, match="'day' must hold numbers"):
        shrink_means(Y, SE, X=pd.DataFrame({"day": pd.date_range("2020", periods=8)}))
    with pytest.raises(ValueError, match="between 0 and 1"):
        shrink_means(Y, SE).interval(95)


def test_james_stein_points_here_for_unequal_errors():
    with pytest.raises(ValueError, match="shrink_means"):
        shrink.james_stein(Y, SE)


def test_concrete_data_is_fitted_inside_jit():
    y = np.arange(30.0) ** 2
    found = jax.jit(lambda shift: shift + shrink_means(y, 50).means)(1.0)
    np.testing.assert_allclose(found, 1 + shrink_means(y, 50).means, rtol=1e-6)


def test_the_printout_keeps_the_digits_that_matter():
    lines = repr(shrink_means(1e6 + np.arange(25) / 8, 1e-3)).splitlines()
    assert lines[3].split()[:2] == ["1", "1000000.125000"]
    assert lines[-1] == "... and 5 more"


@pytest.mark.parametrize("groups", [16, 300])
def test_groups_with_no_successes_do_not_drag_the_rest_to_zero(groups):
    rates = np.resize([0] * 8 + [2, 3, 4, 5, 6, 7, 8, 9], groups) / 100
    with pytest.warns(UserWarning, match="pooled variance"):
        found = shrink_means(rates, np.sqrt(rates * (1 - rates) / 100))
    assert found.means[0] == 0
    assert 0.04 < found.means[15] < 0.09
    assert found.sd[15] > 0.005
