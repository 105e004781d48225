"""ARM over a lattice too large to list, by sequential Monte Carlo.

Particles are drawn from a `prior`, and `reweighting` applies the rows' likelihoods in turn.
Whenever the weights grow uneven, `resampling` evens them and `moves` spreads the particles again,
by `proposals` that weigh every candidate's `offers`. A move reads the rows through their products
if errors are Gaussian, and else their whole `history`. `sampler` joins these steps. The particles
form independent islands, whose disagreement is the Monte Carlo error that `attempts` measures.
"""

from jaxagg.mixing.particles.attempts import Mixture, sample_mixture
from jaxagg.mixing.particles.prior import Balls, Prior
from jaxagg.mixing.particles.problem import ISLANDS, Rivals

__all__ = ["ISLANDS", "Balls", "Mixture", "Prior", "Rivals", "sample_mixture"]
