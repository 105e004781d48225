"""Cold and warm times on shapes that nothing was tuned to: small, usual, and ten times that."""

import time
from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import jaxagg
from benchmarks.data import classifiers, library
from benchmarks.harness import header, row, show
from jaxagg import mixing, online, risk, shrink, wavelets

ROWS = (307, 10_007, 100_003)
HOLDERS = {
    "float64": lambda x: x.astype(float),
    "column-major": np.asfortranarray,
    "JAX": jax.device_put,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "Arrow": lambda x: pa.table(pd.DataFrame(x)),
}


def combining(method, columns=211, hold=np.asarray, **options):
    def prepare(rows):
        predictions, y = library(rows, columns)
        return partial(jaxagg.combine, hold(predictions), y, method, **options)

    return prepare


def predicting(method, hold=np.asarray):
    def prepare(rows):
        predictions, y = library(rows, 53)
        return partial(
            jaxagg.combine(hold(predictions[:999]), y[:999], method).predict, hold(predictions)
        )

    return prepare


def on_library(call, columns):
    return lambda rows: partial(call, *library(rows, columns))


def on_signal(call, shape=lambda n: (n,)):
    return lambda n: partial(call, np.random.default_rng(0).normal(size=shape(n)).cumsum(axis=0))


def image(n):
    return int(2 * n**0.5) | 1, int(3 * n**0.5) | 1


def by_series(predictions, y, method="auto"):
    time = np.arange(len(y))
    return jaxagg.combine(predictions, y, method, series=time % (len(y) // 30), time=time)


WORK = {
    **{f"auto, n x 211, {name}": combining("auto", hold=hold) for name, hold in HOLDERS.items()},
    **{f"{method}, n x 211": combining(method) for method in ("convex", "greedy", "local", "arm")},
    "convex, 503 x n / 3": lambda n: partial(jaxagg.combine, *library(503, n // 3), "convex"),
    "auto, n x 7": combining("auto", 7),
    "auto, n x 53, pinball": combining("auto", 53, loss="pinball"),
    "auto, n x 53, `max_models=5`": combining("auto", 53, max_models=5),
    'auto, n x 53, `missing="skip"`': combining("auto", 53, missing="skip"),
    "auto, n x 23, `series` and `time`": on_library(by_series, 23),
    "local, n x 23, `series` and `time`": on_library(partial(by_series, method="local"), 23),
    "l1_mixture, n x 7": combining("l1_mixture", 7),
    "`predict`, auto, n x 53, polars": predicting("auto", pl.DataFrame),
    "`predict`, local, n x 53": predicting("local"),
    "`compare`, n x 53": on_library(jaxagg.compare, 53),
    "`explain`, convex, n x 53": on_library(partial(jaxagg.explain, method="convex"), 53),
    "median, n x 53": combining("median", 53),
    "`combine_probabilities`, n x 23 x 3": lambda n: partial(
        jaxagg.combine_probabilities, *classifiers(n, 23, 3)
    ),
    "`online.update`, n x 23": on_library(partial(online.update, online.init()), 23),
    "`select_subset`, n x 23": on_library(jaxagg.select_subset, 23),
    "`fit_additive`, n / 3 x 3": lambda n: partial(jaxagg.fit_additive, *library(n // 3, 3)),
    "`denoise`, n": on_signal(jaxagg.denoise),
    "`denoise`, bayes, n": on_signal(partial(jaxagg.denoise, method="bayes")),
    "`denoise`, an image of 6n": on_signal(partial(jaxagg.denoise, axes=(0, 1)), image),
    "`fit_horizon`, an image of 6n": on_signal(jaxagg.fit_horizon, image),
    "`mixing.arm_weights`, n x 53": on_library(mixing.arm_weights, 53),
    "`mixing.convex_weights`, n x 307": on_library(mixing.convex_weights, 307),
    "`shrink.sure_threshold`, n": on_signal(shrink.sure_threshold),
    "`risk.james_stein`, positive part, n": lambda n: partial(
        risk.james_stein, 11, np.arange(n) / n
    ),
    "`wavelets.swt`, n": on_signal(partial(wavelets.swt, wavelet="sym8", levels=5)),
}


def once(call):
    start = time.perf_counter()
    jax.block_until_ready(call())
    return show(time.perf_counter() - start)


def main():
    header("work: first call / second call", *(f"n = {rows:,}" for rows in ROWS))
    for name, prepare in WORK.items():
        row(name, *(f"{once(call)} / {once(call)}" for call in map(prepare, ROWS)))
