"""The best convex blend of each size, by forward steps and swaps on a Gram matrix."""

import jax
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg.mixing import solve_simplex


def _with_each(gram: Array, members: Array, present: Array) -> Array:
    """The least loss of the members and one more candidate, for each candidate."""

    def loss(candidate: Array) -> Array:
        chosen = members.at[-1].set(candidate.astype(members.dtype))
        return solve_simplex(gram[chosen[:, None], chosen], None, present.at[-1].set(True)).loss

    return jax.vmap(loss)(jax.numpy.arange(len(gram)))


def search(gram: np.ndarray, usable: np.ndarray, starts: list[list[int]]) -> list[list[int]]:
    """For each size from 1 to `len(starts)`, a support no worse than that size's start."""
    slots = _host.bucket(max(len(starts), 4))

    def extend(members: list[int]) -> np.ndarray:
        padded, present = _host.pad(np.array(members, int), slots), np.arange(slots) < len(members)
        losses = _host.run(_with_each, gram[None], padded[None], present[None])[0]
        return np.where(usable, losses, np.inf)

    supports: list[list[int]] = []
    support: list[int] = []
    loss = np.inf
    for start in starts:
        losses, previous = extend(support), loss
        if losses.min() < loss * (1 - 1e-10):  # Otherwise no candidate helps, at any size.
            support, loss = [*support, int(losses.argmin())], losses.min()
            if (rival := extend(start[1:])[start[0]]) < loss:
                support, loss = start, rival
        failures = 0
        while failures < len(support) and loss < previous:
            losses = extend(support[1:])
            if losses.min() < loss * (1 - 1e-10):
                support, loss, failures = [*support[1:], int(losses.argmin())], losses.min(), 1
            else:
                support, failures = [*support[1:], support[0]], failures + 1
        supports.append(support)
    return supports
