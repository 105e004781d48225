"""The front door for combining."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxagg import _host
from jaxagg._host import check_count
from jaxagg.combining.blend import Blend
from jaxagg.combining.inputs import Inputs, read_inputs
from jaxagg.combining.vetting import vet
from jaxagg.methods import Method, resolve
from jaxagg.methods.problem import Fit
from jaxagg.methods.tiles import TILE_BYTES


def _fit_part(inputs: Inputs, method: Method, seed: int) -> tuple[Fit, np.ndarray]:
    problem = vet(inputs, seed)
    losses = np.where(problem.usable, problem.losses, np.nan) / problem.tiles.scale[:, None] ** 2
    return method.fit(problem), losses


def fit_blend(inputs: Inputs, method: Method, seed: int) -> Blend:
    """Fits a large batch in equal parts, to bound memory. The last overlaps to keep its shape."""
    problems = len(inputs.y)
    size = -(-problems // min(problems, -(-inputs.predictions.nbytes // TILE_BYTES)))

    def fit_from(start: int) -> tuple[Fit, np.ndarray]:
        first = min(start, problems - size)
        part = replace(inputs.take(slice(first, first + size)), first=first)
        return jax.tree.map(lambda x: x[start - first :], _fit_part(part, method, seed))

    with _host.full_precision():
        parts = list(_host.threaded(fit_from, range(0, problems, size)))
    kept = slice(None) if inputs.batched else 0
    fit, losses = jax.tree.map(lambda *x: np.concatenate(x)[kept], *parts)
    intercept = np.zeros(losses.shape[:-1]) if fit.intercept is None else fit.intercept
    return Blend(
        fit.weights,
        intercept,
        inputs.names,
        inputs.named,
        method.name,
        losses,
        fit.details,
        fit.bound,
    )


def combine(
    predictions: Any,
    y: Any,
    method: str | Method = "auto",
    *,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    seed: int = 0,
) -> Blend:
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
    return fit_blend(read_inputs(predictions, y, sample_weight, groups, time), chosen, seed)
