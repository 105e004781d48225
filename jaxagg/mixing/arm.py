"""Adaptive regression by mixing (ARM): Yang (2004), section 2.1."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._arrays import (
    Tensor,
    compiled,
    map_at_once,
    map_items,
    namespace,
    segment_sum,
    take_item,
)
from jaxagg._host import stop_if_cancelled
from jaxagg._numerics import dot, floats, regression_inputs, spread, standard_promotion
from jaxagg.mixing.densities import Densities, Density, Gaussian, as_densities, log_densities
from jaxagg.sources.revisits import ByRow, Held, Revisited

CPU_BLOCK = 20  # Rows per step. A triangular product this small is cheaper than a cumulative sum.
ACCELERATOR_ENTRIES = 2**24  # Per step, since each step there costs a launch.

State = TypeVar("State")


class Stages(NamedTuple):
    """An order of rows: `order[:split]` estimate variances and `order[split:stop]` are mixed."""

    order: Tensor
    split: Tensor
    stop: Tensor
    weight: Tensor  # Of each row, before ordering. A likelihood is raised to this power.

    def rows_from(self, start: Tensor, stop: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """The `size` rows from position `start` on, and their weights: 0 from `stop` on."""
        xp = namespace(self, start)
        positions = start + xp.arange(size, dtype=np.int32)
        rows = self.order[xp.minimum(positions, self.stop - 1)]
        return rows, xp.where(positions < stop, self.weight[..., rows], 0)

    def variance_weights(self) -> Array:
        """By position in the order: the weight of each row that estimates variances, and else 0."""
        return jnp.where(jnp.arange(len(self.order)) < self.split, self.weight[self.order], 0)


def in_order(y: Array, split: int | None = None) -> Stages:
    """Every row as given, with the first half (or `split` rows) for the variances."""
    rows = len(y)
    if split is None and rows < 2:
        raise ValueError("Too few rows: ARM needs one for each of its two stages.")
    return Stages(jnp.arange(rows), rows // 2 if split is None else split, rows, jnp.ones_like(y))


def unit_of(y: Array) -> Array:
    """The range of y, or 1 if it has none. In this unit, squares keep within float32's range."""
    extent = jnp.ptp(lax.stop_gradient(y))
    return jnp.where(extent > 0, extent, 1)


def _at(values: Tensor, rows: Tensor) -> Tensor:
    """Those of some rows, if the values differ by row."""
    return values[rows] if values.ndim == 2 else values


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Noise:
    """What turns errors into likelihoods."""

    densities: tuple[Density, ...] = field(metadata={"static": True})
    sigma: Tensor  # None until it is known.
    variance: Tensor  # Of y.
    limits: tuple[Tensor, Tensor] | None = None  # (rows, 1) each: errors are clipped to them.

    def of_rows(self, rows: Tensor) -> "Noise":
        """For just these rows."""
        return jax.tree.map(lambda values: _at(values, rows), self)

    def clipped(self, errors: ByRow, rows: Array) -> Array:
        """The errors of some rows, within their limits."""
        if self.limits is None:
            return errors[rows]
        return errors[rows].clip(*(end[rows] for end in self.limits))


def _fold(
    step: Callable[[State, Array, Array], State], start: State, stages: Stages, width: int
) -> State:
    """Folds `step(state, rows, weight)` over `order[split:stop]`, in blocks for the device."""
    first = stages.split
    stop = stages.stop

    def in_blocks(height: int) -> State:
        def body(block: Array, state: State) -> State:
            return step(state, *stages.rows_from(first + block * height, stop, height))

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


def _floored_root(variance: Tensor, floor: Tensor) -> Tensor:
    xp = namespace(variance, floor)
    return xp.sqrt(xp.clip(variance, floor, xp.finfo(variance.dtype).max))


def net_sigma(features: Array, coefficients: Array, stages: Stages, floor: Array) -> Array:
    """Step 3 of ARM, for the errors `features @ coefficients`, which are never built."""
    weight = stages.variance_weights()
    # A triangular factor keeps the digits that a Gram matrix would lose to cancellation.
    factor = jnp.linalg.qr(features[stages.order] * jnp.sqrt(weight)[:, None], mode="r")
    return _floored_root((dot(factor, coefficients) ** 2).sum(axis=0) / weight.sum(), floor)


