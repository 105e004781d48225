"""Adaptive regression by mixing (ARM): Yang (2004), section 2.1."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import dot, floats, regression_inputs, spread
from jaxagg.mixing.densities import Errors, Gaussian, as_densities

BLOCK = 20  # Rows per step. A triangular product this small is cheaper than a cumulative sum.


class Stages(NamedTuple):
    """An order of rows: `order[:split]` estimate variances and `order[split:stop]` are mixed."""

    order: Any
    split: Any
    stop: Any
    weight: Any  # Of each row, before ordering. A likelihood is raised to this power.


def in_order(y: Array, split: int | None = None) -> Stages:
    """Every row as given, with the first half (or `split` rows) for the variances."""
    rows = len(y)
    if split is None and rows < 2:
        raise ValueError("ARM needs two rows to estimate a variance and mix. Pass sigma instead.")
    return Stages(jnp.arange(rows), rows // 2 if split is None else split, rows, jnp.ones_like(y))


def _fold(step: Callable[..., Any], init: Any, stages: Stages, start: Any, stop: Any) -> Any:
    """Folds `step(state, rows, weight)` over blocks of `order[start:stop]`."""

    def body(block: Array, state: Any) -> Any:
        position = start + block * BLOCK + jnp.arange(BLOCK)
        rows = stages.order[jnp.minimum(position, stop - 1)]
        return step(state, rows, jnp.where(position < stop, stages.weight[rows], 0))

    return lax.fori_loop(0, (stop - start + BLOCK - 1) // BLOCK, body, init)


def variance_floor(variance: Array) -> Array:
    """The least variance that ARM believes, given y's: an exact fit must not divide by zero."""
    info = jnp.finfo(variance.dtype)
    return info.eps**2 * variance + info.tiny


def _floored_root(variance: Array, floor: Array) -> Array:
    return jnp.sqrt(jnp.clip(variance, floor, jnp.finfo(variance.dtype).max))


def column_sigma(errors: Array, stages: Stages, floor: Array) -> Array:
    """Step 3 of ARM, for the columns of (rows, candidates) `errors`."""

    def step(state: tuple[Array, Array], rows: Array, weight: Array) -> tuple[Array, Array]:
        squares = jnp.minimum(errors[rows] ** 2, jnp.finfo(errors.dtype).max)  # 0 * inf is NaN.
        return state[0] + dot(weight, squares), state[1] + weight.sum()

    zeros = jnp.zeros_like(errors[0])
    squares, count = _fold(step, (zeros, zeros[0]), stages, 0, stages.split)
    return _floored_root(squares / count, floor)


def net_sigma(features: Array, coefficients: Array, stages: Stages, floor: Array) -> Array:
    """Step 3 of ARM, for the errors `features @ coefficients`, which are never built."""
    weight = stages.weight[stages.order] * (jnp.arange(len(features)) < stages.split)
    # A triangular factor keeps the digits that a Gram matrix would lose to cancellation.
    factor = jnp.linalg.qr(features[stages.order] * jnp.sqrt(weight)[:, None], mode="r")
    return _floored_root((dot(factor, coefficients) ** 2).sum(axis=0) / weight.sum(), floor)


def progressive_weights(
    residuals: Callable[[Array], Array],
    stages: Stages,
    log_prior: Array,
    errors: Errors,
    sigma: Array,
) -> Array:
    """Steps 4 and 5 of ARM, for candidates whose `residuals(rows)` are (len(rows), candidates)."""
    densities = as_densities(errors)
    # Logs of ratios near 1 keep their precision when summed over many rows.
    least = sigma.min(axis=-1, keepdims=True)
    ratio = least / sigma
    log_ratio = jnp.log(jnp.maximum(ratio, jnp.finfo(sigma.dtype).tiny))
    wildest = jnp.finfo(sigma.dtype).max ** 0.25
    lower = jnp.tri(BLOCK, dtype=sigma.dtype)

    def step(state: tuple[Array, Array], rows: Array, weight: Array) -> tuple[Array, Array]:
        log_posterior, total = state
        scale, log_scale = (x[rows] if x.ndim == 2 else x for x in (ratio / least, log_ratio))
        z = jnp.clip(residuals(rows) * scale, -wildest, wildest)
        terms = jnp.concatenate([h.log_density(z) + log_scale for h in densities], axis=1)
        logits = log_posterior + dot(lower * weight, terms)
        top = logits.max(axis=1, keepdims=True)
        odds = jnp.exp(logits - top)
        return logits[-1] - top[-1], total + dot(weight / odds.sum(axis=1), odds)

    start = jnp.tile(log_prior, len(densities))
    _, total = _fold(step, (start, jnp.zeros_like(start)), stages, stages.split, stages.stop)
    total = total.reshape(len(densities), -1).sum(axis=0)
    return total / total.sum()


