"""The work around a fit: `predict`, `compare`, small problems, batches and streams."""

from functools import partial

import numpy as np
import pandas as pd

import jaxagg
from benchmarks import peers
from benchmarks.data import library
from benchmarks.harness import header, row, seconds, show, versus


def times_as_long(work, ours, peer, theirs):
    row(work, show(ours), peer, show(theirs), f"{ours / theirs:.1f} times as long")


def predicting():
    predictions, y = library(95_000, 57)
    for name, values in {"float64": predictions.astype(float), "float32": predictions}.items():
        product = seconds(partial(np.matmul, values, np.ones(57)), 21)
        for method in ("auto", "local"):
            ours = seconds(partial(jaxagg.combine(values, y, method).predict, values), 21)
            times_as_long(f"`predict`, {method}, 95,000 x 57, {name}", ours, "`P @ w`", product)
    frame = pd.DataFrame(predictions).add_prefix("model ")
    blend = jaxagg.combine(frame, y)
    for name, one in {"an array": predictions[:1], "a dict": frame.iloc[0].to_dict()}.items():
        ours = seconds(lambda one=one: [blend.predict(one) for _ in range(1000)])
        row(f"`predict`, auto, one row of 57 as {name}", f"{1000 * ours:.0f} µs", "", "", "")


def single():
    for shape in [(90_000, 1100), (2100, 47)]:
        predictions, y = library(*shape)
        peer = seconds(partial(peers.autogluon, np.ascontiguousarray(predictions.T), y), 21)
        ours = seconds(partial(jaxagg.combine, predictions, y), 21)
        versus("auto, {:,} x {:,}".format(*shape), ours, "AutoGluon", peer)


def batches():
    predictions, y = library(210, 19, problems=(900,))
    columns = np.ascontiguousarray(predictions.mT)
    peer = seconds(lambda: list(map(peers.autogluon, columns, y)), 1)
    for method in ("auto", "local"):
        ours = seconds(partial(jaxagg.combine, predictions, y, method))
        versus(f"{method}, 900 problems of 210 x 19", ours, "AutoGluon loop", peer)


def comparing():
    data = library(95_000, 57)
    ours, one = (seconds(partial(call, *data)) for call in (jaxagg.compare, jaxagg.combine))
    times_as_long("`compare`, 95,000 x 57", ours, "one fit of auto", one)


def streaming():
    def grams(stream):
        errors = (predictions - y[:, None] for predictions, y in stream)
        return sum((part.T @ part).astype(float) for part in errors)

    stream = [library(50_000, 190, seed=seed) for seed in range(4)] * 10
    ours = seconds(partial(jaxagg.combine_batches, stream, "convex"), 3)
    peer = seconds(partial(grams, stream), 3)
    versus("convex, 40 batches of 50,000 x 190", ours, "NumPy's Gram of `P - y`", peer)


def main():
    header()
    for part in (predicting, single, batches, comparing, streaming):
        part()
