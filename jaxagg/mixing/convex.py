"""Least squares on the simplex for any number of candidates, by working sets.

Few candidates have weight at the optimum. So solve exactly on a few columns, check every gradient
in one pass over the data, and repeat. If the support outgrows the set, finish by projected
gradient steps. Gradients here are `errors.T @ errors @ weights / rows`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import dot, regression_inputs
from jaxagg.mixing.descent import MAX_STEPS, Descent, descend, start_descent
from jaxagg.mixing.moments import error_gram
from jaxagg.mixing.simplex import Solution, gain, optimality_gap, solve_simplex

MAX_ROUNDS = 50
WORKING_SET = 256


def working_set(weights: Array, gradient: Array, losses: Array, size: int) -> Array:
    """The support, then the most promising other columns. Unusable ones have infinite `losses`."""
    loss = dot(weights, gradient)
    slope = loss - gradient
    promise = jnp.where(slope > 0, gain(slope, losses - 2 * gradient + loss), slope) / loss
    score = jnp.where(jnp.isfinite(losses), jnp.where(weights > 0, jnp.inf, promise), -jnp.inf)
    return lax.top_k(score.astype(jnp.float32), size)[1]


def fits(weights: Array | np.ndarray, size: int) -> Array | np.ndarray:
    """Whether the support leaves room for newcomers in a working set of this size."""
    return (weights > 0).sum(axis=-1) < size - size // 8


def certify(weights: Array, gradient: Array, losses: Array, solved: Array, eps: float) -> Solution:
    """Judges weights that are optimal where `solved`, by gradients of relative precision `eps`."""
    usable = jnp.isfinite(losses)
    loss = jnp.maximum(dot(weights, gradient), 0)
    gap = optimality_gap(weights, gradient, usable)
    # Any gap that shows within the solved columns is rounding.
    rounding = optimality_gap(weights, gradient, usable & solved)
    allowance = max(2 * eps, 1e-10) * jnp.sqrt(loss) * jnp.sqrt(losses.min())
    converged = (gap <= 2 * rounding + allowance) | (loss <= eps * losses.min())
    return Solution(weights, loss, gap, converged)


@jax.jit
def convex_weights(predictions: ArrayLike, y: ArrayLike) -> Solution:
    """Minimises `mean((predictions @ w - y) ** 2)` over w >= 0 with sum(w) = 1.

    Args:
        predictions: (rows, candidates).
        y: (rows,).

    >>> predictions = jnp.array([[0.0, 4.0], [1.0, 5.0]])
    >>> print(convex_weights(predictions, jnp.array([1.0, 2.0])).weights)
    [0.75 0.25]
    """
    predictions, y = regression_inputs(predictions, y)
    errors = (predictions - y[:, None]) / len(y) ** 0.5
    losses = (errors**2).sum(axis=0)
    if len(losses) <= WORKING_SET:
        return solve_simplex(error_gram(errors, y.dtype))

    eps = float(jnp.finfo(y.dtype).eps)
    zeros = jnp.zeros_like(losses)

    def gradient_at(weights: Array) -> Array:
        return dot(dot(errors, weights), errors)

    def advance(state: tuple[Solution, Array, Array, int]) -> tuple[Solution, Array, Array, int]:
        _, _, columns, rounds = state
        weights = zeros.at[columns].set(solve_simplex(error_gram(errors[:, columns], y.dtype))[0])
        gradient = gradient_at(weights)
        solution = certify(weights, gradient, losses, zeros.at[columns].set(1) > 0, eps)
        return solution, gradient, working_set(weights, gradient, losses, WORKING_SET), rounds + 1

    def step(state: tuple[Descent, int]) -> tuple[Descent, int]:
        return descend(state[0], gradient_at(state[0].trial), losses, eps), state[1] + 1

    start = Solution(zeros, zeros[0], zeros[0], jnp.array(False))
    solution, gradient, _, _ = lax.while_loop(
        lambda s: ~s[0].converged & fits(s[0].weights, WORKING_SET) & (s[3] < MAX_ROUNDS),
        advance,
        (start, zeros, lax.top_k(-losses, WORKING_SET)[1], 0),
    )
    descent = (start_descent(solution, gradient, losses), 0)
    return lax.while_loop(lambda s: ~s[0].best.converged & (s[1] < MAX_STEPS), step, descent)[
        0
    ].best
