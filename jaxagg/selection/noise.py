"""Estimates of the noise's variance, for responses of unit norm."""

import math
from collections.abc import Iterable

import numpy as np

from jaxagg.selection.design import arithmetic_rounding, squared_norms

MAX_FULL_FIT_COLUMNS = 2048
LEAST_FREEDOM = 10  # That the fit on all columns must leave, unless it leaves half the rows.
# Noise lowers a path's score by about 7 a step. Many equal effects hold it level until the last.
HOPELESS = 40.0


def full_fit_variance(
    columns: np.ndarray, responses: np.ndarray, freedom: int
) -> np.ndarray | None:
    """(responses,): RSS / (freedom - rank) on all columns, if that leaves enough to divide by."""
    width = columns.shape[1]
    if width > MAX_FULL_FIT_COLUMNS or freedom - width < min(LEAST_FREEDOM, freedom / 2):
        return None
    coef, _, rank, _ = np.linalg.lstsq(columns, responses, rcond=arithmetic_rounding(len(columns)))
    return squared_norms(responses - columns @ coef) / (freedom - rank)


def path_variance(path: Iterable[np.ndarray], freedom: int, width: int, resolution: float) -> float:
    """RSS / (freedom - size), at the size where gains stop beating those of pure noise.

    That size maximises sum_k [(freedom - k) log(RSS_(k-1) / RSS_k) - (2 log width + 2)]: each
    step's likelihood ratio statistic, less what the best of `width` noise columns would get.

    Args:
        path: for each size from 1, the least RSS known of the sizes from 0 up to it. It is read
            only as far as is needed.
        freedom, width: the rows less any intercept, and the columns.
        resolution: an RSS below this is rounding.
    """
    noise_gain = 2 * math.log(width) + 2
    best_score = 0.0
    best_size = 0
    rss = np.ones(1)
    for size, rss in zip(range(1, freedom // 2 + 1), path, strict=False):
        log_ratios = -np.diff(np.log(np.maximum(rss, resolution)))
        statistics = (freedom - np.arange(1, size + 1)) * log_ratios
        score = (statistics - noise_gain).sum()
        if score > best_score:
            best_score = score
            best_size = size
        if score < best_score - HOPELESS:
            break
    return max(float(rss[best_size]), 0) / (freedom - best_size)
