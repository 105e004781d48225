"""Timing, fresh processes and table rows."""

import os
import subprocess
import sys
import time

import jax
import numpy as np


def seconds(call, repeats=7, budget=4.0, pause=0.3):
    """The median time of warm calls. Slow work is repeated less often."""
    time.sleep(pause)  # BLAS threads spin for a while after a peer's last call.
    start = time.perf_counter()
    jax.block_until_ready(call())
    first = time.perf_counter() - start
    times = []
    while len(times) < repeats and (not times or sum(times) + times[-1] < budget):
        start = time.perf_counter()
        jax.block_until_ready(call())
        times.append(time.perf_counter() - start)
        if first > 2 * budget:
            break
    return float(np.median(times))


def in_new_process(code):
    """The number that `code` prints last, or NaN on a TPU, which admits only one process."""
    if jax.default_backend() == "tpu":
        return float("nan")
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=env)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return float(done.stdout.split()[-1])


def first_call(work, setup, call):
    """A row for the time from before `import jaxagg`, JAX's import included, to a first result."""

    def timed(statement):
        start = f"import time\nt = time.perf_counter()\n{statement}\n"
        return in_new_process(start + "print(time.perf_counter() - t)")

    ours = f"import jaxagg, numpy as np\n{setup}\n{call}"
    own, peer = np.median([(timed(ours), timed("import jax")) for _ in range(5)], axis=0)
    row(work, show(own), "`import jax`", show(peer), f"{own / peer:.1f} times as long")


def peak_megabytes(setup, call):
    """How far `call` raises the peak resident memory of a new process (Linux)."""
    peak = "int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) / 1000"
    reset = "open('/proc/self/clear_refs', 'w').write('5')"
    return in_new_process(f"{setup}\n{reset}\nbefore = {peak}\n{call}\nprint({peak} - before)")


def show(time):
    return f"{time:.3g} s" if time >= 1 else f"{time * 1000:.3g} ms"


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def header(*cells):
    cells = cells or ("work", "jaxagg", "peer", "peer's time", "speed-up")
    print()
    row(*cells)
    row(*["---"] * len(cells))


def versus(work, ours, peer, theirs):
    """A row that compares two times, in seconds."""
    row(work, show(ours), peer, show(theirs), f"{theirs / ours:.1f}x")
