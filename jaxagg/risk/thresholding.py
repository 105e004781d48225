"""Exact risks of thresholding one coordinate y = mu + sigma z. Arguments broadcast."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import floats, standard_promotion

FAR = 40.0  # In sds. Normal tails are exactly 0 out here.
FRACTION_START = 3.0  # In sds. From here on a tail's moments come from a continued fraction.
CERTAIN = 1e3  # In sds. Two means this far apart are never mistaken, whatever the prior.


def _density(a: Array) -> Array:
    return jnp.exp(-(a**2) / 2) / math.sqrt(2 * math.pi)


def _tail(a: Array) -> Array:
    return lax.erfc(a / math.sqrt(2)) / 2


def _edges(mu: Array, threshold: Array, sigma: Array) -> tuple[Array, Array, Array]:
    """|mu|, and how many sds it lies inside the nearer and the farther threshold."""
    size = jnp.where(mu < 0, -mu, mu)  # Its slope at 0 is 1, so second derivatives are right.

    def inside(distance: Array) -> Array:
        sds = jnp.clip(distance / jnp.where(sigma > 0, sigma, 1), -FAR, FAR)
        return jnp.where(sigma > 0, sds, jnp.where(distance < 0, -FAR, FAR))

    return size, inside(threshold - size), inside(threshold + size)


def _soft_tail(a: Array, mu: Array, threshold: Array, sigma: Array) -> Array:
    """E[(sigma z - threshold)^2; z > a], where sigma a = threshold - mu."""
    direct = (sigma**2 + threshold**2) * _tail(a) - sigma * (threshold + mu) * _density(a)
    # Far out those terms cancel. Laplace's continued fraction gives the partial moments instead:
    # E[z - a | z > a] = first, and E[(z - a)^2 | z > a] = 2 first second.
    depth = 36 if a.dtype == jnp.float64 else 14
    far = jnp.maximum(a, FRACTION_START)
    second = jnp.zeros_like(a)
    for k in range(depth, 2, -1):
        second = 1 / (far + k * second)
    first = 1 / (far + 2 * second)
    by_fraction = _tail(a) * (2 * sigma * first * (sigma * second - mu) + mu**2)
    return jnp.where(a > FRACTION_START, by_fraction, direct)


def _zeroed(size: Array, near: Array, far: Array) -> Array:
    """mu^2 P(|y| <= threshold), multiplied in an order that cannot overflow."""
    return size * (size * (_tail(-near) - _tail(far)))


def _finite(threshold: Array, mu: Array, sigma: Array) -> Array:
    """The threshold, with infinity replaced by a number that y is as sure to stay within."""
    return jnp.where(threshold == jnp.inf, 2 * jnp.abs(mu) + FAR * sigma, threshold)


@jax.jit
@standard_promotion()
def soft(mu: ArrayLike, threshold: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """E(soft(y, threshold) - mu)^2, elementwise, to relative precision far into the tail.

    >>> print(f"{soft(0.0, 8.0):.1e}")
    3.6e-17
    """
    mu, threshold, sigma = floats(mu, threshold, sigma)
    threshold = _finite(threshold, mu, sigma)
    size, near, far = _edges(mu, threshold, sigma)
    tails = _soft_tail(near, size, threshold, sigma) + _soft_tail(far, -size, threshold, sigma)
    return _zeroed(size, near, far) + tails


@jax.jit
@standard_promotion()
def hard(mu: ArrayLike, threshold: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """E(hard(y, threshold) - mu)^2, elementwise."""
    mu, threshold, sigma = floats(mu, threshold, sigma)
    size, near, far = _edges(mu, _finite(threshold, mu, sigma), sigma)
    kept = near * _density(near) + _tail(near) + far * _density(far) + _tail(far)
    return _zeroed(size, near, far) + sigma**2 * kept


@jnp.vectorize
def _missed(mass: Array, distance: Array) -> Array:
    """The mean posterior probability of 0 when mu is `distance` sds away, by the trapezoid rule."""
    z = jnp.linspace(-14, 14, 1121, dtype=mass.dtype)
    is_impossible = mass == 0
    prior_log_odds = jnp.log(jnp.where(is_impossible, 1, mass)) - jnp.log1p(-mass)
    log_odds = prior_log_odds + distance * (z + distance / 2)
    missed = (jax.nn.sigmoid(-log_odds) * _density(z)).sum() / _density(z).sum()
    return jnp.where(is_impossible, 1, missed)


@jax.jit
@standard_promotion()
def two_point_bayes(mass: ArrayLike, location: ArrayLike, sigma: ArrayLike = 1.0) -> Array:
    """The least mean risk of any rule when mu is `location` with probability `mass`, else 0.

    Theorem 6 follows by taking mass = log(n) / n and a location just below sqrt(2 log(1/mass)).
    """
    mass, location, sigma = floats(mass, location, sigma)
    rarer = jnp.where(mass > 0.5, 1 - mass, mass)  # Reflecting y swaps the two points.
    distance = jnp.where(sigma > 0, jnp.abs(location) / jnp.where(sigma > 0, sigma, 1), CERTAIN)
    return rarer * location**2 * _missed(rarer, jnp.minimum(distance, CERTAIN))
