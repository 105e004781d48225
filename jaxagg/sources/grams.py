"""Second moments of errors. They add over blocks of rows, and decide every least-squares blend.

Errors share the target's noise, which would drown their differences in float32. So the large
products are of differences from the best candidate, and are only then widened.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxagg._numerics import contract

RUN_BLOCKS = 16  # Runs are multiplied in blocks of this share of the rows.


def _apart(errors: Array, axis: int) -> tuple[Array, Array]:
    """Every column but the best minus the best, and its position."""
    squares = (errors**2).sum(axis)
    best = jnp.argmin(jnp.where(jnp.isnan(squares), jnp.inf, squares))
    is_best = jnp.expand_dims(jnp.arange(len(squares)) == best, axis)
    reference = jnp.take(errors, best[None], axis=1 - axis, mode="clip")
    return errors - jnp.where(is_best, 0, reference), best


def _together(products: Array, best: Array) -> Array:
    """Undoes `_apart` on (..., k, k) products."""
    is_best = jnp.arange(products.shape[-1]) == best
    best_row = products[..., best, None, :]
    with_best = jnp.where(is_best, 0, best_row)
    among_others = jnp.where(is_best | is_best[:, None], 0, products)
    return among_others + (with_best + with_best.mT) + best_row[..., best, None]


def error_gram(errors: Array, dtype: DTypeLike, axis: int = 0) -> Array:
    """The sums of products of each pair of candidates' errors, whose rows run along `axis`."""
    apart, best = _apart(errors, axis)
    return _together(contract(apart, apart, axis, axis).astype(dtype), best)


def grams_by_mask(errors: Array, fold: Array, folds: int, dtype: DTypeLike) -> Array:
    """(folds, k, k): `error_gram` of each fold of (rows, k) errors. No row has to move."""
    apart, best = _apart(errors, 0)

    def of_fold(number: Array) -> Array:
        return contract(jnp.where((fold == number)[:, None], apart, 0), apart, 0, 0)

    return _together(lax.map(of_fold, jnp.arange(folds)).astype(dtype), best)


def grams_by_run(errors: Array, ends: Array, dtype: DTypeLike) -> Array:
    """The same for rows that are sorted by fold, given where each ends, at one product's cost."""
    apart, best = _apart(errors, 0)
    rows, size = apart.shape
    height = max(rows // RUN_BLOCKS, 1)

    def add_block(state: tuple[Array, Array]) -> tuple[Array, Array]:
        start, total = state
        fold = (ends <= start).sum()
        first = jnp.minimum(start, rows - height)
        position = first + jnp.arange(height)
        inside = (position >= start) & (position < ends[fold])
        block = jnp.where(inside[:, None], lax.dynamic_slice_in_dim(apart, first, height), 0)
        total = total.at[fold].add(contract(block, block, 0, 0))
        return jnp.minimum(start + height, ends[fold]), total

    empty = jnp.zeros((len(ends), size, size), apart.dtype)
    _, total = lax.while_loop(lambda state: state[0] < ends[-1], add_block, (0 * ends[0], empty))
    return _together(total.astype(dtype), best)
