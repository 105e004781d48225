"""Estimates the noise, and chooses among the ways to search."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxagg import _host
from jaxagg.selection import exact
from jaxagg.selection.heuristic import Walk
from jaxagg.selection.records import Records

SIZES = 8  # Reported by default, or more if the chosen subset is larger.
MAX_EXACT_COLUMNS = 512
LEAST_PRICE = 1e-11  # Of a column, relative to |y|^2. Any less and rounding would pay for columns.


class Outcome(NamedTuple):
    """The records, and for each response what became of its search."""

    records: Records
    variance: np.ndarray
    chosen: np.ndarray  # The size.
    proved: np.ndarray
    sizes: np.ndarray  # The largest to report.


def _full_variance(columns: np.ndarray, responses: np.ndarray, rows: int) -> np.ndarray | None:
    """The residual variance of the fit on all columns, if that leaves enough degrees of freedom."""
    if columns.shape[1] > MAX_EXACT_COLUMNS * 4 or rows - columns.shape[1] < min(10, rows / 2):
        return None
    coef, _, rank, _ = np.linalg.lstsq(columns, responses, rcond=1e-7)
    return ((responses - columns @ coef) ** 2).sum(axis=0) / (rows - rank)


def _order_alone(cross: np.ndarray, usable: np.ndarray, records: Records) -> None:
    """For orthogonal columns, the best subsets are the largest coefficients."""
    order = np.argsort(np.where(usable, -(cross**2), 1), axis=1, kind="stable")
    rss = 1 - (np.take_along_axis(cross, order, 1) ** 2).cumsum(axis=1)
    for size in range(1, min(records.largest, usable.sum()) + 1):
        records.offer(np.arange(len(cross)), order[:, :size], rss[:, size - 1])


def _is_orthogonal(columns: np.ndarray) -> bool:
    """Up to the rounding of a basis that was stored in float32."""
    probe = np.random.default_rng(0).normal(size=columns.shape[1]) * columns.any(axis=0)
    return bool(np.abs(columns @ probe @ columns - probe).max() < 2e-5)


def search(
    columns: np.ndarray,
    responses: np.ndarray,
    rows: int,
    variance: Any,
    factor: float,
    max_size: int | None,
    budget: int,
) -> Outcome:
    """Searches unit-norm columns for (rows, responses) of unit norm. `variance` may be None."""
    cross, (size, count) = responses.T @ columns, (columns.shape[1], responses.shape[1])
    records = Records(count, min(size, rows, size if max_size is None else max_size))
    device = jax.device_put(columns.astype(_host.widest(), copy=False))
    walks = [Walk(device, cross[i], records, i) for i in range(count)]
    variance = _full_variance(columns, responses, rows) if variance is None else variance
    if variance is None:  # The noise is judged by subsets of any size, whatever `max_size` is.
        unlimited = Records(count, min(size, rows))
        judges = (
            walks
            if max_size is None
            else [Walk(device, cross[i], unlimited, i) for i in range(count)]
        )
        variance = np.array([walk.variance(rows) for walk in judges])
    price, proved = np.maximum(factor * variance, LEAST_PRICE), np.zeros(count, bool)
    sizes = min(SIZES if max_size is None else max_size, records.largest)
    # Bounds say nothing while the free columns span every row, so then all nodes must be visited.
    hopeless = (
        size >= 2 * rows and math.comb(size, max(sizes - 2, 0)) * exact.node_cost(size) > budget
    )
    if size <= rows and _is_orthogonal(columns):
        _order_alone(cross, np.asarray(columns.any(axis=0)), records)
        proved[:] = True
    elif size <= MAX_EXACT_COLUMNS and not hopeless:
        gram = columns.T @ columns
        proved = exact.search(gram, cross, price, records, np.full(count, sizes), budget)
        chosen = records.objectives(price).argmin(axis=1)
        if (larger := proved & (chosen > sizes)).any():  # Prove the sizes in between as well.
            wanted = np.where(larger, chosen, 0)
            proved &= exact.search(gram, cross, np.where(larger, price, 1), records, wanted, budget)
    for i in np.flatnonzero(~proved):
        walks[i].minimise(price[i], sizes)
    chosen = records.objectives(price).argmin(axis=1)
    return Outcome(records, variance, chosen, proved, np.maximum(sizes, chosen))
