"""This checkout against another, in turns: `python -m benchmarks.checkout FOLDER [WORD ...]`.

Each case runs in new processes. Words choose the cases whose names contain one of them.
"""

import json
import os
import subprocess
import sys

import numpy as np

from benchmarks.harness import header, row, show

TURNS = int(os.environ.get("TURNS", 3))  # For each checkout.
PROGRAM = """
import json, time
start = time.perf_counter()
import jaxagg, jax, numpy as np
imported = time.perf_counter() - start
from benchmarks.data import library
from benchmarks.harness import seconds
def peak(): return int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1000
{setup}
call = lambda: {call}
open('/proc/self/clear_refs', 'w').write('5')
before, start = peak(), time.perf_counter()
call()
first, memory = imported + time.perf_counter() - start, peak() - before
print(json.dumps([first, seconds(call, 41, 1.0), memory]))
"""


def combining(shape, options, problems=()):
    return f"P, y = library(*{shape}, problems={problems})", f"jaxagg.combine(P, y, {options})"


def predicting(rows, method):
    setup = (
        f"P, y = library({max(rows, 999)}, 53); b = jaxagg.combine(P[:999], y[:999], '{method}')"
    )
    return setup, f"b.predict(P[:{rows}])"


def denoising(shape, options):
    setup = f"x = np.float32(np.random.default_rng(0).normal(size={shape}).cumsum(-1))"
    return setup, f"jaxagg.denoise(x, {options})"


CASES = {
    **{
        f"{method}, {rows:,} x {size:,}": combining((rows, size), repr(method))
        for rows, size in [(2000, 50), (100_000, 1000), (20_000, 10_000)]
        for method in ("convex", "greedy", "auto", "local")
    },
    **{
        f"{method}, 1,000 problems of 200 x 20": combining((200, 20), repr(method), (1000,))
        for method in ("convex", "auto", "local", "arm")
    },
    "auto, 5 problems of 200 x 20": combining((200, 20), "", (5,)),
    "auto, 100,003 x 7": combining((100_003, 7), ""),
    "arm, 10,007 x 211": combining((10_007, 211), "'arm'"),
    "l1_mixture, 2,000 x 50": combining((2000, 50), "'l1_mixture'"),
    **{
        f"{name}, 10,007 x 53": combining((10_007, 53), options)
        for name, options in {
            "pinball": "loss='pinball'",
            "absolute convex": "'convex', loss='absolute'",
            "max_models": "max_models=5",
            "skip": "missing='skip'",
            "series": "series=np.arange(len(y)) % 300, time=np.arange(len(y))",
        }.items()
    },
    "compare, 10,007 x 53": ("P, y = library(10_007, 53)", "jaxagg.compare(P, y)"),
    "streamed, 2,000,000 x 200": ("b = [library(100_000, 200)] * 20", "jaxagg.combine_batches(b)"),
    "predict, auto, 1 row": predicting(1, "auto"),
    "predict, auto, 100,003 rows": predicting(100_003, "auto"),
    "predict, local, 100,003 rows": predicting(100_003, "local"),
    "online, 10,000 series x 1,000 x 20": (
        "P, y = library(1000, 20, problems=(10_000,))",
        "jaxagg.online.update(jaxagg.online.init(), P, y)",
    ),
    "denoise, 2,048": denoising(2048, ""),
    "denoise, 512 x 512": denoising((512, 512), "axes=(0, 1)"),
    "denoise, sure, 1,024 x 4,096": denoising((1024, 4096), "'sure', axes=-1"),
    "select_subset, 10,007 x 23": ("P, y = library(10_007, 23)", "jaxagg.select_subset(P, y)"),
}


def measure(folder, setup, call):
    """The first call's time with the import, a warm call's, and the first's extra megabytes."""
    unset = ("PYTHONDONTWRITEBYTECODE", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    env = {name: value for name, value in os.environ.items() if name not in unset}
    command = [sys.executable, "-c", PROGRAM.format(setup=setup, call=call)]
    done = subprocess.run(command, cwd=folder, env=env, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def main(other, *words):
    header("work", "warm", "over the other's", "first call", "over", "extra memory", "over")
    for name, case in CASES.items():
        if words and not any(word in name for word in words):
            continue
        turns = [[measure(folder, *case) for folder in (".", other)] for _ in range(TURNS)]
        (first, warm, memory), theirs = np.median(turns, axis=0)
        ratios = [f"{ratio:.2f}" for ratio in np.array([first, warm, memory]) / theirs.clip(1e-9)]
        row(name, show(warm), ratios[1], show(first), ratios[0], f"{memory:.0f} MB", ratios[2])


if __name__ == "__main__":
    main(*sys.argv[1:])
