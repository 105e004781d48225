"""The front door for explaining a blend."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from jaxagg import _host
from jaxagg._devices import refuse_tracers
from jaxagg._tables import Data
from jaxagg.combining.blend import Blend
from jaxagg.combining.blocks import Blocks
from jaxagg.combining.call import Call
from jaxagg.combining.explaining.refits import Study, refit
from jaxagg.combining.explaining.result import Explanation
from jaxagg.combining.front import fit_blend
from jaxagg.combining.holding_out import Trial
from jaxagg.combining.request import LossLike, MethodLike, Request
from jaxagg.combining.roles import Roles
from jaxagg.models import core, needed
from jaxagg.sources.base import usable


def _explain(
    trial: Trial, request: Request, level: float, resamples: int, folds: int
) -> Explanation:
    blend = fit_blend(trial.inputs, request, quiet=True)
    splits = trial.splits(folds, request.seed)
    blocks = Blocks.within(trial, splits, request.seed)
    is_alone = usable(trial.source) & (usable(trial.source).sum() == 1)
    draws = blocks.draw(resamples, request.seed)
    study = Study(trial, request, splits, blocks, draws, needed(blend.model) & ~is_alone)

    refits = refit(study, has_constant_weights=isinstance(blend, Blend))
    weights = core(blend.model).weights
    low, high = blocks.interval(weights, refits.weights, level)
    reported = trial.judge.reported
    loss = reported(np.float64(refits.loss))
    costs = np.sign(refits.rises) * abs(reported(refits.loss + refits.rises) - loss)
    return Explanation(
        weights=weights,
        low=np.minimum(low, weights),
        high=np.maximum(high, weights),
        drop_one=np.where(is_alone, np.inf, costs),
        loss=float(loss),
        names=blend.names,
        level=level,
        method=blend.method,
        metric=blend.metric,
    )


def explain(
    predictions: Data,
    y: Data,
    method: MethodLike = "auto",
    *,
    level: float = 0.9,
    resamples: int = 200,
    folds: int = 5,
    loss: LossLike = "squared",
    candidates: Sequence[str] | None = None,
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    cutoff: Data = None,
    series: Data = None,
    max_models: int | None = None,
    missing: Literal["raise", "skip"] = "raise",
    classes: Data = None,
    seed: int = 0,
) -> Explanation:
    """Fits a blend, and finds how sure its weights are and what each candidate adds.

    The intervals are percentiles of a bootstrap that keeps groups, series and periods whole. The
    losses are cross-validated as in `compare`.

    Args:
        predictions, y: as for `combine`, for one problem. With `classes`, or a loss of "log",
            "brier" or "auc", as for `combine_probabilities`.
        level: the intervals' coverage.
        resamples: how many times the blend is refitted for them.
        folds: the most, for the losses.
        method, loss, candidates, sample_weight, groups, time, cutoff, series, max_models, missing,
            seed: as for `combine`.

    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=2000)
    >>> found = explain(y[:, None] + rng.normal(0, [1, 2], (2000, 2)), y, "convex")
    >>> bool(found.low[0] < 0.8 < found.high[0])
    True
    """
    refuse_tracers(
        "explain", "jax.vmap of combine over sample_weight", predictions, y, sample_weight, seed
    )
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level}.")
    _host.check_count("resamples", resamples, 20, 100_000)
    _host.check_count("folds", folds, 2, 25)
    roles = Roles(y, sample_weight, groups, time, series, cutoff)
    call = Call(
        predictions,
        roles,
        loss,
        candidates=candidates,
        max_models=max_models,
        missing=missing,
        seed=seed,
        classes=classes,
    )
    call = call.of_either(method)
    request = call.request(method)
    inputs = call.inputs()
    if inputs.levels is not None:
        raise ValueError("explain takes one quantile level at a time, such as Pinball(0.9).")
    with _host.full_precision(), np.errstate(all="ignore"):
        return _explain(Trial.of(inputs, request, "explain"), request, level, resamples, folds)
