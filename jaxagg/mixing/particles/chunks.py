"""Loops that JAX can trace, and that Ctrl-C can stop when they run eagerly.

A compiled loop cannot be interrupted, so on concrete arrays these return to Python after a bounded
amount of work. Their functions take `(data, state)`, and must be defined at the top of a module:
they are the keys of the compilation cache.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxagg import _host
from jaxagg._devices import is_traced

# Work is counted in the multiply-adds of a matrix product.
CHUNK_WORK = 2**31  # About a tenth of a second on one core.
ELEMENT_WORK = 256  # What one entry costs that goes through gathers, logarithms or exponentials.

Data = TypeVar("Data")
State = TypeVar("State")


@partial(jax.jit, static_argnums=(0, 1))
def _run_chunk(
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


def repeat(
    unfinished: Callable[[Data, State], Array],
    step: Callable[[Data, State], State],
    data: Data,
    state: State,
    work: int,
) -> State:
    """Applies `step`, which costs `work`, while the state is `unfinished`."""
    if is_traced(data, state):
        return lax.while_loop(partial(unfinished, data), partial(step, data), state)
    steps = max(CHUNK_WORK // work, 1)
    while True:
        _host.stop_if_cancelled()
        state, goes_on = _run_chunk(unfinished, step, data, state, steps)
        if not goes_on:
            return state


def repeat_long_steps(
    unfinished: Callable[[Data, State], Array],
    step: Callable[[Data, State], State],
    data: Data,
    state: State,
) -> State:
    """Like `repeat`, for a step that outlasts a chunk, and so is itself made of `repeat`s."""
    if is_traced(data, state):
        return lax.while_loop(partial(unfinished, data), partial(step, data), state)
    while unfinished(data, state):
        state = step(data, state)
    return state


def place_beside(result: Array, data: Data) -> Data:
    """The data on the device that computed `result`, so that no chunk has to copy it there."""
    if is_traced(result, data):
        return jax.tree.map(jnp.asarray, data)
    if jax.local_device_count() == 1:
        return jax.device_put(data)
    return jax.device_put(data, result.sharding)
