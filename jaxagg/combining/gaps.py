"""The rule behind `missing="skip"`: a candidate that gives no answer sides with the others."""

import numpy as np


def fill_gaps(values: np.ndarray, pooled: np.ndarray | bool = True) -> np.ndarray:
    """Replaces each NaN by the mean of its row's `pooled` answers, where there are any."""
    blank = np.isnan(values)
    answered = ~blank & pooled
    with np.errstate(invalid="ignore"):
        total = np.where(answered, values, 0).sum(axis=-1, keepdims=True, dtype=float)
        return np.where(blank, total / answered.sum(axis=-1, keepdims=True), values)


def share_among_all(weights: np.ndarray, silent: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """Spreads the weight of candidates that never answered over all the pooled ones.

    In fitting, each of them was the row's mean. It must stay so once one of them answers.
    """
    floor = np.where(pooled, weights, np.inf).min(axis=-1, keepdims=True).clip(0)
    excess = (weights - floor) * (silent & pooled)
    return weights - excess + excess.sum(-1, keepdims=True) * pooled / pooled.sum(-1, keepdims=True)
