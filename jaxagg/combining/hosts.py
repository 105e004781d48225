"""Keeps the processes of a `jax.distributed` job in step, and merges their tallies."""

import json
from collections.abc import Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import broadcast_one_to_all, process_allgather

from jaxagg import _host
from jaxagg.combining.tally import Tally
from jaxagg.formats.checkpoints import build_tally, tally_arrays, tally_fields

WORKING, DONE, FAILED = range(3)

Item = TypeVar("Item")


def _share(value: object) -> list[Any]:
    """Every process's small JSON value, in the order of the processes."""
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    sizes = process_allgather(np.int32(len(data)))
    rows = process_allgather(_host.pad(data, _host.bucket(int(sizes.max()))))
    return [json.loads(row[:size].tobytes()) for row, size in zip(rows, sizes, strict=True)]


def in_step(work: Iterator[Item]) -> Item | None:
    """Runs each process's work to its last item. One's failure is everyone's, after any item."""
    last = None
    error = None
    state = WORKING
    while True:
        try:
            last = next(work)
        except StopIteration:
            state = DONE
        except Exception as caught:
            state = FAILED
            error = caught
        states = process_allgather(np.int32(state))
        if (states == FAILED).any():
            culprit = int(states.argmax())
            message = _share(str(error))[culprit]
            raise ValueError(f"Process {culprit} of {jax.process_count()}: {message}") from error
        if (states == DONE).all():
            return last


def _broadcast(array: np.ndarray, process: int) -> np.ndarray:
    """One process's array. It travels as 32-bit words, which every device keeps exactly."""
    data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    words = _host.pad(data, len(data) + 4 - len(data) % 4).view(np.uint32)
    received = np.asarray(
        broadcast_one_to_all(words, is_source=jax.process_index() == process), np.uint32
    )
    return received.view(np.uint8)[: array.nbytes].view(array.dtype).reshape(array.shape)


def merge_tallies(own: Tally | None, seed: np.ndarray) -> Tally | None:
    """The tally of every process's rows. Each holds at most one other's at a time."""
    rows = sum(_share(own.rows if own else 0))
    arrays = {}
    own_header = None
    if own is not None:
        arrays = tally_arrays(own.settled(among=rows))
        layout = {name: (values.shape, values.dtype.str) for name, values in arrays.items()}
        own_header = {"fields": tally_fields(own), "layout": layout}
    total = None
    for process, header in enumerate(_share(own_header)):
        if header is None:
            continue
        if header["fields"]["clock"]:
            raise ValueError(
                "Hosts cannot agree on periods of time in one pass. Use groups instead."
            )
        if process == jax.process_index():
            sent = arrays
        else:
            sent = {name: np.zeros(*layout) for name, layout in header["layout"].items()}
        received = {name: _broadcast(values, process) for name, values in sent.items()}
        tally = build_tally(header["fields"], received)
        total = tally if total is None else total.merge(tally, seed)
    return total
