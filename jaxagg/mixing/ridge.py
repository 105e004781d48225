"""Ridge regression that chooses its own penalty."""

import numpy as np

from jaxagg._arrays import Tensor, divide, eigh, masked, masked_quantiles, namespace, softmax

PENALTIES = np.logspace(-4, 3, 15)


def ridge(gram: Tensor, cross: Tensor, mean_square: Tensor, rows: Tensor, fixed: Tensor) -> Tensor:
    """(..., k) coefficients, averaged over penalties by their evidence.

    With mean products G = X'X / n, c = X'y / n and v = y'y / n, and (..., k) `fixed` penalties F,
    the penalty p gives b = (G + F + p)^-1 c. Its evidence, with a flat prior on the log of the
    noise's variance, is (det(G + F + p) / det(F + p))^(-1/2) (v - c'b)^(-rows/2).
    """
    xp = namespace(gram)
    penalties = xp.asarray(PENALTIES[:, None], gram.dtype)
    eigenvalues, vectors = eigh(gram + fixed[..., None] * xp.eye(gram.shape[-1], dtype=gram.dtype))
    eigenvalues = eigenvalues.clip(0)[..., None, :]
    scores = cross[..., None, :] @ vectors
    shrunk = scores / (eigenvalues + penalties)
    unexplained = 1 - divide((scores * shrunk).sum(axis=-1), mean_square[..., None])
    complexity = (
        xp.log1p(eigenvalues / penalties) - xp.log1p(fixed[..., None, :] / penalties)
    ).sum(axis=-1)
    log_evidence = -(complexity + rows[..., None] * xp.log(unexplained.clip(1e-12))) / 2
    chances = softmax(log_evidence)
    return (chances[..., None, :] @ shrunk @ vectors.mT)[..., 0, :]


def prior_scales(distance: Tensor, mean_squares: Tensor, usable: Tensor) -> Tensor:
    """The prior sd of each candidate's coefficient: less for the poor and the far-flung.

    `distance` is how far each lies from the blend that it is to correct.
    """
    xp = namespace(distance)
    typical = masked_quantiles(distance, usable, 0.5)
    distance = xp.maximum(distance, typical)
    best = masked(mean_squares, usable, xp.inf).min(axis=-1, keepdims=True)
    return usable * divide(divide(typical, distance), distance) * divide(best, mean_squares)
