"""The likelihood of all the rows mixed so far, for densities that no products can summarise."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import contract
from jaxagg.mixing.particles.prior import Points
from jaxagg.mixing.particles.problem import (
    Problem,
    blend_errors,
    error_coefficients,
    log_likelihoods,
)
from jaxagg.mixing.particles.products import BLOCK, Span, block_of


class History(NamedTuple):
    """The rows that have been scored so far."""

    span: Span  # Its weights are the powers of the likelihoods that were applied.

    def log_likelihood(self, points: Points, variances: Array) -> Array:
        """(densities, particles): the sum over rows of power * log(h(residual / sigma) / sigma)."""
        problem = self.span.problem
        coefficients = error_coefficients(problem, points)
        first = problem.likelihood.first_scored(problem.stages)

        def add_block(number: Array, total: Array) -> Array:
            rows, power = block_of(self.span, first + number * BLOCK)
            terms = log_likelihoods(problem, blend_errors(problem, rows, coefficients), variances)
            return total + jnp.stack([contract(power, term, 0, 0) for term in terms])

        blocks = (self.span.stop - first + BLOCK - 1) // BLOCK
        zeros = jnp.zeros((len(problem.likelihood.densities), len(variances)), variances.dtype)
        return lax.fori_loop(0, blocks, add_block, zeros)


def history_of(problem: Problem, powers: Array, stop: Array) -> History | None:
    """The rows before position `stop`, or None if the errors are Gaussian and need no rereading."""
    if problem.likelihood.is_gaussian:
        return None
    return History(Span(problem, powers, stop))
