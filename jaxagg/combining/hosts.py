"""Keeps the processes of a `jax.distributed` job in step, so that one's failure is everyone's."""

import json
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather

from jaxagg import _host

WORKING, DONE, FAILED = range(3)


def share(value: Any) -> list[Any]:
    """Every process's JSON value, in the order of the processes."""
    data = np.frombuffer(json.dumps(value).encode(), np.uint8)
    sizes = process_allgather(np.int32(len(data)))
    rows = process_allgather(_host.pad(data, _host.bucket(int(sizes.max()))))
    return [json.loads(row[:size].tobytes()) for row, size in zip(rows, sizes, strict=True)]


def in_step(work: Iterator[Any]) -> Any:
    """Runs each process's work to its last item, comparing notes after every one."""
    last, state, error = None, WORKING, None
    while True:
        try:
            last = next(work)
        except StopIteration:
            state = DONE
        except Exception as caught:
            state, error = FAILED, caught
        states = process_allgather(np.int32(state))
        if (states == FAILED).any():
            culprit = int(states.argmax())
            message = share(str(error))[culprit]
            raise ValueError(f"Process {culprit} of {jax.process_count()}: {message}") from error
        if (states == DONE).all():
            return last
