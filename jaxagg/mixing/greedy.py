"""Forward selection with replacement (Caruana's ensemble selection), for squared error."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._numerics import dot, regression_inputs

AnyArray = TypeVar("AnyArray", Array, np.ndarray)


class GreedyPath(NamedTuple):
    """The weights of the best prefix, and each round's pick and loss."""

    weights: Array
    picks: Array
    losses: Array


def added_loss(overlap: AnyArray, losses: AnyArray) -> AnyArray:
    """How much each candidate adds to the mean square of the picks' summed errors.

    `overlap` is the mean product of that sum with each candidate's errors.
    """
    return 2 * overlap + losses


def best_prefix(picks: Array, losses: Array, size: int) -> GreedyPath:
    """Averages the picks up to the first round with the least loss."""
    kept = (jnp.arange(len(picks)) <= jnp.argmin(losses)).astype(losses.dtype)
    counts = jnp.zeros(size, losses.dtype).at[picks].add(kept)
    return GreedyPath(counts / kept.sum(), picks, losses)


def closed(taken: Array, most: Array | int) -> Array:
    """The candidates that cannot be picked without passing `most` distinct ones."""
    return ~taken & (taken.sum() >= most)


def select(
    gram_row: Callable[[Array], Array], losses: Array, most: Array | int, rounds: int
) -> GreedyPath:
    """Greedy selection, given each candidate's loss and the rows of the errors' Gram matrix."""
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1, not {rounds}.")

    def step(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], tuple]:
        overlap, taken = state
        added = added_loss(overlap, losses)
        pick = jnp.argmin(jnp.where(closed(taken, most), jnp.inf, added))
        return (overlap + gram_row(pick), taken.at[pick].set(True)), (pick, added[pick])

    start = jnp.zeros_like(losses), jnp.zeros(len(losses), bool)
    _, (picks, added) = lax.scan(step, start, length=rounds)
    counts = jnp.arange(1, rounds + 1, dtype=losses.dtype)
    return best_prefix(picks, jnp.cumsum(added) / counts**2, len(losses))


@partial(jax.jit, static_argnames="rounds")
def greedy_weights(predictions: ArrayLike, y: ArrayLike, rounds: int = 25) -> GreedyPath:
    """Each round adds the candidate that most lowers the squared error of the picks' mean.

    Args:
        predictions: (rows, candidates).
        y: (rows,).
        rounds: how many picks to make. A candidate may be picked again.

    >>> predictions = jnp.array([[0.0, 4.0], [1.0, 5.0]])
    >>> print(greedy_weights(predictions, jnp.array([1.0, 2.0]), rounds=4).picks)
    [0 0 1 0]
    """
    predictions, y = regression_inputs(predictions, y)
    errors = predictions - y[:, None]
    losses = (errors**2).mean(axis=0)
    return select(lambda pick: dot(errors[:, pick], errors) / len(y), losses, rounds, rounds)
