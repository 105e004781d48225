"""Gauss-Legendre rules."""

import numpy as np
from jax.typing import DTypeLike


def unit_rule(points: int, dtype: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for integrals over [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return np.asarray((nodes + 1) / 2, dtype), np.asarray(weights / 2, dtype)
