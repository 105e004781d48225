"""Derivatives of an optimum on the simplex, by the implicit function theorem.

On its support the optimum's gradient g(w, data) is constant. So a change of the data moves the
weights by the dw that sums to 0 there and keeps it so: P g_w dw = -P g_data d(data), where P
takes away the mean over the support. The solver's own steps are never differentiated.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._numerics import dot, standard_promotion

Data = TypeVar("Data")


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def follow_optimum(gradient: Callable[[Array, Data], Array], weights: Array, data: Data) -> Array:
    """The optimal `weights`, unchanged, but with their derivative with respect to `data`."""
    return weights


@follow_optimum.defjvp
@standard_promotion()
def _follow_optimum_jvp(
    gradient: Callable[[Array, Data], Array],
    primals: tuple[Array, Data],
    tangents: tuple[Array, Data],
) -> tuple[Array, Array]:
    weights = follow_optimum(gradient, *primals)
    data = primals[1]
    support = weights > 0

    def project(vector: Array) -> Array:
        return jnp.where(support, vector - vector.mean(where=support), 0)

    def curvature(direction: Array) -> Array:
        _, change = jax.jvp(lambda w: gradient(w, data), (weights,), (project(direction),))
        return project(change)

    # Any curvature will do across the face. One of the same size keeps the system well posed.
    probe = jnp.cos(jnp.arange(len(weights), dtype=weights.dtype))
    across = jnp.abs(curvature(probe)).max() + jnp.finfo(weights.dtype).tiny

    def system(direction: Array) -> Array:
        return curvature(direction) / across + direction - project(direction)

    def solve(_: object, right_side: Array) -> Array:
        tolerance = 0.01 * float(jnp.finfo(weights.dtype).eps) ** 0.5
        return jax.scipy.sparse.linalg.cg(system, right_side, tol=tolerance)[0]

    _, push = jax.jvp(partial(gradient, weights), (data,), (tangents[1],))
    # `cg` alone ties its starting point to the right side, and so cannot be transposed here.
    change = jax.lax.custom_linear_solve(system, -project(push) / across, solve, symmetric=True)
    return weights, project(change)


def least_squares_gradient(weights: Array, data: tuple[Array, Array, Array]) -> Array:
    """The gradient of the weighted squared error, for (predictions, y, row weights).

    Its units are the largest error's, so that its squares stay within float32's range.
    """
    predictions, y, row_weight = data
    errors = predictions - y[:, None]
    errors = jnp.where(jnp.isfinite(errors), errors, 0)
    largest = jax.lax.stop_gradient(jnp.abs(jnp.where(weights > 0, errors, 0)).max())
    errors /= jnp.where(largest > 0, largest, 1)
    return dot(row_weight * dot(errors, weights), errors)
