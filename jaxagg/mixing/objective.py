"""The mean of any loss over the rows, and one-dimensional questions about it.

The loss is averaged over a window about each error, which gives a kinked loss a curvature.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxagg._arrays import Tensor, compiled
from jaxagg._numerics import dot, ratio
from jaxagg.losses import Loss
from jaxagg.sources.rows import Rows

WIDE_WINDOW = 0.3  # Relative to the mean absolute error.
FAR = 1e6  # In ranges of y: no sound loss prefers predictions this far off.


class Objective(NamedTuple):
    """The weighted mean of `loss.of_errors(errors * unit, y)`. Row weights sum to 1."""

    loss: Loss
    y: Tensor
    weight: Tensor
    unit: Tensor

    @classmethod
    def of(cls, source: Rows, loss: Loss) -> "Objective":
        """For the padded errors that `source.errors()` gives."""
        y, weight, stretch, units = source.target
        pad = source.matrix.pad
        return cls(loss, pad(y * stretch), pad(weight), 1 / units.scale)

    def rows(self, errors: Array) -> Array:
        """The weighted loss of each row of (rows,) or (rows, candidates) errors."""
        by_row = (-1, *[1] * (errors.ndim - 1))
        weight = self.weight.reshape(by_row)
        values = self.loss.of_errors(
            errors * self.unit.astype(errors.dtype), self.y.reshape(by_row)
        )
        return jnp.where(weight > 0, values * weight.astype(values.dtype), 0)

    def value(self, errors: Array) -> Array:
        """The mean loss, or infinity where it is undefined."""
        total = self.rows(errors).sum(axis=0)
        return jnp.where(jnp.isnan(total), jnp.inf, total)

    def _value_and_slope(self, errors: Array) -> tuple[Array, Array]:
        return jax.jvp(self.rows, (errors,), (jnp.ones_like(errors),))

    def slope(self, errors: Array) -> Array:
        """Each row's own slope, which is NaN outside the loss's domain."""
        value, slope = self._value_and_slope(errors)
        return jnp.where(jnp.isfinite(value), slope, jnp.nan)

    def smoothed(self, errors: Array, window: Array) -> tuple[Array, Array]:
        """Each row's slope and curvature, averaged over `errors +- window` where it can be."""
        low, low_slope = self._value_and_slope(errors - window)
        high, high_slope = self._value_and_slope(errors + window)
        is_defined = jnp.isfinite(high - low)
        slope = jnp.where(is_defined, (high - low) / (2 * window), self.slope(errors))
        curvature = jnp.where(is_defined, jnp.maximum(high_slope - low_slope, 0), 0) / (2 * window)
        return slope, curvature

    def damped(self, errors: Array, window: Array) -> tuple[Array, Array]:
        """`smoothed`, with a little curvature where the loss is linear, to bound Newton's step."""
        slope, curvature = self.smoothed(errors, window)
        return slope, curvature + 0.02 * jnp.abs(slope) / (jnp.abs(errors) + self.spread(errors))

    def spread(self, errors: Array) -> Array:
        """The mean absolute error, kept from 0."""
        return dot(self.weight, jnp.abs(errors)) + jnp.finfo(errors.dtype).eps


def line_minimum(
    slopes: Callable[[Array], Array], errors: Array, change: Array, halvings: int
) -> Array:
    """The step from 0 to 1 along `change` at which the loss stops falling, or leaves its domain."""

    def halve(_: int, bounds: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = bounds
        middle = (low + high) / 2
        is_falling = dot(slopes(errors + middle * change), change) < 0
        return jnp.where(is_falling, middle, low), jnp.where(is_falling, high, middle)

    zero = jnp.zeros((), errors.dtype)
    low, high = lax.fori_loop(0, halvings, halve, (zero, zero + 1))
    return jnp.where(high == 1, 1, low)


@compiled
def best_shift(objective: Objective, errors: Array) -> tuple[Array, Array]:
    """The constant to add to the errors for the least loss, and that loss."""
    reach = jnp.abs(errors).max(where=objective.weight > 0, initial=0) + objective.spread(errors)
    downhill = -2 * reach * jnp.sign(objective.slope(errors).sum())
    shift = downhill * line_minimum(objective.slope, errors, jnp.full_like(errors, downhill), 40)
    before = objective.value(errors)
    after = objective.value(errors + shift)
    return jnp.where(after < before, shift, 0), jnp.minimum(before, after)


@compiled
def is_unbounded(objective: Objective, errors: Array) -> Array:
    """Whether shifting or stretching these predictions absurdly far lowers their loss."""
    predictions = objective.y / objective.unit + errors
    level = predictions - dot(objective.weight, predictions)
    ways = jnp.stack([jnp.ones_like(level), level], axis=1)
    far = objective.value(errors[:, None] + FAR * jnp.concatenate([ways, -ways], axis=1)).min()
    near = objective.value(errors)
    return jnp.isfinite(near) & (far < near - 1e-3 * jnp.abs(near))


class Quadratic(NamedTuple):
    """The weighted least-squares problem that mimics a loss near some errors."""

    residuals: Tensor  # Fitting these is one step of Fisher scoring.
    weight: Tensor  # Of each row. Times `curvature`, it is the row's curvature.
    curvature: Tensor
    window: Tensor


def _relative_curvature(objective: Objective, errors: Array) -> Array:
    """(rows,): how sharply the loss bends if the prediction is right, over the typical row's.

    Unlike the curvature at the observed y, it does not depend on the row's own luck. For a
    log-likelihood it is Fisher's information, and for the pinball loss it is 1.
    """
    if_right = objective._replace(y=objective.y + errors * objective.unit)
    _, curvature = if_right.smoothed(jnp.zeros_like(errors), 0.01 * objective.spread(errors))
    is_known = jnp.isfinite(curvature) & (curvature > 0)
    logs = jnp.log(jnp.where(is_known, ratio(curvature, objective.weight), 1))
    typical = ratio(dot(objective.weight, logs), dot(objective.weight, is_known))
    return jnp.where(is_known, jnp.exp(logs - typical).clip(1e-6, 1e3), 1)


@compiled
def quadratic_model(objective: Objective, errors: Array) -> Quadratic:
    """The model near these errors. Windows are narrower where the loss bends more sharply."""
    relative = _relative_curvature(objective, errors)
    window = WIDE_WINDOW * objective.spread(errors * jnp.sqrt(relative)) / jnp.sqrt(relative)
    slope, curvature = objective.damped(errors, window)
    overall = jnp.nansum(curvature / relative)
    weight = objective.weight * relative
    residuals = -ratio(ratio(slope, weight), overall)
    return Quadratic(jnp.where(jnp.isfinite(residuals), residuals, 0), weight, overall, window)


@compiled
def trusted_step(objective: Objective, model: Quadratic, errors: Array, change: Array) -> Array:
    """The longest of the steps 1, 1/2, 1/4, ... that stays in the domain and suits the model.

    It suits it if the loss bends at most twice as much, so that a Newton step cannot raise it.
    """
    slope = -model.curvature * model.weight * model.residuals
    expected = model.curvature * dot(model.weight, change**2)

    def is_too_long(length: Array) -> Array:
        moved = errors + length * change
        bend = dot(objective.smoothed(moved, model.window)[0] - slope, change)
        suits = jnp.isfinite(objective.value(moved)) & (bend <= 2 * length * expected)
        return ~suits & (length > 0)

    def halve(length: Array) -> Array:
        return jnp.where(length > 2**-20, length / 2, 0)

    return lax.while_loop(is_too_long, halve, jnp.ones((), errors.dtype))


mean_loss = compiled(Objective.value)
