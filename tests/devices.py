"""Checks that need their own process: `python -m tests.devices [PORT PROCESS]`."""

import sys

import jax
import numpy as np
import pytest

import jaxagg
from tests.reference import library

P, Y = (x.astype(np.float32) for x in library(6000, 140))


def by_rows():
    return jax.NamedSharding(jax.make_mesh((jax.device_count(),), ("rows",)), jax.P("rows"))


def same(found, expected):
    np.testing.assert_allclose(found.predict(P), expected.predict(P), atol=1e-4 * 0.5)


def four_devices():
    devices = tuple(jax.devices())
    padded = [np.concatenate([x[:-3], x[:3] * np.nan]) for x in (P, Y)]
    sharded = jax.device_put(padded, by_rows())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            type(sharded[0]), "_value", property(guard_gathering(type(sharded[0])._value))
        )
        found = {
            method: jaxagg.combine(*sharded, method) for method in ("convex", "greedy", "auto")
        }
    for method, blend in found.items():
        same(blend, jaxagg.combine(P[:-3], Y[:-3], method))
    with pytest.raises(ValueError, match="never gathered"):
        jaxagg.combine(*sharded, "arm")

    data = P[:50, :3], Y[:50], jaxagg.mixing.l1_lattice(3, 5)
    weights = jaxagg.mixing.net_weights(*data, devices=devices)
    assert len(weights.devices()) == 4
    np.testing.assert_allclose(weights, jaxagg.mixing.net_weights(*data), atol=1e-5)
    draws = jax.random.key(0), jaxagg.shrink.james_stein, Y[:9], 1.0, 101
    np.testing.assert_allclose(
        jaxagg.risk.monte_carlo(*draws, devices), jaxagg.risk.monte_carlo(*draws), 1e-5
    )

    placed = jaxagg._host.threaded(lambda _: jax.numpy.zeros(1).device, range(5))
    assert tuple(placed) == (*devices, devices[0])
    for call in (
        lambda: jaxagg.denoise(P, "bayes", axes=1).signal,
        lambda: jaxagg.combine(np.tile(P, (3, 1, 1)), np.tile(Y, (3, 1)), "mean").losses,
        lambda: (
            jaxagg.combine(P[:99, :3], Y[:99], jaxagg.methods.L1Mixture(1, 4, shuffles=5)).weights
        ),
    ):
        with jax.default_device(devices[0]):
            alone = call()
        np.testing.assert_allclose(call(), alone, atol=1e-6)


def guard_gathering(value):
    def checked(array):
        assert array.ndim < 2 or len(array.devices()) == 1, "the predictions were gathered"
        return value.fget(array)

    return checked


def two_hosts(port, process):
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
    half, uneven = (
        slice(3000 * process, 3000 * (process + 1)),
        [np.s_[:1000], np.s_[1000:]][process],
    )
    spanning = [jax.make_array_from_process_local_data(by_rows(), x[half]) for x in (P, Y)]
    same(jaxagg.combine(*spanning), jaxagg.combine(P, Y))
    batches = (
        [(P[uneven][i::2], Y[uneven][i::2]) for i in (0, 1)]
        if process
        else [(P[uneven], Y[uneven])]
    )
    blend = jaxagg.combine_batches(batches, "convex", across_hosts=True)
    same(blend, jaxagg.combine(P, Y, "convex"))
    endless = iter(lambda: (P[:9] * (np.inf if process else 1), Y[:9]), None)
    with pytest.raises(ValueError, match="Process 1 of 2: Batch 0"):
        jaxagg.combine_batches(endless, across_hosts=True)
    print("weights", blend.weights.tobytes().hex())


if __name__ == "__main__":
    two_hosts(*map(int, sys.argv[1:])) if sys.argv[1:] else four_devices()
