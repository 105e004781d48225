"""Shifts and scales a regression, so that the unit lattice and one sigma describe it."""

from functools import partial
from typing import NamedTuple

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import NORMAL_MEDIAN
from jaxagg.mixing.arm import variance_floor
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles.compiling import matmul, unless_numpy

OUTLYING = 5.0  # In robust sds.


class Frame(NamedTuple):
    """A regression in which the blend theta predicts level + theta @ (P - level - biases)."""

    errors: Tensor  # (rows, candidates): of the unit lattice's corners, over any known sigma.
    y: Tensor  # Less `level`, over any known sigma.
    sigma: Tensor  # (rows, 1), or (1, 1) for all rows. It is 1 if unknown.
    level: Tensor
    biases: Tensor  # (candidates,)


def check_row_sigma(shape: tuple[int, ...], rows: int) -> None:
    """Refuses a sigma for each candidate, which would say nothing of their combinations."""
    if shape not in [(), (1,), (rows, 1)]:
        raise ValueError(
            f"sigma must be a number or have shape ({rows}, 1), not {shape}: every combination of "
            "the candidates shares it. For one sigma in each row, pass sigma[:, None]."
        )


def _is_typical(residuals: Tensor, weight: Tensor) -> Tensor:
    """Whether each row counts, and is within `OUTLYING` robust sds of the median."""
    xp = namespace(residuals)
    counted = xp.where(weight > 0, residuals, xp.nan)
    distance = xp.abs(counted - xp.nanmedian(counted))
    return distance <= OUTLYING * xp.nanmedian(distance) / NORMAL_MEDIAN


def _means(
    errors: Tensor, y: Tensor, weight: Tensor, sigma: Tensor, likelihood: Likelihood
) -> tuple[Tensor, Tensor]:
    """The means of y and of the errors, by precision, and without outliers if tails are heavy."""
    xp = namespace(errors)
    least = xp.where(weight > 0, sigma, xp.inf).min()
    weight = weight * xp.minimum(least / sigma, 1) ** 2
    if not likelihood.is_gaussian:
        weight = weight * _is_typical(errors.mean(axis=1), weight)
    shares = weight / weight.sum()
    return matmul(shares, y), matmul(shares, errors)


@partial(unless_numpy, static_argnames="radius")
def frame_of(
    errors: Tensor,
    y: Tensor,
    weight: Tensor,
    sigma: Tensor | None,
    likelihood: Likelihood,
    radius: float | None,
) -> Frame:
    """The frame for a ball of this radius, given (rows, candidates) predictions minus y.

    A blend's error is linear in `errors` and y, so whatever is done to both is done to it.
    Without a radius every column is centred on its own mean, which fits the intercept: weights
    whose sum is far from 1 would multiply any gap between the candidates' means and y's.
    """
    xp = namespace(errors, y, weight, sigma)
    if sigma is None:
        column = xp.ones((1, 1), y.dtype)
    else:
        floored = xp.maximum(sigma, xp.sqrt(variance_floor(y.var()))).reshape(-1, 1)
        column = xp.where(weight[:, None] > 0, floored, 1)
    if radius is None:
        level, biases = _means(errors, y, weight, column[:, 0], likelihood)
        errors = errors - biases
    else:
        level = xp.zeros_like(y[0])
        biases = xp.zeros_like(errors[0])
        errors = radius * errors + (radius - 1) * y[:, None]
    return Frame(errors / column, (y - level) / column[:, 0], column, level, biases)