def _mix(
    log_likelihoods: Callable[[Array], Array], stages: Stages, log_prior: Array
) -> tuple[Array, Array]:
    """Steps 4 and 5 of ARM, for candidates whose `log_likelihoods(rows)` are (rows, candidates).

    It gives the last log posterior, and the sum of the posteriors over the weighted rows.
    """

    def step(state: tuple[Array, Array], rows: Array, weight: Array) -> tuple[Array, Array]:
        log_posterior, total = state
        logits = log_posterior + _running_sums(weight, log_likelihoods(rows))
        top = logits.max(axis=1, keepdims=True)
        odds = jnp.exp(logits - top)
        return logits[-1] - top[-1], total + dot(weight / odds.sum(axis=1), odds)

    return _fold(step, (log_prior, jnp.zeros_like(log_prior)), stages, len(log_prior))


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

    def log_likelihoods(rows: Array) -> Array:
        z = residuals(rows) * _at(precision, rows)
        terms = [term + _at(log_precision, rows) for term in log_densities(densities, z)]
        return jnp.concatenate(terms, axis=1)

    return _mix(log_likelihoods, stages, log_prior)


def candidate_shares(total: Tensor, candidates: int) -> Tensor:
    """(candidates,): the sums of `mix_rows`, added over the densities and normalised."""
    return total.reshape(-1, candidates).sum(axis=0) / total.sum()


def _settle_sigma(
    estimate: Callable[[Tensor], Tensor], stages: Stages, log_prior: Tensor, noise: Noise
) -> tuple[Tensor, Stages]:
    """Step 3, by `estimate(floor)`, and the rows that are left to mix: all, if sigma is known."""
    xp = namespace(stages, log_prior, noise)
    floor = variance_floor(noise.variance)
    if noise.sigma is not None:
        return xp.maximum(noise.sigma, xp.sqrt(floor)), stages._replace(split=0)
    sigma = estimate(floor)
    return xp.where(log_prior > -xp.inf, sigma, sigma.max()), stages


def _parts(
    columns: Revisited, stages: Stages, noise: Noise | None
) -> Iterator[tuple[ByRow, Stages, Noise | None]]:
    """The rows `order[split:stop]`, as smaller problems of the same form."""
    for values, rows, order, first, stop in columns.parts(stages.order, stages.split, stages.stop):
        stop_if_cancelled()
        own = Stages(order, first, stop, stages.weight[..., rows])
        yield values, own, noise and noise.of_rows(rows)


def _compiled_on_host(kernel: Callable[..., State]) -> Callable[..., State]:
    """Tracers skip the inner `jit`, which would make a loop's length dynamic and stop `grad`."""
    jitted = compiled(kernel)
    return lambda *args: jitted(*args) if namespace(args) is np else kernel(*args)


@_compiled_on_host
def _sum_squares(errors: ByRow, stages: Stages, noise: Noise) -> tuple[Array, Array]:
    def step(state: tuple[Array, Array], rows: Array, weight: Array) -> tuple[Array, Array]:
        total, count = state
        largest = jnp.finfo(total.dtype).max  # 0 * inf is NaN.
        squares = jnp.minimum(noise.clipped(errors, rows) ** 2, largest)
        return total + dot(weight, squares), count + weight.sum(axis=-1, keepdims=True)

    row = errors[stages.order[:1]][0]
    count = jnp.zeros((*stages.weight.shape[:-1], 1), row.dtype)
    return _fold(step, (count + jnp.zeros_like(row), count), stages, len(row))


def _mean_squares(errors: Revisited, stages: Stages, noise: Noise) -> Tensor:
    """(..., candidates): over the rows `order[split:stop]`, for (..., rows) weights."""
    total: Tensor = 0
    count: Tensor = 0
    for part in _parts(errors, stages, noise):
        squares, weight = _sum_squares(*part)
        total += squares
        count += weight
    return total / count


def _first_stage_variances(errors: Revisited, stages: Stages, noise: Noise) -> Tensor:
    """(orders, candidates), from one pass in which each order weighs only its first stage."""
    xp = namespace(stages)
    position = xp.arange(len(stages.weight))

    def is_in_first_stage(number: Tensor) -> Tensor:
        is_early = (position < stages.split[number]).astype(np.int32)
        return segment_sum(is_early, stages.order[number], len(position)) > 0

    weight = map_items(is_in_first_stage, xp.arange(len(stages.order))) * stages.weight
    return _mean_squares(errors, Stages(stages.order[0], 0, stages.stop, weight), noise)


