"""Weights for each series, bands at each horizon, and `explain`."""

from functools import partial

import numpy as np
from scipy.optimize import nnls

import jaxagg
from benchmarks.data import library
from benchmarks.harness import header, row, seconds, versus

PRIOR_ROWS = 10.0  # The peer's shrinkage, as a number of rows that follow the pooled weights.


def two_kinds(series, rows, candidates, seed, good=0.3, bad=1.5):
    """Even series suit the first candidate, and odd ones the second."""
    rng = np.random.default_rng(seed)
    label = np.repeat(np.arange(series), rows)
    truth = rng.normal(20, 5, len(label))
    sd = np.where(np.arange(candidates) == (label % 2)[:, None], good, bad)
    return (
        truth[:, None] + sd * rng.normal(size=sd.shape),
        truth + rng.normal(0, 0.5, len(label)),
        label,
    )


def nnls_loop(predictions, y, label):
    """Convex weights for all rows, and then for each series with a ridge towards those."""

    def convex(errors):
        weights = nnls(np.vstack([errors, ones]), np.r_[np.zeros(len(errors)), 1])[0]
        return weights / weights.sum()

    errors = predictions - y[:, None]
    ones = np.ones(errors.shape[1])
    gram = errors.T @ errors / len(y)
    pooled = convex(np.linalg.cholesky(gram).T)
    prior = np.sqrt(PRIOR_ROWS * gram.diagonal().mean()) * (np.eye(len(ones)) - pooled[:, None])
    order = np.argsort(label, stable=True)
    parts = np.split(errors[order], np.flatnonzero(np.diff(label[order])) + 1)
    return np.array([convex(np.vstack([part, prior])) for part in parts])


def speed():
    header()
    correlated = (*library(500_000, 20), np.repeat(np.arange(10_000), 50))
    for name, (predictions, y, label) in {
        "series of two kinds": two_kinds(10_000, 50, 20, seed=0),
        "series that are alike": correlated,
    }.items():
        ours = seconds(partial(jaxagg.combine, predictions, y, "local", series=label))
        theirs = seconds(partial(nnls_loop, predictions, y, label), 3)
        versus(f"local, 10,000 x 50 x 20, {name}", ours, "NNLS loop", theirs)


def accuracy():
    header("series x rows x candidates", "local", "auto", "NNLS loop")
    for shape in [(200, 50, 2), (200, 20, 5), (50, 10, 2), (20, 100, 3), (1000, 50, 8)]:
        predictions, y, label = two_kinds(*shape, seed=1)
        later, outcomes, _ = two_kinds(*shape, seed=2)
        blends = [jaxagg.combine(predictions, y, name, series=label) for name in ("local", "auto")]
        found = [blend.predict(later, series=label) for blend in blends]
        found.append(np.vecdot(nnls_loop(predictions, y, label)[label], later))
        knowing = np.mean((later[np.arange(len(label)), label % 2] - outcomes) ** 2)
        ratios = [f"{np.mean((values - outcomes) ** 2) / knowing:.2f}" for values in found]
        row(" x ".join(f"{size:,}" for size in shape), *ratios)


def main():
    speed()
    accuracy()
