"""All that least squares needs of some rows, and what an estimator makes of it."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, namespace

RIDGE = 0.1  # In rows. It lets a feature with few distinct values repeat its basis functions.


class Moments(NamedTuple):
    """Of a design whose first column is the constant. Those of separate rows add."""

    gram: Tensor  # design.T @ design
    cross: Tensor  # design.T @ y
    squares: Tensor  # y @ y

    @property
    def rows(self) -> Tensor:
        """How many rows there are."""
        return self.gram[0, 0]

    def of_columns(self, columns: Tensor) -> "Moments":
        """The moments of these columns alone."""
        gram = self.gram[columns].take(columns, axis=1)
        return Moments(gram, self.cross[columns], self.squares)

    def mean_squares(self, coefficients: Tensor) -> Tensor:
        """(...,): the mean squared error of (..., columns) coefficients. It is never quite 0."""
        xp = namespace(self, coefficients)
        explained = (coefficients * (2 * self.cross - coefficients @ self.gram)).sum(axis=-1)
        limits = xp.finfo(explained.dtype)
        floor = limits.eps * self.squares + limits.tiny**0.5
        return xp.maximum(self.squares - explained, floor) / self.rows


class Fits(NamedTuple):
    """Some estimates, each of shape (columns,)."""

    coefficients: Tensor
    kept: Tensor  # 1 for a column that is used, 0 for one that is not, and between if it is shrunk.
