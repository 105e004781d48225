"""What an online blend forecast, row by row."""

from dataclasses import dataclass, field

import jax
import numpy as np

from jaxagg._display import Displayed, Listing, largest_first


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class History(Displayed):
    """What `update` forecast before it saw each outcome. Many series add a leading axis.

    It is a pytree, whose leaves are the forecasts and the weights.

    Attributes:
        forecasts: (rows,), NaN where no candidate answered.
        weights: (rows, candidates), or None if they were not kept.
        names: of the candidates.
    """

    forecasts: np.ndarray
    weights: np.ndarray | None
    names: tuple[str, ...] = field(metadata={"static": True})

    def _listing(self) -> Listing:
        title = f"Online forecasts of shape {self.forecasts.shape}"
        header = ["candidate", "mean weight"]
        if self.weights is None or not self.weights.size:
            return Listing(title, header, [])
        means = self.weights.reshape(-1, len(self.names)).mean(axis=0)
        return Listing(title, header, largest_first(self.names, means.tolist()))
