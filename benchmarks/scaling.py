"""Streaming on the host, and passes over data that is already on the default device."""

import importlib.util
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxagg
from benchmarks.data import library
from benchmarks.harness import header, peak_megabytes, row, seconds, show, versus
from jaxagg import mixing
from jaxagg.sources.matrix import DeviceMatrix
from jaxagg.sources.rows import Rows, Target
from jaxagg.sources.splits import Independent

STREAM = """
import jaxagg
from benchmarks.data import library
batches = [library(100_000, 200)] * 100
"""


def streaming():
    batches = [library(100_000, 200, seed=seed) for seed in range(4)] * 25
    peer = seconds(lambda: sum((p.T @ p).astype(float) for p, _ in batches), 1)
    for method in ("convex", "auto"):
        extra = peak_megabytes(STREAM, f"jaxagg.combine_batches(batches, '{method}')")
        ours = seconds(partial(jaxagg.combine_batches, batches, method), 1)
        versus(
            f"{method}, 10,000,000 x 200 streamed ({extra:.0f} MB extra)", ours, "NumPy Gram", peer
        )


def hill_climbing(predictions, y, steps=25):
    """As on Kaggle: each step tries every model at every mixing weight, here in PyTorch."""
    import torch

    errors = predictions - y[:, None]
    blend = errors[:, errors.square().mean(0).argmin()]
    for _ in range(steps):
        shares = torch.arange(0.05, 0.55, 0.05).tolist()
        losses = torch.stack(
            [torch.lerp(blend[:, None], errors, s).square_().mean(0) for s in shares]
        )
        share, model = divmod(int(losses.argmin()), errors.shape[1])
        blend = torch.lerp(blend, errors[:, model], shares[share])
    return float(blend.square().mean())


def on_device(rows, candidates, resolution):
    host = library(rows, candidates)
    predictions, y = jax.device_put(host)
    size, has_torch = f"{rows:,} x {candidates:,} on the device", importlib.util.find_spec("torch")
    if has_torch:
        import torch

        place = "cuda" if jax.default_backend() == "gpu" else "cpu"
        peer = seconds(partial(hill_climbing, *(torch.from_numpy(x).to(place) for x in host)), 1)
    for method in ("convex", "auto"):
        call = partial(jaxagg.combine, predictions, y, method)
        if has_torch:
            versus(f"{method}, {size}", seconds(call), "PyTorch hill climbing", peer)
        else:
            row(f"{method}, {size}", show(seconds(call)), "PyTorch is not installed", "", "")
    data, net = library(2000, 8), mixing.l1_lattice(8, resolution)
    row(
        f"`net_weights`, 2,000 rows, {len(net):,} points",
        show(seconds(partial(mixing.net_weights, *data, net), 3)),
        "",
        "",
        "",
    )

    header("pass", "rate", "the device's limit", "share")
    square = jnp.ones((4096, 4096))
    flops = 2 * 4096**3 / seconds(partial(jnp.matmul, square, square, precision="highest"))
    # A copy reads and writes, into a buffer that it reuses.
    buffers, copy = [predictions + 0], jax.jit(jnp.negative, donate_argnums=0)
    bandwidth = (
        2 * predictions.nbytes / seconds(lambda: buffers.append(copy(buffers.pop())) or buffers[0])
    )

    def timed(question):
        @jax.jit
        def program(predictions, y):
            matrix, target = DeviceMatrix(predictions, y.dtype), Target.of(y, jnp.ones_like(y))
            return question(Rows.unsurveyed(matrix, target, Independent()))

        return seconds(partial(program, predictions, y))

    reading = predictions.nbytes / timed(lambda source: source.gram_times(jnp.ones(candidates)))
    product = 2 * rows * 256**2 / timed(lambda source: source.gram(jnp.arange(256)))
    for name, rate, limit, unit in [
        ("gradient", reading, bandwidth, "GB/s"),
        ("Gram of 256 columns", product, flops, "GFLOP/s"),
    ]:
        row(name, f"{rate / 1e9:.0f} {unit}", f"{limit / 1e9:.0f} {unit}", f"{rate / limit:.0%}")
    if jax.default_backend() != "cpu":
        with jax.default_device(jax.devices("cpu")[0]):
            expected = mixing.convex_weights(*host).weights
        difference = np.abs(jaxagg.combine(predictions, y, "convex").weights - expected).max()
        row("convex weights against the CPU's", f"differ by {difference:.0e}", "", "")


def main():
    header()
    streaming()
    on_device(*((100_000, 1000, 10) if jax.default_backend() == "cpu" else (1_000_000, 2000, 14)))
