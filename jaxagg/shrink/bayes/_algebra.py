"""Small steps that NumPy and JAX share, and that keep their derivatives in JAX."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxagg._arrays import Tensor, eigh, namespace
from jaxagg._host import threaded

BLOCK_ROWS = 1024

Tree = TypeVar("Tree")
Result = TypeVar("Result")


def constant(tree: Tree) -> Tree:
    """The same values, with no derivative."""
    return lax.stop_gradient(tree) if namespace(tree) is jnp else tree


def by_blocks(function: Callable[[Tree], Result], rows: Tree) -> Result:
    """A function of each row, where rows are last axes. NumPy takes blocks that fit the cache."""
    count = jax.tree.leaves(rows)[0].shape[-1]
    if namespace(rows) is jnp or count <= BLOCK_ROWS:
        return function(rows)

    def block(start: int) -> Result:
        return function(jax.tree.map(lambda x: x[..., start : start + BLOCK_ROWS], rows))

    parts = threaded(block, range(0, count, BLOCK_ROWS))
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis=-1), *parts)


def softmax(logs: Tensor) -> tuple[Tensor, Tensor]:
    """Along the first axis: exp(logs) over their sum, and the log of that sum."""
    xp = namespace(logs)
    highest = constant(logs.max(axis=0))
    terms = xp.exp(logs - highest)
    total = terms.sum(axis=0)
    return terms / total, xp.log(total) + highest


def invert(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """The inverse and the log determinant of a positive definite matrix.

    `eigh` has no derivative at repeated eigenvalues, so the first derivatives are written out.
    """
    xp = namespace(matrix)
    fixed = constant(matrix)
    scale = xp.diagonal(fixed) ** -0.5
    values, vectors = eigh(fixed * scale * scale[:, None])
    values = xp.maximum(values, xp.finfo(values.dtype).eps)
    vectors = vectors * scale[:, None]
    inverse = (vectors / values) @ vectors.T
    log_determinant = xp.log(values).sum() - 2 * xp.log(scale).sum()
    change = matrix - fixed
    return inverse - inverse @ change @ inverse, log_determinant + (inverse * change).sum()
