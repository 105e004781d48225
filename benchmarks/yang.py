"""Speed of the lattice mixtures, and simulations of Yang's Corollaries 1 and 2 and Remark 11."""

import time
from functools import partial

import jax
import numpy as np
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import cross_val_score

import jaxagg
from benchmarks.data import library
from benchmarks.harness import header, peak_megabytes, row, seconds, show, versus
from jaxagg import mixing
from jaxagg.methods import L1Mixture, MultiDirection
from jaxagg.methods.lattices import DIRECTIONS
from jaxagg.mixing.additive import basis_functions


def around_y(seed, errors, sd=1.0):
    """50 candidates that add these errors to a y of this sd."""
    rng = np.random.default_rng([2004, seed])
    y = sd * rng.normal(size=2000)
    return y[:, None] + errors(rng, (2000, 50)), y


def regressors(seed, used):
    """50 independent candidates, of which some explain half of y's variance."""
    rng = np.random.default_rng([2004, seed])
    predictions = rng.normal(size=(2000, 50))
    theta = rng.permutation(np.arange(50) < used) * rng.normal(size=50)
    return predictions, predictions @ theta / np.linalg.norm(theta) + rng.normal(size=2000)


def nearly_one_column(rng, shape):
    return rng.normal(size=(shape[0], 1)) + 0.01 * rng.normal(size=shape)


CANDIDATES = {
    "correlated": lambda seed: library(2000, 50, seed=seed),
    "independent": partial(around_y, errors=np.random.Generator.standard_normal),
    "independent, y of sd 5": partial(around_y, errors=np.random.Generator.standard_normal, sd=5),
    "t, 2 degrees": partial(around_y, errors=lambda rng, shape: rng.standard_t(2, shape)),
    "collinear": partial(around_y, errors=nearly_one_column),
    "3 regressors matter": partial(regressors, used=3),
    "all 50 matter": partial(regressors, used=50),
}


def against_a_forest(replicates=3):
    """Warm times at 2,000 x 50, by how the candidates' errors are drawn."""
    header("errors", "method", "median time", "range", "over the forest's", "Monte Carlo error")
    forest = seconds(partial(cross_val_score, RandomForestRegressor(100), *library(2000, 10)), 1)
    row("", "5-fold random forest, 2,000 x 10", show(forest), "", "1", "")
    for name, make in CANDIDATES.items():
        for method in ("l1_mixture", "multi_direction"):
            fits = [partial(jaxagg.combine, *make(seed), method) for seed in range(replicates)]
            fits[0]()
            times, errors = zip(*map(time_and_error, fits), strict=True)
            middle = np.median(times)
            span = f"{show(min(times))} to {show(max(times))}"
            row(
                name,
                method,
                show(middle),
                span,
                f"{middle / forest:.2f}",
                f"{np.median(errors):.3f}",
            )


def time_and_error(fit):
    start = time.perf_counter()
    error = fit().details["monte_carlo_error"]
    return time.perf_counter() - start, error


def speed():
    header()
    data, net = library(2000, 8), mixing.l1_lattice(8, 6)
    listing = (
        seconds(partial(mixing.net_weights, *data, net)) / len(net) * mixing.lattice_size(8, 32)
    )
    ours = seconds(partial(mixing.sample_lattice, jax.random.key(0), *data, 32), 3)
    versus(
        "`sample_lattice`, 2,000 x 8, resolution 32", ours, "`net_weights`, extrapolated", listing
    )
    for method in ("l1_mixture", "multi_direction"):
        small = seconds(partial(jaxagg.combine, *library(2000, 50), method), 3)
        large = seconds(partial(jaxagg.combine, *library(10_000, 1000), method), 1)
        setup = "import jaxagg\nfrom benchmarks.data import library\nP, y = library(10_000, 1000)"
        memory = peak_megabytes(setup, f"jaxagg.combine(P, y, '{method}')")
        work = f"{method}, 10,000 x 1,000 ({memory:.0f} MB extra)"
        row(
            work,
            show(large),
            "itself at 2,000 x 50",
            show(small),
            f"{large / small:.1f} times as long",
        )


def regimes(rows=400, replicates=6):
    """Risk times n, with noise 1 and 200 independent candidates of sd 3."""
    header("truth", *DIRECTIONS, "all three")
    truths = {
        "one candidate": {40: 1},
        "the first 8": dict(enumerate([0.12, -0.12] * 4)),
        "3 of 200": {60: 0.35, 120: -0.3, 190: 0.3},
    }
    for name, truth in truths.items():
        theta, risks = np.zeros(200), []
        theta[list(truth)] = list(truth.values())
        for seed in range(replicates):
            rng = np.random.default_rng(seed)
            predictions = 3 * rng.normal(size=(rows, 200))
            y = predictions @ theta + rng.normal(size=rows)
            choices = [MultiDirection(directions=d) for d in [*zip(DIRECTIONS), DIRECTIONS]]
            blends = [jaxagg.combine(predictions, y, method) for method in choices]
            risks.append([9 * ((b.weights - theta) ** 2).sum() + b.intercept**2 for b in blends])
        row(name, *(f"{risk * rows:.1f}" for risk in np.mean(risks, axis=0)))


