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
run <- function() for (i in 1:ncol(Y)) regsubsets(X, Y[, i], nvmax = {}, really.big = TRUE)
time <- system.time(run())[3]
if (time < 0.2) time <- system.time(for (again in 1:50) run())[3] / 50
cat(time)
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


def simulated(correlation, effects, columns=64):
    """442 rows, as diabetes64 has, with these effects on random columns and noise of sd 1."""
    rng = np.random.default_rng(0)
    X = correlated(rng, 442, columns, correlation)
    return X, rng.normal(X[:, rng.permutation(columns)[: len(effects)]] @ effects)


def many_responses():
    rng = np.random.default_rng(0)
    X = correlated(rng, 200, 20, 0.5)
    effects = rng.normal(size=(20, 1000))
    is_real = rng.uniform(size=(20, 1000)) < 0.2
    return X, X @ (effects * is_real) + rng.normal(size=(200, 1000))


DESIGNS = {
    "diabetes64": diabetes64,
    "8 strong effects, independent": partial(simulated, 0, np.ones(8)),
    "4 strong effects, correlation 0.5": partial(simulated, 0.5, np.ones(4)),
    "12 fading effects, correlation 0.9": partial(simulated, 0.9, 0.8 ** np.arange(12)),
    "64 effects of random size": partial(simulated, 0.5, np.random.default_rng(1).normal(size=64)),
    "pure noise, independent": partial(simulated, 0, np.ones(0)),
}


def against_leaps(name, X, Y, size):
    call = partial(jaxagg.select_subset, X, Y, max_size=size, budget=10**7)
    assert np.all(call().exact)
    work = f"exact, {name}, sizes up to {size}"
    if shutil.which("Rscript") is None:
        row(work, show(seconds(call)), "R is not installed", "", "")
    else:
        versus(work, seconds(call, budget=2), "leaps", leaps_seconds(X, Y, size))


def exact_subsets():
    for name, design in DESIGNS.items():
        against_leaps(name, *design(), 8)
    against_leaps("16 columns", *simulated(0.5, np.ones(4), columns=16), 8)
    for size in (8, 20):
        against_leaps("1,000 responses, p = 20", *many_responses(), size)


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


def horizon_speed():
    """Against non-local means with its default patches, and with the small ones of its gallery."""
    rng = np.random.default_rng(0)
    header("`fit_horizon`", "jaxagg", "`denoise_nl_means`", "its time", "speed-up", "MSE over its")
    cases = [(smooth_horizon(size), sigma) for size, sigma in [(256, 0.5), (775, 0.5), (775, 2)]]
    images = [(f"noise {sigma}", rng.normal(clean, sigma), clean, sigma) for clean, sigma in cases]
    walks = np.random.default_rng(0).normal(size=(633, 949)).cumsum(axis=0)
    images.append(("random walks, with no edge", walks, None, 1.0))
    patches = {"defaults": {}, "small patches": {"patch_size": 5, "patch_distance": 6}}
    for name, image, clean, sigma in images:
        ours = partial(jaxagg.fit_horizon, image)
        time = seconds(ours, 3)
        if clean is None:
            sigma = ours().sigma
        for setting, options in patches.items():
            peer = partial(denoise_nl_means, image, h=0.8 * sigma, sigma=sigma, **options)
            theirs = seconds(peer, 1)
            ratio = ""
            if clean is not None:
                ratio = (
                    f"{np.mean((ours().image - clean) ** 2) / np.mean((peer() - clean) ** 2):.2f}"
                )
            work = "{} x {}, {}".format(*image.shape, name)
            row(work, show(time), setting, show(theirs), f"{theirs / time:.1f}x", ratio)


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
    header()
    exact_subsets()
    heuristic_subsets(np.random.default_rng(0))
    horizon_speed()
    header("smooth horizon", "`fit_horizon`'s MSE", "universal Haar, hard")
    horizon_errors(np.random.default_rng(0))
