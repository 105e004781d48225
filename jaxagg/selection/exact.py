"""Branch and bound over batches of nodes, shared among all responses.

A node is a subset and the columns that it may still add. Examining it tries every addition of one
or two columns, and ranks the free ones. Its j-th child adds the j-th, and may add only later ones.
"""

from typing import NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg.search.subsets import Node
from jaxagg.selection.records import Records
from jaxagg.selection.scorer import TIE, Scorer, batch_size

BATCHES_PER_ROUND = 16  # They run side by side, and records are updated between rounds.


class _Nodes(NamedTuple):
    """Subsets of one size."""

    response: np.ndarray  # (nodes,).
    members: np.ndarray  # (nodes, size).
    free: np.ndarray  # (nodes, columns).
    bound: np.ndarray  # (nodes,): no descendant has a lower RSS.

    @property
    def size(self) -> int:
        return self.members.shape[1]

    def take(self, index: slice | np.ndarray) -> "_Nodes":
        return _Nodes._make(field[index] for field in self)


def node_cost(columns: int) -> float:
    """What one node counts for in the budget."""
    return max(columns / 64, 1) ** 2.5


def _roots(responses: int, columns: int) -> _Nodes:
    return _Nodes(
        response=np.arange(responses),
        members=np.zeros((responses, 0), np.int32),
        free=np.ones((responses, columns), bool),
        bound=np.full(responses, -np.inf),
    )


def _examine(scorer: Scorer, nodes: _Nodes) -> Node:
    def examine_part(part: _Nodes) -> Node:
        return scorer.examine(part.response, part.members, part.free)

    batch = batch_size(*scorer.shape)
    starts = range(0, len(nodes.response), batch)
    parts = [nodes.take(slice(start, start + batch)) for start in starts]
    fields = zip(*_host.threaded(examine_part, parts), strict=True)
    return Node._make(map(np.concatenate, fields))


def _children(nodes: _Nodes, found: Node, limits: np.ndarray) -> tuple[_Nodes, np.ndarray]:
    """The children with a bound under their response's limit, and which are their parent's first.

    The parent has tried every pair, so a child must have two free columns of its own.
    """
    free_counts = np.isfinite(found.bounds).sum(axis=1, keepdims=True)
    has_two_free = np.arange(nodes.free.shape[1]) < free_counts - 2
    is_promising = found.bounds < limits[nodes.response, None]
    parent, place = np.nonzero(is_promising & has_two_free)
    ranks = found.order.argsort(axis=1)[parent]
    children = _Nodes(
        response=nodes.response[parent],
        members=np.column_stack([nodes.members[parent], found.order[parent, place]]),
        free=(ranks > place[:, None]) & (ranks < free_counts[parent]),
        bound=found.bounds[parent, place],
    )
    return children, place == 0


def prove(
    scorer: Scorer, records: Records, price: np.ndarray, sizes: np.ndarray, budget: float
) -> np.ndarray:
    """Proves the records of each response up to its `sizes`, and the penalised optimum of any size.

    Returns which responses were finished within `budget`.
    """
    responses, columns = scorer.shape
    round_size = BATCHES_PER_ROUND * batch_size(responses, columns)
    spent = np.zeros(responses)

    def limits(size: int) -> np.ndarray:
        """The bound under which a subset of this size or more may still matter."""
        if size > records.largest:
            return np.full(responses, -np.inf)
        to_be_chosen = records.objectives(price).min(axis=1) - price * size
        to_set_record = np.where(size <= sizes, records.rss[:, size], -np.inf)
        return np.maximum(to_be_chosen, to_set_record) * (1 - TIE) - scorer.resolution

    stack = [_roots(responses, columns)]
    with _host.progress(None, "exact search", unit=" nodes") as bar:
        while stack:
            nodes = stack.pop()
            if len(nodes.response) > round_size:
                stack.append(nodes.take(slice(round_size, None)))
                nodes = nodes.take(slice(round_size))
            if nodes.size > 0:  # Its parent has tried each single addition, which leaves the pairs.
                nodes = nodes.take(nodes.bound < limits(nodes.size + 2)[nodes.response])
            np.add.at(spent, nodes.response, node_cost(columns))
            nodes = nodes.take(spent[nodes.response] <= budget)
            if len(nodes.response) == 0:
                continue

            nodes = nodes.take(nodes.free.sum(axis=1).argsort())  # Alike nodes share a batch.
            found = _examine(scorer, nodes)
            for added, rss in [(found.single, found.single_rss), (found.pair, found.pair_rss)]:
                records.offer(nodes.response, np.hstack([nodes.members, added]), rss)
            bar.update(len(nodes.response))

            next_size = nodes.size + 3
            children, is_first = _children(nodes, found, limits(next_size))
            # While a size has no record, dive: the first children soon give good ones.
            next_records = records.rss[children.response, min(next_size, records.largest)]
            diving = is_first & np.isinf(next_records)
            stack.append(children.take(~diving))
            stack.append(children.take(diving))
    return spent <= budget
