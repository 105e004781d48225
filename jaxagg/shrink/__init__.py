"""Kernels that shrink noisy coefficients: James-Stein, empirical Bayes, and thresholds."""

from jaxagg.shrink.bayes.kernels import Posterior, empirical_bayes, empirical_bayes_risk
from jaxagg.shrink.dyadic import dyadic_soft
from jaxagg.shrink.rules import garrote, hard, soft
from jaxagg.shrink.stein import (
    block_james_stein,
    james_stein,
    levelwise_james_stein,
    unbiased_risk,
    wiener,
)
from jaxagg.shrink.thresholds import (
    bayes_threshold,
    estimate_sigma,
    fdr_threshold,
    hybrid_threshold,
    minimax_threshold,
    sure_threshold,
    universal_threshold,
)

__all__ = [
    "Posterior",
    "bayes_threshold",
    "block_james_stein",
    "dyadic_soft",
    "empirical_bayes",
    "empirical_bayes_risk",
    "estimate_sigma",
    "fdr_threshold",
    "garrote",
    "hard",
    "hybrid_threshold",
    "james_stein",
    "levelwise_james_stein",
    "minimax_threshold",
    "soft",
    "sure_threshold",
    "unbiased_risk",
    "universal_threshold",
    "wiener",
]
