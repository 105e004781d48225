"""Second moments of errors. They add over blocks of rows, and decide every least-squares blend.

Errors share the target's noise, which would drown their differences in float32. So the large
products are of differences from the best candidate, and are only then widened.
"""

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxagg._numerics import contract


def _apart(errors: Array, axis: int) -> tuple[Array, Array]:
    """Every column but the best minus the best, and its position."""
    losses = (errors**2).sum(axis)
    best = jnp.argmin(jnp.where(jnp.isnan(losses), jnp.inf, losses))
    is_best = jnp.expand_dims(jnp.arange(len(losses)) == best, axis)
    reference = jnp.take(errors, best[None], axis=1 - axis, mode="clip")
    return errors - jnp.where(is_best, 0, reference), best


def _together(products: Array, best: Array) -> Array:
    """Undoes `_apart` on (..., k, k) products."""
    is_best, row = jnp.arange(products.shape[-1]) == best, products[..., best, None, :]
    lean = jnp.where(is_best, 0, row)
    spread = jnp.where(is_best | is_best[:, None], 0, products)
    return spread + (lean + lean.mT) + row[..., best, None]


def error_gram(errors: Array, dtype: DTypeLike, axis: int = 0) -> Array:
    """The sums of products of each pair of candidates' errors, whose rows run along `axis`."""
    apart, best = _apart(errors, axis)
    return _together(contract(apart, apart, axis, axis).astype(dtype), best)


def fold_grams(errors: Array, ends: Array, dtype: DTypeLike) -> Array:
    """(folds, k, k): `error_gram` of each run of (rows, k) `errors`, given where each run ends."""
    apart, best = _apart(errors, 0)
    size = max(len(apart) // 16, 1)

    def add(state: tuple[Array, Array]) -> tuple[Array, Array]:
        start, total = state
        fold, first = (ends <= start).sum(), jnp.minimum(start, len(apart) - size)
        rows = first + jnp.arange(size)
        inside = (rows >= start) & (rows < ends[fold])
        block = jnp.where(inside[:, None], lax.dynamic_slice_in_dim(apart, first, size), 0)
        return jnp.minimum(start + size, ends[fold]), total.at[fold].add(
            contract(block, block, 0, 0)
        )

    empty = jnp.zeros((len(ends), apart.shape[1], apart.shape[1]), apart.dtype)
    _, total = lax.while_loop(lambda state: state[0] < ends[-1], add, (0 * ends[0], empty))
    return _together(total.astype(dtype), best)
