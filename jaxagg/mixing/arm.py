"""Adaptive regression by mixing (ARM): Yang (2004), section 2.1."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, compiled
from jaxagg._numerics import dot, floats, regression_inputs, spread, standard_promotion
from jaxagg.mixing.densities import Densities, Density, Gaussian, as_densities, log_densities

CPU_BLOCK = 20  # Rows per step. A triangular product this small is cheaper than a cumulative sum.
ACCELERATOR_ENTRIES = 2**24  # Per step, since each step there costs a launch.

State = TypeVar("State")


class Stages(NamedTuple):
    """An order of rows: `order[:split]` estimate variances and `order[split:stop]` are mixed."""

    order: Tensor
    split: Tensor
    stop: Tensor
    weight: Tensor  # Of each row, before ordering. A likelihood is raised to this power.

    def variance_weights(self) -> Array:
        """By position in the order: the weight of each row that estimates variances, and else 0."""
        return jnp.where(jnp.arange(len(self.order)) < self.split, self.weight[self.order], 0)


def in_order(y: Array, split: int | None = None) -> Stages:
    """Every row as given, with the first half (or `split` rows) for the variances."""
    rows = len(y)
    if split is None and rows < 2:
        raise ValueError("ARM needs two rows to estimate a variance and mix. Pass sigma instead.")
    return Stages(jnp.arange(rows), rows // 2 if split is None else split, rows, jnp.ones_like(y))


def _fold(
    step: Callable[[State, Array, Array], State],
    start: State,
    stages: Stages,
    span: tuple[Tensor, Tensor],
    width: int,
) -> State:
    """Folds `step(state, rows, weight)` over a span of the order, in blocks for the device."""
    first, stop = span

    def in_blocks(height: int) -> State:
        def body(block: Array, state: State) -> State:
            position = first + block * height + jnp.arange(height)
            rows = stages.order[jnp.minimum(position, stop - 1)]
            return step(state, rows, jnp.where(position < stop, stages.weight[rows], 0))

        return lax.fori_loop(0, (stop - first + height - 1) // height, body, start)

    large = max(min(ACCELERATOR_ENTRIES // width, (len(stages.order) + 1) // 2), 1)
    return lax.platform_dependent(
        cpu=partial(in_blocks, CPU_BLOCK), default=partial(in_blocks, large)
    )


def _running_sums(weight: Array, terms: Array) -> Array:
    """The weighted sums of (rows, candidates) terms up to each row, up to a constant in each."""
    if len(weight) <= CPU_BLOCK:
        return dot(jnp.tri(len(weight), dtype=terms.dtype) * weight, terms)
    # What all candidates share would cost a long sum its digits.
    return jnp.cumsum(weight[:, None] * (terms - terms.max(axis=1, keepdims=True)), axis=0)


def variance_floor(variance: Tensor) -> Tensor:
    """The least variance that ARM believes, given y's: an exact fit must not divide by zero."""
    info = jnp.finfo(variance.dtype)
    return info.eps**2 * variance + info.tiny


def _floored_root(variance: Array, floor: Array) -> Array:
    return jnp.sqrt(jnp.clip(variance, floor, jnp.finfo(variance.dtype).max))


def _column_sigma(errors: Array, stages: Stages, floor: Array) -> Array:
    """Step 3 of ARM, for the columns of (rows, candidates) `errors`."""

    def step(state: tuple[Array, Array], rows: Array, weight: Array) -> tuple[Array, Array]:
        total, count = state
        squares = jnp.minimum(errors[rows] ** 2, jnp.finfo(errors.dtype).max)  # 0 * inf is NaN.
        return total + dot(weight, squares), count + weight.sum()

    zeros = jnp.zeros_like(errors[0])
    total, count = _fold(step, (zeros, zeros[0]), stages, (0, stages.split), len(zeros))
    return _floored_root(total / count, floor)


def net_sigma(features: Array, coefficients: Array, stages: Stages, floor: Array) -> Array:
    """Step 3 of ARM, for the errors `features @ coefficients`, which are never built."""
    weight = stages.variance_weights()
    # A triangular factor keeps the digits that a Gram matrix would lose to cancellation.
    factor = jnp.linalg.qr(features[stages.order] * jnp.sqrt(weight)[:, None], mode="r")
    return _floored_root((dot(factor, coefficients) ** 2).sum(axis=0) / weight.sum(), floor)


