"""The speed of online combining. `python -m benchmarks.forecasts FOLDER` gives accuracy instead.

The folder's .npz files have `P` and `y` in time order. What else they have decides the test:
`station` and `time`, or `series` and `scale`, or gaps. A file with nothing else is run online.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import jaxagg
from benchmarks import peers
from benchmarks.data import library
from benchmarks.harness import header, row, seconds, versus
from jaxagg import online


def numpy_mlpol(predictions, y, keep_weights):
    """A loop over time, vectorised over series."""
    regret, squares = np.zeros((2, *predictions[:, 0].shape), predictions.dtype)
    largest = np.full_like(y[:, :1], 1e-30)
    forecasts, history = np.empty_like(y), np.empty_like(predictions) if keep_weights else None
    for t in range(y.shape[1]):
        values, weights = predictions[:, t], np.maximum(regret, 0) / (squares + largest)
        weights[~weights.any(axis=1)] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        forecasts[:, t] = forecast = np.vecdot(weights, values)
        gained = 2 * (forecast - y[:, t])[:, None] * (forecast[:, None] - values)
        regret += gained
        gained *= gained
        squares += gained
        np.maximum(largest, gained.max(axis=1, keepdims=True), out=largest)
        if keep_weights:
            history[:, t] = weights
    return forecasts, history


def long_frame(series=10_000, rows=50, candidates=20):
    """What it costs to find the series, order their rows and put the results back."""
    predictions, y = library(rows, candidates, problems=(series,))
    frame = pd.DataFrame(predictions.reshape(-1, candidates)).assign(
        y=y.ravel(),
        shop=np.repeat([f"shop {i}" for i in range(series)], rows),
        day=np.tile(pd.date_range("2024-01-01", periods=rows), series),
    )
    ours = seconds(partial(online.update, online.init(), frame, "y", series="shop", time="day"))
    batch = seconds(partial(online.update, online.init(), predictions, y))
    work = f"MLpol, {series:,} series x {rows} x {candidates}, as a long pandas frame"
    versus(work, ours, "jaxagg on a 3-D array", batch)


def main():
    header()
    data = library(1000, 20, problems=(10_000,))
    for keep in (True, False):
        ours = seconds(partial(online.update, online.init(), *data, keep_weights=keep), 3)
        work = f"MLpol, 10,000 series x 1,000 x 20, keep_weights={keep}"
        versus(work, ours, "NumPy loop", seconds(partial(numpy_mlpol, *data, keep), 1))
    long_frame()


def judge(data):
    """One file's result, or None if no test suits it."""
    predictions, y = data["P"].astype(float), data["y"].astype(float)

    def errors(train, series=None, **options):
        past, future = (None, None) if series is None else (series[train], series[~train])
        blend = jaxagg.combine(predictions[train], y[train], series=past, **options)
        return blend.predict(predictions[~train], series=future) - y[~train]

    if "station" in data:
        dates = np.unique(data["time"])
        train = data["time"] < dates[len(dates) // 2]
        greedy = predictions[~train] @ peers.autogluon(predictions[train].T, y[train]) - y[~train]
        ratio = np.mean(errors(train, data["station"]) ** 2) / np.mean(greedy**2)
        return f"{ratio:.2f} of greedy's MSE"
    mean = np.nanmean(predictions, axis=1) - y
    if "scale" in data:
        train = np.unique(data["series"], return_inverse=True)[1] % 2 == 0
        ours, theirs = np.abs([errors(train, data["series"]), mean[~train]]) @ (
            1 / data["scale"][~train]
        )
        return f"{ours / theirs:.3f} of the mean's MASE"
    if np.isnan(predictions).any():
        train = np.arange(len(y)) < len(y) // 2
        ratio = np.mean(errors(train, missing="skip") ** 2) / np.mean(mean[~train] ** 2)
        return f"{ratio:.3f} of the mean's MSE"
    if "time" not in data:
        found = {rule: online.update(online.init(rule), predictions, y)[1] for rule in online.RULES}
        return ", ".join(
            f"{k} RMSE {np.mean((h.forecasts - y) ** 2) ** 0.5:.0f}" for k, h in found.items()
        )
    return None


if __name__ == "__main__":
    header("file", "result")
    for path in sorted(Path(sys.argv[1]).glob("*.npz")):
        if result := judge(np.load(path)):
            row(path.stem, result)
