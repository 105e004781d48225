"""Exact risks of thresholding one coordinate y = mu + sigma z. Arguments broadcast."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats

FAR = 40.0  # In sds. Normal tails are exactly 0 out here.


def _density(a: Array) -> Array:
    return jnp.exp(-(a**2) / 2) / math.sqrt(2 * math.pi)


def _tail(a: Array) -> Array:
    return lax.erfc(a / math.sqrt(2)) / 2


def _edges(mu: Array, threshold: Array, sigma: Array) -> tuple[Array, Array, Array]:
    """|mu|, and how many sds it lies inside the nearer and the farther threshold."""
    size = jnp.where(mu < 0, -mu, mu)

    def inside(distance: Array) -> Array:
        sds = jnp.clip(distance / jnp.where(sigma > 0, sigma, 1), -FAR, FAR)
        return jnp.where(sigma > 0, sds, jnp.where(distance < 0, -FAR, FAR))

    return size, inside(threshold - size), inside(threshold + size)


def _soft_tail(a: Array, mu: Array, threshold: Array, sigma: Array) -> Array:
    """E[(sigma z - threshold)^2; z > a], where sigma a = threshold - mu."""
    direct = (sigma**2 + threshold**2) * _tail(a) - sigma * (threshold + mu) * _density(a)
    # Far out those terms cancel. Laplace's continued fraction gives the partial moments instead.
    far, second = jnp.maximum(a, 3), jnp.zeros_like(a)
    for k in range(36 if a.dtype == jnp.float64 else 14, 2, -1):
        second = 1 / (far + k * second)
    first = 1 / (far + 2 * second)
    return jnp.where(a > 3, _tail(a) * (2 * sigma * first * (sigma * second - mu) + mu**2), direct)


@jax.jit
def soft(mu: ArrayLike, threshold: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """E(soft(y, threshold) - mu)^2, elementwise, to relative precision far into the tail.

    >>> print(f"{soft(0.0, 8.0):.1e}")
    3.6e-17
    """
    mu, threshold, sigma = floats(mu, threshold, sigma)
    size, near, far = _edges(mu, threshold, sigma)
    tails = _soft_tail(near, size, threshold, sigma) + _soft_tail(far, -size, threshold, sigma)
    return size * (size * (_tail(-near) - _tail(far))) + tails


@jax.jit
def hard(mu: ArrayLike, threshold: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """E(hard(y, threshold) - mu)^2, elementwise."""
    mu, threshold, sigma = floats(mu, threshold, sigma)
    size, near, far = _edges(mu, threshold, sigma)
    kept = near * _density(near) + _tail(near) + far * _density(far) + _tail(far)
    return size * (size * (_tail(-near) - _tail(far))) + sigma**2 * kept


@jax.jit
def two_point_bayes(mass: ArrayLike, location: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The least mean risk of any rule when mu is `location` with probability `mass`, else 0.

    Theorem 6 follows by taking mass = log(n) / n and a location just below sqrt(2 log(1/mass)).
    """

    @jnp.vectorize
    def missed(mass: Array, distance: Array) -> Array:
        """The mean posterior probability of 0 when mu is at its location, by the trapezoid rule."""
        z = jnp.linspace(-14, 14, 1121, dtype=mass.dtype)
        log_odds = jnp.log(mass) - jnp.log1p(-mass) + distance * (z + distance / 2)
        return (jax.nn.sigmoid(-log_odds) * _density(z)).sum() / _density(z).sum()

    mass, location, sigma = floats(mass, location, sigma)
    distance = jnp.where(sigma > 0, jnp.abs(location) / jnp.where(sigma > 0, sigma, 1), 1e3)
    return mass * location**2 * missed(mass, jnp.minimum(distance, 1e3))
