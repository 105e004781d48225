"""How often classes occur, against the chances that they were given."""

from typing import NamedTuple

import numpy as np

from jaxagg._host import check_count
from jaxagg._tables import Data
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.classes.reading import Read, read_chances
from jaxagg.combining.roles import Roles
from jaxagg.sources.chances import by_candidate, distributions


class Curve(NamedTuple):
    """One point for each bin of chances."""

    name: str
    given: np.ndarray
    observed: np.ndarray
    standard_errors: np.ndarray  # If the chances that were given are right.


def _curve(name: str, chances: np.ndarray, y: np.ndarray, bins: int) -> Curve:
    """Two classes are binned into equal counts of the second's chance. Among many classes most
    chances are tiny, so their bins have equal totals.
    """
    classes = np.arange(chances.shape[1])
    shown = classes[1:] if len(classes) == 2 else classes
    given = chances[:, shown].ravel()
    occurred = (y[:, None] == shown).ravel()
    weights = None if len(classes) == 2 else given
    edges = np.quantile(given, np.arange(1, bins) / bins, method="inverted_cdf", weights=weights)
    _, place, counts = np.unique(edges.searchsorted(given), return_inverse=True, return_counts=True)
    return Curve(
        name,
        given=np.bincount(place, given) / counts,
        observed=np.bincount(place, occurred) / counts,
        standard_errors=np.sqrt(np.bincount(place, given * (1 - given))) / counts,
    )


def calibration_curves(
    blend: ProbabilityBlend, probabilities: Data, y: Data, bins: int
) -> list[Curve]:
    """Those of the blend, and of the candidate that has its largest weight."""
    check_count("bins", bins, 1, 1000)
    is_named = blend.named and Read.of(probabilities).is_named
    inputs = read_chances(
        probabilities, Roles(y), blend.labels.classes, blend.used if is_named else None
    )
    if inputs.batched or blend.weights.ndim > 1:
        raise ValueError("A reliability diagram is of one problem. Pass blend[i], and its rows.")
    leader = blend.weights.argmax()
    name = blend.names[leader]
    blended = np.asarray(blend.predict_proba(probabilities))
    if is_named:
        leader = inputs.columns.names.index(name)
    grid = by_candidate(np.asarray(inputs.predictions, float), len(inputs.columns.names))
    own = distributions(grid[:, leader, None])[..., 0]
    rows = np.isfinite(inputs.y)
    curves = {"blend": blended, f"candidate {name}": own}
    return [_curve(title, values[rows], inputs.y[rows], bins) for title, values in curves.items()]
