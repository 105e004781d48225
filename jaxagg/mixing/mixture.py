"""The weights of greatest likelihood for a mixture, by Newton steps on the simplex.

With likelihoods L and the current mixture q = L w, write E = L / q - 1. Near w, the loss
-mean(log(L v)) changes by about v'Gv / 2 - g'v, where g is the mean of E's rows and G is their mean
product. Each step minimises that on the simplex. g is exact, so the optimum is too. G only steers,
so it comes from a sample of rows, drawn in proportion to how much each can matter.
"""

from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, loop, masked, namespace, places
from jaxagg._numerics import dot, floats, standard_promotion
from jaxagg.mixing.convex import LARGEST_SET, solve_convex
from jaxagg.mixing.implicit import follow_optimum
from jaxagg.mixing.simplex import Solution, least_mean_square, optimality_gap
from jaxagg.sources.likelihoods import Likelihoods
from jaxagg.sources.matrix import DeviceMatrix
from jaxagg.sources.summary import tickets

MAX_STEPS = 100
LEAST_GAP = 1e-7
SAMPLED_PER_CANDIDATE = 32
SAMPLE_LIMITS = (4096, 32_768)
MOST_LOST = 0.9  # Of a row's likelihood in one step, since a step can then only double it back.


def _gram(sample: Tensor, excess: Tensor, ridge: Tensor) -> Tensor:
    """The matrix whose quadratic form is twice the model, for weights that sum to 1."""
    identity = namespace(sample).eye(len(excess), dtype=excess.dtype)
    return sample.T @ sample + ridge * identity - excess - excess[:, None]


@dataclass(frozen=True)
class _Model:
    """Twice the quadratic model, plus 1, as the `Moments` of a least-squares problem."""

    sample: Tensor  # (rows, candidates): E, scaled so that G = sample' sample.
    excess: Tensor  # g
    ridge: Tensor
    mean_squares: Tensor

    @classmethod
    def of(cls, sample: Tensor, excess: Tensor, ridge: Tensor, is_usable: Tensor) -> "_Model":
        diagonal = namespace(sample).einsum("ij,ij->j", sample, sample) + ridge - 2 * excess + 1
        return cls(sample, excess, ridge, masked(diagonal, is_usable, np.inf))

    @property
    def dtype(self) -> np.dtype:
        return self.sample.dtype

    def gram(self, columns: Tensor) -> Tensor:
        return _gram(self.sample[:, columns], self.excess[columns], self.ridge) + 1

    def gram_times(self, weights: Tensor) -> Tensor:
        products = self.sample @ weights.astype(self.dtype) @ self.sample + self.ridge * weights
        return products - self.excess - self.excess @ weights + 1


