"""The best subsets of orthogonal columns, which are those with the largest coefficients."""

import numpy as np

from jaxagg.selection.design import Normalised, squared_norms

TOLERANCE = 2e-5  # A basis that was stored in float32 is within this of orthogonal.


def is_orthogonal(columns: Normalised) -> bool:
    """Whether X'X leaves a random vector as it is, on the columns that are not empty."""
    probe = np.random.default_rng(0).normal(size=len(columns.norms)) * columns.filled
    return bool(np.abs(columns.unit @ probe @ columns.unit - probe).max() < TOLERANCE)


def rank_columns(columns: Normalised, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The (responses, rank) columns from the most useful on, and the (responses, rank + 1) RSS.

    Each RSS is summed from its smallest terms, so no digits cancel.
    """
    coef = np.zeros((len(columns.norms), responses.shape[1]))
    residuals = responses
    for _ in range(2):  # The second round undoes what a giant effect leaks into the other columns.
        coef += columns.unit.T @ residuals
        residuals = responses - columns.unit @ coef
    filled = np.flatnonzero(columns.filled)
    squares = coef[filled].T ** 2
    order = np.argsort(-squares, axis=1, kind="stable")
    terms = np.column_stack([np.take_along_axis(squares, order, axis=1), squared_norms(residuals)])
    return filled[order], np.cumsum(terms[:, ::-1], axis=1)[:, ::-1]
