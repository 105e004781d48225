"""Weights for each series, bands at each horizon, and `explain`."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import nnls
from scipy.signal import lfilter

import jaxagg
from benchmarks.data import library
from benchmarks.harness import header, row, seconds, show, versus
from jaxagg.losses import Pinball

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


def horizons():
    """Backtests of random walks, with a window each day. Bands are judged on the later half."""
    rng = np.random.default_rng(0)
    shops, days, steps = 100, 200, 6
    walks = rng.lognormal(0, 1, (shops, 1)) * (
        50 + rng.normal(size=(shops, days + steps + 1)).cumsum(1)
    )
    shop, day, step = np.indices((shops, days, steps)).reshape(3, -1) + np.array([[0], [1], [1]])
    frame = pd.DataFrame({"unique_id": shop, "cutoff": day, "ds": day + step, "horizon": step})
    frame = frame.assign(
        y=walks[shop, day + step], last=walks[shop, day], before=walks[shop, day - 1]
    )
    earlier, later = frame[frame.ds <= days // 2], frame[frame.cutoff >= days // 2]
    header("80% band, by `series`", *(f"step {k + 1}" for k in range(steps)))
    for series in (["unique_id"], ["unique_id", "horizon"]):
        blend = jaxagg.combine(
            earlier, "y", loss=Pinball([0.1, 0.9]), series=series, candidates=["last", "before"]
        )
        low, high = blend.predict(later).T
        covered = later.y.between(low, high).groupby(later.horizon).mean()
        row(" and ".join(series), *(f"{share:.0%}" for share in covered))


def _drifting(rng, rows, size):
    """Errors of unit variance that are correlated over about 20 rows."""
    return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=(rows, size)), axis=0)


def intervals(replicates=150):
    sd = np.array([1.0, 1.3, 1.6, 2.0])
    truth = sd**-2 / (sd**-2).sum()
    position = np.arange(1200)
    designs = {
        "300 independent rows": (lambda rng: rng.normal(size=(300, 4)), {}),
        "30 groups of 40 rows": (
            lambda rng: rng.normal(size=(30, 4)).repeat(40, 0) + rng.normal(size=(1200, 4)),
            {"groups": position // 40},
        ),
        "1,200 correlated times": (lambda rng: _drifting(rng, 1200, 4), {"time": position}),
    }
    header("coverage of `explain`'s 90% intervals", "convex", "auto")
    for name, (draw, options) in designs.items():
        shares = []
        for method, count in (("convex", replicates), ("auto", replicates // 3)):
            hits = []
            for seed in range(count):
                rng = np.random.default_rng(seed)
                errors = sd * draw(rng)
                y = rng.normal(0, 30, len(errors))
                found = jaxagg.explain(y[:, None] + errors, y, method, **options)
                hits.append((found.low <= truth) & (truth <= found.high))
            shares.append(f"{np.mean(hits):.0%}")
        row(name, *shares)


def explaining():
    header("`explain`, 200 resamples, 2,000 x 50", "time", "one fit", "fits' worth")
    data = library(2000, 50)
    for method in ("convex", "greedy", "auto"):
        ours, one = (
            seconds(partial(call, *data, method)) for call in (jaxagg.explain, jaxagg.combine)
        )
        row(method, show(ours), show(one), f"{ours / one:.0f}")


def main():
    speed()
    accuracy()
    horizons()
    explaining()
    intervals()
