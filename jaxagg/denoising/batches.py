"""Control flow over a batch of signals, in NumPy or JAX."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxagg._arrays import Tensor, namespace, put, take_item, when
from jaxagg.shrink.scale import per_signal

Result = TypeVar("Result")


def where_needed(
    needed: Tensor, compute: Callable[..., Result], arguments: tuple[Tensor, ...], otherwise: Result
) -> Result:
    """`compute(*arguments)` for the signals that need it, and `otherwise` for the rest.

    Results are pytrees of (signals, ...) leaves. NumPy computes just those, and JAX all or none.
    """

    def for_some() -> Result:
        if needed.all():
            return compute(*arguments)
        found = compute(*take_item(arguments, needed))
        return jax.tree.map(lambda old, new: put(old, needed, new), otherwise, found)

    def chosen(old: Tensor, new: Tensor) -> Tensor:
        return jnp.where(per_signal(needed, old), new, old)

    def for_all() -> Result:
        found = compute(*arguments)
        return jax.tree.map(chosen, otherwise, found)

    if namespace(needed) is np:
        return when(needed.any(), for_some, otherwise)
    return when(needed.any(), for_all, otherwise)
