import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Level 0 would be quicker still, but miscompiles some gradients.
QUICK_COMPILING = "--xla_backend_optimization_level=1 --xla_cpu_use_fusion_emitters=false"


def pytest_configure(config):
    """Most of the tests' time is compiling, which these flags cut. `XLA_FLAGS=` turns them off.

    XLA aborts on a flag that it lacks, so another process tries them first.
    """
    if "XLA_FLAGS" in os.environ:
        return
    probe = [sys.executable, "-c", "import jax; assert jax.default_backend() == 'cpu'"]
    tried = subprocess.run(
        probe, env=os.environ | {"XLA_FLAGS": QUICK_COMPILING}, capture_output=True
    )
    os.environ["XLA_FLAGS"] = "" if tried.returncode else QUICK_COMPILING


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
