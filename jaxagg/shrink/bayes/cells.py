"""Many rows as a fixed number of cells, so that fitting a prior costs the same at any size."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, namespace, segment_sum

RESIDUAL_CELLS = 168
NOISE_CELLS = 24
CELLS = RESIDUAL_CELLS * NOISE_CELLS


class Cells(NamedTuple):
    """Rows that are alike: their mean residual, their mean noise variance, and their number."""

    residuals: Tensor
    noise: Tensor
    counts: Tensor


def _bins(values: Tensor, is_counted: Tensor, count: int) -> Tensor:
    """The number of each value's bin, among `count` equal ones."""
    xp = namespace(values)
    low = xp.where(is_counted, values, np.inf).min()
    high = xp.where(is_counted, values, -np.inf).max()
    return divide(count * (values - low), high - low).clip(0, count - 1).astype(np.int32)


def gather(rows: Cells, spread: Tensor) -> Cells:
    """At most `CELLS` cells. They are finest near a residual of 0, in units of its sd."""
    if len(rows.counts) <= CELLS:
        return rows
    xp = namespace(rows)
    is_counted = rows.counts > 0
    sd = xp.sqrt(rows.noise + spread)
    across = _bins(xp.arcsinh(rows.residuals / (3 * sd)), is_counted, RESIDUAL_CELLS)
    down = _bins(xp.log(sd.clip(max=100 * xp.sqrt(1 + spread))), is_counted, NOISE_CELLS)
    cell = down * RESIDUAL_CELLS + across
    counts = segment_sum(rows.counts, cell, CELLS)
    residuals = divide(segment_sum(rows.counts * rows.residuals, cell, CELLS), counts)
    noise = divide(segment_sum(rows.counts * rows.noise, cell, CELLS), counts, otherwise=1)
    return Cells(residuals, noise, counts)
