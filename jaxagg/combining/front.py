"""The front door for combining."""

from typing import Any

import jax
import numpy as np

from jaxagg import losses, methods
from jaxagg.combining.fitting import check_request, fit_blend
from jaxagg.combining.inputs import read_inputs
from jaxagg.combining.streaming import combine_blocks
from jaxagg.methods.shards import Shards

TALL_ROWS, TALL_COLUMNS = 2**20, 1024


def _is_tall_memmap(predictions: Any) -> bool:
    """Whether one pass is better than screening, which rereads the file and keeps data by row."""
    is_matrix = isinstance(predictions, np.memmap) and predictions.ndim == 2
    return is_matrix and len(predictions) > TALL_ROWS and predictions.shape[1] <= TALL_COLUMNS


def combine(
    predictions: Any,
    y: Any,
    method: str | methods.Method = "auto",
    *,
    loss: Any = "squared",
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    max_models: int | None = None,
    missing: str = "raise",
    seed: int = 0,
) -> Any:
    """Finds weights that blend held-out predictions into a better one.

    `y`, `sample_weight`, `groups`, `time` and `series` are a value per row, or a column's name.
    A setting that the method cannot honour is refused.

    Args:
        predictions: (rows, candidates), held out or out-of-fold: an array, a pandas, polars or
            Arrow table, or a dict of columns. (problems, rows, candidates) is a batch.
        y: (rows,), or (problems, rows) for a batch.
        method: a name, or a configured object from `jaxagg.methods`.
        loss: "squared", "absolute", "huber", "pinball", an object from `jaxagg.losses`, or an
            elementwise JAX function of (predictions, y). With several pinball levels, the
            predictions may be (levels, rows, candidates).
        sample_weight: not negative. Rows of weight 0 are left out.
        groups: labels of rows that no split may part.
        time: dates or numbers. Splits then never look ahead, whatever the order of the rows.
        series: labels of series that share the weights, and get an offset each.
        max_models: the most candidates that may get weight.
        missing: "skip" fills each gap with its row's mean, here and at `predict`.
        seed: the same seed gives the same result.

    Returns:
        A `Blend`, or a `LocalBlend` for "local".

    >>> predictions = {"low": [0, 1, 2, 3], "high": [4, 5, 6, 7]}
    >>> combine(predictions, [1, 2, 3, 4], "convex")
    Blend by convex: 2 of 2 candidates
    candidate  weight  own loss
    low        0.7500         1
    high       0.2500         9
    """
    request = check_request(method, loss, max_models, missing, seed, series=series is not None)
    roles = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
    spans_hosts = isinstance(predictions, jax.Array) and not predictions.is_fully_addressable
    if spans_hosts or (
        _is_tall_memmap(predictions) and time is None and not request.why_not_one_pass()
    ):
        return combine_blocks(predictions, request, **roles)
    if (shards := Shards.of(predictions)) is not None:
        reason = request.why_not_one_pass() or 'missing="skip" rewrites the rows.' * request.skip
        if reason and len(shards.blocks) > 1:
            raise ValueError(
                f"{reason} Sharded rows are never gathered: pass np.asarray(predictions)."
            )
        predictions = np.asarray(predictions) if reason else predictions
    levels = losses.levels_of(request.options.loss)
    return fit_blend(read_inputs(predictions, **roles, series=series, levels=levels), request)
