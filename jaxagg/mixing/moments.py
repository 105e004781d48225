"""Second moments of errors. They add over blocks of rows, and decide every least-squares blend."""

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxagg._numerics import contract


def error_gram(errors: Array, dtype: DTypeLike, axis: int = 0) -> Array:
    """The sums of products of each pair of candidates' errors, whose rows run along `axis`.

    Errors share the target's noise, which would drown their differences in float32. So the large
    product is of differences from the best candidate, and is only then widened to `dtype`.
    """
    losses = (errors**2).sum(axis)
    best = jnp.argmin(jnp.where(jnp.isnan(losses), jnp.inf, losses))
    is_best = jnp.arange(len(losses)) == best
    reference = jnp.take(errors, best[None], axis=1 - axis, mode="clip")
    apart = errors - jnp.where(jnp.expand_dims(is_best, axis), 0, reference)
    products = contract(apart, apart, axis, axis).astype(dtype)
    lean = jnp.where(is_best, 0, products[best])
    spread = jnp.where(is_best | is_best[:, None], 0, products)
    return spread + (lean + lean[:, None]) + products[best, best]
