"""What an online blend forecast, row by row."""

from dataclasses import dataclass, field

import jax
import numpy as np

from jaxagg._display import Displayed, Listing, largest_first
from jaxagg._tables import Key
from jaxagg.online.listing import each_series
from jaxagg.online.ragged import Ragged
from jaxagg.online.series import place_of


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class History(Displayed):
    """What `update` forecast before it saw each outcome, in the order of its input's rows.

    A batch adds a leading axis. `history[label]` is one series' own, in time order. It is a pytree.

    Attributes:
        forecasts: (rows,), NaN where no candidate answered.
        weights: (rows, candidates), or None if they were not kept.
        names: of the candidates.
        labels: of the learner's series. A lone series has none.
        layout: with `series` or `time`, each row's series and the rows' order.
    """

    forecasts: np.ndarray
    weights: np.ndarray | None
    names: tuple[str, ...] = field(metadata={"static": True})
    labels: tuple[Key, ...] = field(default=(), metadata={"static": True})
    layout: Ragged | None = None

    def rows_of(self, label: object = None) -> np.ndarray:
        """The positions of a series' rows in the input, in time order. A lone one has no label."""
        place = place_of(label, self.labels)
        if self.layout is None:
            return np.arange(self.forecasts.shape[-1])
        return self.layout.rows_of(place)

    def __getitem__(self, label: object) -> "History":
        is_batch = self.forecasts.ndim == 2
        index = place_of(label, self.labels) if is_batch else self.rows_of(label)
        weights = None if self.weights is None else self.weights[index]
        return History(self.forecasts[index], weights, self.names)

    def _listing(self) -> Listing:
        title = f"Online forecasts of shape {self.forecasts.shape}"
        header = ["candidate", "mean weight"]
        if self.weights is None or not self.weights.size:
            return Listing(title, header, [])
        if not self.labels:
            means = self.weights.mean(axis=0)
            return Listing(title, header, largest_first(self.names, means.tolist()))
        title += ", and their mean weights"
        if self.layout is None:
            return each_series(title, self.labels, self.names, self.weights.mean(axis=1))
        places, series, lengths = np.unique(
            self.layout.series, return_inverse=True, return_counts=True
        )
        sums = np.column_stack([np.bincount(series, column) for column in self.weights.T])
        labels = [self.labels[place] for place in places]
        return each_series(title, labels, self.names, sums / lengths[:, None])
