"""Linear and James-Stein shrinkage along the last axis (Johnstone, section 2).

`sigma` is a number, or has one value for each vector of a batch.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import floats, per_vector, ratio, standard_promotion
from jaxagg.risk.sequence import dyadic_levels

BLOCK_STRENGTH = 4.50524  # The root of x - log(x) = 3.


def stein_factor(norm2: Tensor, noise: Tensor, positive: bool = True) -> Tensor:
    """1 - noise / norm2, or its positive part, in NumPy or JAX as its arguments are.

    Without noise it is 1. Otherwise, where norm2 is 0, its positive part is 0 and it is itself 1.
    """
    xp = namespace(norm2, noise)
    if not positive:
        is_zero = norm2 == 0
        return xp.where(is_zero, 1, 1 - noise / xp.where(is_zero, 1, norm2))
    exceeds = norm2 > noise
    return xp.where(exceeds, 1 - noise / xp.where(exceeds, norm2, 1), noise == 0)


def _squares(y: Array) -> Array:
    return (y * y.conj()).real


@jax.jit
@standard_promotion()
def wiener(y: ArrayLike, norm2: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The best multiple of y when |mu|^2 = norm2 is known: y norm2 / (n sigma^2 + norm2)."""
    (y,) = floats(y)
    noise = y.shape[-1] * per_vector(sigma, y) ** 2
    return y * (1 - ratio(noise, noise + per_vector(norm2, y)))


@partial(jax.jit, static_argnames=("positive", "to_mean"))
def _james_stein(y: Array, sigma: Array, point: Array, positive: bool, to_mean: bool) -> Array:
    centre = y.mean(axis=-1, keepdims=True) if to_mean else point
    unit = jnp.where(sigma > 0, sigma, 1)
    norm2 = _squares((y - centre) / unit).sum(axis=-1, keepdims=True)
    # A complex coordinate is two real ones, which share its variance.
    parts = 2 if jnp.iscomplexobj(y) else 1
    freedom = y.shape[-1] - int(to_mean)
    noise = max(freedom - 2 / parts, 0) * (sigma > 0).astype(norm2.dtype)
    return centre + (y - centre) * stein_factor(norm2, noise, positive)


@standard_promotion()
def james_stein(
    y: ArrayLike,
    sigma: ArrayLike = 1.0,
    positive: bool = True,
    *,
    towards: ArrayLike | Literal["mean"] = 0.0,
) -> Array:
    """(1 - (n - 2) sigma^2 / |y|^2) y, with the factor kept from going negative if `positive`.

    `towards` is the point to shrink to, or "mean", which costs one more degree of freedom.
    One or two coordinates are left as they are. For coordinates with unequal standard errors, use
    `jaxagg.shrink_means`.

    >>> print(james_stein(jnp.array([2.0, 0.0, 0.0, 0.0]), sigma=1.0))
    [1. 0. 0. 0.]
    """
    if isinstance(towards, str) and towards != "mean":
        raise ValueError(f'towards must be a point or "mean", not {towards!r}.')
    to_mean = isinstance(towards, str)
    y, point = floats(y, 0.0 if isinstance(towards, str) else towards)
    if y.ndim and np.ndim(sigma) >= y.ndim and np.shape(sigma)[-1] > 1:
        raise ValueError(
            f"James-Stein needs one sigma for a whole vector, but sigma has shape {np.shape(sigma)}"
            f" and y {y.shape}. For unequal standard errors use jaxagg.shrink_means(y, sigma)."
        )
    return _james_stein(y, per_vector(sigma, y), point, positive, to_mean)


@partial(jax.jit, static_argnames=("positive", "levels"))
@standard_promotion()
def levelwise_james_stein(
    y: ArrayLike, sigma: ArrayLike = 1.0, positive: bool = True, *, levels: int | None = None
) -> Array:
    """James-Stein on each level of a dyadic sequence of 2^J - 1 coefficients (section 2.1).

    Levels from `levels` on are set to 0. Theorem 4 takes `levels` = log2(1 / sigma^2).
    """
    (y,) = floats(y)
    level_starts = np.flatnonzero(np.diff(dyadic_levels(y.shape[-1]))) + 1
    parts = jnp.split(y, level_starts, axis=-1)
    kept = len(parts) if levels is None else levels
    shrunk = [james_stein(x, sigma, positive) * (j < kept) for j, x in enumerate(parts)]
    return jnp.concatenate(shrunk, axis=-1)


@partial(jax.jit, static_argnames="size")
@standard_promotion()
def block_james_stein(
    y: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    size: int | None = None,
    strength: ArrayLike = BLOCK_STRENGTH,
) -> Array:
    """(1 - strength size sigma^2 / |block|^2)+ on each block of neighbours: Cai's BlockJS.

    `size` is log n by default. The last block may be shorter.
    """
    (y,) = floats(y)
    n = y.shape[-1]
    if size is None:
        size = max(round(np.log(n)), 1)
    if size < 1:
        raise ValueError(f"size must be at least 1, not {size}.")
    blocks = jnp.pad(_squares(y), [(0, 0)] * (y.ndim - 1) + [(0, -n % size)])
    norm2 = blocks.reshape(*y.shape[:-1], -1, size).sum(axis=-1)
    counts = np.minimum(size, n - np.arange(0, n, size)).astype(norm2.dtype)
    noise = per_vector(strength, y) * counts * per_vector(sigma, y) ** 2
    factor = stein_factor(norm2, noise)
    return y * jnp.repeat(factor, size, axis=-1)[..., :n]


@standard_promotion()
def unbiased_risk(
    estimator: Callable[[Array], Array],
    y: ArrayLike,
    sigma: ArrayLike = 1.0,
    *,
    key: Array | None = None,
    probes: int = 16,
) -> Array:
    """Stein's estimate of E|estimator(y) - mu|^2: |estimator(y) - y|^2 + sigma^2 (2 div - n).

    It is unbiased for a continuous estimator, so not for hard thresholding. The divergence is
    exact, at one derivative per coordinate. With a `key` it is estimated from random `probes`.
    """
    y, sigma = floats(y, sigma)
    estimate, derivative = jax.linearize(estimator, y)
    if estimate.shape != y.shape:
        raise ValueError(f"The estimator returned shape {estimate.shape}, not {y.shape}.")

    def along(direction: Array) -> Array:
        return (sigma**2 * direction * derivative(direction)).sum()

    def along_coordinate(number: Array) -> Array:
        return along((jnp.arange(y.size) == number).reshape(y.shape).astype(y.dtype))

    if key is None:
        divergence = jax.lax.map(along_coordinate, jnp.arange(y.size), batch_size=16).sum()
    else:

        def along_probe(number: Array) -> Array:
            return along(jax.random.rademacher(jax.random.fold_in(key, number), y.shape, y.dtype))

        divergence = jax.lax.map(along_probe, jnp.arange(probes), batch_size=16).mean()
    return ((estimate - y) ** 2 - sigma**2).sum() + 2 * divergence
