"""The likelihood of all the rows scored so far, for densities that no products can summarise."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._arrays import Tensor
from jaxagg._numerics import contract
from jaxagg.mixing.particles.problem import Problem, log_likelihoods

BLOCK = 128  # Rows per step.


class History(NamedTuple):
    """How far the rows have been applied.

    A burn-in counts as one row, at the last position of the variance stage. So it goes in by powers
    of its whole likelihood, under which the posterior only narrows. Row by row it would wander with
    the noise, and the particles would have to follow it.
    """

    position: Tensor  # Of the next row, in the order of rows.
    left: Tensor  # The share of that row's likelihood that is still to be applied.

    def log_likelihood(
        self, problem: Problem, errors_at: Callable[[Array], Array], variance: Array
    ) -> Array:
        """(densities, blends): the sum of the rows' `log_likelihoods`, each times its power.

        The blends' `errors_at(rows)` are (len(rows), blends).
        """
        likelihood = problem.likelihood
        stages = problem.stages
        first_mixed = likelihood.first_mixed(stages)
        first = 0 if likelihood.burns_in else first_mixed
        stop = jnp.minimum(self.position + 1, stages.stop)

        def add_block(number: Array, total: Array) -> Array:
            start = first + number * BLOCK
            rows, weight = stages.rows_from(start, stop, BLOCK)
            turns = jnp.maximum(start + jnp.arange(BLOCK), first_mixed - 1)
            power = weight * jnp.where(turns == self.position, 1 - self.left, 1)
            terms = log_likelihoods(likelihood, errors_at(rows), variance)
            return total + jnp.stack([contract(power, term, 0, 0) for term in terms])

        zeros = jnp.zeros((len(likelihood.densities), len(variance)), variance.dtype)
        return lax.fori_loop(0, (stop - first + BLOCK - 1) // BLOCK, add_block, zeros)
