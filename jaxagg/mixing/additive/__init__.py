"""Estimators of additive functions, and their priors (Yang, section 4).

Each feature is expanded in one of the `bases`, and the rows are reduced to `moments`. From those
alone come the truncated `series`, the `taper` and the `lasso`, which `families` lists with their
priors. Like all closed-form algebra here, they run in NumPy or under `jit`.
"""

from jaxagg.mixing.additive.bases import BASES, basis_functions, smoothest_functions
from jaxagg.mixing.additive.families import AGGREGATES, Family, list_families
from jaxagg.mixing.additive.moments import Fits, Moments

__all__ = [
    "AGGREGATES",
    "BASES",
    "Family",
    "Fits",
    "Moments",
    "basis_functions",
    "list_families",
    "smoothest_functions",
]
