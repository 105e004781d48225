"""`fit_additive` against pyGAM's grid search, on truths from straight to rough."""

import time
from functools import partial

import numpy as np
from pygam import LinearGAM

import jaxagg
from benchmarks.accuracy import summarised
from benchmarks.harness import header, in_new_process, peak_megabytes, row, show

TEST_ROWS = 20_000


def uniform(rng, rows):
    return rng.uniform(size=(3, rows))


def correlated(rng, rows):
    return rng.multivariate_normal(np.zeros(3), 0.3 * np.eye(3) + 0.7, rows).T


def skewed(rng, rows):
    return rng.lognormal(0, 0.7, (3, rows))


def doppler(x):
    return 4 * np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05))


# The features' distribution, and the regression function. The noise has sd 1.
TRUTHS = {
    "linear, correlated normal": (correlated, lambda a, b, c: a - b / 2 + c / 4),
    "curved, correlated normal": (correlated, lambda a, b, c: np.sin(2 * a) + b**2 / 2 + abs(c)),
    "curved, lognormal": (skewed, lambda a, b, c: np.log(a) + np.sqrt(b) + c / 3),
    "sine, parabola, line": (uniform, lambda a, b, c: np.sin(2 * np.pi * a) + 4 * b**2 + c),
    "Gu and Wahba's": (
        uniform,
        lambda a, b, c: (
            np.sin(np.pi * a)
            + np.exp(2 * b) / 2
            + 1e5 * c**11 * (1 - c) ** 6
            + 5e3 * c**3 * (1 - c) ** 10
        ),
    ),
    "one bump, two idle": (uniform, lambda a, b, c: 2 * np.exp(-50 * (b - 0.4) ** 2)),
    "a step and a kink": (uniform, lambda a, b, c: (a > 0.37) + 3 * abs(b - 0.6) + c),
    "Doppler": (uniform, lambda a, b, c: doppler(a) + np.cos(3 * b)),
}


def sample(truth, rows, seed):
    """X and y to fit, and then new rows and the true function there."""
    features, function = TRUTHS[truth]
    rng = np.random.default_rng(seed)
    columns = features(rng, rows + TEST_ROWS)
    f = function(*columns)
    return columns.T[:rows], f[:rows] + rng.normal(size=rows), columns.T[rows:], f[rows:]


def grid_search(X, y):
    return LinearGAM().gridsearch(X, y, progress=False)


def trial(fit, X, y, X_test, f):
    """The seconds that fitting took, and the risk times n."""
    time.sleep(0.3)  # BLAS threads spin for a while after the other side's last call.
    start = time.perf_counter()
    model = fit(X, y)
    return time.perf_counter() - start, len(y) * np.mean((model.predict(X_test) - f) ** 2)


def against_pygam(rows, draws, truths=tuple(TRUTHS)):
    header(f"{rows:,} x 3", "jaxagg", "pyGAM", "speed-up", "our risk x n", "pyGAM's")
    jaxagg.fit_additive(*sample(truths[0], rows, 0)[:2])
    ratios = []
    for truth in truths:
        samples = map(partial(sample, truth, rows), range(draws))
        found = [
            [trial(fit, *one) for fit in (jaxagg.fit_additive, grid_search)] for one in samples
        ]
        times, risks = np.transpose(found)
        ours, peer = np.median(times, axis=1)
        risks = risks.mean(axis=1)
        row(truth, show(ours), show(peer), f"{peer / ours:.1f}x", *(f"{x:.0f}" for x in risks))
        ratios.append(risks[0] / risks[1])
    header("risk over pyGAM's", "geometric mean", "median", "range")
    row(f"{len(truths)} truths", *summarised(np.array(ratios)))


def sizes():
    header("`fit_additive`", "first call", "second call", "extra memory")
    for rows, features in [(100, 3), (3300, 3), (33_000, 3), (330_000, 3), (3300, 30)]:
        setup = (
            "import time, numpy as np, jaxagg\nrng = np.random.default_rng(0)\n"
            f"X = rng.normal(size=({rows}, {features}))\ny = rng.normal(np.sin(X).sum(axis=1))\n"
        )
        call = "jaxagg.fit_additive(X, y)\n"
        timed = f"t = time.perf_counter()\n{call}print(time.perf_counter() - t)"
        times = [show(in_new_process(setup + calls * call + timed)) for calls in (0, 1)]
        row(f"{rows:,} x {features}", *times, f"{peak_megabytes(setup, call):.0f} MB")


def main():
    against_pygam(33_000, draws=2)
    sizes()
