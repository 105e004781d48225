"""Simulated libraries of correlated predictions."""

import numpy as np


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