def rates(sizes=(250, 1000, 4000), replicates=3, features=24):
    """The slope of log risk against log n, for coefficients on the edge of each condition."""
    header("condition", "basis", "Corollary 2's exponent", "measured (standard error)")
    j, term = np.arange(1.0, features + 1)[:, None], np.arange(1.0, 201)
    dense = j**-1.55 * term**-1.55  # s = beta = 1
    rough = j**-1.1 * term**-1.1
    cases = {
        "(16) s = beta = 1": (dense, -2 / 4),
        "(17) one feature": (j**1.55 * dense * (j == 5), -2 / 3),
        "(18) nu = 1/2": (j**-1.3 * term**-1.55 * (np.sqrt(j) % 1 == 0), -2 / 3.5),
        "(19) l1 ball": (rough / rough.sum(), -0.43),  # sqrt(log n / n) near n = 1,000
    }
    for name, (theta, exponent) in cases.items():
        for basis in ("cosine", "trigonometric"):
            points = []
            for rows in sizes * replicates:
                rng = np.random.default_rng(len(points))
                X = rng.uniform(size=(rows + 1000, features))
                f = np.asarray(
                    (basis_functions(jax.numpy.asarray(X), basis, 200) * theta).sum((1, 2))
                )
                y = f + 0.5 * f.std() * rng.normal(size=len(f))
                fit = jaxagg.fit_additive(X[:rows], y[:rows], bases=basis, shuffles=2)
                points.append(np.log([rows, np.mean((fit.predict(X[rows:]) - f[rows:]) ** 2)]))
            (slope, _), covariance = np.polyfit(*np.transpose(points), 1, cov=True)
            row(name, basis, f"{exponent:.2f}", f"{slope:.2f} ({covariance[0, 0] ** 0.5:.2f})")


DESIGNS = {  # The sd of the noise, the candidates' correlation, and how many have weight.
    "independent": (1.0, 0.0, 6),
    "correlated 0.9": (1.0, 0.9, 6),
    "two of six": (1.0, 0.0, 2),
    "noise 0.3": (0.3, 0.0, 6),
    "noise 0.1": (0.1, 0.0, 6),
}


def linear_risks(methods, norm, design, seed, errors=np.random.Generator.standard_normal):
    """The risks of least squares and each method, for 400 x 6 and random weights of this norm."""
    sd, correlation, used = DESIGNS[design]
    rng = np.random.default_rng([2004, seed])
    theta = np.pad(norm * rng.dirichlet(np.ones(used)), (0, 6 - used))
    theta = rng.permutation(theta) * rng.choice([-1, 1], 6, p=[0.25, 0.75])
    covariance = (1 - correlation) * np.eye(6) + correlation
    predictions = rng.multivariate_normal(np.zeros(6), covariance, 400)
    y = predictions @ theta + sd * errors(rng, 400)
    fits = [np.linalg.lstsq(np.c_[predictions, np.ones(400)], y)[0]]
    for method in methods:
        blend = jaxagg.combine(predictions, y, method)
        fits.append(np.append(blend.weights, blend.intercept))
    return [(fit[:6] - theta) @ covariance @ (fit[:6] - theta) + fit[6] ** 2 for fit in fits]


def over_least_squares(*problem, replicates=8, **options):
    risks = np.mean([linear_risks(*problem, seed, **options) for seed in range(replicates)], axis=0)
    return [f"{ratio:,.2f}" for ratio in risks[1:] / risks[0]]


def radii():
    """Risk over that of least squares, when the l1 norm is unknown."""
    header("l1 norm", "design", "l1_mixture", "radius=1", "multi_direction", "radius=1")
    methods = [L1Mixture(), L1Mixture(radius=1), MultiDirection(), MultiDirection(radius=1)]
    two = ["independent", "correlated 0.9"]
    for norm, designs in {0.1: two, 0.5: two, 0.95: DESIGNS, 3: DESIGNS, 30: two}.items():
        for design in designs:
            row(str(norm), design, *over_least_squares(methods, norm, design))


def densities():
    """Risk over that of least squares at norm 3, by the true density and the assumed one."""
    header("errors", "Gaussian", "Gaussian, sigma known", "Laplace", "all three")
    every = (mixing.Gaussian(), mixing.Laplace(), mixing.StudentT())
    methods = [L1Mixture(), L1Mixture(sigma=1), L1Mixture(errors=every[1]), L1Mixture(errors=every)]
    draws = {
        "normal": np.random.Generator.standard_normal,
        "Laplace": lambda rng, size: rng.laplace(0, 0.5**0.5, size),
        "t, 3 degrees": lambda rng, size: rng.standard_t(3, size) / 3**0.5,
    }
    for name, errors in draws.items():
        row(name, *over_least_squares(methods, 3, "independent", errors=errors))


def lengths(rows=600, replicates=6):
    """`fit_additive`'s risk times n / sigma^2, beside cosine series of an oracle's lengths."""
    header("true lengths", "fit_additive", "best common length", "true lengths")
    for truth in ([1, 1, 20, 2, 1, 0, 0, 3], [2, 12, 0, 0, 6, 0, 1, 0], [5] * 8):
        is_used = np.arange(20) < np.array(truth)[:, None]
        commons = [np.tile(np.arange(20) < length, (8, 1)) for length in range(1, 21)]
        risks = []
        for seed in range(replicates):
            rng = np.random.default_rng([2004, seed])
            X = rng.uniform(size=(rows + 2000, 8))
            design = np.asarray(basis_functions(jax.numpy.asarray(X), "cosine", 20), float)
            f = design[:, is_used] @ rng.choice([-0.3, 0.3], is_used.sum())
            y = f[:rows] + rng.normal(size=rows)
            fits = [jaxagg.fit_additive(X[:rows], y).predict(X[rows:])]
            for columns in [is_used, *commons]:
                chosen = np.c_[np.ones(len(X)), design[:, columns]]
                fits.append(chosen[rows:] @ np.linalg.lstsq(chosen[:rows], y)[0])
            risks.append(rows * np.mean((fits - f[rows:]) ** 2, axis=1))
        ours, own, *common = np.mean(risks, axis=0)
        row(str(truth), *(f"{risk:.0f}" for risk in (ours, min(common), own)))


def main():
    against_a_forest()
    speed()
    radii()
    densities()
    regimes()
    rates()
    lengths()
