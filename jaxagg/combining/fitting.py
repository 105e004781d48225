"""The front door for combining."""

from typing import Any

import numpy as np

from jaxagg import _host
from jaxagg.combining.blend import Blend
from jaxagg.combining.inputs import Inputs, read_inputs
from jaxagg.combining.vetting import vet
from jaxagg.methods import Method, resolve
from jaxagg.methods.problem import check_count
from jaxagg.methods.tiles import TILE_BYTES


def _fit_part(inputs: Inputs, method: Method, seed: int) -> dict[str, np.ndarray]:
    problem = vet(inputs, seed)
    fit = method.fit(problem)
    losses = np.where(problem.usable, problem.losses, np.nan)
    return {
        "weights": fit.weights,
        "intercept": np.broadcast_to(fit.intercept, len(losses)),
        "losses": losses / problem.tiles.scale.astype(float)[:, None] ** 2,
        **fit.details,
    }


def combine(predictions: Any, y: Any, method: str | Method = "auto", *, seed: int = 0) -> Blend:
    """Finds weights that blend held-out predictions into a better one.

    Args:
        predictions: (rows, candidates), held out or out-of-fold: an array, a pandas, polars or
            Arrow table, or a dict of columns. (problems, rows, candidates) is a batch.
        y: (rows,), (problems, rows) for a batch, or the name of a column of `predictions`.
        method: a name, or a configured object from `jaxagg.methods`.
        seed: the same seed gives the same result.

    >>> predictions = {"low": [0, 1, 2, 3], "high": [4, 5, 6, 7]}
    >>> combine(predictions, [1, 2, 3, 4], "convex")
    Blend by convex: 2 of 2 candidates
    candidate  weight  own loss
    low        0.7500         1
    high       0.2500         9
    """
    chosen = resolve(method)
    check_count("seed", seed, 0, 2**63 - 1)
    inputs = read_inputs(predictions, y)
    # A large batch goes in equal parts, which bounds memory. The last overlaps to keep the shape.
    problems = len(inputs.y)
    size = -(-problems // min(problems, -(-inputs.predictions.nbytes // TILE_BYTES)))

    def fit(start: int) -> dict[str, np.ndarray]:
        first = min(start, problems - size)
        part = _fit_part(inputs.part(first, first + size), chosen, seed)
        return {key: value[start - first :] for key, value in part.items()}

    with _host.full_precision():
        parts = list(_host.threaded(fit, range(0, problems, size)))
    chosen_problems = slice(None) if inputs.batched else 0
    found = {key: np.concatenate([p[key] for p in parts])[chosen_problems] for key in parts[0]}
    weights, intercept, losses = (found.pop(key) for key in ("weights", "intercept", "losses"))
    return Blend(weights, intercept, inputs.names, inputs.named, chosen.name, losses, found)
