"""Forward selection with replacement (Caruana's ensemble selection)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, compiled, loop, namespace, put, room_for
from jaxagg._numerics import regression_inputs, standard_promotion
from jaxagg.mixing.objective import Objective
from jaxagg.sources.base import NARROW, Source, usable
from jaxagg.sources.rows import Rows

GROWTH = 64  # How many columns each pass adds to the working set.
LARGEST_SET = 384

Total = TypeVar("Total")


class GreedyPath(NamedTuple):
    """The weights of the best prefix, and each round's pick and loss."""

    weights: Array
    picks: Array
    losses: Array


def _select(
    trial_losses: Callable[[Total, Array], Array],
    add: Callable[[Total, Array], Total],
    nothing: Total,
    is_usable: Array,
    most: Array,
    rounds: int,
) -> GreedyPath:
    """Picks at most `most` distinct candidates, and averages them up to the best round.

    `trial_losses(total, count)` is the loss of the mean with each candidate as pick number `count`.
    """

    def step(state: tuple[Total, Array], count: Array) -> tuple[tuple[Total, Array], tuple]:
        total, taken = state
        is_open = is_usable & (taken | (taken.sum() < most))
        losses = jnp.where(is_open, trial_losses(total, count), jnp.inf)
        least = losses.min()
        # Of picks that tie but for rounding, the first wins.
        pick = jnp.argmax(losses <= least + 4 * jnp.finfo(losses.dtype).eps * jnp.abs(least))
        return (add(total, pick), taken.at[pick].set(True)), (pick, losses[pick])

    start = (nothing, jnp.zeros_like(is_usable))
    _, (picks, losses) = lax.scan(step, start, jnp.arange(1, rounds + 1))
    is_kept = (jnp.arange(rounds) <= jnp.argmin(losses)).astype(losses.dtype)
    counts = jnp.zeros(len(is_usable), losses.dtype).at[picks].add(is_kept)
    return GreedyPath(counts / is_kept.sum(), picks, losses)


@partial(compiled, static=("rounds",))
def select_by_loss(
    errors: Array, objective: Objective, is_usable: Array, most: Array, rounds: int
) -> GreedyPath:
    """Greedy selection among (rows, candidates) errors, under any loss."""

    def trial_losses(total: Array, count: Array) -> Array:
        means = (total[:, None] + errors) / count.astype(errors.dtype)
        return objective.value(means).astype(objective.y.dtype)

    def add(total: Array, pick: Array) -> Array:
        return total + errors[:, pick]

    return _select(trial_losses, add, jnp.zeros_like(errors[:, 0]), is_usable, most, rounds)


@partial(compiled, static=("rounds",))
def _select_by_gram(gram: Array, is_usable: Array, most: Array, rounds: int) -> GreedyPath:
    """For squared error. The total is the mean square of the picks' summed errors, and the mean
    product of that sum with each candidate's errors.
    """

    def squares_with_each(total: tuple[Array, Array]) -> Array:
        square, overlap = total
        return square + (2 * overlap + gram.diagonal())

    def trial_losses(total: tuple[Array, Array], count: Array) -> Array:
        return squares_with_each(total) / count.astype(gram.dtype) ** 2

    def add(total: tuple[Array, Array], pick: Array) -> tuple[Array, Array]:
        return squares_with_each(total)[pick], total[1] + gram[pick]

    zeros = jnp.zeros_like(gram[0])
    return _select(trial_losses, add, (zeros[0], zeros), is_usable, most, rounds)


def _select_among(source: Source, columns: Tensor, most: Tensor, rounds: int) -> GreedyPath:
    path = _select_by_gram(source.gram(columns), usable(source)[columns], most, rounds=rounds)
    weights = put(namespace(columns).zeros_like(source.mean_squares), columns, path.weights)
    return GreedyPath(weights, columns[path.picks], path.losses)


class _Pass(NamedTuple):
    path: GreedyPath
    regret: Tensor  # The next working set has the candidates with the least.
    is_exact: Tensor
    number: Tensor


def _replay(source: Source, picks: Tensor, most: Tensor) -> tuple[Tensor, Tensor]:
    """The true winner of each round after these picks, and how near each candidate came to one."""
    xp = namespace(picks)
    rows = source.gram_rows(picks)
    added = 2 * (rows.cumsum(axis=0) - rows) + source.mean_squares
    is_pick = picks[:, None] == xp.arange(len(source.mean_squares))
    is_taken = is_pick.cumsum(axis=0) > is_pick
    added = xp.where(is_taken | (is_taken.sum(axis=1, keepdims=True) < most), added, xp.inf)
    behind = added - added.min(axis=1, keepdims=True)
    # Rounds differ in how closely their leaders follow one another.
    typical = xp.sort(behind, axis=1)[:, min(GROWTH, behind.shape[1] - 1), None]
    return added.argmin(axis=1), (
        behind / xp.where(xp.isfinite(typical) & (typical > 0), typical, 1)
    ).min(axis=0)


def select_greedily(source: Source, most: Tensor, rounds: int) -> GreedyPath:
    """Greedy selection for squared error, with losses in the source's units.

    On a wide source it selects among a few columns, replays all rounds against every column in
    one pass, and changes the set until no outsider would have been picked.
    """
    xp = namespace(source.mean_squares)
    size = len(source.mean_squares)
    if size <= max(NARROW, 2 * rounds):
        return _select_among(source, xp.arange(size), most, rounds)
    least = max(NARROW, 2 * rounds)

    def step(state: _Pass) -> _Pass:
        count = room_for(least + GROWTH * state.number, max(LARGEST_SET, least))
        columns = xp.sort(xp.argsort(state.regret, stable=True)[:count])
        path = _select_among(source, columns, most, rounds)
        winners, regret = _replay(source, path.picks, most)
        is_exact = put(xp.zeros(size, bool), columns, True)[winners].all()
        regret = put(regret, xp.concatenate([winners, path.picks]), -1)
        return _Pass(path, regret, is_exact, state.number + 1)

    zeros = xp.zeros(rounds, source.mean_squares.dtype)
    nothing = GreedyPath(xp.zeros_like(source.mean_squares), xp.zeros(rounds, int), zeros)
    start = _Pass(nothing, source.mean_squares, xp.asarray(False), xp.asarray(0))
    # Each pass settles at least one more round.
    return loop(lambda state: ~state.is_exact & (state.number <= rounds), step, start).path


@partial(jax.jit, static_argnames="rounds")
@standard_promotion()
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
    if rounds < 1:
        raise ValueError(f"rounds must be at least 1, not {rounds}.")
    source = Rows.of_arrays(*lax.stop_gradient(regression_inputs(predictions, y)))
    path = select_greedily(source, rounds, rounds)
    return path._replace(losses=path.losses / source.units.scale**2)
