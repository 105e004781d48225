"""The result of `fit_additive`."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing, largest_first
from jaxagg._features import read_new_design
from jaxagg._tables import as_record


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit(Displayed):
    """An estimate of f(x) = intercept + f_1(x_1) + f_2(x_2) + ...

    Attributes:
        intercept: the mean of the fitted values.
        names: of the features, or their positions as text.
        named: whether a frame's columns are matched by name.
        weights: how much each aggregate got: "single", "first", "sparse" and "l1" (delta_1 to
            delta_4), and "tapered".
        spread: (features,) sd of each component on the fitted rows.
        bases, coefficients, offsets: the series, and the means taken off its components.
        knots: for each feature, (2, knots): some of its values, and their ranks in (0, 1).
        lengths: (features,) how many terms each component has, averaged over the truncated
            series that fit best. A smooth component has few, and an absent one nearly none.
        curves: for each feature, its component at the knots. It is linear between them.
    """

    intercept: float
    names: tuple[str, ...]
    named: bool
    weights: Mapping[str, float]
    spread: np.ndarray
    bases: tuple[str, ...]
    coefficients: np.ndarray
    offsets: np.ndarray
    knots: tuple[np.ndarray, ...]
    lengths: np.ndarray
    curves: tuple[np.ndarray, ...]

    def components(self, X: object) -> np.ndarray:
        """(rows, features): each f_j(x_j). They are constant beyond the range seen in fitting."""
        refuse_tracers("AdditiveFit", "jax.numpy.interp on its knots and curves", X)
        if (record := as_record(X, self.names)) is not None:
            return self.components(record)[0]
        columns = read_new_design(X, self.names, self.named).T
        features = zip(columns, self.knots, self.curves, strict=True)
        return np.column_stack([np.interp(x, knots[0], curve) for x, knots, curve in features])

    def predict(self, X: object) -> np.ndarray:
        """(rows,), or a number for one record: the intercept plus the components."""
        return self.intercept + self.components(X).sum(axis=-1)

    def _listing(self) -> Listing:
        shares = ", ".join(f"{name} {weight:.2f}" for name, weight in self.weights.items())
        rows = largest_first(self.names, self.spread.tolist())
        return Listing(f"Additive fit; weight by aggregate: {shares}", ["feature", "sd"], rows)
