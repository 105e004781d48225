"""An exact solver for quadratic programs on the simplex."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import any_in_batch, dot, floats


class Solution(NamedTuple):
    """Weights on the simplex, and their certificate: the optimum is at least `loss - gap`."""

    weights: Array
    loss: Array
    gap: Array
    converged: Array


class _State(NamedTuple):
    # The tableau is `stale * outer(keep, keep) - outer(left, right)`. Applying the last pivot at
    # the start of the next step lets XLA update it in place, which is ten times faster.
    stale: Array
    keep: Array
    left: Array
    right: Array
    weights: Array
    slope: Array  # How fast the loss falls as a candidate enters and the free weights adjust.
    free: Array
    entering: Array  # -1 at the optimum.
    steps: Array


def gain(slope: Array, curvature: Array) -> Array:
    """About how far a quadratic falls along an edge of the simplex, with a step of at most 1."""
    return jnp.where(slope > 0, slope * (slope / jnp.maximum(curvature, slope)), 0)


def optimality_gap(weights: Array, gradient: Array, usable: Array) -> Array:
    """The Frank-Wolfe bound on loss - optimum, from half the loss's gradient."""
    return 2 * (weights * (gradient - jnp.where(usable, gradient, jnp.inf).min())).sum()


@jax.jit
def solve_simplex(
    gram: ArrayLike, linear: ArrayLike | None = None, usable: ArrayLike | None = None
) -> Solution:
    """Minimises `w @ gram @ w + 2 * linear @ w` over w >= 0 with sum(w) = 1.

    An active-set method: it starts at the best vertex, and each step is one principal pivot that
    frees or drops a candidate. A candidate enters only after those that block it have left, so
    singular matrices need no ridge. For thousands of candidates use `convex_weights`.

    Args:
        gram: (candidates, candidates), symmetric and positive semidefinite.
        linear: (candidates,). Zero by default.
        usable: (candidates,) booleans. The others get weight 0.

    >>> print(solve_simplex(jnp.diag(jnp.array([1.0, 3.0]))).weights)
    [0.75 0.25]
    """
    gram, linear = floats(gram, 0.0 if linear is None else linear)
    if gram.ndim != 2 or len(gram) != len(gram.T) or linear.shape not in [(), gram.shape[:1]]:
        raise ValueError(f"Expected shapes (k, k) and (k,), not {gram.shape} and {linear.shape}.")
    size = len(gram)
    index = jnp.arange(size)
    allowed = jnp.ones(size, bool) if usable is None else jnp.asarray(usable)
    diagonal = gram[index, index]
    vertex = jnp.argmin(jnp.where(allowed, diagonal + 2 * linear, jnp.inf))
    first, row = index == vertex, gram[vertex]
    curvature = diagonal - 2 * row + row[vertex]
    eps = jnp.finfo(gram.dtype).eps
    magnitude = jnp.sqrt(jnp.abs(diagonal)) * jnp.sqrt(jnp.abs(row[vertex])) + jnp.abs(linear)
    noise = jnp.where(allowed, 2 * eps * magnitude, jnp.inf)

    def step(state: _State) -> _State:
        stale, keep, left, right, weights, slope, free, entering, steps = state
        tableau = stale * keep[:, None] * keep - left[:, None] * right
        # The entering candidate is the one whose weight has started to rise, else the steepest.
        edge = tableau[entering]
        pivot = jnp.maximum(edge[entering], slope[entering])
        room = jnp.where(free & (edge > 0) & (free.sum() > 1), weights / edge, jnp.inf)
        blocker = jnp.argmin(room)
        length = jnp.minimum(slope[entering] / pivot, room[blocker])
        enters = length < room[blocker]
        moved = jnp.where(enters, entering, blocker)
        at = index == moved
        weights = jnp.where(free, weights - length * edge, weights + length * (index == entering))
        weights = jnp.where(at & ~enters, 0, jnp.maximum(weights, 0))
        slope = jnp.where(free, 0, slope - length * edge)
        free ^= at
        left = jnp.where(at, jnp.where(enters, -1, 1), tableau[moved])
        right = left / jnp.where(enters, pivot, tableau[moved, moved])
        weights = jnp.where(entering < 0, state.weights, weights)  # Done, but its batch is not.
        entering = jnp.where(enters & (entering >= 0), steepest(slope, free), entering)
        keep = 1 - at.astype(gram.dtype)
        return _State(tableau, keep, left, right, weights, slope, free, entering, steps + 1)

    def steepest(slope: Array, free: Array) -> Array:
        gains = jnp.where(~free & (slope > noise), gain(slope, curvature), 0)
        return jnp.argmax(jnp.concatenate([jnp.zeros(1, gains.dtype), gains])) - 1

    tableau = jnp.where(first[:, None] ^ first, 1, (gram - row) - (row[:, None] - row[vertex]))
    slope = (row + linear)[vertex] - (row + linear)
    zeros, start = jnp.zeros(size, gram.dtype), first.astype(gram.dtype)
    end = lax.while_loop(
        lambda state: any_in_batch(state.entering >= 0) & (state.steps < 100 + 10 * size),
        step,
        _State(
            tableau,
            zeros + 1,
            zeros,
            zeros,
            start,
            slope,
            first,
            steepest(slope, first),
            jnp.int32(0),
        ),
    )
    weights = end.weights / end.weights.sum()
    gradient = dot(gram, weights) + linear
    gap = optimality_gap(weights, gradient, allowed)
    converged = gap <= jnp.sqrt(eps) * (weights * magnitude).sum()
    return Solution(weights, (weights * (gradient + linear)).sum(), gap, converged)
