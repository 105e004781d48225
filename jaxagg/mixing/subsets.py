"""The best convex blend of each size, by forward steps and swaps on a Gram matrix.

A subset is a row of slots that hold candidates, of which the first `size` are in use.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._arrays import Tensor, compiled, loop, namespace, put, select
from jaxagg._host import bucket
from jaxagg.mixing.simplex import solve_simplex

BETTER = 1 - 1e-10


class _Subset(NamedTuple):
    members: Tensor
    loss: Tensor


@compiled
def _losses_with_each(
    gram: Array, usable: Array, members: Array, size: Array, slot: Array
) -> Array:
    """The least loss of the subset with each candidate in this slot."""
    in_use = jnp.arange(len(members)) < size

    def loss(candidate: Array) -> Array:
        chosen = members.at[slot].set(candidate)
        return solve_simplex(gram[chosen[:, None], chosen], None, in_use & usable[chosen]).loss

    losses = jax.vmap(loss)(jnp.arange(len(gram), dtype=members.dtype))
    return jnp.where(usable, losses, jnp.inf)


def _refill(gram: Tensor, usable: Tensor, members: Tensor, size: Tensor, slot: Tensor) -> _Subset:
    """The subset with the best candidate for this slot."""
    losses = _losses_with_each(gram, usable, members, size, slot)
    return _Subset(put(members, slot, losses.argmin()), losses.min())


def _swap(
    gram: Tensor, usable: Tensor, subset: _Subset, size: Tensor, is_settled: Tensor
) -> _Subset:
    """Refills the slots in turn, until none of them can do better."""
    xp = namespace(gram)

    def step(state: tuple[_Subset, Tensor, Tensor]) -> tuple[_Subset, Tensor, Tensor]:
        subset, slot, unchanged = state
        trial = _refill(gram, usable, subset.members, size, slot)
        is_better = trial.loss < subset.loss * BETTER
        unchanged = xp.where(is_better, 1, unchanged + 1)
        return select(is_better, trial, subset), (slot + 1) % size, unchanged

    start = (subset, 0 * size, xp.where(is_settled, size, 1))
    return loop(lambda state: state[2] < size, step, start)[0]


def best_subsets(gram: Tensor, usable: Tensor, rival: Tensor) -> Tensor:
    """(sizes, candidates) masks: for each size from 1, a subset no worse than `rival[:size]`."""
    xp = namespace(gram)
    sizes = len(rival)
    slots = xp.arange(bucket(max(sizes, 4)))
    rival = put(xp.zeros_like(slots), slice(sizes), rival)

    def grow(state: tuple[Tensor, _Subset, Tensor]) -> tuple[Tensor, _Subset, Tensor]:
        size, smaller, masks = state
        forward = _refill(gram, usable, smaller.members, size, size - 1)
        other = _refill(gram, usable, rival, size, size - 1)
        # If no candidate helps, the blend is already the optimum of every size.
        is_settled = ~(forward.loss < smaller.loss * BETTER)
        start = select(~is_settled & (other.loss < forward.loss), other, forward)
        subset = _swap(gram, usable, start, size, is_settled)
        is_member = subset.members[:, None] == xp.arange(len(gram))
        mask = (is_member & (slots < size)[:, None]).any(axis=0) & usable
        return size + 1, subset, put(masks, size - 1, mask)

    empty = _Subset(xp.zeros_like(slots), xp.full((), xp.inf, gram.dtype))
    start = (slots[1], empty, xp.zeros((sizes, len(gram)), bool))
    return loop(lambda state: state[0] <= sizes, grow, start)[2]
