"""The speed of online combining."""

from functools import partial

import numpy as np

from benchmarks.data import library
from benchmarks.harness import header, seconds, versus
from jaxagg import online


def numpy_mlpol(predictions, y, keep_weights):
    """A loop over time, vectorised over series."""
    regret, squares = np.zeros((2, *predictions[:, 0].shape), predictions.dtype)
    largest = np.full_like(y[:, :1], 1e-30)
    forecasts, history = np.empty_like(y), np.empty_like(predictions) if keep_weights else None
    for t in range(y.shape[1]):
        row, weights = predictions[:, t], np.maximum(regret, 0) / (squares + largest)
        weights[~weights.any(axis=1)] = 1
        weights /= weights.sum(axis=1, keepdims=True)
        forecasts[:, t] = forecast = np.vecdot(weights, row)
        gained = 2 * (forecast - y[:, t])[:, None] * (forecast[:, None] - row)
        regret += gained
        gained *= gained
        squares += gained
        np.maximum(largest, gained.max(axis=1, keepdims=True), out=largest)
        if keep_weights:
            history[:, t] = weights
    return forecasts, history


def main():
    header()
    data = library(1000, 20, problems=(10_000,))
    for keep in (True, False):
        ours = seconds(partial(online.update, online.init(), *data, keep_weights=keep), 3)
        work = f"MLpol, 10,000 series x 1,000 x 20, keep_weights={keep}"
        versus(work, ours, "NumPy loop", seconds(partial(numpy_mlpol, *data, keep), 1))