def check_sigma(shape: tuple[int, ...], rows: int, size: int) -> None:
    """Refuses a given sigma that could be read along the wrong axis."""
    if shape not in [(1,), (size,), (rows, 1), (rows, size)]:
        raise ValueError(
            f"sigma must be a number or have shape ({size},), ({rows}, 1) or ({rows}, {size}), "
            f"not {shape}."
        )


def _mix(
    residuals: Callable[[Array], Array],
    estimate_sigma: Callable[[Stages, Array], Array],
    y: Array,
    size: int,
    log_prior: ArrayLike | None,
    errors: Errors,
    sigma: ArrayLike | None,
) -> Array:
    prior = jnp.zeros(size, y.dtype) if log_prior is None else jnp.asarray(log_prior, y.dtype)
    if prior.shape != (size,):
        raise ValueError(f"log_prior must have shape ({size},), not {prior.shape}.")
    floor = variance_floor(y.var())
    if sigma is None:
        stages = in_order(y)
        return progressive_weights(residuals, stages, prior, errors, estimate_sigma(stages, floor))
    sigma = jnp.atleast_1d(jnp.asarray(sigma, y.dtype))
    check_sigma(sigma.shape, len(y), size)
    sigma = jnp.maximum(sigma, jnp.sqrt(floor))
    return progressive_weights(residuals, in_order(y, 0), prior, errors, sigma)


@partial(jax.jit, static_argnames="errors")
def arm_weights(
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    log_prior: ArrayLike | None = None,
    errors: Errors = Gaussian(),
    sigma: ArrayLike | None = None,
) -> Array:
    """The mean over k of the posterior pi_j prod_{i <= k} h(r_ij / sigma_j) / sigma_j, normalised.

    Rows are taken in the order given. The first `rows // 2` estimate each sigma_j and the rest
    are mixed. With `sigma` given, all rows are mixed.

    Args:
        predictions: (rows, candidates), held out.
        y: (rows,).
        log_prior: (candidates,), up to a constant. Uniform by default.
        errors: the density h, or a tuple of them to mix over with equal prior (section 5).
        sigma: a number, (candidates,), (rows, 1) or (rows, candidates).

    Returns:
        (candidates,) weights that sum to 1.

    >>> predictions = jnp.array([[1.0, 2.0], [2.0, 3.0]])
    >>> print(arm_weights(predictions, jnp.array([1.0, 2.0]), sigma=1.0).round(2))
    [0.68 0.32]
    """
    predictions, y = regression_inputs(predictions, y)
    residuals, size = y[:, None] - predictions, predictions.shape[1]
    estimate = partial(column_sigma, residuals)
    return _mix(lambda rows: residuals[rows], estimate, y, size, log_prior, errors, sigma)


@partial(jax.jit, static_argnames=("errors", "devices"))
def net_weights(
    predictions: ArrayLike,
    y: ArrayLike,
    net: ArrayLike,
    *,
    log_prior: ArrayLike | None = None,
    errors: Errors = Gaussian(),
    sigma: ArrayLike | None = None,
    devices: tuple[Any, ...] | None = None,
) -> Array:
    """`arm_weights(predictions @ net.T, y)`, in memory that does not grow with the rows.

    Args:
        predictions: (rows, candidates), held out.
        y: (rows,).
        net: (points, candidates) coefficients, such as `l1_lattice(candidates, resolution)`.
        log_prior, errors, sigma: as for `arm_weights`, with the points as candidates.
        devices: a tuple of devices to divide the points among.

    Returns:
        (points,) weights. The mixture's coefficients are `weights @ net`.
    """
    predictions, y, net = floats(predictions, y, net)
    predictions, y = regression_inputs(predictions, y)
    if net.shape[1:] != predictions.shape[1:] or net.size == 0:
        raise ValueError(f"net must have shape (points, {predictions.shape[1]}), not {net.shape}.")
    # y is subtracted before the product, since candidates may sit at 1e6 +- 1.
    features = jnp.column_stack([y[:, None] - predictions, y])
    coefficients = spread(jnp.vstack([net.T, 1 - net.sum(axis=1)]), devices)
    return _mix(
        lambda rows: dot(features[rows], coefficients),
        partial(net_sigma, features, coefficients),
        y,
        len(net),
        log_prior,
        errors,
        sigma,
    )
