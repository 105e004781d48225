"""Forward selection with replacement (Caruana's ensemble selection)."""

from collections.abc import Callable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor, compiled, loop, namespace, put, room_for, segment_sum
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


class _Round(NamedTuple, Generic[Total]):
    total: Total
    is_taken: Tensor
    picks: Tensor
    losses: Tensor
    number: Tensor


def select(
    trial_losses: Callable[[Total, Tensor], Tensor],
    add: Callable[[Total, Tensor], Total],
    nothing: Total,
    is_usable: Tensor,
    most: Tensor,
    rounds: int,
) -> GreedyPath:
    """Picks at most `most` distinct candidates, and averages them up to the best round.

    `trial_losses(total, count)` is the loss of the mean with each candidate as pick number `count`.
    """
    xp = namespace(nothing, is_usable)
    dtype = jax.tree.leaves(nothing)[0].dtype

    def step(state: _Round[Total]) -> _Round[Total]:
        total, is_taken, picks, best, number = state
        is_open = is_usable & (is_taken | (is_taken.sum() < most))
        losses = xp.where(is_open, trial_losses(total, xp.asarray(number + 1, dtype)), xp.inf)
        least = losses.min()
        # Of picks that tie but for rounding, the first wins.
        pick = xp.argmax(is_open & (losses <= least + 4 * xp.finfo(losses.dtype).eps * abs(least)))
        picks = put(picks, number, pick)
        best = put(best, number, losses[pick])
        return _Round(add(total, pick), put(is_taken, pick, True), picks, best, number + 1)

    start = _Round(
        nothing, xp.zeros_like(is_usable), xp.zeros(rounds, int), xp.zeros(rounds, dtype), 0
    )
    end = loop(lambda state: state.number < rounds, step, start)
    is_kept = (xp.arange(rounds) <= end.losses.argmin()).astype(dtype)
    counts = segment_sum(is_kept, end.picks, len(is_usable))
    return GreedyPath(counts / is_kept.sum(), end.picks, end.losses)


@partial(compiled, static=("rounds",))
def select_by_loss(
    errors: Array, objective: Objective, is_usable: Array, most: Array, rounds: int
) -> GreedyPath:
    """Greedy selection among (rows, candidates) errors, under any loss."""

    def trial_losses(total: Array, count: Array) -> Array:
        means = (total.astype(errors.dtype)[:, None] + errors) / count.astype(errors.dtype)
        return objective.value(means).astype(total.dtype)

    def add(total: Array, pick: Array) -> Array:
        return total + errors[:, pick]

    return select(trial_losses, add, jnp.zeros_like(objective.y), is_usable, most, rounds)


@partial(compiled, static=("rounds",))
def _select_by_gram(gram: Array, is_usable: Array, most: Array, rounds: int) -> GreedyPath:
    """For squared error. The total is the mean square of the picks' summed errors, and the mean
    product of that sum with each candidate's errors.
    """

    def squares_with_each(total: tuple[Array, Array]) -> Array:
        square, overlap = total
        return square + (2 * overlap + gram.diagonal())

    def trial_losses(total: tuple[Array, Array], count: Array) -> Array:
        return squares_with_each(total) / count**2

    def add(total: tuple[Array, Array], pick: Array) -> tuple[Array, Array]:
        return squares_with_each(total)[pick], total[1] + gram[pick]

    zeros = jnp.zeros_like(gram[0])
    return select(trial_losses, add, (zeros[0], zeros), is_usable, most, rounds)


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
