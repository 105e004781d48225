"""Prints the tables of docs/benchmarks.md: `python -m benchmarks [suite ...]`."""

import importlib
import os
import platform
import sys

# A pinned BLAS kernel would slow the peers. This must precede NumPy's import.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)

import jax  # noqa: E402
import numpy as np  # noqa: E402
from threadpoolctl import threadpool_info  # noqa: E402

SUITES = [
    "combining",
    "yang",
    "johnstone",
    "everyday",
    "accuracy",
    "ablation",
    "classes",
    "forecasts",
    "panels",
    "denoising",
    "means",
    "recordings",
    "selection",
    "additive",
    "scaling",
    "shapes",
    "sweep",
]

blas = ", ".join(f"{pool['internal_api']} {pool.get('architecture')}" for pool in threadpool_info())
print(
    f"Python {platform.python_version()}, JAX {jax.__version__}, NumPy {np.__version__} ({blas}), "
    f"{os.cpu_count()} cores, {jax.device_count()} x {jax.devices()[0].device_kind}"
)
for suite in sys.argv[1:] or SUITES:
    print(f"\n## {suite}")
    importlib.import_module(f"benchmarks.{suite}").main()
