"""Checks that need their own process: `python -m tests.devices CHECK [ARGUMENTS]`."""

import contextlib
import math
import multiprocessing
import re
import sys
import warnings

import jax
import numpy as np
import pytest

import jaxagg
from tests.reference import classifiers, library

P, Y = (x.astype(np.float32) for x in library(6000, 140))


def by_rows(kind="Explicit"):
    mesh = jax.make_mesh((jax.device_count(),), ("rows",), (jax.sharding.AxisType[kind],))
    return jax.NamedSharding(mesh, jax.P("rows"))


def same(found, expected):
    np.testing.assert_allclose(found.predict(P), expected.predict(P), atol=1e-4 * 0.5)


def moved_entries(rows, options):
    """The sizes of what a compiled fit and prediction of sharded rows exchanges."""

    def program(predictions, y):
        return jaxagg.combine(predictions, y, **options).predict(predictions)

    shapes = [
        jax.ShapeDtypeStruct(s, np.float32, sharding=by_rows()) for s in [(rows, 130), (rows,)]
    ]
    text = jax.jit(program).lower(*shapes).compile().as_text()
    results = re.findall(
        r"= (.*?) (?:all-\w+|all-to-all|collective-permute|reduce-scatter)\(", text
    )
    shapes = re.findall(r"\[([\d,]+)\]", " ".join(results))
    return [math.prod(map(int, shape.split(","))) for shape in shapes]


def traffic():
    """Nothing that is exchanged comes near one number for each of a device's rows."""
    rows = 2**28
    for options in [{"method": "local"}, {"method": "convex", "loss": "huber"}]:
        assert 0 < max(moved_entries(rows, options)) < rows / 4 / 16


def on_four_devices():
    taking_turns()
    sharded_numbers()
    sharded_classes()
    traffic()


def sharded_numbers():
    padded = [np.concatenate([x[:-3], x[:3] * np.nan]) for x in (P, Y)]
    padded[0][:, 7] = np.nan
    explicit = jax.device_put(padded, by_rows())
    automatic = jax.device_put([padded[0].astype(jax.numpy.bfloat16), padded[1]], by_rows("Auto"))
    for data, options, context in [
        (explicit, {}, jax.set_mesh(by_rows().mesh)),
        (explicit, {"method": "greedy", "loss": "absolute"}, contextlib.nullcontext()),
        (automatic, {"method": "convex"}, contextlib.nullcontext()),
    ]:
        with pytest.MonkeyPatch.context() as patch, context:
            kind = type(data[0])
            patch.setattr(kind, "_value", property(guard_gathering(kind._value)))
            with pytest.warns(UserWarning, match="'7': all NaN"):
                blend = jaxagg.combine(*data, **options)
            complete = jax.device_put(P, data[0].sharding)
            predicted = blend.predict(complete)
        assert len(predicted.sharding.device_set) == 4
        assert not predicted.is_fully_replicated
        with warnings.catch_warnings(action="ignore"):
            expected = jaxagg.combine(*(np.asarray(x, np.float32) for x in data), **options)
        np.testing.assert_allclose(predicted, expected.predict(P), atol=1e-4)
    with jax.set_mesh(by_rows().mesh):
        same(jaxagg.combine(P, Y, "convex"), jaxagg.combine(*jax.device_get((P, Y)), "convex"))
    with pytest.raises(ValueError, match="never gathered"):
        jaxagg.combine(*explicit, "arm")
    with pytest.raises(ValueError, match="'3' is inf at row 4000"):
        padded[0][4000, 3] = np.inf
        jaxagg.combine(
            jax.device_put(padded[0], by_rows("Auto")).astype("bfloat16"), automatic[1], "convex"
        )


def sharded_classes():
    chances, y = classifiers(400, 3)
    data = jax.device_put([np.float32(chances), y + 7], by_rows())
    blend = jaxagg.combine_probabilities(*data, "convex")
    likelihoods = chances[np.arange(400), :, y]
    assert (likelihoods.T / (likelihoods @ blend.weights)).mean(axis=1).max() < 1 + 1e-4
    labels = blend.predict(data[0])
    assert labels.sharding.is_equivalent_to(by_rows(), 1)
    np.testing.assert_array_equal(labels, blend.predict(chances))


def taking_turns():
    devices = tuple(jax.devices())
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
        assert array.size < len(Y), "rows were copied to the host"
        return value.fget(array)

    return checked


def forked():
    blend = jaxagg.combine(P, Y, "convex")
    many = np.tile(P, (2**21 // P.size, 1))
    expected = blend.predict(many)  # This starts the threads that a child lacks.
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        np.testing.assert_allclose(pool.apply_async(blend.predict, [many]).get(30), expected)
        with pytest.raises(RuntimeError, match=r"forked.*spawn"):
            pool.apply_async(jaxagg.combine, [P, Y]).get(30)


def two_hosts(port, process, folder):
    process = int(process)
    address = f"127.0.0.1:{port}"
    jax.distributed.initialize(address, 2, process, coordinator_bind_address=address)
    half, uneven = (
        slice(3000 * process, 3000 * (process + 1)),
        [np.s_[:1000], np.s_[1000:]][process],
    )
    spanning = [jax.make_array_from_process_local_data(by_rows(), x[half]) for x in (P, Y)]
    same(jaxagg.combine(*spanning, "convex"), jaxagg.combine(P, Y, "convex"))
    batches = (
        [(P[uneven][i::2], Y[uneven][i::2]) for i in (0, 1)]
        if process
        else [(P[uneven], Y[uneven])]
    )
    blend = jaxagg.combine_batches(batches, "convex", across_hosts=True)
    same(blend, jaxagg.combine(P, Y, "convex"))
    options = {"across_hosts": True, "checkpoint": f"{folder}/shared.json"}
    whole = jaxagg.combine_batches(batches, across_hosts=True)
    with pytest.raises(ValueError, match="Process 1 of 2: Batch 1"):
        jaxagg.combine_batches([batches[0], (P * np.inf, Y)][: process + 1], **options)
    same(jaxagg.combine_batches(batches, resume=True, **options), whole)
    endless = iter(lambda: (P[:9] * (np.inf if process else 1), Y[:9]), None)
    with pytest.raises(ValueError, match="Process 1 of 2: Batch 0"):
        jaxagg.combine_batches(endless, across_hosts=True)
    print("weights", blend.weights.tobytes().hex())


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
