"""Forecasts a row, then learns from the oldest row whose outcome may be used."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike, DTypeLike

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import standard_promotion
from jaxagg.mixing.online.rules import Lesson, Memory, Rule, squarable
from jaxagg.mixing.online.screening import Record, Verdict, blank_record, screen


class OnlineState(NamedTuple):
    """What has been learnt, and the rows whose outcomes are still held back, oldest first."""

    memory: Memory
    errors: Tensor  # (delay, candidates, ...)
    weights: Tensor  # (delay, candidates, ...)
    outcomes: Tensor  # (delay, ...)
    record: Record


def blank_state(zeros: Tensor, delay: int) -> OnlineState:
    """The state before any row, in the shape, dtype and namespace of (candidates, ...) zeros."""
    xp = namespace(zeros)
    shared = xp.zeros(zeros.shape[1:], zeros.dtype)
    queue = (delay, *zeros.shape)
    return OnlineState(
        memory=Memory(merit=zeros, squares=zeros, answers=zeros, pooled=shared, rows=shared),
        errors=xp.full(queue, xp.nan, zeros.dtype),
        weights=xp.zeros(queue, zeros.dtype),
        outcomes=xp.full((delay, *shared.shape), xp.nan, zeros.dtype),
        record=blank_record(zeros),
    )


def online_init(
    candidates: int, series: tuple[int, ...] = (), delay: int = 0, dtype: DTypeLike = float
) -> OnlineState:
    """Equal weights. An outcome is first used for the row that comes `delay + 1` after its own."""
    return blank_state(jnp.zeros((candidates, *series), dtype), delay)


def current_weights(rule: Rule, state: OnlineState, present: Tensor) -> Tensor:
    """Weights on the present candidates: equal if the rule favours none of them.

    Banned candidates sit out, unless no other is present.
    """
    xp = namespace(state, present)
    is_free = present
    if rule.screen:
        is_free = present & (state.record.ban <= 0)
    scores = rule.scores(state.memory, is_free)
    playing = xp.where(is_free.any(axis=0), is_free, present)
    scores = xp.where((scores > 0).any(axis=0), scores, playing.astype(scores.dtype))
    total = scores.sum(axis=0)
    return scores / xp.where(total > 0, total, 1)


def _learn(
    rule: Rule, state: OnlineState, errors: Array, weights: Array, y: Array
) -> tuple[Memory, Record]:
    """Learns from one row, given its errors, the weights that it was forecast with, and y."""
    present = ~jnp.isnan(errors)
    lesson = Lesson(jnp.where(present, squarable(errors), 0), present, weights)
    record = state.record
    verdict = Verdict(present, skip=jnp.array(False), restart=jnp.array(False))
    if rule.screen:
        record, verdict = screen(record, lesson.errors, present, y)
        lesson = lesson.among(verdict.trusted)
    is_taught = (lesson.mass > 0) & ~verdict.skip

    def chosen(new: Array, old: Array) -> Array:
        return jnp.where(verdict.restart, 0, jnp.where(is_taught, new, old))

    memory = jax.tree.map(chosen, rule.learn(state.memory, lesson), state.memory)
    return memory, record


def online_step(
    rule: Rule, state: OnlineState, row: tuple[Array, Array]
) -> tuple[OnlineState, tuple[Array, Array]]:
    """The state after a row of predictions and its outcome, and that row's forecast and weights."""
    dtype = state.weights.dtype
    predictions, y = (values.astype(dtype) for values in row)
    present = ~jnp.isnan(predictions)
    weights = current_weights(rule, state, present)
    forecast = jnp.where(present, weights * predictions, 0).sum(axis=0) / weights.sum(axis=0)

    error_queue = jnp.concatenate([state.errors, (predictions - y)[None]])
    weight_queue = jnp.concatenate([state.weights, weights[None]])
    outcome_queue = jnp.concatenate([state.outcomes, y[None]])
    memory, record = _learn(rule, state, error_queue[0], weight_queue[0], outcome_queue[0])
    state = OnlineState(memory, error_queue[1:], weight_queue[1:], outcome_queue[1:], record)
    return state, (forecast, weights)


@jax.jit
@standard_promotion()
def online_update(
    rule: Rule, state: OnlineState, predictions: ArrayLike, y: ArrayLike
) -> tuple[OnlineState, Array, Array]:
    """Runs through (rows, candidates, ...) predictions and their (rows, ...) outcomes.

    Returns:
        The new state, then each row's forecast and weights, which use only earlier outcomes.
        A row with no candidate has a NaN forecast.
    """
    predictions = jnp.asarray(predictions)
    y = jnp.asarray(y)
    row = state.weights.shape[1:]
    if predictions.shape[1:] != row or y.shape != (len(predictions), *row[1:]):
        raise ValueError(
            f"Expected rows of shapes {row} and {row[1:]}, not {predictions.shape} and {y.shape}."
        )
    step: Callable = partial(online_step, rule)
    state, (forecasts, weights) = lax.scan(step, state, (predictions, y))
    return state, forecasts, weights
