"""No estimator has a better oracle inequality: Johnstone's Theorems 6 and 9, for finite n."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion
from jaxagg.risk.thresholding import two_point_bayes

MAX_ENTRIES = 2**28
# The priors that are tried. Each gives a valid bound.
ATOMS = 2.0 ** np.arange(-1, 8)  # The expected number of spikes, over the order.
SHORTFALLS = np.linspace(-1, 3, 17)  # How far their height is below sqrt(2 log(1 / mass)).


def spike_sums(n: int, order: int) -> Array:
    """Theorem 9's dictionary: (n, p) indicators of every set of 1 to `order` coordinates.

    So p is about n^order / order!, and k equal spikes need only ceil(k / order) columns.

    >>> spike_sums(4, 2).shape
    (4, 10)
    """
    if not 1 <= order <= n:
        raise ValueError(f"order must be from 1 to n, not {order} with n = {n}.")
    counts = itertools.accumulate(math.comb(n, size) for size in range(1, order + 1))
    if any(n * count > MAX_ENTRIES for count in counts):
        raise ValueError(
            f"This dictionary is past the limit of {MAX_ENTRIES:,} entries. Lower n or order: "
            "risk.oracle_lower_bound does not need it built."
        )
    blocks = []
    for size in range(1, order + 1):
        members = np.array(list(itertools.combinations(range(n), size)))
        block = np.zeros((n, len(members)), bool)
        np.put_along_axis(block, members.T, True, axis=0)
        blocks.append(block)
    return jnp.asarray(np.hstack(blocks), float)


@jax.jit
@standard_promotion()
def oracle_lower_bound(n: ArrayLike, order: ArrayLike = 1) -> Array:
    """A lower bound on inf over estimators of sup over mu of risk / (sigma^2 + ideal risk).

    The ideal risk is that of subsets of `spike_sums(n, order)`, which has p columns. As n grows the
    bound is 2 log p (1 + o(1)): Theorem 9, and at order 1 Theorem 6.

    Let each mu_i be a spike with probability `mass`, and else 0. Every estimator's mean risk is
    at least n `two_point_bayes`, while the mean ideal risk is at most that of fitting K spikes
    exactly: E ceil(K / order) <= (n mass + order - 1) / order. Arguments broadcast.
    """
    n, order = (value[..., None, None] for value in floats(n, order))
    mass = jnp.minimum(order * ATOMS[:, None].astype(n.dtype) / n, 0.5)
    height = jnp.sqrt(-2 * jnp.log(mass)) - SHORTFALLS.astype(n.dtype)
    ideal = (n * mass + order - 1) / order
    return (n * two_point_bayes(mass, height) / (1 + ideal)).max(axis=(-2, -1))
