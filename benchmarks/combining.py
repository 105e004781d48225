"""Speed and memory of `combine` and the ARM kernels."""

import time
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from scipy.optimize import nnls

import jaxagg
from benchmarks import peers
from benchmarks.data import library
from benchmarks.harness import first_call, header, peak_megabytes, row, seconds, show, versus
from jaxagg import mixing

SMALL = "Z = np.random.default_rng(0).normal(size=(2000, 52)); P, y = Z[:, 2:] + Z[:, :1], Z[:, 0]"


def against_autogluon(rows, candidates):
    predictions, y = library(rows, candidates)
    size = f"{rows:,} x {candidates:,}"
    columns = np.ascontiguousarray(predictions.T)
    peer = seconds(partial(peers.autogluon, columns, y))

    def compare(work, data, method, target=y, peer=peer):
        ours = seconds(partial(jaxagg.combine, data, target, method))
        versus(f"{method}, {size}{work}", ours, "AutoGluon", peer)
        return ours

    convex = compare("", predictions, "convex")
    if candidates == 1000:
        gram = seconds(partial(peers.gram_nnls, predictions, y))
        versus(f"convex, {size}", convex, "Gram + NNLS", gram)
    compare("", predictions, "greedy")
    auto = compare("", predictions, "auto")
    local = seconds(partial(jaxagg.combine, predictions, y, "local"))
    row(f"local, {size}", show(local), "auto", show(auto), f"{local / auto:.1f} times as long")
    if rows > 2000:
        compare(", pandas", pd.DataFrame(columns.T), "convex")
        compare(", polars", pl.DataFrame(columns.T), "convex")
        wide = seconds(partial(peers.autogluon, columns.astype(float), y.astype(float)))
        compare(", float64", predictions.astype(float), "convex", y.astype(float), wide)
        noisy, y = library(rows, candidates, own_noise=1.5)
        held = np.count_nonzero(jaxagg.combine(noisy, y, "convex").weights)
        theirs = seconds(partial(peers.autogluon, np.ascontiguousarray(noisy.T), y))
        compare(f", noisier ({held} get weight)", noisy, "convex", y, theirs)


def main():
    header()
    for size in [(100_000, 1000), (20_000, 10_000), (2000, 50)]:
        against_autogluon(*size)

    predictions, y = library(200, 20, problems=(1000,))
    ours = seconds(partial(jaxagg.combine, predictions, y, "convex"), 21)
    loop = seconds(lambda: [nnls(*problem) for problem in zip(predictions, y, strict=True)], 21)
    versus("convex, 1,000 problems of 200 x 20", ours, "NNLS loop", loop)

    arguments = (*library(2000, 8), np.asarray(mixing.l1_lattice(8, 6)))
    ours = seconds(partial(mixing.net_weights, *arguments))
    peer = seconds(partial(peers.numpy_net_weights, *arguments))
    versus("`net_weights`, 2,000 x 8, 40,081 points", ours, "NumPy", peer)
    first_call("first convex call, 2,000 x 50", SMALL, "jaxagg.combine(P, y, 'convex')")
    first_call("first auto call, 2,000 x 50", SMALL, "jaxagg.combine(P, y)")

    predictions, y = library(20_000, 200)
    ours = partial(jaxagg.combine, predictions, y, "convex", loss="absolute")
    start = time.perf_counter()
    optimum = peers.highs_absolute(predictions, y)
    peer, excess = (
        time.perf_counter() - start,
        np.abs(ours().predict(predictions) - y).mean() / optimum - 1,
    )
    versus(
        f"convex, absolute loss, 20,000 x 200 ({excess:.0e} above it)", seconds(ours), "HiGHS", peer
    )

    header("work", "input", "extra peak memory, after a first small call")
    setup = "import jaxagg\nfrom benchmarks.data import library\njaxagg.combine(*library(99, 3))\n"
    for method in ["convex", "greedy", "auto", "arm"]:
        call = f"jaxagg.combine(P, y, '{method}')"
        extra = peak_megabytes(setup + "P, y = library(100_000, 1000)", call)
        row(f"{method}, 100,000 x 1,000", "400 MB", f"{extra:.0f} MB")
    call = "jaxagg.mixing.net_weights(P, y, jaxagg.mixing.l1_lattice(8, 10)).block_until_ready()"
    extra = peak_megabytes(setup + "P, y = library(2000, 8)", call)
    row("`net_weights`, 2,000 x 8, 1,256,465 points", "40 MB", f"{extra:.0f} MB")
