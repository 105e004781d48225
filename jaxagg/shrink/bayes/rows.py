"""The estimates in standard units, and what their prior mean may depend on."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, eigh, masked_quantiles, namespace
from jaxagg.shrink.bayes._algebra import constant

# Errors outside these multiples of the estimates' range are stand-ins for 0 and inf.
ROUNDING_ERROR = 1e-12
USELESS_ERROR = 1e4
EXACT_ERROR = 1e-6  # Of the median error.
LOG_ERROR_REACH = 2.0  # Errors beyond e^2 times the median, either way, count as that far.


class Units(NamedTuple):
    """The median estimate, the median standard error, and the least error that is as bad as inf."""

    origin: Tensor
    scale: Tensor
    useless: Tensor

    @classmethod
    def of(cls, estimates: Tensor, errors: Tensor) -> "Units":
        """Errors of 0 or inf, and their stand-ins, have no say in the scale if any others do."""
        xp = namespace(estimates, errors)
        is_finite = errors < np.inf
        (origin,) = masked_quantiles(constant(estimates), is_finite, 0.5)
        reach = xp.where(is_finite, abs(constant(estimates) - origin), 0).max()
        is_positive = is_finite & (errors > 0)
        is_usual = (errors > ROUNDING_ERROR * reach) & (errors < USELESS_ERROR * reach)
        has_say = xp.where(is_usual.any(), is_usual, is_positive)
        sizes = xp.where(has_say, errors, xp.where(reach > 0, reach, 1))
        (scale,) = masked_quantiles(sizes, has_say | ~has_say.any(), 0.5)
        return cls(origin, scale, USELESS_ERROR * (reach + scale))


class Rows(NamedTuple):
    """Estimates in `Units`. Rows are the last axis.

    Attributes:
        y: the estimates, and 0 where they are not counted.
        noise: the squares of their standard errors, and 1 where they are not counted or believed.
        counted: 1, or 0 for a row whose error is useless.
        design: (columns, rows): 1, a basis of X, and last the log of the standard error.
    """

    y: Tensor
    noise: Tensor
    counted: Tensor
    design: Tensor


def basis(X: Tensor, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Orthonormal columns, over the counted rows, that span the centred (rows, columns) X.

    Returns:
        The basis as (columns, rows), and which of its columns are real. The others are 0.
    """
    xp = namespace(X, counted)
    if X.shape[1] == 0:
        return X.T, xp.zeros(0, bool)
    share = counted / counted.sum()
    shifted = X - X[counted.argmax()]  # Exactly 0 for a constant, as subtracting a mean is not.
    centred = divide(shifted, constant(abs(shifted.T * counted).max(axis=1)))
    centred = (centred - share @ centred).T
    values, vectors = eigh(constant((centred * share) @ centred.T))
    is_real = values > float(xp.finfo(X.dtype).eps) ** 0.75 * values.max()
    rotation = vectors * divide(1, xp.sqrt(abs(values))) * is_real
    return rotation.T @ centred, is_real


def rank(X: Tensor, counted: Tensor) -> Tensor:
    """How many coefficients the counted rows can determine, the intercept included."""
    return 1 + basis(X, counted)[1].sum()


def are_false_certainties(estimates: Tensor, errors: Tensor, units: Units) -> Tensor:
    """(rows,): those with no error, if any two of them are equal, like groups with no successes.

    Taken at their word, such ties would prove that the true values do not vary at all.
    """
    xp = namespace(estimates, errors)
    is_exact = errors <= EXACT_ERROR * units.scale
    ranked = xp.sort(xp.where(is_exact, constant(estimates), np.nan))
    return is_exact & (ranked[1:] == ranked[:-1]).any()


def standardise(estimates: Tensor, errors: Tensor, X: Tensor, units: Units) -> tuple[Rows, Tensor]:
    """The rows, and which columns of their design are real, the last one aside."""
    xp = namespace(estimates, errors, X)
    is_counted = errors < units.useless
    counted = is_counted.astype(estimates.dtype)
    y = (xp.where(is_counted, estimates, units.origin) - units.origin) / units.scale
    is_believed = is_counted & ~are_false_certainties(estimates, errors, units)
    noise = (xp.where(is_believed, errors, units.scale) / units.scale) ** 2
    limit = float(np.exp(2 * LOG_ERROR_REACH))
    log_error = xp.log(noise.clip(1 / limit, limit)) / 2
    columns, is_real = basis(X, counted)
    design = xp.concatenate([xp.ones_like(y)[None], columns, log_error[None]])
    return Rows(y, noise, counted, design), xp.concatenate([xp.ones(1, bool), is_real])
