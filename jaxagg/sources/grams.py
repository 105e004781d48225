"""Second moments of errors. They add over blocks of rows, and decide every least-squares blend.

Errors share the target's noise, which would drown their differences in float32. So the large
products are of differences from the best candidate, and are only then widened.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxagg._arrays import Tensor, namespace
from jaxagg._numerics import contract


def _apart(errors: Array, axis: int) -> tuple[Array, Array]:
    """Every column but the best minus the best, and its position."""
    squares = (errors**2).sum(axis)
    best = jnp.argmin(jnp.where(jnp.isnan(squares), jnp.inf, squares))
    is_best = jnp.expand_dims(jnp.arange(len(squares)) == best, axis)
    reference = jnp.take(errors, best[None], axis=1 - axis, mode="clip")
    return errors - jnp.where(is_best, 0, reference), best


def together(products: Tensor, best: Tensor, size: int | None = None) -> Tensor:
    """(..., k, k) products of errors, where the first `size` columns had the best taken off."""
    xp = namespace(products)
    position = xp.arange(products.shape[-1])
    is_apart = (position != best) & (position < (size or len(position)))
    best_row = products[..., best, None, :]
    added = xp.where(is_apart[:, None], best_row + is_apart * best_row[..., best, None] / 2, 0)
    return products + (added + added.mT)


def error_gram(errors: Array, dtype: DTypeLike, axis: int = 0) -> Array:
    """The sums of products of each pair of candidates' errors, whose rows run along `axis`."""
    apart, best = _apart(errors, axis)
    return together(contract(apart, apart, axis, axis).astype(dtype), best)


def grams_by_mask(errors: Array, fold: Array, folds: int, dtype: DTypeLike) -> Array:
    """(folds, k, k): `error_gram` of each fold of (rows, k) errors. No row has to move."""
    if folds == 1:
        return error_gram(errors, dtype)[None]
    apart, best = _apart(errors, 0)

    def of_fold(number: Array) -> Array:
        return contract(jnp.where((fold == number)[:, None], apart, 0), apart, 0, 0)

    return together(lax.map(of_fold, jnp.arange(folds)).astype(dtype), best)
