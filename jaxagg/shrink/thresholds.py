"""Ways to choose a threshold, in the data's units.

Those that look at the data give one threshold for each vector along the last axis.
"""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.scipy.special import ndtri
from jax.typing import ArrayLike

from jaxagg._numerics import floats, per_vector, ratio, standard_promotion
from jaxagg.risk import thresholding
from jaxagg.shrink import scale

FILTER_REACH = 8  # The most neighbouring coefficients that one sample touches, up to sym8.
OUTLIER = 6.0  # In upper quartiles of the non-zero sizes: 7 sd of Gaussian noise.


@jax.jit
@standard_promotion()
def universal_threshold(n: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """sigma sqrt(2 log n), which pure noise in n coordinates rarely passes (Theorem 5)."""
    n, sigma = floats(n, sigma)
    return sigma * jnp.sqrt(2 * jnp.log(n))


@jax.jit
@standard_promotion()
def minimax_threshold(n: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The soft threshold with the least worst ratio of risk to sigma^2 plus the ideal risk.

    In units of sigma it solves (n + 1) risk.soft(0, t) = 1 + t^2.

    >>> print(f"{minimax_threshold(1024):.4f}")
    2.2262
    """
    n, sigma = floats(n, sigma)

    def excess(t: Array) -> Array:
        return jnp.log((n + 1) * thresholding.soft(0.0, t)) - jnp.log1p(t**2)

    def newton(_: int, t: Array) -> Array:
        value, slope = jax.jvp(excess, (t,), (jnp.ones_like(t),))
        return t - value / slope

    return sigma * lax.fori_loop(0, 6, newton, jnp.sqrt(jnp.log1p(n)))


def _vectors(y: ArrayLike, sigma: ArrayLike) -> tuple[Array, Array]:
    (y,) = floats(y)
    return jnp.abs(y), per_vector(sigma, y)


def sure_from_sorted(sizes: Array, sigma: Array) -> Array:
    """`sure_threshold`, from sorted magnitudes and a sigma that broadcasts against them."""
    n = sizes.shape[-1]
    squares = ratio(sizes, sigma) ** 2
    killed = jnp.arange(1, n + 1, dtype=sizes.dtype)
    risks = jnp.cumsum(squares, axis=-1) + (n - killed) * squares - 2 * killed
    least = risks.min(axis=-1, keepdims=True)
    beats_zero = (least < 0) & (sigma > 0)
    return jnp.where((risks == least) & beats_zero, sizes, 0).max(axis=-1)


@jax.jit
@standard_promotion()
def sure_threshold(y: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The t >= 0 that minimises Stein's unbiased risk for soft thresholding real `y`.

    That risk is sum(min(y^2, t^2)) + sigma^2 (n - 2 #{|y| <= t}).
    """
    sizes, sigma = _vectors(y, sigma)
    return sure_from_sorted(jnp.sort(sizes), sigma)


def hybrid_from_sorted(sizes: Array, sigma: Array) -> Array:
    """`hybrid_threshold`, from sorted magnitudes and a sigma that broadcasts against them."""
    n = sizes.shape[-1]
    universal = universal_threshold(n, sigma)[..., 0]
    excess = (ratio(sizes, sigma) ** 2).mean(axis=-1) - 1
    sparse = excess <= math.log2(n) ** 1.5 / n**0.5
    return jnp.where(sparse, universal, jnp.minimum(sure_from_sorted(sizes, sigma), universal))


@jax.jit
@standard_promotion()
def hybrid_threshold(y: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """SureShrink: the smaller of the SURE and universal thresholds, unless `y` is sparse.

    SURE is noisy on sparse vectors, so the universal threshold is used alone where
    mean(y^2 / sigma^2) - 1 <= log2(n)^(3/2) / sqrt(n).
    """
    sizes, sigma = _vectors(y, sigma)
    return hybrid_from_sorted(jnp.sort(sizes), sigma)


@jax.jit
@standard_promotion()
def fdr_threshold(y: ArrayLike, sigma: ArrayLike = 1.0, rate: ArrayLike = 0.05) -> Array:
    """The threshold that keeps what Benjamini and Hochberg's procedure discovers at this rate.

    It is sigma z(rate k / 2n) for the last k at which the k-th largest |y| passes that quantile,
    or for k = 1 if none does.
    """
    sizes, sigma = _vectors(y, sigma)
    n = sizes.shape[-1]
    ranks = jnp.arange(n, 0, -1, dtype=sizes.dtype)
    quantiles = -sigma * ndtri(per_vector(rate, sizes) * ranks / (2 * n))
    return jnp.where(jnp.sort(sizes) > quantiles, quantiles, quantiles[..., -1:]).min(axis=-1)


@jax.jit
@standard_promotion()
def bayes_threshold(y: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """BayesShrink: sigma^2 over the signal's estimated sd, but no more than max |y|."""
    sizes, sigma = _vectors(y, sigma)
    signal = (ratio(sizes, sigma) ** 2).mean(axis=-1) - 1
    threshold = sigma[..., 0] / jnp.sqrt(jnp.where(signal > 0, signal, 1))
    top = jnp.where(sigma[..., 0] > 0, sizes.max(axis=-1), 0)
    return jnp.where(signal > 0, jnp.minimum(threshold, top), top)


@jax.jit
@standard_promotion()
def estimate_sigma(y: ArrayLike) -> Array:
    """median(|y|) / 0.6745, for real coefficients that are mostly noise, in their order.

    Runs of zeros that are too long for chance are flat stretches of the signal, and are left out.
    Scattered zeros mean quantised or sparse noise, whose sd is the root mean square without
    outliers. A handful of values among zeros are signal, and give 0.

    >>> print(f"{estimate_sigma(jnp.tile(jnp.array([0.0, 0, 0, 1]), 50)):.2f}")
    0.50
    """
    sizes, _ = _vectors(y, 1.0)
    vectors = sizes.reshape(-1, sizes.shape[-1])
    active = vectors != 0
    events = scale.count(active)
    ordered = jnp.sort(vectors)
    upper_quartile = ordered[jnp.arange(len(ordered)), -1 - events // 4]
    limit = OUTLIER * upper_quartile
    sigma = scale.noise_among_zeros(vectors, ordered, active, limit, FILTER_REACH).sigma
    is_clean = (events < scale.FEWEST_EVENTS) & (2 * events < sizes.shape[-1])
    return jnp.where(is_clean, 0, sigma).reshape(sizes.shape[:-1])
