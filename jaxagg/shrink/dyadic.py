"""Soft thresholding of a dyadic sequence, up to a cutoff (Johnstone, section 3.1)."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats, per_vector, standard_promotion
from jaxagg.risk.dyadic import cutoff
from jaxagg.risk.sequence import dyadic_levels
from jaxagg.shrink.rules import soft


@jax.jit
@standard_promotion()
def dyadic_soft(y: ArrayLike, sigma: ArrayLike) -> Array:
    """Theorem 7's estimator: soft(y, sigma sqrt(2 log n)) on levels j < log2(n), and 0 beyond.

    As in the paper n = 1 / sigma^2, so the sequence must be in units where its norm is about 1,
    and a sigma of 1 or more leaves nothing. It is within a factor log n of minimax on every ball of
    `risk.dyadic_norm` with alpha + 1/2 - 1/p >= alpha / (2 alpha + 1).

    Args:
        y: (..., 2^J - 1) coefficients, level by level.
        sigma: the noise's sd: a number, or one for each sequence.

    >>> print(dyadic_soft(jnp.full(7, 2.0), sigma=0.5).round(2))
    [1.17 1.17 1.17 0.   0.   0.   0.  ]
    """
    (y,) = floats(y)
    sigma = per_vector(sigma, y)
    is_kept, _, threshold = cutoff(dyadic_levels(y.shape[-1]), sigma)
    return jnp.where(is_kept, soft(y, threshold), 0)
