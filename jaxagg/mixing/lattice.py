"""The integer lattice in the l1 ball, which serves as Yang's epsilon-net (section 2.2)."""

from decimal import Decimal

import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_ENTRIES = 2**28


def lattice_size(dim: int, resolution: int) -> int:
    """The number of integer vectors z of length `dim` with |z|_1 <= resolution.

    It is the sum over k non-zeros of 2^k C(dim, k) C(resolution, k).

    >>> lattice_size(8, 6)
    40081
    """
    if dim < 1 or resolution < 1:
        raise ValueError(f"dim and resolution must be at least 1, not {dim} and {resolution}.")
    dim = int(dim)  # Python's integers cannot overflow.
    resolution = int(resolution)
    term = 1
    total = term
    for k in range(min(dim, resolution)):
        term = term * 2 * (dim - k) * (resolution - k) // (k + 1) ** 2
        total += term
    return total


def l1_lattice(dim: int, resolution: int) -> Array:
    """Every z / resolution with z integer and |z|_1 <= resolution, as (points, dim).

    The limit is 2^28 entries (points x dim).

    >>> print(l1_lattice(1, 2).ravel())
    [-1.  -0.5  0.   0.5  1. ]
    """
    # Counting is slow only when both are huge, and then a smaller lattice is already too large.
    counted_dim = dim
    if resolution > 1000:
        counted_dim = min(dim, 1000)
    size = lattice_size(counted_dim, resolution)
    if size * int(dim) > MAX_ENTRIES:
        raise ValueError(
            f"This lattice has at least {Decimal(size):.3g} points of {dim} coordinates, past the "
            f"limit of {MAX_ENTRIES:,} entries. Lower the resolution, or use mixing.sample_lattice."
        )
    # tails[d, r] counts the ways to fill d more coordinates with a norm of at most r.
    tails = np.ones((dim, resolution + 1), np.int64)
    for d in range(1, dim):
        tails[d] = 2 * np.cumsum(tails[d - 1]) - tails[d - 1]
    points = np.empty((size, dim), jnp.result_type(float))
    left = np.array([resolution])  # The norm that each prefix of a point has left.
    for d in range(dim):
        choices = 2 * left + 1
        place_of_zero = np.cumsum(choices) - left - 1
        z = np.arange(choices.sum()) - np.repeat(place_of_zero, choices)
        left = np.repeat(left, choices) - np.abs(z)
        points[:, d] = np.repeat(z / resolution, tails[dim - 1 - d, left])
    return jnp.asarray(points)
