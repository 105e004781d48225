"""Branch and bound over batches of nodes, shared among all responses."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg.search.subsets import Node, examine
from jaxagg.selection.records import Records

BATCH_ENTRIES = 2**18
SLACK = 1e-12  # A bound within this of a record could at best tie with it.


class _Nodes(NamedTuple):
    """Subsets of one size, with the columns that each may still add."""

    response: np.ndarray
    members: np.ndarray
    free: np.ndarray
    bound: np.ndarray

    def take(self, index: slice | np.ndarray) -> "_Nodes":
        return _Nodes._make(x[index] for x in self)


@jax.jit
def _examine(gram: Array, cross: Array, members: Array, count: Array, free: Array) -> Node:
    return jax.vmap(examine, (None, 0, 0, None, 0, None))(
        gram, cross, members, count, free, free.sum(axis=1).max()
    )


def node_cost(columns: int) -> float:
    """What one node counts for in the budget."""
    return max(columns / 64, 1) ** 2.5


def search(
    gram: np.ndarray,
    cross: np.ndarray,
    price: np.ndarray,
    records: Records,
    sizes: np.ndarray,
    budget: float,
) -> np.ndarray:
    """Proves the records of each response up to its `sizes`, and the penalised optimum of any size.

    Returns which responses were finished within `budget`.
    """
    responses, columns = cross.shape
    batch, spent = max(BATCH_ENTRIES // columns**2, 1), np.zeros(responses)
    device_gram = jax.device_put(gram.astype(_host.widest()))

    def limits(size: int) -> np.ndarray:
        """The bound under which a subset of this size or more may still matter."""
        if size > records.largest:
            return np.full(responses, -np.inf)
        penalised = records.objectives(price).min(axis=1) - price * size
        return np.maximum(penalised, np.where(size <= sizes, records.rss[:, size], -np.inf)) - SLACK

    def examined(nodes: _Nodes) -> Node:
        members = _host.pad(nodes.members, columns)
        arguments = (cross[nodes.response].astype(device_gram.dtype), members, nodes.free)
        own, members, free = (_host.pad(x, batch, axis=0) for x in arguments)
        found = _examine(device_gram, own, members, nodes.members.shape[1], free)
        return Node._make(np.asarray(x)[: len(nodes.response)] for x in found)

    everything = np.ones(cross.shape, bool)
    stack = [
        _Nodes(
            np.arange(responses),
            np.zeros((responses, 0), np.int32),
            everything,
            -np.ones(responses),
        )
    ]
    with _host.progress(None, "exact search", unit=" nodes") as bar:
        while stack:
            nodes = stack.pop()
            if len(nodes.response) > 16 * batch:
                stack.append(nodes.take(np.s_[16 * batch :]))
            nodes, size = nodes.take(np.s_[: 16 * batch]), nodes.members.shape[1]
            # Its parent has tried each single addition, so a node is wanted only for pairs.
            wanted = (nodes.bound < limits(size + 2)[nodes.response]) | (size == 0)
            np.add.at(spent, nodes.response[wanted], node_cost(columns))
            nodes = nodes.take(wanted & (spent[nodes.response] <= budget))
            nodes = nodes.take(nodes.free.sum(axis=1).argsort())  # Alike nodes share a batch.
            if not (count := len(nodes.response)):
                continue
            parts = [nodes.take(np.s_[start : start + batch]) for start in range(0, count, batch)]
            found = Node._make(
                map(np.concatenate, zip(*_host.threaded(examined, parts), strict=True))
            )
            for added, rss in zip(np.split(found.additions, [1], axis=1), found.rss.T, strict=True):
                records.offer(nodes.response, np.hstack([nodes.members, added]), rss)
            bar.update(count)

            last = np.isfinite(found.bounds).sum(axis=1, keepdims=True) - 2
            promising = (found.bounds < limits(size + 3)[nodes.response, None]) & (
                np.arange(columns) < last
            )
            parent, place = np.nonzero(promising)
            ranks = found.order.argsort(axis=1)[parent]
            children = _Nodes(
                nodes.response[parent],
                np.column_stack([nodes.members[parent], found.order[parent, place]]),
                (ranks > place[:, None]) & (ranks < last[parent] + 2),
                found.bounds[parent, place],
            )
            # While a size has no record, dive: the first children soon give good ones.
            diving = (place == 0) & np.isinf(
                records.rss[children.response, min(size + 3, records.largest)]
            )
            stack += [children.take(~diving), children.take(diving)]
    return spent <= budget
