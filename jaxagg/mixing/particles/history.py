"""The likelihood of all the rows mixed so far, for densities that no products can summarise."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import contract
from jaxagg.mixing.particles.prior import Points
from jaxagg.mixing.particles.problem import (
    blend_errors,
    error_coefficients,
    log_likelihoods,
)
from jaxagg.mixing.particles.products import BLOCK, Span, block_of


class History(NamedTuple):
    """The rows that have been scored so far."""

    span: Span  # Its weights are the powers of the likelihoods that were applied.

    def log_likelihood(self, points: Points, mean_squares: Array) -> Array:
        """(densities, particles): the sum over rows of power * log(h(residual / sigma) / sigma)."""
        problem = self.span.problem
        coefficients = error_coefficients(problem, points)
        first = 0 if problem.likelihood.burns_in else problem.likelihood.first_mixed(problem.stages)

        def add_block(number: Array, total: Array) -> Array:
            rows, power = block_of(self.span, first + number * BLOCK)
            terms = log_likelihoods(
                problem, blend_errors(problem, rows, coefficients), mean_squares
            )
            return total + jnp.stack([contract(power, term, 0, 0) for term in terms])

        blocks = (self.span.stop - first + BLOCK - 1) // BLOCK
        zeros = jnp.zeros(
            (len(problem.likelihood.densities), len(mean_squares)), mean_squares.dtype
        )
        return lax.fori_loop(0, blocks, add_block, zeros)
