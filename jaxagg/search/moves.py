"""The best addition, removal and swap for a subset of unit-norm columns."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import dot
from jaxagg.search.subsets import dependence_tolerance


class SubsetFit(NamedTuple):
    """Least squares on a subset S, with every column split along and across its span.

    A member's own direction is the unit vector in the span that is orthogonal to the other
    members: the span loses just that direction if the member leaves.

    Attributes:
        rss: |r|^2, for the residual r.
        cross: (columns,), x'r.
        norm2: (columns,), the squared distance of x from the span.
        tolerance: the `norm2` up to which a column counts as within the span.
        outside: (columns,), whether x is not a member.
        present: (slots,), whether a slot holds a member.
        own_response: (slots,), y along each member's own direction.
        own_columns: (slots, columns), x along each member's own direction.
    """

    rss: Tensor
    cross: Tensor
    norm2: Tensor
    tolerance: Tensor
    outside: Tensor
    present: Tensor
    own_response: Tensor
    own_columns: Tensor


class Moves(NamedTuple):
    """The RSS of a subset, and the best subset one step away by each kind of step."""

    rss: Tensor
    gains: Tensor  # (columns,): the fall in RSS as each enters, or -infinity where it cannot.
    drop_slot: Tensor
    drop_rss: Tensor
    swap_slot: Tensor
    swap_column: Tensor
    swap_rss: Tensor


def fit_from_gram(gram_rows: Array, cross: Array, members: Array, present: Array) -> SubsetFit:
    """Fits a response of unit norm by Cholesky, given X'y and the (slots, columns) X_S'X."""
    gram_rows = jnp.where(present[:, None], gram_rows, 0)
    block = jnp.where(present, gram_rows[:, members], 0) + jnp.diag(~present)
    identity = jnp.eye(len(block), dtype=block.dtype)
    factor = jnp.linalg.cholesky(block)
    inverse = lax.linalg.triangular_solve(factor, identity, left_side=True, lower=True)
    scores = dot(inverse, jnp.where(present, cross[members], 0))
    coordinates = dot(inverse, gram_rows)
    own_directions = (inverse / jnp.linalg.norm(inverse, axis=0)).T
    return SubsetFit(
        rss=1 - dot(scores, scores),
        cross=cross - dot(scores, coordinates),
        norm2=1 - (coordinates**2).sum(axis=0),
        tolerance=dependence_tolerance(block.dtype),
        outside=jnp.ones(len(cross), bool).at[members].min(~present),
        present=present,
        own_response=dot(own_directions, scores),
        own_columns=dot(own_directions, coordinates),
    )


def best_moves(fit: SubsetFit) -> Moves:
    """Tries every addition, removal and swap."""
    xp = namespace(fit)

    def gain(cross: Tensor, norm2: Tensor) -> Tensor:
        can_enter = fit.outside & (norm2 > fit.tolerance)
        return xp.where(can_enter, cross**2 / xp.where(can_enter, norm2, 1), -xp.inf)

    losses = xp.where(fit.present, fit.own_response**2, xp.inf)
    # Row i is for the subset without member i.
    cross_without = fit.cross + fit.own_response[:, None] * fit.own_columns
    regained = gain(cross_without, fit.norm2 + fit.own_columns**2)
    changes = losses - xp.where(fit.present, regained.max(axis=1), 0)
    slot = xp.argmin(changes)
    return Moves(
        rss=fit.rss,
        gains=gain(fit.cross, fit.norm2),
        drop_slot=xp.argmin(losses),
        drop_rss=fit.rss + losses.min(),
        swap_slot=slot,
        swap_column=xp.argmax(regained[slot]),
        swap_rss=fit.rss + changes[slot],
    )
