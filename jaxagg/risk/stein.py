"""The exact risk of the James-Stein estimator, from 3 coordinates to millions."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxagg._numerics import floats

DECAY = 26.0  # Integrals stop where their integrand has fallen by exp(-DECAY).


def _unit_rule(points: int, dtype: DTypeLike) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and weights for integrals over [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(points)
    return np.asarray((nodes + 1) / 2, dtype), np.asarray(weights / 2, dtype)


def _plain(n: Array, norm2: Array) -> Array:
    """2 + (n - 2) |mu|^2 int_0^1 (1 - s)^(n - 1) exp(-|mu|^2 s (1 - s/2)) ds, at sigma = 1.

    This is equation (5) with 1 / |y|^2 written as a Laplace integral. No terms cancel.
    """
    rate = n - 1 + norm2
    slack = jnp.sqrt(jnp.maximum(1 - 2 * DECAY * norm2 / rate / rate, 0))
    end = lax.stop_gradient(jnp.minimum(2 * DECAY / rate / (1 + slack), 1))
    total = jnp.zeros_like(end)
    for node, weight in zip(*_unit_rule(16, n.dtype), strict=True):
        s = end * node
        total += weight * jnp.exp((n - 1) * jnp.log1p(-s) - norm2 * s * (1 - s / 2))
    return 2 + (n - 2) * (norm2 * end) * total


def _log1p_less_x(x: Array) -> Array:
    """log(1 + x) - x, to relative precision near 0."""
    u = x / (2 + x)
    series = 2 * u**3 * jnp.polyval(1 / jnp.arange(13, 2, -2, dtype=x.dtype), u * u) - x * u
    return jnp.where(jnp.abs(x) < 0.1, series, jnp.log1p(x) - x)


def _angle_integral(n: Array, tilt: Array, shift: Array) -> Array:
    """int cos(a)^(n - 2) exp(tilt sin(a) - shift) da over a half turn, around its peak."""
    nodes, weights = _unit_rule(48, n.dtype)
    peak = jnp.arcsin(2 * tilt / (n - 2 + jnp.hypot(n - 2, 2 * tilt)) * (1 - 1e-6))
    reach = 8 / jnp.sqrt(n - 2 + tilt)
    low, high = jnp.maximum(peak - reach, -jnp.pi / 2), jnp.minimum(peak + reach, jnp.pi / 2)
    sine = jnp.sin(low[..., None] + (high - low)[..., None] * nodes)
    exponent = (n - 2) / 2 * jnp.log1p(-(sine**2)) + tilt[..., None] * sine - shift
    return (high - low) * (weights * jnp.exp(exponent)).sum(axis=-1)


@jax.custom_jvp
def _saving(n: Array, cut: Array, norm2: Array) -> Array:
    """E[4 - (cut - T)^2 / T; T < cut] for T = |y|^2 in n dimensions, by polar quadrature.

    With cut = n - 2 it is how much less Stein's unbiased risk is for the positive part.
    """
    nodes, weights = _unit_rule(48, n.dtype)
    mode = jnp.sqrt(n - 1)

    def radial(low: Array, high: Array) -> tuple[Array, Array]:
        offset = low + (high - low) * nodes
        density = jnp.exp((n - 1) * _log1p_less_x(offset / mode) - offset**2 / 2)
        return offset, (high - low) * weights * density

    start, zero = jnp.maximum(-mode, -6.5), jnp.zeros_like(n)
    offset, mass = radial(start, (cut - (n - 1)) / (jnp.sqrt(cut) + mode))
    short = cut - (n - 1) - offset * (2 * mode + offset)
    angles = _angle_integral(n, jnp.sqrt(norm2) * (mode + offset), norm2 / 2)
    total = radial(start, zero + 7)[1].sum() * _angle_integral(n, zero, zero)
    return (mass * angles * (4 - (short / (mode + offset)) ** 2)).sum() / total


@_saving.defjvp
def _saving_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    # The noncentral chi-squared recurrence, which unlike sqrt(norm2) is smooth at 0.
    n, cut, norm2 = primals
    value = _saving(n, cut, norm2)
    return value, (_saving(n + 2, cut, norm2) - value) / 2 * tangents[2]


@partial(jax.jit, static_argnames="positive")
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
    signal = jnp.minimum(norm2 / jnp.where(sigma == 0, 1, sigma**2), jnp.finfo(n.dtype).max ** 0.5)
    risk = _plain(size, signal)
    if positive:
        # The saving underflows well before this cap, which keeps its exponents precise.
        capped = jnp.minimum(signal, 4 * size + 400)
        flat = [x.ravel() for x in jnp.broadcast_arrays(size, size - 2, capped)]
        risk -= lax.map(lambda x: _saving(*x), flat, batch_size=64).reshape(risk.shape)
    return sigma**2 * jnp.where(n < 3, n, risk)
