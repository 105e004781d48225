"""Loops that JAX can trace, and that Ctrl-C can stop when they run eagerly.

A compiled loop cannot be interrupted, so on concrete arrays these return to Python after a bounded
amount of work. The functions of `repeat` take `(data, state)`, and must be defined at the top of a
module: they are the keys of the compilation cache.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg import _host
from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_traced
from jaxagg.mixing.particles.compiling import compiler_options

if TYPE_CHECKING:
    from tqdm import tqdm

# Work is counted in the multiply-adds of a matrix product.
CHUNK_WORK = 2**31  # About a tenth of a second on one core.
ELEMENT_WORK = 256  # What one entry costs that goes through gathers, logarithms or exponentials.

Data = TypeVar("Data")
State = TypeVar("State")
Report = Callable[[Tensor], None]  # Is told the position that a pass over the rows has reached.


def ignore(_: object) -> None:
    """Reports nothing."""


def report_to(bar: "tqdm") -> Report:
    """Adds one pass to a bar of rows. A pass that starts again adds to the bar's total."""
    reached = 0

    def report(position: Tensor) -> None:
        nonlocal reached
        position = int(position)
        if position < reached:
            bar.total += reached
            reached = 0
        bar.update(position - reached)
        reached = position

    return report


def _chunk(
    unfinished: Callable[[Data, State], Array],
    step: Callable[[Data, State], State],
    data: Data,
    state: State,
    steps: int,
) -> tuple[State, Array]:
    """The state after at most `steps` steps, and whether it is still unfinished."""

    def may_continue(counted: tuple[State, Array]) -> Array:
        state, taken = counted
        return unfinished(data, state) & (taken < steps)

    def counted_step(counted: tuple[State, Array]) -> tuple[State, Array]:
        state, taken = counted
        return step(data, state), taken + 1

    state, _ = lax.while_loop(may_continue, counted_step, (state, jnp.int32(0)))
    return state, unfinished(data, state)


@cache
def _compiled_chunk() -> Callable:
    return jax.jit(_chunk, static_argnums=(0, 1), compiler_options=compiler_options())


def repeat(
    unfinished: Callable[[Data, State], Array],
    step: Callable[[Data, State], State],
    data: Data,
    state: State,
    work: int,
    watch: Callable[[State], None] = ignore,
) -> State:
    """Applies `step`, which costs `work`, while the state is `unfinished`.

    An eager loop shows `watch` the state after each chunk.
    """
    if is_traced(data, state) or namespace(data, state) is np:
        return repeat_long_steps(unfinished, step, data, state, watch)
    steps = max(CHUNK_WORK // work, 1)
    while True:
        _host.stop_if_cancelled()
        state, goes_on = _compiled_chunk()(unfinished, step, data, state, steps)
        watch(state)
        if not goes_on:
            return state


def repeat_long_steps(
    unfinished: Callable[[Data, State], Array],
    step: Callable[[Data, State], State],
    data: Data,
    state: State,
    watch: Callable[[State], None] = ignore,
) -> State:
    """Like `repeat`, for a step that outlasts a chunk, and so is itself made of `repeat`s."""
    if is_traced(data, state):
        data = jax.tree.map(jnp.asarray, data)  # A tracer cannot index a NumPy array.
        return lax.while_loop(partial(unfinished, data), partial(step, data), state)
    while unfinished(data, state):
        _host.stop_if_cancelled()
        state = step(data, state)
        watch(state)
    return state


def place_beside(result: Tensor, data: Data) -> Data:
    """The data on the device that computed `result`, so that no chunk has to copy it there."""
    if is_traced(result, data):
        return jax.tree.map(jnp.asarray, data)
    if jax.local_device_count() == 1 or namespace(result) is np:
        return jax.device_put(data)
    return jax.device_put(data, result.sharding)
