"""Array programs that are written once, and run in NumPy or under JAX's transformations.

Code asks its inputs for their `namespace`. Small eager calls then run in NumPy, with nothing to
compile, and tracers get JAX. The functions here cover what the two spell differently: control
flow, scatters, and sizes that depend on the data.
"""

import functools
import math
from collections.abc import Callable
from types import ModuleType
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxagg._host import bucket, threaded
from jaxagg._numerics import any_in_batch

# A NumPy array, a JAX array or a tracer. Type checkers cannot follow a namespace that is chosen at
# run time, so this name is for the reader.
Tensor: TypeAlias = Any

STATIC = {"static": True}  # The metadata of a dataclass field that is no leaf of its pytree.
_NUMPY_TYPES = (np.ndarray, np.generic)

Parameters = ParamSpec("Parameters")
State = TypeVar("State")
Result = TypeVar("Result")


def namespace(*trees: object) -> ModuleType:
    """`jax.numpy` if any leaf is a JAX array or a tracer, and else `numpy`."""
    for leaf in jax.tree_util.tree_leaves(trees):
        # The first test is far quicker, and small eager calls make it hundreds of times.
        if not isinstance(leaf, _NUMPY_TYPES) and isinstance(leaf, jax.Array):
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


def repeat(times: int, step: Callable[[Tensor, State], State], state: State) -> State:
    """`step(number, state)` so many times. Unlike `loop`, it can be differentiated in reverse."""
    if namespace(state) is jnp:
        return lax.fori_loop(0, times, step, state)
    for number in range(times):
        state = step(number, state)
    return state


def when(needed: Tensor, compute: Callable[[], Result], otherwise: Result) -> Result:
    """`compute()` if it is needed. A vmapped batch skips it only if no problem needs it."""
    if not isinstance(needed, jax.Array):
        return compute() if needed else otherwise

    def chosen() -> Result:
        return select(needed, compute(), otherwise)

    return lax.cond(any_in_batch(needed), chosen, lambda: otherwise)


class Branch(Protocol):
    """`when`, or something to stand in for it."""

    def __call__(self, needed: Tensor, compute: Callable[[], Result], otherwise: Result) -> Result:
        """The result of `compute`, or `otherwise`."""


class Hopeful:
    """A `Branch` that is never taken, and so never compiled. It notes whether any was needed."""

    def __init__(self) -> None:
        self.was_wrong: Tensor = False

    def __call__(self, needed: Tensor, compute: Callable[[], Result], otherwise: Result) -> Result:
        """`otherwise`."""
        self.was_wrong |= needed
        return otherwise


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


def segment_sum(values: Tensor, segments: Tensor, count: int, weight: Tensor = None) -> Tensor:
    """(count, ...): the sum of the values in each segment. A matrix's rows come with a `weight`."""
    if namespace(values, segments) is jnp:
        weighted = values if weight is None else values * weight[:, None]
        return jax.ops.segment_sum(weighted, segments, count)
    if weight is None:
        return np.bincount(segments, values, count).astype(values.dtype, copy=False)
    from scipy.sparse import csc_array

    starts = np.arange(len(segments) + 1, dtype=segments.dtype)
    return csc_array((weight, segments, starts), shape=(count, len(segments))) @ values


def segment_max(values: Tensor, segments: Tensor, count: int) -> Tensor:
    """(count,): the greatest of the (rows,) values in each segment, or -inf."""
    if namespace(values, segments) is jnp:
        return jax.ops.segment_max(values, segments, count)
    greatest = np.full(count, -np.inf, values.dtype)
    np.maximum.at(greatest, segments, values)
    return greatest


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
    padded = jnp.zeros(size, jnp.int32).at[slots].add(positions, mode="drop")
    return padded, jnp.arange(size) < mask.sum()


