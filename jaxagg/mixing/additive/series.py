"""Truncated series, and the order in which a sparse one takes its features.

Yang sums one projection per feature, which needs independent features. Here every candidate is a
joint least-squares fit, and all the candidates along a nested path share one Cholesky factor.
"""

from dataclasses import dataclass
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxagg._arrays import Tensor, compiled, namespace
from jaxagg._numerics import contract, dot
from jaxagg.mixing.additive.moments import RIDGE, Fits, Moments

SMALL = 48  # Columns that a general solver takes at once.


def _divide_by(lower: Tensor, rows: Tensor) -> Tensor:
    """Solves x @ lower = rows, by halves.

    NumPy has no triangular solver, and SciPy's has a pool of threads that fights with NumPy's.
    """
    xp = namespace(lower)
    if len(lower) <= SMALL:
        return xp.linalg.solve(lower.T, rows.T).T
    half = len(lower) // 2
    later = _divide_by(lower[half:, half:], rows[:, half:])
    earlier = _divide_by(lower[:half, :half], rows[:, :half] - later @ lower[half:, :half])
    return xp.hstack([earlier, later])


@dataclass(frozen=True)
class Nested:
    """Least squares on the constant and the next `count` columns, for each count."""

    counts: tuple[int, ...]

    def __call__(self, moments: Moments) -> Fits:
        xp = namespace(moments)
        size = len(moments.cross)
        # With y as a last column, the factor's last row is y in the orthonormalised columns.
        ridged = moments.gram + RIDGE * xp.eye(size, dtype=moments.gram.dtype)
        last_row = xp.append(moments.cross, 2 * moments.squares + 1)
        factor = xp.linalg.cholesky(xp.vstack([xp.column_stack([ridged, moments.cross]), last_row]))
        kept = np.arange(size) <= np.array(self.counts)[:, None]
        return Fits(_divide_by(factor[:-1, :-1], kept * factor[-1, :-1]), kept)


@partial(compiled, static=("features", "steps"))
def pursuit_orders(moments: Moments, lengths: Tensor, features: int, steps: int) -> Array:
    """(lengths, steps): features in the order that matching pursuit takes them, at each length."""
    terms = (len(moments.cross) - 1) // features

    def step(used: Array, state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        correlations, is_taken = state
        gains = (correlations**2 * used).sum(axis=1)
        pick = jnp.argmax(jnp.where(is_taken, -1, gains))
        # The exact step along the block's own correlations.
        direction = correlations[pick] * used
        block = lax.dynamic_slice_in_dim(moments.gram, 1 + pick * terms, terms)
        change = contract(direction, block, 0, 0)[1:].reshape(features, terms)
        length = dot(direction, direction) / (dot(change[pick], direction) + RIDGE)
        return (correlations - length * change, is_taken.at[pick].set(True)), pick

    def pursue(length: Array) -> Array:
        start = (moments.cross[1:].reshape(features, terms), jnp.zeros(features, bool))
        _, order = lax.scan(partial(step, jnp.arange(terms) < length), start, length=steps)
        return order

    return lax.map(pursue, lengths)