def mix_rows(
    residuals: Callable[[Array], Array],
    stages: Stages,
    log_prior: Array,
    densities: tuple[Density, ...],
    sigma: Array,
) -> tuple[Array, Array]:
    """Steps 4 and 5 of ARM, for candidates whose `residuals(rows)` are (len(rows), candidates).

    The prior is on (densities * candidates,) pairs. So are the results: the last log posterior,
    and the sum of the posteriors over the weighted rows.
    """
    # Logs of ratios near 1 keep their precision when summed over many rows.
    least = sigma.min(axis=-1, keepdims=True)
    precision = least / sigma / least
    log_precision = jnp.log(jnp.maximum(least / sigma, jnp.finfo(sigma.dtype).tiny))

    def at(values: Array, rows: Array) -> Array:
        return values[rows] if values.ndim == 2 else values

    def step(state: tuple[Array, Array], rows: Array, weight: Array) -> tuple[Array, Array]:
        log_posterior, total = state
        z = residuals(rows) * at(precision, rows)
        terms = [term + at(log_precision, rows) for term in log_densities(densities, z)]
        logits = log_posterior + _running_sums(weight, jnp.concatenate(terms, axis=1))
        top = logits.max(axis=1, keepdims=True)
        odds = jnp.exp(logits - top)
        return logits[-1] - top[-1], total + dot(weight / odds.sum(axis=1), odds)

    start = (log_prior, jnp.zeros_like(log_prior))
    return _fold(step, start, stages, (stages.split, stages.stop), len(log_prior))


def candidate_shares(total: Array, candidates: int) -> Array:
    """(candidates,): the sums of `mix_rows`, added over the densities and normalised."""
    return total.reshape(-1, candidates).sum(axis=0) / total.sum()


def _arm(
    residuals: Callable[[Array], Array],
    estimate_sigma: Callable[[Stages, Array], Array],
    stages: Stages,
    log_prior: Array,
    densities: Densities,
    sigma: Array | None,
    variance: Array,
) -> Array:
    """Steps 3 to 5 for one order of the rows. A known sigma leaves all rows to be mixed."""
    floor = variance_floor(variance)
    if sigma is None:
        sigma = estimate_sigma(stages, floor)
        sigma = jnp.where(log_prior > -jnp.inf, sigma, sigma.max())
    else:
        sigma = jnp.maximum(sigma, jnp.sqrt(floor))
        stages = stages._replace(split=0)
    densities = as_densities(densities)
    _, total = mix_rows(residuals, stages, jnp.tile(log_prior, len(densities)), densities, sigma)
    return candidate_shares(total, len(log_prior))


def _arm_on_columns(
    errors: Array,
    stages: Stages,
    log_prior: Array,
    densities: Densities,
    sigma: Array | None,
    variance: Array,
) -> Array:
    estimate = partial(_column_sigma, errors)
    return _arm(lambda rows: -errors[rows], estimate, stages, log_prior, densities, sigma, variance)


@partial(compiled, static=("densities",))
def mix_columns(
    errors: Array,
    stages: Stages,
    log_prior: Array,
    sigma: Array | None,
    variance: Array,
    densities: tuple[Density, ...],
) -> Array:
    """ARM on (rows, candidates) errors, averaged over a leading axis of orders and splits."""

    def for_order(ordering: tuple[Array, Array]) -> Array:
        one = Stages(*ordering, stages.stop, stages.weight)
        return _arm_on_columns(errors, one, log_prior, densities, sigma, variance)

    return lax.map(for_order, (stages.order, stages.split)).mean(axis=0)


def check_sigma(shape: tuple[int, ...], rows: int, size: int) -> None:
    """Refuses a given sigma that could be read along the wrong axis."""
    if shape not in [(1,), (size,), (rows, 1), (rows, size)]:
        raise ValueError(
            f"sigma must be a number or have shape ({size},), ({rows}, 1) or ({rows}, {size}), "
            f"not {shape}."
        )


def _checked(
    y: Array, size: int, log_prior: ArrayLike | None, sigma: ArrayLike | None
) -> tuple[Stages, Array, Array | None]:
    """The rows in their own order, the log prior and sigma, from a kernel's arguments."""
    log_prior = jnp.asarray(jnp.zeros(size) if log_prior is None else log_prior, y.dtype)
    if log_prior.shape != (size,):
        raise ValueError(f"log_prior must have shape ({size},), not {log_prior.shape}.")
    if sigma is None:
        return in_order(y), log_prior, None
    sigma = jnp.atleast_1d(jnp.asarray(sigma, y.dtype))
    check_sigma(sigma.shape, len(y), size)
    return in_order(y, 0), log_prior, sigma


@partial(jax.jit, static_argnames="errors")
@standard_promotion()
def arm_weights(
    predictions: ArrayLike,
    y: ArrayLike,
    *,
    log_prior: ArrayLike | None = None,
    errors: Densities = Gaussian(),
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
    stages, log_prior, sigma = _checked(y, predictions.shape[1], log_prior, sigma)
    return _arm_on_columns(predictions - y[:, None], stages, log_prior, errors, sigma, y.var())


@partial(jax.jit, static_argnames=("errors", "devices"))
@standard_promotion()
def net_weights(
    predictions: ArrayLike,
    y: ArrayLike,
    net: ArrayLike,
    *,
    log_prior: ArrayLike | None = None,
    errors: Densities = Gaussian(),
    sigma: ArrayLike | None = None,
    devices: tuple[jax.Device, ...] | None = None,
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
    stages, log_prior, sigma = _checked(y, len(net), log_prior, sigma)

    def residuals(rows: Array) -> Array:
        return dot(features[rows], coefficients)

    estimate = partial(net_sigma, features, coefficients)
    return _arm(residuals, estimate, stages, log_prior, errors, sigma, y.var())
