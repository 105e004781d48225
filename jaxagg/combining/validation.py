"""Cross-validates whole fits. Where moments decide them, all folds share one pass over the rows."""

import functools
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from jaxagg import _host
from jaxagg.combining.blend import BaseBlend, make_blend
from jaxagg.combining.blocks import MOST_BLOCKS, Blocks, reweighted
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.fitting import fit_vetted
from jaxagg.combining.front import fit_blend
from jaxagg.combining.holding_out import HeldOut, Split, Trial
from jaxagg.combining.request import Request
from jaxagg.combining.result import Fitted, Labels
from jaxagg.combining.vetting import Vetted
from jaxagg.sources.base import Range, down_columns
from jaxagg.sources.chances import by_candidate
from jaxagg.sources.summarised import Summarised

WIDEST = 256  # With more candidates, a fit's own screening beats the moments of them all.


def follows_from_moments(trial: Trial, request: Request) -> bool:
    """Whether a fit to some blocks of the rows needs only their moments."""
    if request.has_classes or request.skip or trial.inputs.cutoff:
        return False
    return not request.why_not_one_pass()


def _fit_rows(trial: Trial, request: Request, split: Split) -> Fitted:
    """A fit in which only training rows have weight."""
    inputs = trial.inputs
    weight = np.zeros(inputs.y.shape)
    weight[..., split.train] = 1 if inputs.weight is None else inputs.weight[..., split.train]
    try:
        return fit_blend(replace(inputs, weight=weight), request, quiet=True)
    except ValueError as error:
        raise ValueError(f"With a fold held out, {request.method.name} fails. {error}") from None


class _OnePass:
    """Reads the rows once, and then gives the source that any split trains on."""

    def __init__(self, trial: Trial, splits: list[Split], seed: np.ndarray) -> None:
        self.trial = trial
        self.blocks = Blocks.within(trial, splits, seed)
        self.source = self.blocks.summarise(trial.source, seed)
        always = trial.source.counted.copy()
        for split in splits:
            always[split.test] = False
        parts = [rows for rows in (np.flatnonzero(always), *(s.test for s in splits)) if len(rows)]
        self.first_blocks = self.blocks.of_row[[rows[0] for rows in parts]]
        self.ranges = list(_host.threaded(self._ranges, parts))

    def _ranges(self, rows: np.ndarray) -> tuple[Range, Range]:
        values = self.trial.source.matrix.rows(rows)
        y = self.trial.source.target.y[rows]
        return Range(y.min(), y.max()), down_columns(values, np.True_)

    def training(self, split: Split) -> tuple[Summarised, np.ndarray]:
        """The blocks with the ranges of the training rows, and which blocks those are."""
        counts = self.blocks.holding(split.train)
        seen = [self.ranges[part] for part in np.flatnonzero(counts[self.first_blocks])]
        y_range, ranges = (functools.reduce(Range.join, each) for each in zip(*seen, strict=True))
        return replace(self.source, y_range=y_range, prediction_ranges=ranges), counts


def _fit_moments(trial: Trial, request: Request, blocks: Summarised, counts: np.ndarray) -> Fitted:
    source = reweighted(blocks, counts, request.method)
    outcome = fit_vetted(Vetted(source, trial.findings, None, None), request)
    labels = Labels.of(trial.inputs.columns, request)
    return make_blend(outcome.model, outcome.losses, outcome.score, outcome.details, labels)


def _predicted(trial: Trial, blend: Fitted, values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(rows, levels or classes)."""
    if isinstance(blend, ProbabilityBlend):
        return blend.predict_proba(by_candidate(values, len(blend.names)))
    assert isinstance(blend, BaseBlend)
    series = trial.inputs.series
    labels = series and series.labels[np.atleast_2d(series.codes)[0, rows]]
    return blend.predict(values, series=labels).reshape(len(rows), -1)


def cross_validate(
    trial: Trial, requests: Mapping[str, Request], splits: list[Split]
) -> dict[str, HeldOut]:
    """The held-out losses of each request."""
    is_small = len(trial.inputs.columns.names) <= WIDEST and len(splits) <= MOST_BLOCKS // 4
    quick = [
        name for name, one in requests.items() if is_small and follows_from_moments(trial, one)
    ]
    one_pass = _OnePass(trial, splits, requests[quick[0]].seed) if quick else None

    def losses_of(split: Split) -> dict[str, np.ndarray]:
        values = trial.inputs.predictions[..., split.test, :]
        training = one_pass and one_pass.training(split)
        losses = {}
        for name, request in requests.items():
            if training and name in quick:
                blend = _fit_moments(trial, request, *training)
            else:
                blend = _fit_rows(trial, request, split)
            losses[name] = trial.losses(_predicted(trial, blend, values, split.test), split.test)
        return losses

    if len(quick) == len(requests):
        by_split = list(_host.threaded(losses_of, splits))
    else:  # Each of these fits uses all the cores, and may hold a copy of the data.
        by_split = [losses_of(split) for split in _host.progress(splits, "folds")]
    return trial.held_out({name: [one[name] for one in by_split] for name in requests}, splits)