def where_set(mask: Tensor) -> Tensor:
    """An index that covers the set entries: just those in NumPy, and all entries in JAX.

    It saves eager work on entries that are masked anyway.
    """
    if namespace(mask) is jnp or mask.all():
        return slice(None)
    return np.flatnonzero(mask)


def take_columns(values: Tensor, columns: Tensor) -> Tensor:
    """`values[:, columns]`. NumPy's own indexing is slower, and stores its result by column."""
    if isinstance(columns, slice) or namespace(values) is jnp or not values.flags.c_contiguous:
        return values[:, columns]
    return values.take(columns, axis=1, mode="clip")


def within(rows: slice, index: Tensor) -> Tensor:
    """What `where_set` gave for a block of rows, as an index of all the rows."""
    if isinstance(index, slice):
        return rows
    return rows.start + index


def masked(values: Tensor, kept: Tensor, fill: Tensor) -> Tensor:
    """`where(kept, values, fill)`, without NumPy's copy where everything is kept."""
    xp = namespace(values, kept)
    if xp is np and np.asarray(kept).all():
        return values
    return xp.where(kept, values, fill)


def masked_quantiles(values: Tensor, kept: Tensor, levels: Tensor) -> Tensor:
    """(..., levels): interpolated quantiles of the kept values along the last axis."""
    xp = namespace(values, kept)
    ranked = xp.sort(masked(values, kept, xp.inf), axis=-1)
    last = xp.maximum(xp.sum(kept, axis=-1, keepdims=True) - 1, 0).astype(ranked.dtype)
    position = last * xp.atleast_1d(xp.asarray(levels, ranked.dtype))

    def at(place: Tensor) -> Tensor:
        if place.ndim == 1:
            return ranked[..., place.astype(np.int32)]
        return xp.take_along_axis(ranked, place.astype(np.int32), axis=-1)

    below = at(xp.floor(position))
    above = at(xp.ceil(position))
    return below + (position % 1) * (above - below)


def divide(a: Tensor, b: Tensor, otherwise: Tensor = 0) -> Tensor:
    """a / b where b is positive, with finite gradients elsewhere."""
    xp = namespace(a, b)
    return xp.where(b > 0, a / xp.where(b > 0, b, 1), otherwise)


def softmax(logits: Tensor) -> Tensor:
    """Along the last axis."""
    odds = namespace(logits).exp(logits - logits.max(axis=-1, keepdims=True))
    return odds / odds.sum(axis=-1, keepdims=True)


def room_for(count: Tensor, most: int) -> int:
    """A size for `count` items, up to `most`: one of a few in NumPy, and always `most` in JAX."""
    if isinstance(count, jax.Array):
        return most
    return min(bucket(int(count), 2), most)


def running_minimum(values: Tensor) -> Tensor:
    """The least of each prefix of a vector."""
    if namespace(values) is jnp:
        return lax.cummin(values)
    return np.minimum.accumulate(values)


def map_at_once(function: Callable[[Tensor], Result], items: Tensor) -> Result:
    """Like `map_items`, but side by side: `jax.vmap`, or NumPy results from a few threads."""
    if namespace(items) is jnp:
        return jax.vmap(function)(items)
    return stack(list(threaded(lambda item: jax.device_get(function(item)), items)))


def eigh(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvalues and eigenvectors of (..., k, k) symmetric matrices.

    On a CPU, JAX takes them one at a time, under `vmap` too. Its batched LAPACK calls wait on
    XLA's thread pool, and deadlock when several threads or simulated devices make them at once.
    """
    if namespace(matrices) is np:
        return np.linalg.eigh(matrices)

    def at_once(matrices: Tensor) -> tuple[Tensor, Tensor]:
        return tuple(jnp.linalg.eigh(matrices))

    in_turn = jnp.vectorize(
        jax.custom_batching.sequential_vmap(at_once), signature="(k,k)->(k),(k,k)"
    )
    return lax.platform_dependent(matrices, cpu=in_turn, default=at_once)
