"""A path of additive fits in which every feature has its own number of terms (Yang's Remark 8)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import dot


class _Selection(NamedTuple):
    """Forward selection so far, as a Cholesky factorisation of the chosen columns."""

    factor: Array  # (steps, columns): each column's coordinates on the orthonormalised choices.
    correlations: Array  # (columns,): with the residual.
    norms: Array  # (columns,): the squared norm of what the choices leave of each column.
    lengths: Array  # (features,)


def _best_feature(selection: _Selection) -> Array:
    """The feature with a run of further terms that lowers the squared error most for each term.

    Looking along runs passes over terms that are 0, as symmetry makes every other one. A feature's
    first run is charged log(features) more terms, for having been picked among so many.
    """
    features = len(selection.lengths)
    lengths = selection.lengths[:, None]
    gains = (selection.correlations**2 / selection.norms)[1:].reshape(features, -1)
    added = jnp.arange(1, gains.shape[1] + 1) - lengths
    run_gains = jnp.cumsum(jnp.where(added > 0, gains, 0), axis=1)
    costs = jnp.maximum(added, 1) + (lengths == 0) * jnp.log(features)
    return jnp.where(added > 0, run_gains / costs, -1).max(axis=1).argmax()


def lengthening_path(
    gram: Array, cross: Array, features: int, steps: int, ridge: float, wanted: int | None = None
) -> Array:
    """(steps,): basis functions, from 0, in the order that forward selection adds them.

    Each step gives one feature its next term, so every start of the path is a length for each
    feature. On orthogonal columns the path passes through the lengths that minimise squared error
    plus any multiple of their cost.

    Args:
        gram, cross: of a design whose columns are the constant, then each feature's terms.
        features: how many there are.
        steps: at most the number of basis functions.
        ridge: what is added to the diagonal of `gram`.
        wanted: how many steps to take, if not all. The rest are 0. It may be traced.
    """
    terms = (len(cross) - 1) // features

    def choose(selection: _Selection, step: Array | int, column: Array | int) -> _Selection:
        norm = jnp.sqrt(selection.norms[column])
        row = (gram[column] - dot(selection.factor[:, column], selection.factor)) / norm
        return selection._replace(
            factor=selection.factor.at[step].set(row),
            correlations=selection.correlations - row * selection.correlations[column] / norm,
            norms=jnp.maximum(selection.norms - row**2, ridge),
        )

    def lengthen(step: Array, state: tuple[_Selection, Array]) -> tuple[_Selection, Array]:
        selection, path = state
        feature = _best_feature(selection)
        function = feature * terms + selection.lengths[feature]
        selection = choose(selection, step + 1, function + 1)
        lengths = selection.lengths.at[feature].add(1)
        return selection._replace(lengths=lengths), path.at[step].set(function)

    nothing = _Selection(
        factor=jnp.zeros((steps + 1, len(cross)), gram.dtype),
        correlations=cross,
        norms=jnp.diag(gram) + ridge,
        lengths=jnp.zeros(features, int),
    )
    start = (choose(nothing, 0, 0), jnp.zeros(steps, int))
    _, path = lax.fori_loop(0, steps if wanted is None else wanted, lengthen, start)
    return path
