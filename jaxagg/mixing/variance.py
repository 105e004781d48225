"""Estimates of the noise variance that need no model (Yang's Remarks 1 and 5).

Both compare responses at nearby inputs, so they are too large where f changes quickly.
"""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, regression_inputs, standard_promotion


@jax.jit
@standard_promotion()
def difference_variance(y: ArrayLike, x: ArrayLike | None = None) -> Array:
    """Rice's estimate: half the mean squared difference of successive responses.

    Args:
        y: (rows,).
        x: (rows,) inputs to sort by. By default the rows are already in order.

    >>> print(difference_variance(jnp.array([0.0, 2.0, 0.0])))
    2.0
    """
    (y,) = floats(y)
    if y.ndim != 1 or len(y) < 2 or (x is not None and jnp.shape(x) != y.shape):
        raise ValueError(f"y and x must both have shape (rows,), with two rows, not {y.shape}.")
    if x is not None:
        y = y[jnp.argsort(x)]
    return (jnp.diff(y) ** 2).mean() / 2


@jax.jit
@standard_promotion()
def neighbour_variance(X: ArrayLike, y: ArrayLike) -> Array:
    """Half the mean squared difference between each response and its nearest neighbour's.

    Distances are Euclidean after scaling each feature to unit variance. Time grows as rows^2.

    Args:
        X: (rows, features).
        y: (rows,).
    """
    X, y = regression_inputs(X, y)
    if len(y) < 2:
        raise ValueError("A nearest neighbour needs two rows.")
    sd = X.std(axis=0)
    scaled = ((X - X.mean(axis=0)) / jnp.where(sd > 0, sd, 1)).T
    rows = jnp.arange(len(y))

    def nearest(row: Array) -> Array:
        distance = ((scaled - scaled[:, row, None]) ** 2).sum(axis=0)
        distance = jnp.where(rows == row, jnp.inf, distance)
        # Ties go to the next row round. Otherwise one row's noise would enter all their terms.
        steps_ahead = (rows - row) % len(y)
        return jnp.argmin(jnp.where(distance == distance.min(), steps_ahead, len(y)))

    neighbours = lax.map(nearest, rows, batch_size=32)
    return ((y - y[neighbours]) ** 2).mean() / 2
