"""Lists the weights of many series."""

from collections.abc import Sequence

import numpy as np

from jaxagg._display import MAX_ROWS, Listing
from jaxagg._tables import Key
from jaxagg.online.series import title_of

MOST_COLUMNS = 6


def each_series(
    title: str, labels: Sequence[Key], names: Sequence[str], weights: np.ndarray
) -> Listing:
    """A row for each of (series, candidates) weights. Candidates that do not fit are pooled."""
    if len(names) > MOST_COLUMNS:
        ranking = np.argsort(-weights[:MAX_ROWS].sum(axis=0), kind="stable")
        shown, pooled = np.split(ranking, [MOST_COLUMNS - 1])
        names = [*(names[j] for j in shown), f"{len(pooled)} others"]
        weights = np.column_stack([weights[:, shown], weights[:, pooled].sum(axis=1)])
    values = weights.astype(float).round(4).tolist()
    rows = [[title_of(label), *row] for label, row in zip(labels, values, strict=True)]
    return Listing(title, ["series", *names], rows)
