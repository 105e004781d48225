"""Weights that learn from one outcome after another.

Candidates run along the first axis of a row, and any further axes are independent series, which
keeps the inner loops long. NaN marks an absent candidate or an unknown outcome.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxagg._numerics import ratio


class Memory(NamedTuple):
    """A rule's sums: three of shape (candidates, ...), and two that the candidates share."""

    own: tuple[Array, ...]
    shared: tuple[Array, ...]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MLpol:
    """Weights in proportion to each candidate's positive regret, at a learning rate of its own.

    Regret is for the linearised squared loss, so it competes with the best convex blend (Gaillard,
    Stoltz and van Erven 2014). Past sums are multiplied by `forgetting` at each outcome.
    """

    forgetting: float = 1.0
    # JAX takes dataclasses with the same fields for one type, and would reuse the wrong program.
    name: str = field(default="mlpol", repr=False, metadata={"static": True})

    def scores(self, memory: Memory, present: Array) -> Array:
        """Unnormalised weights."""
        (regret, squares, _), (largest, _) = memory
        return ratio(jnp.maximum(regret, 0), squares + largest)

    def learn(
        self, memory: Memory, errors: Array, error: Array, present: Array, weights: Array
    ) -> Memory:
        """Takes in the candidates' errors and the blend's."""
        (regret, squares, unused), (largest, spare) = memory
        gained = jnp.where(present, 2 * error * (error - errors), 0)
        own = [self.forgetting * regret + gained, self.forgetting * squares + gained**2, unused]
        largest = jnp.maximum(self.forgetting * largest, (gained**2).max(axis=0))
        return Memory(tuple(own), (largest, spare))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AFTER:
    """Yang's sequential weights: the product of Gaussian likelihoods, with variances from the past.

    Each variance starts from one pseudo-row at the blend's own mean squared error. An absent
    candidate is credited with the blend's likelihood. Past sums are multiplied by `forgetting`.
    """

    forgetting: float = 1.0
    name: str = field(default="after", repr=False, metadata={"static": True})

    def scores(self, memory: Memory, present: Array) -> Array:
        """Unnormalised weights."""
        return jnp.exp(memory.own[0] - jnp.where(present, memory.own[0], -jnp.inf).max(axis=0))

    def learn(
        self, memory: Memory, errors: Array, error: Array, present: Array, weights: Array
    ) -> Memory:
        """Takes in the candidates' errors and the blend's."""
        (_, squares, counts), (blend_squares, count) = memory
        info, pooled = jnp.finfo(errors.dtype), ratio(blend_squares, count)
        variance = (squares + pooled) / (counts + 1) + info.tiny
        fit = -(jnp.log(variance) + jnp.minimum(errors**2 / variance, 1 / info.eps)) / 2
        top = jnp.where(weights > 0, fit, -jnp.inf).max(axis=0)
        mixed = top + jnp.log((weights * jnp.exp(jnp.minimum(fit - top, 0))).sum(axis=0))
        gained = jnp.where(present & (pooled > 0), fit - mixed, 0)
        news = Memory((gained, errors**2, present), (error**2, jnp.ones_like(error)))
        return jax.tree.map(lambda old, new: self.forgetting * old + new, memory, news)


Rule = MLpol | AFTER


class OnlineState(NamedTuple):
    """What has been learnt, and the rows whose outcomes are still held back, oldest first."""

    memory: Memory
    errors: Array  # (delay, candidates, ...)
    weights: Array


def online_init(
    candidates: int, series: tuple[int, ...] = (), delay: int = 0, dtype: DTypeLike = float
) -> OnlineState:
    """Equal weights. An outcome is first used for the row that comes `delay + 1` after its own."""
    memory = Memory((jnp.zeros((candidates, *series), dtype),) * 3, (jnp.zeros(series, dtype),) * 2)
    waiting = jnp.zeros((delay, candidates, *series), dtype)
    return OnlineState(memory, waiting + jnp.nan, waiting)


def current_weights(rule: Rule, memory: Memory, present: Array) -> Array:
    """Weights on the present candidates: equal if the rule favours none of them."""
    scores = jnp.where(present, rule.scores(memory, present), 0)
    scores = jnp.where(scores.sum(axis=0) > 0, scores, present)
    return ratio(scores, scores.sum(axis=0))


@jax.jit
def online_update(
    rule: Rule, state: OnlineState, predictions: ArrayLike, y: ArrayLike
) -> tuple[OnlineState, Array, Array]:
    """Runs through (rows, candidates, ...) predictions and their (rows, ...) outcomes.

    Returns:
        The new state, then each row's forecast and weights, which use only earlier outcomes.
        A row with no candidate has a NaN forecast.
    """
    predictions, y, dtype = jnp.asarray(predictions), jnp.asarray(y), state.weights.dtype
    row = state.weights.shape[1:]
    if predictions.shape[1:] != row or y.shape != (len(predictions), *row[1:]):
        raise ValueError(
            f"Expected rows of shapes {row} and {row[1:]}, not {predictions.shape} and {y.shape}."
        )

    def step(state: OnlineState, data: tuple[Array, Array]) -> tuple[OnlineState, tuple]:
        values, present = data[0].astype(dtype), ~jnp.isnan(data[0])
        weights = current_weights(rule, state.memory, present)
        mass = weights.sum(axis=0)
        forecast = jnp.where(present, weights * values, 0).sum(axis=0) / mass
        queues = [
            jnp.concatenate([queue, new[None]])
            for queue, new in [
                (state.errors, values - data[1].astype(dtype)),
                (state.weights, weights),
            ]
        ]
        errors, played = (queue[0] for queue in queues)
        known = ~jnp.isnan(errors)
        errors = jnp.where(known, errors, 0)
        learnt = rule.learn(state.memory, errors, (played * errors).sum(axis=0), known, played)
        seen = known.any(axis=0)
        memory = jax.tree.map(lambda new, old: jnp.where(seen, new, old), learnt, state.memory)
        return OnlineState(memory, queues[0][1:], queues[1][1:]), (forecast, weights)

    state, (forecasts, weights) = lax.scan(step, state, (predictions, y))
    return state, forecasts, weights
