"""Yang's priors on the l1 lattice (sections 2.2 and 3), with nested mixtures flattened.

Each gives a point z a probability that depends only on the position of its last non-zero
coordinate and on how many are non-zero. So a prior is a table of log p(z) indexed by
`[last, count]`, with positions from 1. Tables depend on shapes alone, and are built with NumPy.

An unknown l1 norm (Remark 11) keeps the lattice's spacing, and the draw of a support and signs.
Only the sizes change: they are uniform within a ball of random radius, not within the unit ball.
That multiplies p(z) by a factor of |z|_1 and the count, so one run of the sampler serves all radii.
"""

import math

import numpy as np

from jaxagg.mixing.lattice import lattice_size

MAX_RESOLUTION = 2**20
# Neighbouring balls differ in volume by 2^(dim / 4), which a Metropolis step can still cross.
RADII = 2 ** (np.arange(-12, 41) / 4)


def support_size(rows: int, candidates: int) -> int:
    """How many candidates Theorem 1 combines at once: all M below sqrt(n), and otherwise m*."""
    if candidates**2 < rows:
        return candidates
    return min(candidates, math.ceil(math.sqrt(rows / math.log(rows))))


def paper_resolution(rows: int, dim: int, radius: float = 1.0) -> int:
    """The coarsest lattice with the paper's 2^k points, refined in step with a larger radius."""
    k = math.ceil(dim * (math.log(rows / dim) + 2 * math.log(2)) / (2 * math.log(2)))
    resolution = 1
    while lattice_size(dim, resolution) < 2**k:
        resolution += 1
    return math.ceil(resolution * max(radius, 1))


def largest_dense(rows: int, candidates: int) -> int:
    """The most candidates that any direction of section 3 combines at once."""
    return max(min(candidates, math.isqrt(rows - 1)), support_size(rows, candidates))


def log_choose(n: np.ndarray | int, k: np.ndarray) -> np.ndarray:
    """log C(n, k) for integers, and -inf where k is not within 0 to n."""
    n, k = np.broadcast_arrays(n, k)
    log_factorial = np.r_[0, np.log(np.arange(1, max(n.max(), 0) + 1)).cumsum()]
    is_valid = (k >= 0) & (k <= n)
    n = np.where(is_valid, n, 0)
    k = np.where(is_valid, k, 0)
    return np.where(is_valid, log_factorial[n] - log_factorial[k] - log_factorial[n - k], -np.inf)


def _flatten(log_sizes: np.ndarray, resolution: int) -> np.ndarray:
    """The table of: draw (L, k) by `log_sizes`, k of the first L, then a point of their lattice.

    A point with s non-zeros, the last at position l, has probability

        sum over L >= l and k of p(L, k) C(k, s) / C(L, s) / lattice_size(k, resolution),

    since a support of k among L covers a given s with probability C(k, s) / C(L, s).
    """
    firsts = np.arange(log_sizes.shape[0])
    sizes = np.arange(log_sizes.shape[1])
    log_points = np.array([0, *(math.log(lattice_size(int(k), resolution)) for k in sizes[1:])])
    covers = log_choose(sizes[:, None], sizes) - log_points[:, None]
    table = np.stack([np.logaddexp.reduce(log_sizes + covers[:, s], axis=1) for s in sizes], 1)
    log_total = np.logaddexp.reduce(log_sizes, axis=None)
    table -= np.maximum(log_choose(firsts[:, None], sizes), 0) + log_total
    return np.logaddexp.accumulate(table[::-1], axis=0)[::-1]


def uniform_prior(candidates: int, support: int, resolution: int) -> np.ndarray:
    """Theorem 1: every support of this size, and every point of its lattice, is equally likely."""
    log_sizes = np.full((candidates + 1, support + 1), -np.inf)
    log_sizes[candidates, support] = 0
    return _flatten(log_sizes, resolution)


def direction_priors(log_first: np.ndarray, rows: int, resolution: int) -> dict[str, np.ndarray]:
    """Section 3's "first" L and "sparse" subsets of them, for a (candidates,) log prior on L."""
    candidates = len(log_first)
    sizes = np.array([support_size(rows, k) for k in range(1, candidates + 1)])
    first = np.arange(largest_dense(rows, candidates) + 1) == sizes[:, None]
    sparse = first
    if candidates > 1:
        smaller = first.cumsum(axis=0) - first  # Subsets of k < L, combined as in Theorem 1.
        sparse = smaller / np.maximum(np.arange(candidates), 1)[:, None]
    with np.errstate(divide="ignore"):
        tables = {"first": np.log(first.astype(float)), "sparse": np.log(sparse.astype(float))}
    nothing = np.full((1, first.shape[1]), -np.inf)
    return {
        name: _flatten(np.vstack([nothing, table + log_first[:, None]]), resolution)
        for name, table in tables.items()
    }


def class_masses(table: np.ndarray, resolution: int) -> np.ndarray:
    """The total probability of the points of each `[last, count]`."""
    last = np.arange(table.shape[0])[:, None]
    count = np.arange(table.shape[1])
    log_supports = log_choose(last - 1, count - 1)
    log_sizes = log_choose(resolution, count)
    log_signs = count * math.log(2)
    log_points = log_supports + log_sizes + log_signs
    log_points[0, 0] = 0  # The origin.
    return np.exp(table + log_points)


def ball_limits(resolution: int, most_non_zeros: int) -> np.ndarray:
    """The largest |z|_1 in each distinct ball of `RADII` that has room for every support."""
    limits = np.unique(np.floor(resolution * RADII)).astype(int)
    return limits[(limits >= most_non_zeros) & (limits <= MAX_RESOLUTION)]


def log_dilutions(
    limits: np.ndarray, log_chances: np.ndarray, resolution: int, count: np.ndarray
) -> np.ndarray:
    """`[ball, count]`: the log of the factor on p(z), where this ball is the least that holds z.

    A ball of limit r has C(r, count) choices of sizes, so the factor is the sum over this and
    larger balls of chance * C(resolution, count) / C(r, count).
    """
    log_ratios = log_choose(resolution, count) - log_choose(limits[:, None], count)
    terms = log_chances[:, None] + log_ratios
    return np.logaddexp.accumulate(terms[::-1], axis=0)[::-1]
