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


def subsets(rng):
    X = correlated(rng, 200, 20, 0.5)
    Y = X @ (rng.normal(size=(20, 1000)) * (rng.uniform(size=(20, 1000)) < 0.2)) + rng.normal(
        size=(200, 1000)
    )
    cases = [
        ("diabetes64", *diabetes64(), 8),
        *(("1,000 responses, p = 20", X, Y, k) for k in (8, 20)),
    ]
    for name, X, Y, size in cases:
        call = partial(jaxagg.select_subset, X, Y, max_size=size)
        assert np.all(call().exact)
        if shutil.which("Rscript") is None:
            row(f"exact, {name}", show(seconds(call)), "R is not installed", "", "")
            continue
        versus(
            f"exact, {name}, sizes up to {size}", seconds(call), "leaps", leaps_seconds(X, Y, size)
        )
    X = correlated(rng, 1000, 10_000)
    y = X[:, rng.choice(200, 20, replace=False)] @ rng.choice([-1, 1], 20) + 2 * rng.normal(
        size=1000
    )
    ours, peer = jaxagg.select_subset(X, y), LinearRegression().fit(X, y)
    price = 2 * np.log(10_000) * ours.sigma**2
    rival = ((y - peer.predict(X)) ** 2).sum() + price * np.count_nonzero(peer.coef_)
    work = f"heuristic, 1,000 x 10,000 (objective {ours.objective / rival:.3f} of the peer's)"
    versus(
        work,
        seconds(partial(jaxagg.select_subset, X, y)),
        "abess",
        seconds(partial(LinearRegression().fit, X, y)),
    )


def haar(image, sigma):
    approximation, *details = pywt.wavedec2(image, "haar")
    threshold = sigma * np.sqrt(2 * np.log(image.size))
    return pywt.waverec2(
        [approximation, *(tuple(pywt.threshold(np.array(d), threshold, "hard")) for d in details)],
        "haar",
    )


def main():
    header()
    rng = np.random.default_rng(0)
    subsets(rng)
    clean = smooth_horizon(256)
    image = clean + 0.5 * rng.normal(size=clean.shape)
    ours, peer = (
        partial(jaxagg.fit_horizon, image),
        partial(denoise_nl_means, image, h=0.4, sigma=0.5),
    )
    ratio = np.mean((ours().image - clean) ** 2) / np.mean((peer() - clean) ** 2)
    versus(
        f"`fit_horizon`, 256 x 256 (error {ratio:.2f} of the peer's)",
        seconds(ours),
        "`denoise_nl_means`",
        seconds(peer),
    )

    header("smooth horizon", "`fit_horizon`'s MSE", "universal Haar, hard")
    clean, sigmas, found = smooth_horizon(128), [0.5, 1, 2, 4], []
    for sigma in sigmas:
        images = clean + sigma * rng.normal(size=(12, 128, 128))
        fits = [(jaxagg.fit_horizon(x).image, haar(x, sigma)) for x in images]
        found.append(np.mean((np.array(fits) - clean) ** 2, axis=(0, 2, 3)))
        row(f"128 x 128, noise {sigma}", *(f"{error:.4f}" for error in found[-1]))
    slopes = np.polyfit(np.log(sigmas), np.log(found), 1)[0]
    row("exponent of the noise (Corollary 10: 1.33)", *(f"{slope:.2f}" for slope in slopes))
