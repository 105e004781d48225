"""How likely each candidate made each row's outcome, read in place from a matrix."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
from jax import Array

from jaxagg._arrays import Tensor, masked, namespace
from jaxagg._numerics import contract
from jaxagg.sources.matrix import ErrorTerms, Matrix, Tile
from jaxagg.sources.revisits import Revisited


def _likelihoods(tile: Tile, floor: Array) -> Array:
    distances = jnp.abs(tile.errors())
    return distances + floor.astype(distances.dtype)


def _logs_by_row(tile: Tile, floor: Array) -> Array:
    return jnp.moveaxis(jnp.log(_likelihoods(tile, floor)), tile.axis, 0)


def _mixed(tile: Tile, floor: Array, weights: Array) -> Array:
    likelihoods = _likelihoods(tile, floor)
    return contract(weights.astype(likelihoods.dtype), likelihoods, 0, 1 - tile.axis)


def _excess(tile: Tile, floor: Array, mixed: Array, factor: Array) -> Array:
    likelihoods = _likelihoods(tile, floor)
    excess = likelihoods - tile.by_row(mixed.astype(likelihoods.dtype))
    return contract(factor.astype(excess.dtype), excess, 0, tile.axis)


def _log_losses(tile: Tile, floor: Array, count: Array, total: Array, weight: Array) -> Array:
    # A mean of logs needs no more than float32, in which they are several times faster.
    likelihoods = _likelihoods(tile, floor).astype(jnp.float32)
    means = (likelihoods + tile.by_row(total.astype(jnp.float32))) / count.astype(jnp.float32)
    return -contract(weight.astype(jnp.float32), jnp.log(means), 0, tile.axis)


@dataclass(frozen=True)
class Likelihoods:
    """The (rows, candidates) likelihoods |matrix - opposite| + floor, which are never built.

    With two classes the matrix has the chances of the second, and `opposite` is 1 - y. A matrix
    that holds likelihoods already has an `opposite` of 0.

    Attributes:
        terms: their y is `opposite`, and their factor is 1 for the rows that count.
        weight: (rows,), which sum to 1.
    """

    matrix: Matrix
    terms: ErrorTerms
    weight: Tensor
    floor: Tensor

    @classmethod
    def of(
        cls, matrix: Matrix, opposite: Tensor, weight: Tensor, usable: Tensor, floor: float
    ) -> "Likelihoods":
        """Rows without weight, and candidates that are not usable, may hold anything."""
        xp = namespace(weight, usable)
        terms = ErrorTerms(opposite, (weight > 0).astype(weight.dtype), None, usable)
        return cls(matrix, terms, weight, xp.asarray(floor, weight.dtype))

    @property
    def usable(self) -> Tensor:
        """(candidates,): which ones may have weight."""
        return self.terms.usable

    def among(self, allowed: Tensor) -> "Likelihoods":
        """The same rows, where only the `allowed` candidates may have weight."""
        return replace(self, terms=self.terms._replace(usable=self.usable & allowed))

    def revisited_logs(self) -> Revisited:
        """The logs of all of them, for methods that revisit rows."""
        return self.matrix.revisit(_logs_by_row, self.terms, self.floor)

    def at(self, rows: Tensor) -> Tensor:
        """Those of some rows."""
        values = self.matrix.rows(rows)
        distances = abs(values - self.terms.y[rows, None].astype(values.dtype))
        distances = masked(distances, self.terms.factor[rows, None] > 0, 0)
        return masked(distances, self.usable, 0) + self.floor.astype(values.dtype)

    def column(self, candidate: Tensor) -> Tensor:
        """(rows,): those of one usable candidate."""
        distances = abs(self.matrix.columns(candidate, 1)[:, 0] - self.terms.y)
        return masked(distances, self.weight > 0, 0) + self.floor

    def mixed(self, weights: Tensor) -> Tensor:
        """(rows,): the likelihoods of a mixture, or 1 for a row that does not count."""
        found = self.matrix.concatenate(_mixed, self.terms, self.floor, weights)
        return masked(found[: len(self.weight)].astype(self.weight.dtype), self.weight > 0, 1)

    def mean_excess(self, mixed: Tensor) -> Tensor:
        """(candidates,): the mean of each one's likelihood over a mixture's, minus 1."""
        by_row = (mixed, self.weight / mixed)
        return self.matrix.sum(_excess, self.terms, self.floor, by_row=by_row)

    def log_losses_with(self, total: Tensor, count: Tensor) -> Tensor:
        """(candidates,): the log loss of a mean of `count` picks with each one as the last, given
        the (rows,) total of the others' likelihoods.
        """
        by_row = (total, self.weight)
        return self.matrix.sum(_log_losses, self.terms, self.floor, count, by_row=by_row)

    def log_losses(self) -> Tensor:
        """(candidates,): minus each one's mean log-likelihood."""
        return self.log_losses_with(0 * self.weight, namespace(self.weight).ones_like(self.floor))
