"""Simulated libraries of correlated predictions."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm


def library(rows, candidates, problems=(), own_noise=0.3, seed=0):
    """Candidates that share a signal and eight sources of error, and add noise of their own.

    More `own_noise` spreads the best blend over more candidates, which is harder for a solver.
    """
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.standard_normal((*problems, *shape), dtype=np.float32)

    def uniform(low, high):
        return rng.uniform(low, high, (*problems, 1, candidates)).astype(np.float32)

    factors = normal(rows, 9)
    loadings = np.concatenate([uniform(0.7, 1.1), 0.1 + 0.15 * normal(8, candidates)], axis=-2)
    predictions = normal(rows, candidates)
    predictions *= own_noise * uniform(0.3, 2)
    predictions += factors @ loadings
    return predictions, factors[..., 0] + normal(rows)


def classifiers(rows, candidates, classes, own_noise=0.5, seed=0):
    """Probabilities whose logits share a signal and eight sources of error, and the labels.

    They are (rows, candidates, classes), or for two classes the second's (rows, candidates).
    """
    rng = np.random.default_rng(seed)
    factors = rng.standard_normal((rows, classes, 9), dtype=np.float32)
    loadings = np.vstack([rng.uniform(0.8, 2, candidates), rng.normal(0.1, 0.2, (8, candidates))])
    logits = rng.standard_normal((rows, classes, candidates), dtype=np.float32)
    logits *= own_noise * rng.uniform(0.3, 2, candidates).astype(np.float32)
    logits += factors @ loadings.astype(np.float32)
    chances = softmax(logits, axis=1).transpose(0, 2, 1)
    y = (1.5 * factors[..., 0] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return np.ascontiguousarray(chances[..., 1] if classes == 2 else chances), y


def log_likelihoods(kind, rows, size, seed=0):
    """(rows, size) in float64, for three uses of a mixture's weights.

    "locations" and "scales" are priors on a grid, of means and of variances, for heavy-tailed
    effects in unit noise. "regressions" are normal densities about a `library`'s predictions.
    """
    if kind == "regressions":
        predictions, y = library(rows, size, seed=seed)
        errors = predictions.astype(float) - y[:, None]
        return norm.logpdf(errors, scale=errors.std(axis=0))
    rng = np.random.default_rng(seed)
    x = rng.standard_t(4, (rows, 1)) + rng.normal(size=(rows, 1))
    if kind == "locations":
        return norm.logpdf(x, np.linspace(x.min(), x.max(), size))
    return norm.logpdf(x, scale=np.hypot(1, np.geomspace(0.1, 2 * abs(x).max(), size)))
