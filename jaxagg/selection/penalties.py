"""The price lambda^2 of a column, in units of the noise's variance."""

import math

from jaxagg.risk.subsets import BETA, ZETA, subset_penalty

# 2 log p is the limit for many columns, and at p = 1 charges nothing. Fewer columns than this are
# charged as this many, so that a column of pure noise enters at most 3% of the time.
RIC_LEAST_COLUMNS = 10


def _theorem_factor(columns: int, zeta: float | None, beta: float | None) -> float:
    if zeta is None:
        zeta = ZETA
    if beta is None:
        beta = BETA
    if not (zeta > 1 and beta > 0):
        raise ValueError(f"Theorem 8 needs zeta > 1 and beta > 0, not {zeta} and {beta}.")
    return float(subset_penalty(columns, zeta, beta))


def penalty_factor(
    penalty: str | float, rows: int, columns: int, zeta: float | None, beta: float | None
) -> float:
    """lambda^2, from its name or its value."""
    if penalty == "theorem":
        return _theorem_factor(columns, zeta, beta)
    if zeta is not None or beta is not None:
        raise ValueError('zeta and beta apply only to penalty="theorem".')
    if penalty == "aic":
        return 2.0
    if penalty == "bic":
        return math.log(rows)
    if penalty == "ric":
        return 2 * math.log(max(columns, RIC_LEAST_COLUMNS))
    if isinstance(penalty, str) or not 0 <= penalty < math.inf:
        raise ValueError(
            f'penalty must be "aic", "bic", "ric", "theorem" or lambda^2, not {penalty!r}.'
        )
    return float(penalty)
