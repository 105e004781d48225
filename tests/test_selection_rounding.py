"""`exact=True` must be true of ill-conditioned designs, and on devices that lack float64."""

from fractions import Fraction

import numpy as np
import pytest

import jaxagg
from jaxagg import _host, search
from jaxagg.selection.design import normalise
from jaxagg.selection.gram import GramScorer
from tests.reference import mse

YEARS = np.arange(2000.0, 2021)


@pytest.fixture(params=[np.float32, np.float64], ids=["tpu", "cpu"])
def device(request, monkeypatch):
    monkeypatch.setattr(_host, "widest", lambda: np.dtype(request.param))


def rational_rss(X, y):
    """The RSS of every independent subset with an intercept, with no rounding at all."""
    values = np.vectorize(Fraction, otypes=[object])(np.column_stack([X, y]).astype(float))
    centred = values - values.sum(axis=0) / len(values)
    found = {}

    def visit(subset, gram):
        found[subset] = float(gram[-1, -1])
        for j in range(max(subset, default=-1) + 1, X.shape[1]):
            if gram[j, j] != 0:
                visit((*subset, j), gram - np.outer(gram[j], gram[j] / gram[j, j]))

    visit((), centred.T @ centred)
    return found


def powers(x, degree):
    return x[:, None] ** np.arange(1, degree + 1)


def year_polynomial(rng, degree):
    signal = np.polynomial.Chebyshev.basis(degree)((YEARS - 2010) / 10)
    return powers(YEARS, degree), signal + 0.05 * rng.normal(size=21)


def monomials(rng):
    x = np.linspace(1, 2, 40)
    return powers(x, 7), np.sin(6 * x) + 1e-3 * rng.normal(size=40)


def close_columns(rng, gap):
    differences = rng.normal(size=(50, 6))
    X = rng.normal(size=(50, 1)) + gap * differences
    return X, differences[:, 1] - differences[:, 4] + 0.3 * rng.normal(size=50)


def nearly_a_sum(rng, rows):
    """No two columns are close, and with 6 rows X has no small singular value either."""
    X = rng.normal(size=(rows, 7))
    hidden = rng.normal(size=rows)
    X[:, 2] = X[:, 0] + X[:, 1] + 1e-9 * hidden
    return X, hidden + 1e-3 * rng.normal(size=rows)


def nearly_and_exactly_a_sum(rng):
    """X has one exact dependency and no small singular value, but three columns have one."""
    X = rng.integers(-50, 50, (30, 5)).astype(float)
    X[:, 2] = X[:, 0] + X[:, 1] + 2.0**-26 * (X[:, 3] + X[:, 4])
    return X, X[:, 3] + X[:, 4] + rng.normal(size=30)


def repeats_and_dummies(rng):
    X = np.column_stack([np.eye(3)[np.arange(30) % 3], rng.normal(size=(30, 3))[:, [0, 1, 2, 0]]])
    return X, X[:, 1] + X[:, 3] + rng.normal(size=30)


def giant_on_close_columns(rng):
    X, y = close_columns(rng, 1e-4)
    return X, y + 1e8 * X[:, 0]


DESIGNS = {
    "cubic": lambda rng: year_polynomial(rng, 3),
    "quartic": lambda rng: year_polynomial(rng, 4),
    "quintic": lambda rng: year_polynomial(rng, 5),
    "monomials": monomials,
    "0.3% apart": lambda rng: close_columns(rng, 3e-3),
    "1e-6 apart": lambda rng: close_columns(rng, 1e-6),
    "1e-10 apart": lambda rng: close_columns(rng, 1e-10),
    "tall sum": lambda rng: nearly_a_sum(rng, 30),
    "wide sum": lambda rng: nearly_a_sum(rng, 6),
    "both sums": nearly_and_exactly_a_sum,
    "repeats": repeats_and_dummies,
    "giant": giant_on_close_columns,
}


@pytest.mark.parametrize("name", DESIGNS)
def test_ill_conditioned_designs_equal_rational_arithmetic(name, device):
    X, y = DESIGNS[name](np.random.default_rng(0))
    expected = rational_rss(X, y)
    found = jaxagg.select_subset(X, y)
    assert found.exact
    floor = 1e-24 * expected[()]
    for size, subset in enumerate(found.supports):
        least = min(rss for members, rss in expected.items() if len(members) == size)
        assert expected[tuple(subset)] == pytest.approx(least, rel=1e-6, abs=floor)
        assert found.rss[size] == pytest.approx(least, rel=0.01, abs=floor)
    price = 2 * np.log(10) * found.sigma**2
    best = min(expected, key=lambda subset: expected[subset] + price * len(subset))
    assert len(found.support) == len(best)
    residual_norm = np.linalg.norm(found.predict(X) - y)
    predict_rounding = np.finfo(float).eps * np.linalg.norm(np.abs(X) @ np.abs(found.coef))
    assert residual_norm == pytest.approx(expected[best] ** 0.5, abs=4 * predict_rounding)


