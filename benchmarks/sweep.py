"""Warm times of the front doors, by how the input is held and by what it holds."""

import warnings
from functools import partial

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import xarray as xr
from scipy.special import expit

import jaxagg
from benchmarks.data import library
from benchmarks.harness import header, row, seconds, show
from jaxagg import online

HOLDERS = {
    "array": np.asarray,
    "by column": np.asfortranarray,
    "JAX": jax.device_put,
    "pandas": pd.DataFrame,
    "nullable": lambda x: pd.DataFrame(x).convert_dtypes(),
    "polars": pl.DataFrame,
    "Arrow": lambda x: pa.table(pd.DataFrame(x)),
    "dict": lambda x: dict(enumerate(x.T.copy())),
    "xarray": lambda x: xr.DataArray(pd.DataFrame(x)),
}


def fitting(call, *args, **options):
    return lambda hold, P, y: partial(call, hold(P), y, *args, **options)


def of_classes(prepare):
    return lambda hold, P, y: prepare(hold, expit(2 * P.clip(-5, 5)), y > 0)


def predicting(fit, name="predict"):
    return lambda hold, P, y: partial(getattr(fit(hold(P[:999]), y[:999]), name), hold(P))


def streaming(hold, P, y):
    batches = list(zip(map(hold, np.array_split(P, 4)), np.array_split(y, 4), strict=True))
    return partial(jaxagg.combine_batches, batches)


def shrinking(hold, P, y):
    return partial(jaxagg.shrink_means, y, 0.5 + abs(P[:, 0]), X=hold(P[:, 1:4]))


def of_columns(prepare, count):
    return lambda hold, P, y: prepare(hold, P[:, :count], y)


update = partial(online.update, online.init())
EVERY_INPUT = {
    "auto": fitting(jaxagg.combine),
    "`predict`": predicting(jaxagg.combine),
    "`compare`": fitting(jaxagg.compare),
    "`explain`, convex": fitting(jaxagg.explain, "convex"),
    "`combine_batches`": streaming,
    "`combine_probabilities`": of_classes(fitting(jaxagg.combine_probabilities)),
    "`predict_proba`": of_classes(predicting(jaxagg.combine_probabilities, "predict_proba")),
    "`online.update`": fitting(update),
    "`Learner.predict`": predicting(lambda P, y: update(P, y)[0]),
    "`select_subset`, 20 columns": of_columns(fitting(jaxagg.select_subset), 20),
    "`fit_additive`, 2 columns": of_columns(fitting(jaxagg.fit_additive, shuffles=1), 2),
    "`shrink_means`, 3 covariates": shrinking,
}
EVERY_WIDTH = {
    **{name: fitting(jaxagg.combine, name) for name in ("auto", "convex", "greedy", "local")},
    "convex, absolute loss": fitting(jaxagg.combine, "convex", loss="absolute"),
    "`max_models=5`": fitting(jaxagg.combine, max_models=5),
    "`combine_probabilities`": EVERY_INPUT["`combine_probabilities`"],
    "`predict`": EVERY_INPUT["`predict`"],
}


def around_y(errors):
    def make(rows, size):
        rng = np.random.default_rng(0)
        y = rng.normal(size=rows)
        return np.float32(y[:, None] + errors(rng, (rows, size))), np.float32(y)

    return make


def three_good(rng, shape):
    errors = rng.normal(size=shape)
    errors[:, 3:] += 3 * errors[:, :3].mean(axis=1, keepdims=True)
    return errors


DATA = {
    "correlated": library,
    "independent: a dense optimum": around_y(lambda rng, shape: rng.normal(size=shape)),
    "a sparse optimum": around_y(three_good),
    "collinear": around_y(lambda rng, s: rng.normal(size=(s[0], 1)) + 1e-3 * rng.normal(size=s)),
    "t, 2 degrees": around_y(lambda rng, shape: rng.standard_t(2, shape)),
}


def warm(prepare, hold, data):
    return show(seconds(prepare(hold, *data), repeats=3, budget=0.5, pause=0))


def by_holder(rows=30_011, size=53):
    header(f"{rows:,} x {size}", *HOLDERS)
    data = library(rows, size)
    for name, prepare in EVERY_INPUT.items():
        row(name, *(warm(prepare, hold, data) for hold in HOLDERS.values()))


def by_data(rows, size, work):
    header(f"{rows:,} x {size}", *DATA)
    sets = [make(rows, size) for make in DATA.values()]
    for name, prepare in work.items():
        row(name, *(warm(prepare, np.asarray, data) for data in sets))


def main():
    by_holder()
    with warnings.catch_warnings(action="ignore"):  # Of solvers that stop short on dense optima.
        by_data(30_011, 53, EVERY_INPUT | EVERY_WIDTH)
        by_data(10_007, 601, EVERY_WIDTH)
