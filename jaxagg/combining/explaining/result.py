"""The result of `explain`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxagg._arrays import STATIC
from jaxagg._display import Displayed, Listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Explanation(Displayed):
    """A blend's weights with their uncertainty. Arrays are (candidates,), in the order of `names`.

    Attributes:
        weights: those that `combine` gives, or the base weights if they vary by row.
        low, high: the ends of an interval for each weight, of coverage `level`.
        drop_one: how much worse `loss` gets when the blend is fitted without each candidate. It is
            near 0 for one that others can replace, however large its weight, and infinite for one
            without which some row has no prediction.
        loss: the blend's cross-validated `metric`.
    """

    weights: np.ndarray
    low: np.ndarray
    high: np.ndarray
    drop_one: np.ndarray
    loss: float
    names: tuple[str, ...] = field(metadata=STATIC)
    level: float = field(metadata=STATIC)
    method: str = field(metadata=STATIC)
    metric: str = field(metadata=STATIC)

    @property
    def ranking(self) -> np.ndarray:
        """The positions of the candidates that have or may have weight, the largest first."""
        order = np.lexsort((self.low - self.high, -abs(self.weights)))
        return order[((self.low != 0) | (self.high != 0))[order]]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the weights and their intervals, as `jaxagg.plot.explanation` does."""
        import jaxagg.plot

        return jaxagg.plot.explanation(self, ax)

    def _listing(self) -> Listing:
        rows = []
        for j in self.ranking:
            weights = [f"{values[j]:z.3f}" for values in (self.weights, self.low, self.high)]
            rows.append((self.names[j], *weights, f"{self.drop_one[j]:+.3g}"))
        title = (
            f"Blend by {self.method}: cross-validated {self.metric} {self.loss:.6g}, "
            f"with {100 * self.level:g}% intervals"
        )
        return Listing(title, ["candidate", "weight", "low", "high", "cost of dropping"], rows)