def test_repeats_and_dummies_stay_on_the_device(monkeypatch):
    monkeypatch.setattr(_host, "widest", lambda: np.dtype(np.float64))
    X, y = repeats_and_dummies(np.random.default_rng(0))
    scorer = GramScorer(normalise(X, centre=True).unit, normalise(y[:, None], centre=True).unit)
    assert scorer.can_prove()


@pytest.mark.parametrize("budget", [0, 100_000])
def test_a_cubic_in_the_year_gets_all_three_powers(budget, device):
    rng = np.random.default_rng(0)
    y = (YEARS - 2005) ** 3 / 100 + 0.1 * rng.normal(size=21)
    found = jaxagg.select_subset(powers(YEARS, 3), y, budget=budget)
    assert found.support.tolist() == [0, 1, 2]
    fitted = np.polynomial.Polynomial.fit(YEARS, y, 3)(YEARS)
    np.testing.assert_allclose(found.predict(powers(YEARS, 3)), fitted, atol=1e-5)


def test_a_cubic_on_many_rows():
    rng = np.random.default_rng(0)
    years = rng.uniform(2000, 2020, 200_000)
    y = (years - 2005) ** 3 / 100 + 0.1 * rng.normal(size=len(years))
    found = jaxagg.select_subset(powers(years, 3), y)
    assert found.exact
    fitted = np.polynomial.Polynomial.fit(years, y, 3)(years)
    assert found.rss[3] == pytest.approx(len(y) * mse(fitted, y))
    np.testing.assert_allclose(found.predict(powers(years, 3)), fitted, atol=1e-5)


def test_rounding_pays_for_no_column(device):
    X = np.column_stack([powers(YEARS, 3), np.random.default_rng(0).normal(size=(21, 6))])
    found = jaxagg.select_subset(X, (YEARS - 2010) ** 3)
    assert found.exact
    assert found.support.tolist() == [0, 1, 2]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_same_column_in_other_units_is_never_chosen_with_it(dtype):
    rng = np.random.default_rng(0)
    celsius = rng.normal(size=60).astype(dtype)
    X = np.column_stack([celsius, celsius * 1.8 + 32, rng.normal(size=60).astype(dtype)])
    found = jaxagg.select_subset(X, celsius[:, None] + rng.normal(size=(60, 200)), "aic")
    assert found.exact.all()
    assert (np.count_nonzero(found.coef[:, :2], axis=1) == 1).all()


@pytest.mark.parametrize(("degree", "dtype"), [(3, np.float32), (6, np.float64)])
def test_a_signal_within_the_rounding_of_the_columns_is_not_called_exact(degree, dtype):
    X, y = year_polynomial(np.random.default_rng(0), degree)
    with pytest.warns(UserWarning, match="as small as their rounding"):
        assert not jaxagg.select_subset(X.astype(dtype), y).exact


def test_a_column_far_from_zero_is_not_taken_for_a_constant():
    steps = np.random.default_rng(0).integers(-20, 20, (3000, 2))
    found = jaxagg.select_subset(steps + 1e14, steps[:, 1], sigma=1)
    assert found.coef == pytest.approx([0, 1])


@pytest.mark.parametrize("giant", [1e3, 1e9])
@pytest.mark.parametrize("bases", [["cosines"], ["spikes", "cosines", "haar"]], ids=len)
def test_a_giant_atom_hides_no_other(bases, giant, device):
    X = np.asarray(search.dictionary(256, *bases), float)
    noise = 0.5 * np.random.default_rng(0).normal(size=256)
    y = X[:, [17, 90, 200]] @ [giant, 8, -9] + noise
    found = jaxagg.select_subset(X, y, "theorem", intercept=False)
    assert found.support.tolist() == [17, 90, 200]
    assert found.sigma == pytest.approx(noise.std(), rel=0.02)
    assert found.rss[3] == pytest.approx(256 * mse(found.predict(X), y), rel=0.02)
