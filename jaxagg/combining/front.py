"""The front door for combining."""

from collections.abc import Sequence
from typing import Literal, overload

import numpy as np

from jaxagg import _host, methods
from jaxagg._devices import is_traced
from jaxagg._tables import Data
from jaxagg.combining.blend import BaseBlend, Blend, LocalBlend, make_blend
from jaxagg.combining.call import Call
from jaxagg.combining.findings import Reporter
from jaxagg.combining.fitting import report
from jaxagg.combining.inputs import Inputs
from jaxagg.combining.request import LossLike, MethodLike, Request, Seed
from jaxagg.combining.result import Fitted, Labels
from jaxagg.combining.roles import Roles
from jaxagg.combining.running import fit_concrete, fit_traced
from jaxagg.combining.streaming import combine_memmap, is_tall_memmap
from jaxagg.sources.splits import Independent, Splits, Timed

Missing = Literal["raise", "skip"]


def _check_splittable(splits: Splits, method: methods.Method) -> None:
    if isinstance(splits, Independent) or splits.unit.any(axis=-1).all() or not method.splits_rows:
        return
    # Cross-fitting can do without a held-out group, but ARM's two stages cannot.
    if isinstance(splits, Timed) or "moments" not in method.honours:
        raise ValueError(
            "The rows cannot be split: they are one group, or one time, or every cut in time "
            "parts a group. Leave out groups or time."
        )


def fit_blend(inputs: Inputs, request: Request, quiet: bool = False) -> Fitted:
    """Fits inputs that have been read. If `quiet`, it gives no warnings."""
    arrays = inputs.arrays()
    _check_splittable(arrays.splits, request.method)
    labels = Labels.of(inputs.columns, request)
    labels = labels._replace(series=inputs.series_labels, classes=inputs.classes)
    if is_traced(arrays, request):
        outcome = fit_traced(arrays, request)
    else:
        reporter = Reporter(inputs.columns.names, inputs.index, inputs.batched)
        with _host.full_precision(), np.errstate(all="ignore"):
            outcome, findings = fit_concrete(arrays, request, reporter)
        report(outcome, findings, reporter, quiet)
    return make_blend(outcome.model, outcome.losses, outcome.score, outcome.details, labels)


@overload
def combine(  # type: ignore[overload-overlap]
    predictions: Data,
    y: Data,
    method: Literal["local", "median", "trimmed_mean"] | methods.Local | methods.TrimmedMean,
    *,
    loss: LossLike = "squared",
    candidates: Sequence[str] | None = None,
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    cutoff: Data = None,
    series: Data = None,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> LocalBlend: ...


@overload
def combine(
    predictions: Data,
    y: Data,
    method: MethodLike = "auto",
    *,
    loss: LossLike = "squared",
    candidates: Sequence[str] | None = None,
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    cutoff: Data = None,
    series: Data = None,
    max_models: int | None = None,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> Blend: ...


def combine(
    predictions: Data,
    y: Data,
    method: MethodLike = "auto",
    *,
    loss: LossLike = "squared",
    candidates: Sequence[str] | None = None,
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    cutoff: Data = None,
    series: Data = None,
    max_models: int | None = None,
    missing: Missing = "raise",
    seed: Seed = 0,
) -> BaseBlend:
    """Finds weights that blend held-out predictions into a better one.

    `y`, `sample_weight`, `groups`, `time`, `cutoff` and `series` are a value per row, or the name
    of a column or of an index level. `groups` and `series` may be several. In a backtest's frame,
    "ds", "cutoff" and "unique_id" take their roles unasked. A setting that the method cannot honour
    is refused. It works under `jit` and `vmap`, where data that it would refuse gives NaN weights.

    Args:
        predictions: (rows, candidates), held out or out-of-fold: an array, a pandas, polars,
            Arrow or xarray table, or a dict of columns. (problems, rows, candidates) is a batch.
            For several targets, pass a dict or list of each model's (rows, targets).
        y: (rows,), or (problems, rows) for a batch, or (rows, targets).
        method: a name, or a configured object from `jaxagg.methods`.
        loss: "mse", "rmse", "mae", "rmsle", "mape", "poisson", "tweedie", "huber", "pinball", an
            object from `jaxagg.losses`, or an elementwise JAX function of (predictions, y).
            "greedy" also takes "auc", and any NumPy metric of (y, predictions). With several
            pinball levels, the predictions may be (levels, rows, candidates), or a dict from each
            level to its frame.
        candidates: the columns to blend. By default, all that have no other role, except the ends
            of intervals, such as "ARIMA-lo-80".
        sample_weight: not negative. Rows of weight 0 are left out.
        groups: labels of rows that no split may part.
        time: dates or numbers. Splits then never look ahead, whatever the order of the rows.
        cutoff: the last time that each forecast could see. No split trains on a later outcome.
        series: labels of series that share the weights, and get an offset each. "local" also gives
            each its own weights, shrunk to the shared ones.
        max_models: the most candidates that may get weight.
        missing: "skip" fills each gap from its row's good candidates, here and at `predict`.
        seed: the same seed gives the same result.

    Returns:
        A `Blend`, or a `LocalBlend` for "local", "median" and "trimmed_mean".

    >>> predictions = {"low": [0, 1, 2, 3], "high": [4, 5, 6, 7]}
    >>> combine(predictions, [1, 2, 3, 4], "convex")
    Blend by convex: 2 of 2 candidates, mse 0
    candidate  weight  mse
    low        0.7500    1
    high       0.2500    9
    """
    roles = Roles(y, sample_weight, groups, time, series, cutoff)
    call = Call(
        predictions,
        roles,
        loss,
        candidates=candidates,
        max_models=max_models,
        missing=missing,
        seed=seed,
    )
    call = call.of_numbers(method)
    request = call.request(method)
    if candidates is None and is_tall_memmap(predictions, roles, request):
        return combine_memmap(predictions, roles, request)
    blend = fit_blend(call.inputs(), request)
    assert isinstance(blend, BaseBlend)
    return blend
