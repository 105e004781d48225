"""What eager code needs in order to feed kernels: precision, shapes, buffers and warnings."""

import functools
import math
import os
import sys
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import jax
import numpy as np
from numpy.typing import DTypeLike
from threadpoolctl import ThreadpoolController

from jaxagg._numerics import standard_promotion

if TYPE_CHECKING:
    from tqdm import tqdm

ALIGNMENT = 64  # XLA shares a CPU buffer that starts on such a boundary, and copies any other.
CORES = min(os.cpu_count() or 1, 8)  # More cannot be kept busy under the interpreter's lock.
THREADS = min(CORES + 2, 8)

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()  # In the pool's threads, `cancelled` is the current job's event.


def widest() -> np.dtype:
    """The widest float of the default device."""
    return np.dtype(np.float32 if jax.default_backend() == "tpu" else np.float64)


@functools.cache
def _first_process() -> int:
    """The process that first computed anything. A forked child inherits this answer."""
    return os.getpid()


@contextmanager
def full_precision() -> Iterator[None]:
    """The context of all eager work, in which `widest()` is available.

    Inside a caller's `jit` the work is done at once, so it must not touch a tracer.
    """
    if _first_process() != os.getpid():
        raise RuntimeError(
            "This process was forked after JAX had started its threads, so JAX would hang here. "
            'Start workers with multiprocessing.get_context("spawn"), or use joblib.'
        )
    with jax.core.eval_context(), jax.enable_x64(widest() == np.float64), standard_promotion():
        yield


def bucket(size: int, steps: int = 1) -> int:
    """Rounds up to one of `steps` sizes per doubling, so that nearby sizes compile once."""
    unit = max(1, 2 ** (max(size - 1, 1).bit_length() - 1) // steps)
    return -(-size // unit) * unit


def pad(array: np.ndarray, size: int, axis: int = -1) -> np.ndarray:
    """Appends zeros along an axis, up to `size`."""
    shape = list(array.shape)
    shape[axis] = size - shape[axis]
    if shape[axis] == 0:
        return array
    return np.concatenate([array, np.zeros(shape, array.dtype)], axis)


def aligned(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """An uninitialised array that `jax.device_put` shares instead of copying."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


class Part(NamedTuple):
    """Some items of a batch. The first `repeated` of them are also in the part before."""

    items: slice
    repeated: int


def equal_parts(count: int, most: int) -> list[Part]:
    """Divides items into parts of one size, up to `most`. The last overlaps to keep its shape."""
    size = math.ceil(count / math.ceil(count / max(most, 1)))
    parts = []
    for start in range(0, count, size):
        first = min(start, count - size)
        parts.append(Part(slice(first, first + size), repeated=start - first))
    return parts


def each_problem(kernel: Callable[..., Result]) -> Callable[..., Result]:
    """`jax.vmap`, except that a batch of one is left unbatched: its loops then run in place."""

    def mapped(*args: object) -> Result:
        if len(jax.tree.leaves(args)[0]) > 1:
            return jax.vmap(kernel)(*args)
        result = kernel(*jax.tree.map(lambda x: x[0], args))
        return jax.tree.map(lambda x: x[None], result)

    return mapped


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(THREADS, thread_name_prefix="jaxagg")


class _SerialBlas:
    """A context in which BLAS starts no threads, since they would fight with the pool's.

    The setting is the whole process's, so the last job to leave restores it.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs = 0
        self._restore = ExitStack()

    @functools.cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            if not self._jobs:
                self._restore.enter_context(self._controller.limit(limits=1, user_api="blas"))
            self._jobs += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._jobs -= 1
            if not self._jobs:
                self._restore.close()


_serial_blas = _SerialBlas()


def stop_if_cancelled() -> None:
    """Ends a long task of `threaded` whose job has failed or been interrupted."""
    if hasattr(_worker, "cancelled") and _worker.cancelled.is_set():
        raise CancelledError


def _devices_in_turn() -> Sequence[jax.Device | None]:
    chosen = jax.config.values["jax_default_device"]
    if chosen is None and jax.local_device_count() > 1:
        return jax.local_devices()
    # Naming the only device would be harmless, but would compile everything a second time.
    return [chosen]


def threaded(
    task: Callable[[Item], Result], items: Sequence[Item], label: str = ""
) -> Iterator[Result]:
    """`map` on a few threads, in order, and never far ahead of its consumer.

    The threads work at full precision. A single item, a nested job and a forked process, which
    inherits no threads, run in the caller.

    Whole tasks keep cores busier than XLA's threads do on operations that fit in the cache, and
    they overlap transfers with computation. Tasks take the local devices in turn, unless the
    caller has set a default device. With a `label`, a long job shows progress. After an error or
    Ctrl-C no further task starts.
    """
    if len(items) == 1 or hasattr(_worker, "cancelled") or _first_process() != os.getpid():
        yield from map(task, items)
        return
    devices = _devices_in_turn()
    cancelled = threading.Event()
    floating_errors = np.geterr()

    def run_task(number: int, item: Item) -> Result:
        _worker.cancelled = cancelled
        stop_if_cancelled()
        device = devices[number % len(devices)]
        with full_precision(), jax.default_device(device), np.errstate(**floating_errors):
            return task(item)

    is_long = bool(label) and len(items) > 256
    running: deque[Future[Result]] = deque()
    try:
        with _serial_blas:
            for number, item in enumerate(progress(items, label) if is_long else items):
                running.append(_pool().submit(run_task, number, item))
                if len(running) > 2 * THREADS:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        cancelled.set()


def check_count(name: str, value: object, least: int, most: int) -> None:
    """Refuses a setting that is not a whole number within its limits."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= value <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value:,}.")


def progress(
    items: Iterable[object] | None,
    label: str,
    *,
    unit: str = "it",
    total: int | None = None,
    disable: bool = False,
) -> "tqdm":
    """A bar on standard error, if there is one, that appears once a job has run a few seconds."""
    from tqdm import tqdm

    hidden = disable or sys.stderr is None
    bar = functools.partial(tqdm, items, desc=label, unit=unit, total=total, delay=3, leave=False)
    return bar(disable=True) if hidden else bar()  # `disable=False` would overrule TQDM_DISABLE.


def warn(message: str) -> None:
    """Issues a warning that points at the first caller outside this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("jaxagg."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)
