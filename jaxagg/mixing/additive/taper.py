"""A series whose terms fade out, at a pace of each feature's own, where others stop short.

Term k of a feature has the prior variance v sigma^2 / n, with 1 / v = (k / m)^q + 1 / A. On
orthonormal columns it is then shrunk by v / (1 + v). With q = 4 and no ceiling A, that is nearly a
smoothing spline. With a large q it is nearly the first m terms, all of one size.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from jaxagg._arrays import Tensor, namespace, put, room_for
from jaxagg.mixing.additive.moments import RIDGE, Fits, Moments

SHAPES = [(q, 1e12) for q in (2, 4, 6, 10)] + [(40, 8.0**i) for i in (1, 2, 3, 4)]  # (q, A)
HALF_POINTS = 2 ** np.arange(-4, 12, 0.25)  # m
ROUNDS = 3
NEGLIGIBLE = 0.01  # A term that would be shrunk below this share is left out.


@lru_cache(maxsize=8)
def _variances(terms: int) -> np.ndarray:
    """(tapers, terms): each prior's variances, over that of a coefficient's noise."""
    ratios = np.arange(1, terms + 1) / HALF_POINTS[:, None]
    precisions = np.concatenate([ratios**decay + 1 / ceiling for decay, ceiling in SHAPES])
    return 1 / precisions.clip(max=1e12)


def _likeliest(scores: Tensor) -> Tensor:
    """The variances of the taper with most marginal likelihood, for (features, terms) z-scores."""
    xp = namespace(scores)
    variances = _variances(scores.shape[1])
    deviances = scores**2 @ (1 / (1 + variances)).T + np.log1p(variances).sum(axis=1)
    return xp.asarray(variances)[deviances.argmin(axis=1)]


def _posterior_mean(moments: Moments, variances: Tensor, width: int) -> Fits:
    """The joint fit under these prior variances, on at most `width` terms of the greatest."""
    xp = namespace(moments)
    count = room_for((variances > NEGLIGIBLE).sum(), width)
    chosen = xp.argsort(-variances)[:count]
    columns = xp.append(0, 1 + chosen)
    penalties = xp.append(0, moments.rows / variances[chosen]) + RIDGE
    gram, cross, _ = moments.of_columns(columns)
    zeros = xp.zeros_like(moments.cross)
    return Fits(
        coefficients=put(zeros, columns, xp.linalg.solve(gram + xp.diag(penalties), cross)),
        kept=put(zeros, columns, xp.diag(gram) / (xp.diag(gram) + penalties)),
    )


@dataclass(frozen=True)
class Tapered:
    """One fit, which chooses the tapers from partial residuals and refits under them, by turns."""

    features: int
    width: int  # The most terms in the fit.

    def __call__(self, moments: Moments) -> Fits:
        xp = namespace(moments)
        norms = xp.diag(moments.gram) + RIDGE
        fit = Fits(xp.zeros_like(norms), xp.zeros_like(norms))
        for _ in range(ROUNDS):
            freedom = xp.maximum(moments.rows - fit.kept.sum(), 1)
            noise = moments.mean_squares(fit.coefficients) * moments.rows / freedom
            correlations = moments.cross - moments.gram @ fit.coefficients
            scores = (correlations + norms * fit.coefficients) / xp.sqrt(norms * noise)
            variances = _likeliest(scores[1:].reshape(self.features, -1))
            fit = _posterior_mean(moments, variances.ravel(), self.width)
        return Fits(fit.coefficients[None], fit.kept[None])
