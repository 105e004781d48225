import gc
import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

QUICK_COMPILING = [
    "--xla_backend_optimization_level=0",
    "--xla_llvm_disable_expensive_passes=true",
    "--xla_cpu_parallel_codegen_split_count=1",
    "--xla_cpu_use_fusion_emitters=false",
]


def pytest_configure(config):
    """Most of the tests' time is compiling, which these flags cut. `XLA_FLAGS=` turns them off.

    XLA aborts on a flag that it lacks, so another process tries them first.
    """
    if "XLA_FLAGS" in os.environ:
        return
    probe = [sys.executable, "-c", "import jax; assert jax.default_backend() == 'cpu'"]

    def are_known(flags):
        env = os.environ | {"XLA_FLAGS": flags}
        return subprocess.run(probe, env=env, capture_output=True).returncode == 0

    choices = [" ".join(QUICK_COMPILING), " ".join(QUICK_COMPILING[:-1])]
    os.environ["XLA_FLAGS"] = next(filter(are_known, choices), "")


def pytest_collection_finish():
    """Tracing makes many objects, and there is no core to spare for BLAS's spinning threads."""
    gc.freeze()
    gc.set_threshold(200_000, 20, 100)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    if "PYTEST_XDIST_WORKER" in os.environ:
        threadpool_limits(1)


@pytest.fixture(params=[np.float32, np.float64], ids=["float32", "float64"])
def dtype(request):
    with jax.enable_x64(request.param == np.float64):
        yield request.param


@pytest.fixture
def x64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def compilations():
    """A list that grows by one with each XLA compilation."""
    seen = []

    def listen(event, duration, **_):
        if event.endswith("backend_compile_duration"):
            seen.append(duration)

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)
