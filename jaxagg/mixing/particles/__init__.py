"""ARM over a lattice too large to list, by sequential Monte Carlo.

Particles are drawn from a `prior`. `reweighting` applies the rows' likelihoods to them one after
another. Whenever their weights grow uneven, `resampling` evens them and `moves` spreads them out
again, reading the rows through their `products` if errors are Gaussian, and else their whole
`history`. `sampler` joins these steps. The particles form independent islands, whose disagreement
is the Monte Carlo error.
"""

from jaxagg.mixing.particles.prior import Balls, Prior
from jaxagg.mixing.particles.problem import ISLANDS, Rivals
from jaxagg.mixing.particles.sampler import Mixture, sample_mixture

__all__ = ["ISLANDS", "Balls", "Mixture", "Prior", "Rivals", "sample_mixture"]
