"""Many fits of one problem, with its blocks reweighted or a candidate dropped."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np

from jaxagg import _host
from jaxagg._arrays import Tensor, compiled, namespace, stack
from jaxagg.combining.blocks import Blocks, reweighted
from jaxagg.combining.fitting import mean_losses
from jaxagg.combining.front import fit_blend
from jaxagg.combining.holding_out import Split, Trial
from jaxagg.combining.inputs import Inputs
from jaxagg.combining.request import Request
from jaxagg.combining.running import ACCELERATOR_BATCH_ENTRIES
from jaxagg.combining.validation import cross_validate, follows_from_moments
from jaxagg.methods import Auto
from jaxagg.methods.auto import shortlist_of
from jaxagg.methods.base import Task
from jaxagg.mixing.corrections import mean_product
from jaxagg.models import core
from jaxagg.sources.base import Shortlist
from jaxagg.sources.chances import by_candidate
from jaxagg.sources.summarised import Summarised
from jaxagg.sources.summary import ERRORS, ONE

NOBODY = -1  # In place of a candidate to drop.
CPU_BATCH_ENTRIES = 2**18


class Study(NamedTuple):
    """What is to be refitted."""

    trial: Trial
    request: Request
    splits: list[Split]
    blocks: Blocks
    draws: np.ndarray  # (resamples, blocks)
    is_used: np.ndarray  # (candidates,): those to drop in turn.


class Refits(NamedTuple):
    """Losses are held out, and are not yet in the reported metric."""

    weights: np.ndarray  # (resamples, candidates)
    loss: float
    rises: np.ndarray  # (candidates,): in the loss, without each.


def _held_out(trial: Trial, request: Request, splits: list[Split]) -> float:
    return cross_validate(trial, {"blend": request}, splits)["blend"].mean


def _without(inputs: Inputs, candidate: int) -> Inputs:
    names = inputs.columns.names
    values = np.delete(by_candidate(inputs.predictions, len(names)), candidate, axis=1)
    columns = inputs.columns._replace(names=names[:candidate] + names[candidate + 1 :])
    return replace(inputs, predictions=values.reshape(len(values), -1), columns=columns)


def _refit_rows(study: Study) -> Refits:
    """For any method and loss, by going back over the rows."""
    trial, request, splits, blocks, draws, is_used = study
    inputs = trial.inputs

    def resampled_weights(counts: np.ndarray) -> np.ndarray:
        weight = counts[blocks.of_row] * (1 if inputs.weight is None else inputs.weight)
        return core(fit_blend(replace(inputs, weight=weight), request, quiet=True).model).weights

    weights = np.array([resampled_weights(counts) for counts in _host.progress(draws, "resamples")])
    loss = _held_out(trial, request, splits)
    rises = np.zeros(len(is_used))
    for candidate in _host.progress(np.flatnonzero(is_used), "candidates"):
        fewer = Trial.of(_without(inputs, candidate), request, "explain", quiet=True)
        if (trial.source.counted & ~fewer.source.counted).any():  # It alone answers some row.
            rises[candidate] = np.inf
        else:
            rises[candidate] = _held_out(replace(fewer, judge=trial.judge), request, splits) - loss
    return Refits(weights, loss, rises)


def _fit_blocks(source: Summarised, request: Request, counts: Tensor, dropped: Tensor) -> Tensor:
    """(features,): the coefficients of the blend's error. The source's folds are blocks."""
    xp = namespace(counts)
    source = reweighted(source, counts, request.method)
    source = source.exclude(xp.arange(len(source.mean_squares)) == dropped)
    task = Task(request.loss, mean_losses(request.loss, source), request.seed, request.max_models)
    weights, intercept = core(request.method.fit(source, task).model)
    excess = weights.sum() - 1
    constant = (intercept + excess * source.units.centre) * source.units.scale
    return xp.concatenate([weights, xp.stack([excess, constant])])


_fit_at_once = compiled(jax.vmap(_fit_blocks, (None, None, 0, 0)))


def _fit_each(
    source: Summarised, request: Request, counts: np.ndarray, dropped: np.ndarray
) -> np.ndarray:
    """(fits, features), for (fits, blocks) counts and a candidate to drop from each."""
    fits = len(counts)
    is_cpu = jax.default_backend() == "cpu"
    if request.method.splits_rows and is_cpu:
        # Its factorisations run in turn here anyway, so compiling would gain nothing.
        jobs = _host.progress(zip(counts, dropped, strict=True), "fits", total=fits)
        return stack([_fit_blocks(source, request, *job) for job in jobs])
    if not request.method.splits_rows:
        source = source.without_sample()
    entries = source.kept.moments[0].size + source.kept.sample.errors.size
    size = min(
        max((CPU_BATCH_ENTRIES if is_cpu else ACCELERATOR_BATCH_ENTRIES) // entries, 1),
        _host.bucket(fits),
    )
    parts = np.resize(np.arange(fits), (-(-fits // size), size))
    fit = partial(_fit_at_once, source, request)
    found = _host.threaded(lambda part: fit(counts[part], dropped[part]), list(parts))
    return np.concatenate(list(found))[:fits]


def _refit_moments(study: Study, shortlist: Shortlist) -> Refits:
    """For constant weights under squared error, from one pass over the rows.

    A wide library is first cut to its shortlist. That and any guard would flatter the blend's own
    loss, which is then found from the rows.
    """
    trial, request, splits, blocks, draws, is_used = study
    rows = trial.source.take(shortlist)
    source = blocks.summarise(rows, request.seed)

    candidates = np.flatnonzero(shortlist.narrow(1.0 * is_used))
    training = np.array([blocks.holding(split.train) for split in splits])
    counts = np.concatenate([draws, np.tile(training, (1 + len(candidates), 1))])
    dropped = np.r_[np.full(len(draws) + len(splits), NOBODY), candidates.repeat(len(splits))]
    blends = _fit_each(source, request, counts, dropped)

    tested = np.tensordot([blocks.holding(split.test) for split in splits], source.kept.moments, 1)
    by_fold = blends[len(draws) :].reshape(-1, *tested.shape[:2])
    losses = mean_product(tested, by_fold, by_fold).sum(axis=1) / tested[:, ONE, ONE].sum()
    losses = losses.clip(0) / rows.units.scale / rows.units.scale
    rises = np.zeros(len(shortlist.columns))
    rises[candidates] = losses[1:] - losses[0]
    weights = blends[: len(draws), ERRORS]
    if shortlist.is_everything and not request.method.guard:
        return Refits(weights, losses[0], rises)
    weights = np.array([shortlist.widen(draw) for draw in weights])
    return Refits(weights, _held_out(trial, request, splits), shortlist.widen(rises))


def refit(study: Study, has_constant_weights: bool) -> Refits:
    """From moments where those of a shortlist give the same blend, and else from the rows."""
    if not (has_constant_weights and follows_from_moments(study.trial, study.request)):
        return _refit_rows(study)
    shortlist = shortlist_of(study.trial.source)
    is_whole = study.is_used[shortlist.columns].sum() == study.is_used.sum()
    if isinstance(study.request.method, Auto) or (is_whole and not shortlist.is_pooled):
        return _refit_moments(study, shortlist)
    return _refit_rows(study)
