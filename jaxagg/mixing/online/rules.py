"""The rules that turn past errors into weights."""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import ratio

HEADROOM = (
    2.0**10
)  # A value this far below the root of the largest float can be squared and summed.


class Memory(NamedTuple):
    """A rule's sums over past rows. MLpol leaves the two counts at 0."""

    merit: Tensor  # (candidates, ...): MLpol's regret, or AFTER's log weight.
    squares: Tensor  # (candidates, ...): of MLpol's regrets, or of AFTER's errors.
    answers: Tensor  # (candidates, ...): the rows in which each candidate was present.
    pooled: Tensor  # (...): MLpol's largest squared regret, or the blend's squared errors.
    rows: Tensor  # (...)


class Lesson(NamedTuple):
    """One row whose outcome is known, as (candidates, ...) arrays."""

    errors: Array  # Predictions minus y, and 0 where a candidate is absent.
    present: Array
    weights: Array  # Those that the row was forecast with, up to a factor.

    @property
    def mass(self) -> Array:
        """(...): the weight of the present candidates."""
        return jnp.where(self.present, self.weights, 0).sum(axis=0)

    @property
    def blend_error(self) -> Array:
        """(...): the error of the present candidates' blend."""
        return ratio((self.weights * self.errors).sum(axis=0), self.mass)

    def among(self, kept: Array) -> "Lesson":
        """The lesson as if only these candidates had been present."""
        return Lesson(jnp.where(kept, self.errors, 0), kept, jnp.where(kept, self.weights, 0))


def squarable(values: Array) -> Array:
    """The values, clipped so that sums of their squares stay finite."""
    limit = jnp.finfo(values.dtype).max ** 0.5 / HEADROOM
    return jnp.clip(values, -limit, limit)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MLpol:
    """Weights in proportion to each candidate's positive regret, at a learning rate of its own.

    With e the blend's error and e_j candidate j's, a row's regret for the linearised squared loss
    is r_j = 2 e (e - e_j), and

        w_j is proportional to max(sum r_j, 0) / (sum r_j^2 + the largest r^2 so far).

    It competes with the best convex blend (Gaillard, Stoltz and van Erven 2014).

    Args:
        forgetting: what past sums are multiplied by at each outcome.
        screen: whether wild values are kept from the rule.
    """

    forgetting: float = 1.0
    screen: bool = field(default=True, metadata={"static": True})
    # JAX takes dataclasses with the same fields for one type, and would reuse the wrong program.
    name: str = field(default="mlpol", repr=False, metadata={"static": True})

    def scores(self, memory: Memory, playing: Tensor) -> Tensor:
        """Unnormalised weights, which are 0 for candidates that are not playing."""
        xp = namespace(memory, playing)
        inverse_rate = memory.squares + memory.pooled
        is_favoured = playing & (memory.merit > 0) & (inverse_rate > 0)
        return xp.where(is_favoured, memory.merit, 0) / xp.where(is_favoured, inverse_rate, 1)

    def learn(self, memory: Memory, lesson: Lesson) -> Memory:
        """The sums with one more row."""
        error = lesson.blend_error
        regret = jnp.where(lesson.present, squarable(2 * error * (error - lesson.errors)), 0)
        return memory._replace(
            merit=self.forgetting * memory.merit + regret,
            squares=self.forgetting * memory.squares + regret**2,
            pooled=jnp.maximum(self.forgetting * memory.pooled, (regret**2).max(axis=0)),
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class AFTER:
    """Yang's sequential weights: the product of Gaussian likelihoods, with variances from the past.

        w_j is proportional to the product over rows of exp(-e_j^2 / (2 v_j)) / sqrt(v_j),

    where v_j is the mean of candidate j's earlier squared errors and of one pseudo-row at the
    blend's own. An absent candidate is credited with the blend's likelihood.

    Args:
        forgetting, screen: as for `MLpol`.
    """

    forgetting: float = 1.0
    screen: bool = field(default=True, metadata={"static": True})
    name: str = field(default="after", repr=False, metadata={"static": True})

    def scores(self, memory: Memory, playing: Tensor) -> Tensor:
        """Unnormalised weights, which are 0 for candidates that are not playing."""
        xp = namespace(memory, playing)
        log_weights = xp.where(playing, memory.merit, -xp.inf)
        top = log_weights.max(axis=0, initial=xp.finfo(log_weights.dtype).min)
        return xp.exp(log_weights - top)

    def learn(self, memory: Memory, lesson: Lesson) -> Memory:
        """The sums with one more row."""
        limits = jnp.finfo(lesson.errors.dtype)
        squares = lesson.errors**2
        blend_variance = ratio(memory.pooled, memory.rows)
        variance = (memory.squares + blend_variance) / (memory.answers + 1) + limits.tiny
        log_likelihood = -(jnp.log(variance) + jnp.minimum(squares / variance, 1 / limits.eps)) / 2

        top = jnp.where(lesson.weights > 0, log_likelihood, -jnp.inf).max(axis=0)
        likelihood = jnp.exp(jnp.minimum(log_likelihood - top, 0))
        blend_likelihood = ratio((lesson.weights * likelihood).sum(axis=0), lesson.mass)
        blend_log_likelihood = top + jnp.log(blend_likelihood)
        is_scored = lesson.present & (blend_variance > 0)
        news = Memory(
            merit=jnp.where(is_scored, log_likelihood - blend_log_likelihood, 0),
            squares=squares,
            answers=lesson.present.astype(squares.dtype),
            pooled=lesson.blend_error**2,
            rows=jnp.ones_like(memory.rows),
        )
        return jax.tree.map(lambda old, new: self.forgetting * old + new, memory, news)


Rule = MLpol | AFTER
