"""The candidates of delta_1 to delta_4 on one basis, and their priors."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, compiled, namespace
from jaxagg.mixing.additive.lasso import Lasso
from jaxagg.mixing.additive.moments import RIDGE, Fits, Moments
from jaxagg.mixing.additive.series import Nested, pursuit_orders
from jaxagg.mixing.additive.taper import Tapered
from jaxagg.mixing.lengths import lengthening_path
from jaxagg.mixing.priors import log_star_among

AGGREGATES = ("single", "first", "sparse", "l1", "tapered")  # delta_1 to delta_4, and one more.
MAX_COLUMNS = 320  # In any one candidate.
MOST_COLUMNS_PER_ROW = 0.75
LASSO_THRESHOLDS = tuple(np.geomspace(2.5, 0.1, 8))
LASSO_COLUMNS = 128
LOG_HALF = -math.log(2)

_lengthening_path = compiled(lengthening_path, static=("features", "steps"))


class Family(NamedTuple):
    """Candidates that are fitted together."""

    aggregate: str
    columns: Tensor  # Of the design. The first is the constant.
    estimator: Callable[[Moments], Fits]  # Hashable. It takes the moments of those columns.
    log_prior: Tensor  # (candidates,). Each aggregate's sums to at most 1.


def ladder(top: int, dense: int) -> np.ndarray:
    """1, 2, ..., `dense`, then steps of about a third, up to `top`."""
    rungs = [1]
    while (rung := rungs[-1]) < top:
        if rung >= dense:
            rung = rung * 4 // 3
        rungs.append(min(rung + 1, top))
    return np.array(rungs)


class _Menu(NamedTuple):
    """The choices that candidates are made from."""

    features: int
    terms: int  # For each feature.
    width: int  # The most terms in a truncated series.
    capacity: int  # The most that `width` can be for this design: compiled paths have this room.
    lengths: np.ndarray  # The numbers of terms that a feature may get: Yang's N.
    sizes: np.ndarray  # The numbers of features that a candidate may have.
    log_length: np.ndarray  # The prior on `lengths`.
    log_last: np.ndarray  # The prior on the last feature that a candidate reaches: Yang's L.


def _nested(aggregate: str, functions: Tensor, counts: np.ndarray, log_prior: Tensor) -> Family:
    """Least squares on the first `counts` of these basis functions, which count from 0."""
    columns = namespace(functions).append(0, 1 + functions[: counts[-1]])
    return Family(aggregate, columns, Nested(tuple(counts.tolist())), log_prior)


def _leading(menu: _Menu, features: Tensor, length: int) -> Tensor:
    """The first `length` basis functions of each of these features in turn."""
    return (features[:, None] * menu.terms + np.arange(length)).ravel()


def _single(menu: _Menu) -> Iterator[Family]:
    """delta_1: one feature, at every length."""
    for feature, log_last in enumerate(menu.log_last):
        functions = feature * menu.terms + np.arange(menu.terms)
        yield _nested("single", functions, menu.lengths, log_last + menu.log_length)


def _first(menu: _Menu) -> Iterator[Family]:
    """delta_2: the first L features, at one length."""
    for length, log_length in zip(menu.lengths, menu.log_length, strict=True):
        sizes = menu.sizes[menu.sizes * length <= menu.width]
        functions = _leading(menu, np.arange(menu.features), length)
        yield _nested("first", functions, sizes * length, log_length + menu.log_last[sizes - 1])


def _sparse(menu: _Menu, moments: Moments) -> Iterator[Family]:
    """delta_3: k < L of the first L features at one length, with prior p(L) / (L - 1) / C(L, k)."""
    if menu.features == 1:
        return
    xp = namespace(moments)
    steps = min(menu.features - 1, menu.capacity)
    orders = pursuit_orders(moments, ladder(menu.terms, dense=4), menu.features, steps)
    log_factorial = xp.asarray(np.append(0, np.log(np.arange(1, menu.features + 1)).cumsum()))
    log_last = xp.asarray(menu.log_last - np.logaddexp.reduce(menu.log_last[1:]))  # L >= 2.
    for length, log_length, order in zip(menu.lengths, menu.log_length, orders, strict=False):
        sizes = menu.sizes[(menu.sizes * length <= menu.width) & (menu.sizes <= steps)]
        last = xp.maximum(xp.maximum.accumulate(order)[sizes - 1], sizes) + 1
        log_subsets = log_factorial[last] - log_factorial[sizes] - log_factorial[last - sizes]
        log_prior = LOG_HALF + log_length + log_last[last - 1] - xp.log(last - 1) - log_subsets
        yield _nested("sparse", _leading(menu, order, length), sizes * length, log_prior)


def _own_lengths(menu: _Menu, moments: Moments) -> Family:
    """delta_3's other half: a length for each feature, with the log* prior on their total."""
    gram, cross, _ = moments
    functions = _lengthening_path(gram, cross, menu.features, menu.capacity, RIDGE, menu.width)
    totals = ladder(menu.width, dense=10)
    return _nested("sparse", functions, totals, LOG_HALF + log_star_among(totals))


def _tapered(menu: _Menu, width: int) -> Family:
    """Every feature, with a taper of its own in place of a length."""
    columns = np.arange(1 + menu.features * menu.terms)
    return Family("tapered", columns, Tapered(menu.features, width), np.zeros(1))


def _l1(menu: _Menu) -> Family:
    """delta_4, on the basis functions of least feature x term: every small (L, N) is among them."""
    costs = np.outer(np.arange(1, menu.features + 1), np.arange(1, menu.terms + 1)).ravel()
    columns = np.append(0, 1 + np.sort(np.argsort(costs, kind="stable")[:LASSO_COLUMNS]))
    log_prior = np.full(len(LASSO_THRESHOLDS), -math.log(len(LASSO_THRESHOLDS)))
    return Family("l1", columns, Lasso(LASSO_THRESHOLDS), log_prior)


def list_families(moments: Moments, features: int, rows: int, longest: int) -> list[Family]:
    """Every candidate on one basis.

    delta_3 cannot list every subset, so it takes those along greedy paths. Half its prior is on one
    length for all features, and half on a length for each.

    Args:
        moments: of the constant, then each feature's terms. They decide the greedy paths.
        features: how many there are.
        rows: how many the moments come from, which limits the size of a candidate.
        longest: a further limit on the terms of a truncated series.
    """
    terms = (len(moments.cross) - 1) // features
    capacity = min(features * terms, MAX_COLUMNS)
    affordable = min(capacity, max(int(MOST_COLUMNS_PER_ROW * rows), 1))
    width = min(affordable, longest)
    lengths = ladder(terms, dense=4)
    lengths = lengths[lengths <= width]
    menu = _Menu(
        features=features,
        terms=terms,
        width=width,
        capacity=capacity,
        lengths=lengths,
        sizes=ladder(min(features, width), dense=10),
        log_length=log_star_among(lengths),
        log_last=log_star_among(np.arange(1, features + 1)),
    )
    return [
        *_single(menu),
        *_first(menu),
        *_sparse(menu, moments),
        _own_lengths(menu, moments),
        _tapered(menu, affordable),
        _l1(menu),
    ]