@_compiled_on_host
def _mix_part(
    values: ByRow, stages: Stages, noise: Noise | None, log_prior: Array
) -> tuple[Array, Array]:
    if noise is None:
        return _mix(lambda rows: values[rows], stages, log_prior)

    def residuals(rows: Array) -> Array:
        return -noise.clipped(values, rows)

    return mix_rows(residuals, stages, log_prior, noise.densities, noise.sigma)


def _arm_on_columns(
    columns: Revisited, stages: Stages, log_prior: Tensor, noise: Noise | None, variances: Tensor
) -> Tensor:
    """Steps 3 to 5 for one order. The posterior after each part is the prior of the next."""
    size = len(log_prior)
    if noise is None:
        stages = stages._replace(split=0)
    else:
        estimate = partial(_floored_root, variances)
        sigma, stages = _settle_sigma(estimate, stages, log_prior, noise)
        noise = replace(noise, sigma=sigma)
        log_prior = namespace(log_prior).tile(log_prior, len(noise.densities))
    summed: Tensor = 0
    for part in _parts(columns, stages, noise):
        log_prior, total = _mix_part(*part, log_prior)
        summed += total
    return candidate_shares(summed, size)


def _mix_orders(
    each: Callable[..., Tensor],
    columns: Revisited,
    stages: Stages,
    log_prior: Tensor,
    noise: Noise | None,
) -> Tensor:
    variances = None
    if noise is not None and noise.sigma is None:
        variances = _first_stage_variances(columns, stages, noise)

    def for_order(number: Tensor) -> Tensor:
        order, split, own = take_item((stages.order, stages.split, variances), number)
        one = stages._replace(order=order, split=split)
        return _arm_on_columns(columns, one, log_prior, noise, own)

    return each(for_order, namespace(stages).arange(len(stages.order))).mean(axis=0)


_mix_in_turn = compiled(partial(_mix_orders, lax.map))


def mix_columns(
    columns: Revisited, stages: Stages, log_prior: Tensor, noise: Noise | None
) -> Tensor:
    """ARM's weights, averaged over a leading axis of orders and splits.

    The columns are the candidates' errors. Without `noise` they are log-likelihoods already, so
    there is no variance to estimate, and all rows are mixed.
    """
    if isinstance(columns, Held):
        return _mix_in_turn(columns, stages, log_prior, noise)
    return _mix_orders(map_at_once, columns, stages, log_prior, noise)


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
    """The rows in their own order, the log prior, and sigma in `unit_of(y)`."""
    log_prior = jnp.asarray(jnp.zeros(size) if log_prior is None else log_prior, y.dtype)
    if log_prior.shape != (size,):
        raise ValueError(f"log_prior must have shape ({size},), not {log_prior.shape}.")
    if sigma is None:
        return in_order(y), log_prior, None
    sigma = jnp.atleast_1d(jnp.asarray(sigma, y.dtype))
    check_sigma(sigma.shape, len(y), size)
    return in_order(y, 0), log_prior, sigma / unit_of(y)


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
    unit = unit_of(y)
    noise = Noise(as_densities(errors), sigma, (y / unit).var())
    columns = Held((predictions - y[:, None]) / unit)
    variances = None
    if sigma is None:
        variances = _mean_squares(columns, stages._replace(split=0, stop=stages.split), noise)
    return _arm_on_columns(columns, stages, log_prior, noise, variances)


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
    unit = unit_of(y)
    features = jnp.column_stack([y[:, None] - predictions, y]) / unit
    coefficients = spread(jnp.vstack([net.T, 1 - net.sum(axis=1)]), devices)
    stages, log_prior, sigma = _checked(y, len(net), log_prior, sigma)

    def residuals(rows: Array) -> Array:
        return dot(features[rows], coefficients)

    noise = Noise(as_densities(errors), sigma, (y / unit).var())
    estimate = partial(net_sigma, features, coefficients, stages)
    sigma, stages = _settle_sigma(estimate, stages, log_prior, noise)
    pairs = jnp.tile(log_prior, len(noise.densities))
    _, total = mix_rows(residuals, stages, pairs, noise.densities, sigma)
    return candidate_shares(total, len(net))
