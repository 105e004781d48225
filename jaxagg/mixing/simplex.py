"""An exact solver for quadratic programs on the simplex."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, compiled, namespace
from jaxagg._numerics import any_in_batch, dot, floats, standard_promotion
from jaxagg.mixing.implicit import follow_optimum


class Solution(NamedTuple):
    """Weights on the simplex, and their certificate: the optimum is at least `loss - gap`."""

    weights: Array
    loss: Array
    gap: Array
    converged: Array


class _Pivoting(NamedTuple):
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


class _Edges(NamedTuple):
    """The edges from the first vertex, which judge who enters next."""

    curvature: Array
    noise: Array  # A slope below this is rounding. It is infinite for unusable candidates.

    def steepest(self, slope: Array, free: Array) -> Array:
        """The candidate that promises most, or -1 if none helps."""
        gains = jnp.where(~free & (slope > self.noise), gain(slope, self.curvature), 0)
        return jnp.argmax(jnp.concatenate([jnp.zeros(1, gains.dtype), gains])) - 1


def gain(slope: Tensor, curvature: Tensor) -> Tensor:
    """About how far a quadratic falls along an edge of the simplex, with a step of at most 1."""
    xp = namespace(slope)
    return xp.where(slope > 0, slope * (slope / xp.maximum(curvature, slope)), 0)


def optimality_gap(weights: Tensor, gradient: Tensor, usable: Tensor) -> Tensor:
    """The Frank-Wolfe bound on loss - optimum, from half the loss's gradient."""
    xp = namespace(weights)
    return 2 * (weights * (gradient - xp.where(usable, gradient, xp.inf).min())).sum()


def _pivot(state: _Pivoting, edges: _Edges) -> _Pivoting:
    """Raises the entering weight until it is optimal, or another reaches 0 and leaves."""
    entering = state.entering
    free = state.free
    index = jnp.arange(len(free))
    tableau = state.stale * state.keep[:, None] * state.keep - state.left[:, None] * state.right
    edge = tableau[entering]
    pivot = jnp.maximum(edge[entering], state.slope[entering])
    room = jnp.where(free & (edge > 0) & (free.sum() > 1), state.weights / edge, jnp.inf)
    blocker = jnp.argmin(room)
    length = jnp.minimum(state.slope[entering] / pivot, room[blocker])
    enters = length < room[blocker]
    moved = jnp.where(enters, entering, blocker)
    is_moved = index == moved

    weights = state.weights + length * jnp.where(free, -edge, index == entering)
    weights = jnp.where(is_moved & ~enters, 0, jnp.maximum(weights, 0))
    weights = jnp.where(entering < 0, state.weights, weights)  # Done, but its batch is not.
    slope = jnp.where(free, 0, state.slope - length * edge)
    free ^= is_moved
    left = jnp.where(is_moved, jnp.where(enters, -1, 1), tableau[moved])
    return _Pivoting(
        stale=tableau,
        keep=1 - is_moved.astype(tableau.dtype),
        left=left,
        right=left / jnp.where(enters, pivot, tableau[moved, moved]),
        weights=weights,
        slope=slope,
        free=free,
        entering=jnp.where(enters & (entering >= 0), edges.steepest(slope, free), entering),
        steps=state.steps + 1,
    )


def _optimum(gram: Array, linear: Array, usable: Array) -> tuple[Array, Array]:
    """The optimal weights, and the size of the terms in each candidate's gradient."""
    size = len(gram)
    index = jnp.arange(size)
    diagonal = gram[index, index]
    vertex = jnp.argmin(jnp.where(usable, diagonal + 2 * linear, jnp.inf))
    is_vertex = index == vertex
    row = gram[vertex]
    magnitude = jnp.sqrt(jnp.abs(diagonal)) * jnp.sqrt(jnp.abs(row[vertex])) + jnp.abs(linear)
    noise = jnp.where(usable, 2 * jnp.finfo(gram.dtype).eps * magnitude, jnp.inf)
    edges = _Edges(diagonal - 2 * row + row[vertex], noise)

    along_edges = (gram - row) - (row[:, None] - row[vertex])
    slope = (row + linear)[vertex] - (row + linear)
    zeros = jnp.zeros(size, gram.dtype)
    start = _Pivoting(
        stale=jnp.where(is_vertex[:, None] ^ is_vertex, 1, along_edges),
        keep=zeros + 1,
        left=zeros,
        right=zeros,
        weights=is_vertex.astype(gram.dtype),
        slope=slope,
        free=is_vertex,
        entering=edges.steepest(slope, is_vertex),
        steps=jnp.int32(0),
    )

    def unfinished(state: _Pivoting) -> Array:
        return any_in_batch(state.entering >= 0) & (state.steps < 100 + 10 * size)

    end = lax.while_loop(unfinished, lambda state: _pivot(state, edges), start)
    return end.weights / end.weights.sum(), magnitude


def _half_gradient(weights: Array, program: tuple[Array, Array]) -> Array:
    gram, linear = program
    return dot(gram, weights) + linear


def _solve(gram: Array, linear: Array | float, usable: Array) -> Solution:
    gram = (gram + gram.T) / 2  # Products that were rounded to float32 need not be symmetric.
    program = (gram, jnp.asarray(linear, gram.dtype))
    weights, magnitude = _optimum(*lax.stop_gradient(program), usable)
    weights = follow_optimum(_half_gradient, weights, program)
    gradient = _half_gradient(weights, program)
    gap = optimality_gap(weights, gradient, usable)
    converged = gap <= jnp.sqrt(jnp.finfo(gram.dtype).eps) * (weights * magnitude).sum()
    return Solution(weights, (weights * (gradient + linear)).sum(), gap, converged)


@jax.jit
@standard_promotion()
def solve_simplex(
    gram: ArrayLike, linear: ArrayLike | None = None, usable: ArrayLike | None = None
) -> Solution:
    """Minimises `w @ gram @ w + 2 * linear @ w` over w >= 0 with sum(w) = 1.

    An active-set method: it starts at the best vertex, and each step is one principal pivot that
    frees or drops a candidate. A candidate enters only after those that block it have left, so
    singular matrices need no ridge. `jax.grad` differentiates the optimum, not the steps. For
    thousands of candidates use `convex_weights`.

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
    if usable is None:
        usable = jnp.ones(len(gram), bool)
    return _solve(gram, linear, jnp.asarray(usable))


@compiled
def least_mean_square(gram: Tensor, usable: Tensor) -> Solution:
    """`solve_simplex` with no linear term, for one Gram matrix or a stack of them."""
    if gram.ndim == 2:
        return _solve(gram, 0.0, usable)
    return jax.vmap(_solve, (0, None, None))(gram, 0.0, usable)
