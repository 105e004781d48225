"""Least squares within l1 balls, which has the rate of Yang's (13) without listing a lattice."""

from dataclasses import dataclass

import numpy as np

from jaxagg._arrays import namespace
from jaxagg.mixing.additive.moments import Fits, Moments

STEPS = 30


@dataclass(frozen=True)
class Lasso:
    """Approaches the least RSS / 2 + threshold |y| |theta|_1 for each threshold, by FISTA.

    On orthonormal columns that is a soft threshold, in units of the standard error that a
    coefficient would have if y were all noise.
    """

    thresholds: tuple[float, ...]

    def __call__(self, moments: Moments) -> Fits:
        xp = namespace(moments)
        # Each column has a step of its own, from a diagonal matrix that dominates the Gram matrix.
        step_sizes = 1 / (xp.abs(moments.gram).sum(axis=0) + 1)
        cuts = np.array(self.thresholds)[:, None] * xp.sqrt(moments.squares) * step_sizes
        coefficients = xp.zeros_like(cuts)
        ahead = coefficients
        for step in range(STEPS):
            moved = ahead + step_sizes * (moments.cross - ahead @ moments.gram)
            previous = coefficients
            coefficients = moved - xp.clip(moved, -cuts, cuts)
            ahead = coefficients + step / (step + 3) * (coefficients - previous)
        return Fits(coefficients, coefficients != 0)
