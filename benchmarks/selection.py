"""Speed of `select_subset` against R's leaps and abess, and of `fit_horizon`."""

import itertools
import shutil
import subprocess
import tempfile
from functools import partial

import numpy as np
import pywt
from abess import LinearRegression
from skimage.restoration import denoise_nl_means
from sklearn.datasets import load_diabetes

import jaxagg
from benchmarks.harness import header, row, seconds, show, versus

LEAPS = """
suppressMessages(library(leaps))
X <- as.matrix(read.table("X")); Y <- as.matrix(read.table("Y"))
cat(system.time(for (i in 1:ncol(Y)) regsubsets(X, Y[, i], nvmax = {}, really.big = TRUE))[3])
"""


def leaps_seconds(X, Y, size):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/X", X)
        np.savetxt(f"{folder}/Y", Y)
        return float(subprocess.check_output(["Rscript", "-e", LEAPS.format(size)], cwd=folder))


def diabetes64():
    """Efron, Hastie, Johnstone and Tibshirani's main effects, squares and interactions."""
    X, y = load_diabetes(return_X_y=True)
    pairs = [
        pair for pair in itertools.combinations_with_replacement(range(10), 2) if pair != (1, 1)
    ]
    return np.column_stack([X, *(X[:, i] * X[:, j] for i, j in pairs)]), y


def correlated(rng, rows, columns, correlation=0.7):
    X = rng.normal(size=(columns, rows))
    for j in range(1, columns):
        X[j] = correlation * X[j - 1] + (1 - correlation**2) ** 0.5 * X[j]
    return np.ascontiguousarray(X.T)


def smooth_horizon(size):
    edge = size * (0.5 + 0.2 * np.sin(7 * np.arange(size) / size))
    return 1.0 * (np.arange(size)[:, None] + 0.5 < edge)


def exact_subsets(rng):
    X = correlated(rng, 200, 20, 0.5)
    effects = rng.normal(size=(20, 1000))
    is_real = rng.uniform(size=(20, 1000)) < 0.2
    Y = X @ (effects * is_real) + rng.normal(size=(200, 1000))
    cases = [
        ("diabetes64", *diabetes64(), 8),
        ("1,000 responses, p = 20", X, Y, 8),
        ("1,000 responses, p = 20", X, Y, 20),
    ]
    for name, X, Y, size in cases:
        call = partial(jaxagg.select_subset, X, Y, max_size=size)
        assert np.all(call().exact)
        work = f"exact, {name}, sizes up to {size}"
        if shutil.which("Rscript") is None:
            row(work, show(seconds(call)), "R is not installed", "", "")
        else:
            versus(work, seconds(call), "leaps", leaps_seconds(X, Y, size))


def heuristic_subsets(rng):
    X = correlated(rng, 1000, 10_000)
    support = rng.choice(200, 20, replace=False)
    signs = rng.choice([-1, 1], 20)
    y = X[:, support] @ signs + 2 * rng.normal(size=1000)
    ours = partial(jaxagg.select_subset, X, y)
    peer = partial(LinearRegression().fit, X, y)
    selection = ours()
    model = peer()
    price = 2 * np.log(10_000) * selection.sigma**2
    peer_objective = ((y - model.predict(X)) ** 2).sum() + price * np.count_nonzero(model.coef_)
    ratio = selection.objective / peer_objective
    work = f"heuristic, 1,000 x 10,000 (objective {ratio:.3f} of the peer's)"
    versus(work, seconds(ours), "abess", seconds(peer))


def haar(image, sigma):
    approximation, *details = pywt.wavedec2(image, "haar")
    threshold = sigma * np.sqrt(2 * np.log(image.size))
    kept = [tuple(pywt.threshold(np.array(level), threshold, "hard")) for level in details]
    return pywt.waverec2([approximation, *kept], "haar")


def horizon_speed(rng):
    clean = smooth_horizon(256)
    image = clean + 0.5 * rng.normal(size=clean.shape)
    ours = partial(jaxagg.fit_horizon, image)
    peer = partial(denoise_nl_means, image, h=0.4, sigma=0.5)
    ratio = np.mean((ours().image - clean) ** 2) / np.mean((peer() - clean) ** 2)
    work = f"`fit_horizon`, 256 x 256 (error {ratio:.2f} of the peer's)"
    versus(work, seconds(ours), "`denoise_nl_means`", seconds(peer))


def horizon_errors(rng):
    clean = smooth_horizon(128)
    sigmas = [0.5, 1, 2, 4]
    errors = []
    for sigma in sigmas:
        images = clean + sigma * rng.normal(size=(12, 128, 128))
        fits = [(jaxagg.fit_horizon(image).image, haar(image, sigma)) for image in images]
        errors.append(np.mean((np.array(fits) - clean) ** 2, axis=(0, 2, 3)))
        row(f"128 x 128, noise {sigma}", *(f"{error:.4f}" for error in errors[-1]))
    slopes = np.polyfit(np.log(sigmas), np.log(errors), 1)[0]
    row("exponent of the noise (Corollary 10: 1.33)", *(f"{slope:.2f}" for slope in slopes))


def main():
    rng = np.random.default_rng(0)
    header()
    exact_subsets(rng)
    heuristic_subsets(rng)
    horizon_speed(rng)
    header("smooth horizon", "`fit_horizon`'s MSE", "universal Haar, hard")
    horizon_errors(np.random.default_rng(0))
