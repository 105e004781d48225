"""Shifts and scales a regression, so that the unit lattice and one sigma describe it."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._numerics import NORMAL_MEDIAN, dot
from jaxagg.mixing.arm import variance_floor
from jaxagg.mixing.likelihood import Likelihood

OUTLYING = 5.0  # In robust sds.


class Frame(NamedTuple):
    """A regression in which the blend theta predicts level + theta @ (P - level - biases)."""

    errors: Array  # (rows, candidates): of the unit lattice's corners, over any known sigma.
    y: Array  # Less `level`, over any known sigma.
    sigma: Array  # (rows, 1), or (1, 1) for all rows. It is 1 if unknown.
    level: Array
    biases: Array  # (candidates,)


def check_row_sigma(shape: tuple[int, ...], rows: int) -> None:
    """Refuses a sigma for each candidate, which would say nothing of their combinations."""
    if shape not in [(), (1,), (rows, 1)]:
        raise ValueError(
            f"sigma must be a number or have shape ({rows}, 1), not {shape}: every combination of "
            "the candidates shares it. For one sigma in each row, pass sigma[:, None]."
        )


def _is_typical(residuals: Array, weight: Array) -> Array:
    """Whether each row counts, and is within `OUTLYING` robust sds of the median."""
    counted = jnp.where(weight > 0, residuals, jnp.nan)
    distance = jnp.abs(counted - jnp.nanmedian(counted))
    return distance <= OUTLYING * jnp.nanmedian(distance) / NORMAL_MEDIAN


def _means(
    errors: Array, y: Array, weight: Array, sigma: Array, likelihood: Likelihood
) -> tuple[Array, Array]:
    """The means of y and of the errors, by precision, and without outliers if tails are heavy."""
    least = jnp.where(weight > 0, sigma, jnp.inf).min()
    weight = weight * jnp.minimum(least / sigma, 1) ** 2
    if not likelihood.is_gaussian:
        weight = weight * _is_typical(errors.mean(axis=1), weight)
    shares = weight / weight.sum()
    return dot(shares, y), dot(shares, errors)


@partial(jax.jit, static_argnames="radius", inline=True)
def frame_of(
    errors: Array,
    y: Array,
    weight: Array,
    sigma: Array | None,
    likelihood: Likelihood,
    radius: float | None,
) -> Frame:
    """The frame for a ball of this radius, given (rows, candidates) predictions minus y.

    A blend's error is linear in `errors` and y, so whatever is done to both is done to it.
    Without a radius every column is centred on its own mean, which fits the intercept: weights
    whose sum is far from 1 would multiply any gap between the candidates' means and y's.
    """
    if sigma is None:
        column = jnp.ones((1, 1), y.dtype)
    else:
        floored = jnp.maximum(sigma, jnp.sqrt(variance_floor(y.var()))).reshape(-1, 1)
        column = jnp.where(weight[:, None] > 0, floored, 1)
    if radius is None:
        level, biases = _means(errors, y, weight, column[:, 0], likelihood)
        errors = errors - biases
    else:
        level = jnp.zeros_like(y[0])
        biases = jnp.zeros_like(errors[0])
        errors = radius * errors + (radius - 1) * y[:, None]
    return Frame(errors / column, (y - level) / column[:, 0], column, level, biases)
