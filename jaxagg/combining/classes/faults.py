"""What is no distribution over classes, and what it probably is instead."""

import numpy as np

from jaxagg._arrays import Tensor, namespace

ROUNDING = 1e-6  # How far outside [0, 1] a chance may lie.
SUM_SLACK = 0.1  # How far from 1 a row's chances may sum, as when they have two decimals.


def is_improper(grid: Tensor) -> Tensor:
    """(..., rows, candidates), from (..., rows, candidates, width). A gap is not improper."""
    xp = namespace(grid)
    if grid.shape[-1] == 1:
        return (grid[..., 0] < -ROUNDING) | (grid[..., 0] > 1 + ROUNDING)
    is_gap = xp.isnan(grid).all(axis=-1)
    sums_to_one = abs(grid.sum(axis=-1) - 1) <= SUM_SLACK
    return (grid < -ROUNDING).any(axis=-1) | ~(is_gap | sums_to_one)


def diagnosis(values: np.ndarray) -> str:
    """What is wrong with one candidate's values for one row, and the remedy."""
    if not np.isfinite(values).all():
        return "Fill it in, or drop that row or candidate."
    if values.min() >= -ROUNDING and values.max() <= 1 + ROUNDING:
        return (
            f"They sum to {values.sum():.3g}, not to 1. Give every class a column, or divide each "
            "row by its sum."
        )
    if len(values) == 1 and values[0] % 1 == 0:
        return "That looks like a label or a count. Pass predict_proba, not predict."
    return (
        "Probabilities lie between 0 and 1. Pass logits through a sigmoid or a softmax first, and "
        "divide percentages by 100."
    )


def describe(name: str, values: np.ndarray, place: str) -> str:
    """The refusal of one candidate's values for one row."""
    shown = ", ".join(f"{value:.4g}" for value in values[:6]) + ", ..." * (len(values) > 6)
    return f"Candidate {name!r} gives {shown}{place}. {diagnosis(values)}"
