"""Finds gaps, failed models, wild columns and leaks, and turns inputs into a `Problem`.

The pass that finds each candidate's loss also validates: only when a loss is not finite is the
data searched for the cause.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from jaxagg import _host
from jaxagg._numerics import NORMAL_MEDIAN
from jaxagg._tables import listed
from jaxagg.combining.gaps import fill_gaps
from jaxagg.combining.inputs import Inputs
from jaxagg.losses import Huber
from jaxagg.methods.problem import Options, Problem
from jaxagg.methods.splitting import Splitting
from jaxagg.methods.tiles import TILE_BYTES

MIN_ROWS = 3
WILD = 1e3  # An error this many times both y's spread and the best error is a bug, not a model.
LEAKED = 1e-5  # An error this small, over y's spread, is rounding.


def counted_rows(inputs: Inputs) -> np.ndarray:
    """Leaves out rows of weight 0. A row that lacks a target or a label must be empty."""
    kept = np.ones(inputs.y.shape, bool) if inputs.weight is None else inputs.weight != 0
    faults = {"y is not finite": ~np.isfinite(inputs.y)}
    if inputs.weight is not None:
        valid = np.isfinite(inputs.weight) & (inputs.weight >= 0)
        faults["sample_weight is negative or not finite"] = ~valid
    for role in ("groups", "time", "series"):
        if (codes := getattr(inputs, role)) is not None:
            faults[f"{role} is blank"] = codes < 0
    for fault, faulty in faults.items():
        if faulty.any():
            for problem, row in np.argwhere(faulty & kept):
                if not np.isnan(inputs.predictions[problem, row]).all():
                    raise ValueError(f"{fault}{inputs.place(problem, row)}. Fix or drop that row.")
            kept &= ~faulty
    return kept


def find_gaps(
    inputs: Inputs, problem: int, kept: np.ndarray, suspect: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One problem's empty rows and failed columns. Any other NaN or inf is refused."""
    values, columns = inputs.predictions, np.flatnonzero(suspect)
    step = max(TILE_BYTES // (8 * len(columns)), 1)
    blocks = [slice(start, start + step) for start in range(0, len(kept), step)]
    chosen = slice(None) if suspect.all() else columns
    empty, failed = np.zeros(len(kept), bool), suspect.copy()
    for rows in blocks:
        blank = np.isnan(values[problem, rows][:, chosen]) | ~kept[rows, None]
        empty[rows] = blank.all(axis=1) & suspect.all()
        failed[chosen] &= blank.all(axis=0)
    empty |= ~kept
    for rows in blocks:
        bad = ~(np.isfinite(values[problem, rows][:, chosen]) | empty[rows, None] | failed[chosen])
        if bad.any():
            row, column = np.argwhere(bad)[0]
            row, column = rows.start + row, columns[column]
            raise ValueError(
                f"Column {inputs.names[column]!r} is {values[problem, row][column]}"
                f"{inputs.place(problem, row)}. Fill it in, or drop that row or column."
                + ' If candidates answer only some rows, pass missing="skip".'
                * bool(np.isnan(values[problem, row][column]))
            )
    return empty, failed


def _survey(inputs: Inputs, kept: np.ndarray, options: Options) -> Problem:
    counts = kept.sum(axis=1)
    if counts.min() < MIN_ROWS:
        raise ValueError(
            f"Too few rows{inputs.place(int(counts.argmin()))}: {counts.min()} have predictions "
            f"and weight. Combining needs at least {MIN_ROWS}."
        )
    weight = kept if inputs.weight is None else np.where(kept, inputs.weight, 0.0).astype(float)
    weight = weight / weight.sum(axis=1, keepdims=True)
    splitting = Splitting(inputs.groups, inputs.time)
    if not splitting.is_clustered:  # Failing groups or time, whole series are held out.
        splitting = Splitting(inputs.series, None)
    return Problem.survey(inputs.predictions, inputs.y, weight, splitting, options)


def _wild(problem: Problem) -> np.ndarray:
    """Candidates on another scale than y and the best candidate."""
    losses = problem.losses
    best = losses.min(axis=1, keepdims=True)
    usual = np.maximum(best, np.where(problem.variance > 0, problem.variance, 1)[:, None])
    wild = losses > WILD**2 * usual
    # An outlier in y inflates every loss, so poor candidates are also judged on typical rows.
    for i in np.flatnonzero((~wild & (losses > 4 * np.maximum(best, usual / 2))).any(axis=1)):
        errors, y = problem.typical_rows(int(i))
        spread = np.sort(np.abs(y - np.sort(y)[len(y) // 2]))[-2]
        typical = np.where(problem.usable[i], np.sort(np.abs(errors), axis=0)[len(y) // 2], np.nan)
        if spread > 0:
            wild[i] |= (typical > WILD * max(spread, np.nanmin(typical))) & (
                losses[i] > 4 * best[i]
            )
    return wild


def _report(inputs: Inputs, flagged: np.ndarray, finding: str) -> None:
    if flagged.any() and not inputs.quiet:
        problem = int(flagged.any(axis=1).argmax())
        names = [inputs.names[j] for j in np.flatnonzero(flagged[problem])]
        others = int(flagged.any(axis=1).sum()) - 1
        place = inputs.place(problem) + f" (and columns of {others} more)" * (others > 0)
        _host.warn(f"Column{'s' * (len(names) > 1)} {listed(names)}{place}: {finding}")


def settle_loss(problem: Problem) -> Problem:
    """Gives Huber's loss its default width, and refuses a loss that is nowhere finite."""
    if problem.options.loss == Huber():
        tiles, best = problem.tiles, problem.losses.argmin(axis=1)
        errors = np.abs(tiles.predictions[np.arange(len(best)), :, best] - tiles.y)
        sd = np.nanmedian(np.where(tiles.weight > 0, errors, np.nan), axis=1) / NORMAL_MEDIAN
        delta = 1.345 * np.where(
            sd > 0, sd, np.sqrt(problem.losses.min(axis=1) + 1e-20) / problem.scale
        )
        problem = replace(
            problem,
            options=problem.options._replace(loss=Huber(delta if len(delta) > 1 else delta[0])),
        )
    if not problem.is_squared and not np.isfinite(problem.scores).any(axis=1).all():
        raise ValueError("The loss is NaN or infinite for every candidate. Check its domain.")
    return problem


def _vet_complete(inputs: Inputs, options: Options) -> tuple[Problem, np.ndarray]:
    kept = counted_rows(inputs)
    problem = _survey(inputs, kept, options)
    failed = np.zeros(problem.losses.shape, bool)
    if not problem.usable.all():
        before = kept.sum()
        for i in np.flatnonzero(~problem.usable.all(axis=1)).tolist():
            empty, failed[i] = find_gaps(inputs, i, kept[i], ~problem.usable[i])
            kept[i] &= ~empty
        if kept.sum() < before:
            problem = _survey(inputs, kept, options)
    return problem, failed


def _wild_answers(inputs: Inputs) -> np.ndarray:
    """Candidates whose own answers are wild. They must not be averaged into the gaps of others."""
    answered = np.isfinite(inputs.predictions + inputs.y[..., None])
    with np.errstate(invalid="ignore", over="ignore"):
        errors = np.where(answered, inputs.predictions - inputs.y[..., None], 0)
        losses = (errors**2).sum(axis=1) / answered.sum(axis=1)
    variance = np.ma.masked_invalid(inputs.y).var(axis=1).filled(0)
    typical = np.ma.median(np.ma.masked_invalid(losses), axis=1).filled(0)
    return (
        losses
        > WILD**2
        * np.where(variance > 0, np.fmax(variance, np.fmin.reduce(losses, 1)), typical)[:, None]
    )


def with_gaps_filled(inputs: Inputs) -> tuple[Inputs, np.ndarray]:
    """The inputs under `missing="skip"`, and the wild candidates that did not help to fill."""
    inputs = replace(inputs, predictions=inputs.predictions[:, :])
    wild = _wild_answers(inputs)
    pooled = ~wild[:, None] & ~np.isinf(inputs.predictions)
    return replace(inputs, predictions=fill_gaps(inputs.predictions, pooled)), wild


def vet(inputs: Inputs, options: Options, skip: bool) -> Problem:
    """Leaves out empty rows, fills gaps if `skip`, and makes failed and wild columns unusable."""
    inputs, wild = with_gaps_filled(inputs) if skip else (inputs, False)
    problem, failed = _vet_complete(inputs, options)
    judge(inputs, problem, failed, wild)
    return settle_loss(problem)


def judge(inputs: Inputs, problem: Problem, failed: np.ndarray, wild: Any = False) -> None:
    """Excludes wild columns, and warns of them, of failed ones, and of any that look leaked."""
    if not problem.usable.any(axis=1).all():
        raise ValueError("The predictions are too far from y to square. Check their units.")
    wild = (wild | _wild(problem) | ~problem.usable) & ~failed
    problem.exclude(wild)
    _report(inputs, failed, "all NaN, like a failed model. Weight set to 0.")
    _report(inputs, wild, f"errors over {WILD:.0f} times too large. Weight set to 0.")
    leaked = problem.losses < LEAKED**2 * problem.variance[:, None]
    _report(inputs, leaked, "equal to y, which looks leaked. Use held-out predictions.")
