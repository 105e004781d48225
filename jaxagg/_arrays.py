"""Array programs that are written once, and run in NumPy or under JAX's transformations.

Code asks its inputs for their `namespace`. Small eager calls then run in NumPy, with nothing to
compile, and tracers get JAX. The functions here cover what the two spell differently: control
flow, scatters, and sizes that depend on the data.
"""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxagg._numerics import any_in_batch

# A NumPy array, a JAX array or a tracer. Type checkers cannot follow a namespace that is chosen at
# run time, so this name is for the reader.
Tensor: TypeAlias = Any

Parameters = ParamSpec("Parameters")
State = TypeVar("State")
Result = TypeVar("Result")


def namespace(*trees: object) -> ModuleType:
    """`jax.numpy` if any leaf is a JAX array or a tracer, and else `numpy`."""
    for leaf in jax.tree.leaves(trees):
        if isinstance(leaf, jax.Array):
            return jnp
    return np


def compiled(
    kernel: Callable[Parameters, Result], static: tuple[str, ...] = ()
) -> Callable[Parameters, Result]:
    """`jax.jit`, except that NumPy arguments get NumPy results."""
    jitted = jax.jit(kernel, static_argnames=static)

    @functools.wraps(kernel)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        result = jitted(*args, **kwargs)
        if namespace(args, kwargs) is np:
            return jax.tree.map(np.asarray, result)
        return result

    return call


def loop(
    unfinished: Callable[[State], Tensor], step: Callable[[State], State], state: State
) -> State:
    """Applies `step` while the state is `unfinished`: `lax.while_loop`, or a loop in Python."""
    if namespace(state) is jnp:
        return lax.while_loop(unfinished, step, state)
    while unfinished(state):
        state = step(state)
    return state


def when(needed: Tensor, compute: Callable[[], Result], otherwise: Result) -> Result:
    """`compute()` if it is needed. A vmapped batch skips it only if no problem needs it."""
    if not isinstance(needed, jax.Array):
        return compute() if needed else otherwise

    def chosen() -> Result:
        return select(needed, compute(), otherwise)

    return lax.cond(any_in_batch(needed), chosen, lambda: otherwise)


def select(condition: Tensor, first: Result, second: Result) -> Result:
    """The first pytree if the scalar `condition` holds, and else the second, in its dtypes."""
    if not isinstance(condition, jax.Array):
        return first if condition else second

    def choose(a: Tensor, b: Tensor) -> Tensor:
        return jnp.where(condition, a, b).astype(jnp.result_type(b))

    return jax.tree.map(choose, first, second)


def stack(trees: list[Result]) -> Result:
    """Pytrees of one structure, as one whose leaves have a new leading axis."""
    xp = namespace(trees)
    return jax.tree.map(lambda *leaves: xp.stack(leaves), *trees)


def take_item(tree: Result, index: Tensor) -> Result:
    """Indexes the leading axis of every leaf."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def map_items(function: Callable[[State], Result], items: State) -> Result:
    """`function` of each item along the leading axis in turn: `lax.map`, or a loop in Python."""
    if namespace(items) is jnp:
        return lax.map(function, items)
    count = len(jax.tree.leaves(items)[0])
    return stack([function(take_item(items, i)) for i in range(count)])


def put(array: Tensor, index: Tensor, values: Tensor) -> Tensor:
    """A copy of the array with `values` at `index`."""
    if namespace(array, index, values) is jnp:
        array = jnp.asarray(array)
        return array.at[index].set(jnp.asarray(values).astype(array.dtype))
    array = array.copy()
    array[index] = values
    return array


def segment_sum(values: Tensor, segments: Tensor, count: int) -> Tensor:
    """(count,): the sum of the (rows,) values in each segment."""
    if namespace(values, segments) is jnp:
        return jax.ops.segment_sum(values, segments, count)
    return np.bincount(segments, values, count).astype(values.dtype, copy=False)


def count_before(mask: Tensor) -> Tensor:
    """(rows,): how many earlier entries of the mask are set.

    JAX sums within blocks and then over them, so that sharded rows exchange only the totals.
    """
    if namespace(mask) is np:
        return np.cumsum(mask) - mask
    blocks = mask.reshape(math.gcd(len(mask), 2**8 * 3 * 5 * 7), -1).astype(jnp.int32)
    totals = blocks.sum(axis=1, dtype=jnp.int32)
    earlier_blocks = jnp.cumsum(totals) - totals
    return (jnp.cumsum(blocks, axis=1) - blocks + earlier_blocks[:, None]).ravel()


def places(mask: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Where the first `most` set entries of a mask are, and which of those places are real.

    NumPy gives just the real ones. JAX pads them to a size that does not depend on the data.
    """
    if namespace(mask) is np:
        found = np.flatnonzero(mask)[:most]
        return found, np.ones(len(found), bool)
    size = min(most, len(mask))
    slots = jnp.where(mask, count_before(mask), size)
    positions = jnp.arange(len(mask), dtype=jnp.int32)
    found = jnp.zeros(size, jnp.int32).at[slots].add(positions, mode="drop")
    return found, jnp.arange(size) < mask.sum()
