"""What eager code needs in order to feed kernels: precision, shapes, buffers and warnings."""

import functools
import math
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import jax
import numpy as np
from numpy.typing import DTypeLike

ALIGNMENT = 64  # XLA shares a CPU buffer that starts on such a boundary, and copies any other.
THREADS = min((os.cpu_count() or 1) + 2, 8)


def widest() -> np.dtype:
    """The widest float of the default device."""
    return np.dtype(np.float32 if jax.default_backend() == "tpu" else np.float64)


def full_precision() -> AbstractContextManager[Any]:
    """A context in which `widest()` is available. It must not be opened under `jit`."""
    return jax.enable_x64(widest() == np.float64)


def bucket(size: int, steps: int = 1) -> int:
    """Rounds up to one of `steps` sizes per doubling, so that nearby sizes compile once."""
    unit = max(1, 2 ** (max(size - 1, 1).bit_length() - 1) // steps)
    return -(-size // unit) * unit


def pad(array: np.ndarray, size: int, axis: int = -1) -> np.ndarray:
    """Appends zeros along an axis, up to `size`."""
    shape = list(array.shape)
    shape[axis] = size - shape[axis]
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis) if shape[axis] else array


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that `jax.device_put` shares instead of copying."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def each_problem(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.vmap`, except that a batch of one is left unbatched: its loops then run in place."""

    def mapped(*args: Any) -> Any:
        if len(jax.tree.leaves(args)[0]) > 1:
            return jax.vmap(kernel)(*args)
        result = kernel(*jax.tree.map(lambda x: x[0], args))
        return jax.tree.map(lambda x: x[None], result)

    return mapped


@functools.lru_cache(maxsize=256)
def _compiled(kernel: Callable[..., Any], **static: Any) -> Callable[..., Any]:
    return jax.jit(each_problem(functools.partial(kernel, **static)))


def run(kernel: Callable[..., Any], *args: Any, **static: Any) -> Any:
    """Maps a kernel over the leading axis of `args` and returns NumPy arrays.

    It compiles once for each set of shapes and of `static` keywords.
    """
    return jax.tree.map(np.asarray, _compiled(kernel, **static)(*args))


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One pool per process, since a forked child inherits none of its threads."""
    return ThreadPoolExecutor(THREADS, thread_name_prefix="jaxagg")


def threaded(task: Callable[[Any], Any], items: Sequence[Any], label: str = "") -> Iterator[Any]:
    """`map` on a few threads, in order, at full precision, and never far ahead of its consumer.

    Whole tasks keep cores busier than XLA's threads do on operations that fit in the cache, and
    they overlap transfers with computation. Tasks take the local devices in turn, unless the
    caller has set a default device. With a `label`, a long job shows progress.
    """
    if len(items) == 1 or threading.current_thread().name.startswith("jaxagg"):
        yield from map(task, items)
        return
    chosen = jax.config.values["jax_default_device"]
    # Naming the only device would be harmless, but would compile everything a second time.
    devices = jax.local_devices() if chosen is None and jax.local_device_count() > 1 else [chosen]

    def guarded(number: int, item: Any) -> Any:
        with full_precision(), jax.default_device(devices[number % len(devices)]):
            return task(item)

    running: deque[Future[Any]] = deque()
    for numbered in enumerate(progress(items, label) if label and len(items) > 256 else items):
        running.append(_pool(os.getpid()).submit(guarded, *numbered))
        if len(running) > 2 * THREADS:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Refuses a setting that is not a whole number within its limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value:,}.")


def progress(items: Iterable[Any] | None, label: str, **options: Any) -> Any:
    """A bar on standard error that appears only once a job has run for a few seconds."""
    from tqdm import tqdm

    return tqdm(items, desc=label, delay=3, leave=False, **options)


def warn(message: str) -> None:
    """Issues a warning that points at the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxagg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