def _sampled_rows(likelihoods: Likelihoods, mixed: Tensor) -> tuple[Tensor, Tensor]:
    """Some rows, and weights with which their sums stand for means over all.

    No likelihood exceeds 1, so a row's E has a variance of at most 1 / q.
    """
    rows, size = likelihoods.matrix.shape
    wanted = int(np.clip(SAMPLED_PER_CANDIDATE * size, *SAMPLE_LIMITS))
    if rows <= 2 * wanted:
        return slice(None), likelihoods.weight
    xp = namespace(mixed)
    importance = likelihoods.weight / mixed
    chance = (wanted * importance / importance.sum()).clip(max=1)
    lottery = tickets(xp.arange(rows, dtype=np.uint32), np.uint32(0)).astype(chance.dtype) / 2.0**32
    drawn, is_real = places(lottery < chance, wanted + wanted // 8)
    return drawn, xp.where(is_real, likelihoods.weight[drawn] / chance[drawn], 0)


def _newton_target(
    likelihoods: Likelihoods, mixed: Tensor, excess: Tensor, ridge: Tensor
) -> Tensor:
    """The minimum of the quadratic model on the simplex."""
    rows, weight = _sampled_rows(likelihoods, mixed)
    sample = likelihoods.at(rows)
    sample -= mixed[rows, None].astype(sample.dtype)
    sample *= (weight**0.5 / mixed[rows])[:, None].astype(sample.dtype)
    if len(excess) > LARGEST_SET:
        solution, _ = solve_convex(_Model.of(sample, excess, ridge, likelihoods.usable))
    else:
        solution = least_mean_square(_gram(sample, excess, ridge), likelihoods.usable)
    weights = solution.weights.astype(excess.dtype)
    return weights / weights.sum()


def _step_length(change: Tensor, weight: Tensor, slope: Tensor, bend: Tensor) -> Tensor:
    """How far to go along relative changes of the rows' likelihoods, given the gain's `slope` and
    the ridge's curvature.

    It halves the longest safe step until the gain is a tenth of what the slope promises.
    """
    xp = namespace(change)

    def is_too_long(length: Tensor) -> Tensor:
        lost_to_curvature = weight @ (length * change - xp.log1p(length * change))
        lost_to_curvature += bend * length**2 / 2
        return (lost_to_curvature > 0.9 * length * slope) & (length > 0)

    def halve(length: Tensor) -> Tensor:
        return xp.where(length > 2**-30, length / 2, 0)

    longest = MOST_LOST / xp.maximum(-change.min(), MOST_LOST)
    return loop(is_too_long, halve, xp.where(slope > 0, longest, 0))


class _Point(NamedTuple):
    weights: Tensor
    mixed: Tensor  # q
    excess: Tensor  # g
    length: Tensor  # Of the step that led here.
    steps: Tensor


def solve_mixture(likelihoods: Likelihoods, ridge: Tensor = 0.0) -> Solution:
    """Minimises -mean(log(L w)) + ridge |w|^2 / 2 on the simplex. The loss leaves out the ridge.

    No likelihood may be much above 1.
    """
    weight = likelihoods.weight
    xp = namespace(weight, likelihoods.usable)
    eps = float(np.finfo(likelihoods.matrix.dtype).eps)

    def gradient_at(point: _Point) -> Tensor:
        return ridge * point.weights - point.excess

    def gap_at(point: _Point) -> Tensor:
        return optimality_gap(point.weights, gradient_at(point) / 2, likelihoods.usable)

    def unfinished(point: _Point) -> Tensor:
        is_short = gap_at(point) > max(LEAST_GAP, 100 * eps)
        return is_short & (point.length > 0) & (point.steps < MAX_STEPS)

    def step(point: _Point) -> _Point:
        target = _newton_target(likelihoods, point.mixed, point.excess, ridge)
        at_target = likelihoods.mixed(target)
        move = target - point.weights
        change = (at_target - point.mixed) / point.mixed
        length = _step_length(change, weight, -gradient_at(point) @ move, ridge * (move @ move))
        weights = (1 - length) * point.weights + length * target
        mixed = (1 - length) * point.mixed + length * at_target
        return _Point(weights, mixed, likelihoods.mean_excess(mixed), length, point.steps + 1)

    even = (likelihoods.usable / likelihoods.usable.sum()).astype(weight.dtype)
    mixed = likelihoods.mixed(even)
    start = _Point(even, mixed, likelihoods.mean_excess(mixed), xp.ones_like(even[0]), 0)
    end = loop(unfinished, step, start)
    gap = gap_at(end)
    converged = gap <= max(LEAST_GAP, eps**0.5) * 10
    return Solution(end.weights, -weight @ xp.log(end.mixed), gap, converged)


def _gradient(weights: Array, data: tuple[Array, Array]) -> Array:
    likelihoods, weight = data
    return -dot(weight / jnp.where(weight > 0, dot(likelihoods, weights), 1), likelihoods)


@jax.jit
@standard_promotion()
def mixture_weights(log_likelihoods: ArrayLike, sample_weight: ArrayLike | None = None) -> Solution:
    """Maximises `mean_i log sum_j w_j exp(l_ij)` over w >= 0 with sum(w) = 1.

    This is the linear pool of classifiers, the stacking of Bayesian models by their pointwise
    held-out log densities, and the maximum-likelihood prior on a grid. The result's `loss` is minus
    the maximum, and is within `gap` of it. `jax.grad` differentiates the optimum, not the steps.

    Args:
        log_likelihoods: (rows, candidates). They may be -inf. A row in which all are, or in which
            one is NaN or +inf, decides no weight, and leaves `converged` False and the loss not
            finite.
        sample_weight: (rows,), not negative. Rows of weight 0 may hold anything.

    >>> likelihoods = jnp.array([[1.0, 0.0], [1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    >>> print(*(f"{w:.3f}" for w in mixture_weights(jnp.log(likelihoods)).weights))
    0.750 0.250
    """
    (logs,) = floats(log_likelihoods)
    if logs.ndim != 2 or logs.size == 0:
        raise ValueError(
            f"Expected a (rows, candidates) matrix, not {logs.shape}. Use jax.vmap for a batch."
        )
    logs = logs.astype(jnp.promote_types(logs.dtype, jnp.float32))
    given = jnp.ones(len(logs)) if sample_weight is None else jnp.asarray(sample_weight)
    if given.shape != logs.shape[:1]:
        raise ValueError(f"sample_weight must have shape {logs.shape[:1]}, not {given.shape}.")
    given = (given / given.sum()).astype(logs.dtype)

    highest = lax.stop_gradient(logs.max(axis=1))
    is_informative = jnp.isfinite(highest) & (given > 0)
    values = jnp.exp(jnp.where(is_informative[:, None], logs - highest[:, None], 0))
    with jax.default_matmul_precision("highest"):
        fixed_values, weight = lax.stop_gradient((values, given))
        likelihoods = Likelihoods.of(
            DeviceMatrix(fixed_values, logs.dtype),
            opposite=jnp.zeros_like(weight),
            weight=weight,
            usable=jnp.ones(logs.shape[1], bool),
            floor=0.0,
        )
        solution = solve_mixture(likelihoods)
    weights = follow_optimum(_gradient, solution.weights, (values, given))
    loss = -dot(given, jnp.where(given > 0, jnp.log(dot(values, weights)) + highest, 0))
    return Solution(weights, loss, solution.gap, solution.converged & jnp.isfinite(loss))
