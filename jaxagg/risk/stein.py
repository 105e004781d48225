"""The exact risk of the James-Stein estimator, from 3 coordinates to millions."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxagg._numerics import floats, standard_promotion

DECAY = 26.0  # Integrals stop where their integrand has fallen by exp(-DECAY).
LAPLACE_POINTS = 16
POLAR_POINTS = 48  # For the radius, and again for the angle.


def _unit_rule(points: int, dtype: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights for integrals over [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return np.asarray((nodes + 1) / 2, dtype), np.asarray(weights / 2, dtype)


def _plain(n: Array, norm2: Array) -> Array:
    """2 + (n - 2) |mu|^2 int_0^1 (1 - s)^(n - 1) exp(-|mu|^2 s (1 - s/2)) ds, at sigma = 1.

    This is equation (5) with 1 / |y|^2 written as a Laplace integral. No terms cancel.
    """
    # The exponent is below -rate s + |mu|^2 s^2 / 2, which reaches -DECAY at `end`.
    rate = n - 1 + norm2
    discriminant = jnp.maximum(1 - 2 * DECAY * norm2 / rate / rate, 0)
    root = jnp.sqrt(lax.stop_gradient(discriminant))
    end = lax.stop_gradient(jnp.minimum(2 * DECAY / rate / (1 + root), 1))
    total = jnp.zeros_like(end)
    for x, weight in zip(*_unit_rule(LAPLACE_POINTS, n.dtype), strict=True):
        # s = end x (1 + x) / 2 draws the nodes towards 0, where the integrand is largest.
        s = end * (x * (1 + x) / 2)
        exponent = (n - 1) * jnp.log1p(-s) - norm2 * s * (1 - s / 2)
        total += weight * (x + 0.5) * jnp.exp(exponent)
    return 2 + (n - 2) * (norm2 * end) * total


def _log1p_less_x(x: Array) -> Array:
    """log(1 + x) - x, to relative precision near 0."""
    u = x / (2 + x)
    series = 2 * u**3 * jnp.polyval(1 / jnp.arange(13, 2, -2, dtype=x.dtype), u * u) - x * u
    return jnp.where(jnp.abs(x) < 0.1, series, jnp.log1p(x) - x)


def _angle_integral(n: Array, tilt: Array, shift: Array) -> Array:
    """int cos(a)^(n - 2) exp(tilt sin(a) - shift) da over a half turn, around its peak."""
    nodes, weights = _unit_rule(POLAR_POINTS, n.dtype)
    peak = jnp.arcsin(2 * tilt / (n - 2 + jnp.hypot(n - 2, 2 * tilt)) * (1 - 1e-6))
    reach = 8 / jnp.sqrt(n - 2 + tilt)
    low = jnp.maximum(peak - reach, -jnp.pi / 2)
    high = jnp.minimum(peak + reach, jnp.pi / 2)
    sine = jnp.sin(low[..., None] + (high - low)[..., None] * nodes)
    exponent = (n - 2) / 2 * jnp.log1p(-(sine**2)) + tilt[..., None] * sine - shift
    return (high - low) * (weights * jnp.exp(exponent)).sum(axis=-1)


@jax.custom_jvp
def _saving(n: Array, cut: Array, norm2: Array) -> Array:
    """E[4 - (cut - T)^2 / T; T < cut] for T = |y|^2 in n dimensions, by polar quadrature.

    With cut = n - 2 it is how much less Stein's unbiased risk is for the positive part.
    """
    nodes, weights = _unit_rule(POLAR_POINTS, n.dtype)
    mode = jnp.sqrt(n - 1)  # Of the radius |y| at mu = 0. Radii are held as offsets from it.

    def radial(low: Array, high: Array) -> tuple[Array, Array]:
        """Offsets between these two, and the unnormalised mass that each stands for."""
        offset = low + (high - low) * nodes
        density = jnp.exp((n - 1) * _log1p_less_x(offset / mode) - offset**2 / 2)
        return offset, (high - low) * weights * density

    # The density is below exp(-offset^2) under the mode, and exp(-offset^2 / 2) over it.
    lowest = jnp.maximum(-mode, -6.5)
    highest = jnp.full_like(n, 7)
    zero = jnp.zeros_like(n)
    total = radial(lowest, highest)[1].sum() * _angle_integral(n, zero, zero)

    cut_offset = (cut - (n - 1)) / (jnp.sqrt(cut) + mode)
    offset, mass = radial(lowest, cut_offset)
    radius = mode + offset
    shortfall = cut - (n - 1) - offset * (2 * mode + offset)  # cut - T, with no cancellation.
    angles = _angle_integral(n, jnp.sqrt(norm2) * radius, norm2 / 2)
    return (mass * angles * (4 - (shortfall / radius) ** 2)).sum() / total


@_saving.defjvp
def _saving_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # The noncentral chi-squared recurrence, which unlike sqrt(norm2) is smooth at 0.
    n, cut, norm2 = primals
    value = _saving(n, cut, norm2)
    return value, (_saving(n + 2, cut, norm2) - value) / 2 * tangents[2]


@partial(jax.jit, static_argnames="positive")
@standard_promotion()
def james_stein(
    n: ArrayLike, norm2: ArrayLike, sigma: ArrayLike = 1.0, positive: bool = True
) -> Array:
    """E|estimate - mu|^2 for James-Stein in a whole number n of coordinates, with |mu|^2 = norm2.

    Arguments broadcast. One or two coordinates are not shrunk, and have risk n sigma^2.

    >>> print(james_stein(10, 0.0, positive=False))
    2.0
    """
    n, norm2, sigma = floats(n, norm2, sigma)
    size = lax.stop_gradient(jnp.maximum(n, 3))
    largest = jnp.finfo(n.dtype).max ** 0.5
    variance = jnp.where(sigma == 0, 1, sigma**2)
    signal = jnp.minimum(norm2 / variance, largest)
    risk = _plain(size, signal)
    if positive:
        # The saving underflows well before this cap, which keeps its exponents precise.
        capped = jnp.minimum(signal, 4 * size + 400)
        flat = [x.ravel() for x in jnp.broadcast_arrays(size, size - 2, capped)]
        savings = lax.map(lambda case: _saving(*case), flat, batch_size=64)
        risk -= savings.reshape(risk.shape)
    return sigma**2 * jnp.where(n < 3, n, risk)
