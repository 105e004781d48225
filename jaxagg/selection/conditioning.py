"""Whether X'X holds enough digits for a proof."""

import numpy as np

from jaxagg.selection.design import arithmetic_rounding

PROOF_ACCURACY = 1e-6  # The relative error that a proof may leave in any RSS.
LEAST_SHARE = 1e-4  # Entries of the projector on the null space are taken as 0 below this.


def _dependency_share(columns: np.ndarray, null_space: np.ndarray) -> float:
    """The fraction of X'X's least nonzero eigenvalue that every independent subset is sure of.

    Repeats, totals and full sets of dummies make exact dependencies that share no column. An
    independent subset lacks a column of each, and keeps at least that column's squared entry in
    the unit null vector. For any other null space, the answer is 0.
    """
    if null_space.size == 0:
        return 1
    projector = null_space @ null_space.T
    shares = projector.diagonal()
    involved = shares > LEAST_SHARE
    dependencies = np.unique(np.abs(projector[involved]) > LEAST_SHARE, axis=0)
    if len(dependencies) != null_space.shape[1] or (dependencies.sum(axis=0) != involved).any():
        return 0
    for dependency in dependencies:
        singular_values = np.linalg.svd(columns[:, dependency], compute_uv=False)
        if singular_values[-1] > arithmetic_rounding(len(columns)):
            return 0
    return shares[involved].min()


def gram_can_prove(columns: np.ndarray, gram: np.ndarray, cross: np.ndarray, eps: float) -> bool:
    """Whether X'X and X'y, rounded to `eps`, give every subset's RSS to `PROOF_ACCURACY`.

    The error is about eps |coef|^2, and |coef|^2 is at most one over the subset's least
    eigenvalue. No subset has a smaller RSS than all the columns together.

    Args:
        columns: (rows, columns), of norm 1 or 0.
        gram, cross: X'X, and the (responses, columns) X'y for responses of norm 1 or 0.
        eps: of the float that the search would use.
    """
    filled = gram.diagonal() > 0
    if filled.sum() >= len(columns):
        return False
    # An empty column is given an eigenvalue of 1, since it never enters.
    eigenvalues, eigenvectors = np.linalg.eigh(gram + np.diag(~filled))
    is_resolved = eigenvalues * PROOF_ACCURACY > eps
    share = _dependency_share(columns, eigenvectors[:, ~is_resolved])
    least_eigenvalue = share * eigenvalues[is_resolved].min()
    scores = cross @ eigenvectors[:, is_resolved]
    least_rss = 1 - (scores**2 / eigenvalues[is_resolved]).sum(axis=1).max()
    return bool(eps <= PROOF_ACCURACY * least_rss * least_eigenvalue)
