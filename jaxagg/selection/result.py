"""The result of `select_subset`."""

from dataclasses import dataclass

import numpy as np

from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing
from jaxagg._features import read_new_design
from jaxagg._tables import as_record


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """The result of `select_subset`. With many responses, attributes are indexed by them first.

    Attributes:
        support: the positions of the chosen columns.
        coef: (columns,), 0 outside the support.
        intercept: a number.
        exact: whether the chosen subset and every one of `supports` is proved to be the best.
        supports, rss: the best subset found of each size from 0, and its residual sum of squares.
        objective: the chosen subset's RSS + lambda^2 sigma^2 size.
        sigma: the noise's sd, as given or estimated.
        names, named: the columns' names, and whether `predict` matches a frame by them.
    """

    support: np.ndarray | list[np.ndarray]
    coef: np.ndarray
    intercept: float | np.ndarray
    exact: bool | np.ndarray
    supports: tuple[np.ndarray, ...] | list[tuple[np.ndarray, ...]]
    rss: np.ndarray | list[np.ndarray]
    objective: float | np.ndarray
    sigma: float | np.ndarray
    names: tuple[str, ...]
    named: bool

    def _used_columns(self) -> list[int]:
        return np.flatnonzero(np.atleast_2d(self.coef).any(axis=0)).tolist()

    @property
    def used(self) -> tuple[str, ...]:
        """The names of the chosen columns, for any response."""
        return tuple(self.names[j] for j in self._used_columns())

    def predict(self, X: object) -> np.ndarray:
        """X coef + intercept: (rows,), or (rows, responses). One record gives one row's."""
        refuse_tracers("Selection.predict", "X @ selection.coef.T + selection.intercept", X)
        if (record := as_record(X, self.names)) is not None:
            return self.predict(record)[0]
        used = self._used_columns()
        values = read_new_design(X, self.names, self.named, used)
        return values @ self.coef[..., used].T + self.intercept

    def _listing(self) -> Listing:
        title = f"Best subsets (exact={bool(np.all(self.exact))})"
        if self.coef.ndim == 2:
            shares = (self.coef != 0).mean(axis=0)
            rows = [(self.names[j], shares[j]) for j in np.argsort(-shares) if shares[j]]
            title += f" of {len(self.coef)} responses"
            return Listing(title, ["column", "share chosen"], rows)
        rows = [(self.names[j], self.coef[j]) for j in self.support]
        title += f": {len(rows)} of {len(self.names)} columns, sigma {self.sigma:.4g}"
        return Listing(title, ["column", "coefficient"], rows)
