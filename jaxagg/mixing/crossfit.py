"""Cross-fitting, which decides how far to follow each of the bolder blends.

docs/auto.md has the maths. The leading axis of fits has the fit on all rows first, and then the
fit that predicts each fold.
"""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, masked, namespace
from jaxagg.mixing.directions import Training, Tuning, fit_directions, mean_product
from jaxagg.shrink.stein import stein_factor
from jaxagg.sources.summary import ERRORS, ONE, Folding, Summary

LEAST_TRAINING = 0.25  # A fold is predicted only from more than this share of the rows.


class Estimate(NamedTuple):
    """A blend's coefficients, with the steps that led to it."""

    blend: Tensor
    calibration: Tensor
    correction: Tensor
    independent_rows: Tensor  # How many the data are worth.


class _Step(NamedTuple):
    """How far from one blend towards another the held-out folds would go."""

    length: Tensor
    variance: Tensor  # Infinite if they say nothing.


def _design_effect(summary: Summary, best: Tensor) -> Tensor:
    """How much more the best candidate's mean error varies between folds than chance explains."""
    products = summary.mean_products
    mean = products[best, ONE]
    between = ((summary.moments[:, best, ONE] - mean * summary.fold_weights) ** 2).sum()
    by_chance = (products[best, best] - mean**2) * summary.squared_weight
    return divide(between, by_chance).clip(1, summary.rows.clip(1))


def _blunders(summary: Summary, best: Tensor) -> Tensor:
    """(candidates,): the most that each one's squared error ever exceeded the best candidate's."""
    sample = summary.sample
    relative_weight = sample.weight * (summary.rows / summary.fold_weights.sum())
    excess = sample.errors**2 - sample.errors[:, best, None] ** 2
    return (excess * relative_weight[:, None]).max(axis=0).clip(0)


def _training(summary: Summary, usable: Tensor, tuning: Tuning) -> tuple[Training, Tensor]:
    """Each fit's rows, and which folds can be predicted. The others' fits use all rows."""
    xp = namespace(usable)
    moments = summary.moments
    total = moments.sum(axis=0, keepdims=True)
    if summary.folding == Folding.PERIODS:
        others = moments.cumsum(axis=0) - moments
    else:
        others = total - moments
    has_training = others[:, ONE, ONE] > LEAST_TRAINING * total[:, ONE, ONE]
    is_tested = has_training & (summary.fold_weights > 0)
    fits = xp.concatenate([total, xp.where(is_tested[:, None, None], others, total)])

    weight = fits[:, ONE, ONE]
    rows = summary.rows * weight / weight[0]
    best = masked(total[0].diagonal()[ERRORS], usable, xp.inf).argmin()
    tails = tuning.blunders * _blunders(summary, best) / rows[:, None]
    if summary.folding != Folding.ROWS and tuning.design_effect:
        rows /= _design_effect(summary, best)
    return Training(fits / weight[:, None, None], rows, tails), is_tested


def _held_out_step(summary: Summary, is_tested: Tensor, start: Tensor, end: Tensor) -> _Step:
    """The least-squares step between (fits, features) blends, and its sandwich variance."""
    xp = namespace(start)
    change = (end - start)[1:] * is_tested[:, None]
    start = start[1:]
    gains = -mean_product(summary.moments, change, start)
    sizes = mean_product(summary.moments, change, change)
    size = sizes.sum()
    length = divide(gains.sum(), size)

    sample = summary.sample
    moved = sample.held_out_errors(change)
    left = sample.held_out_errors(start + length * change)
    sampled_share = (sample.weight**2).sum() / summary.squared_weight
    variance = (divide(sample.weight * moved * left, size) ** 2).sum() / sampled_share
    if summary.folding != Folding.ROWS:
        folds = is_tested.sum().clip(2).astype(size.dtype)
        between = (divide(gains - length * sizes, size) ** 2).sum() * folds / (folds - 1)
        variance = xp.maximum(variance, between)
    return _Step(length, xp.where(size > 0, variance, xp.inf))


def mix(summary: Summary, usable: Tensor, members: Tensor, tuning: Tuning) -> Estimate:
    """Fits each direction without each fold, and follows it as far as held-out folds support."""
    training, is_tested = _training(summary, usable, tuning)
    cautious, calibrated, corrected = fit_directions(training, usable, members, tuning)

    # Calibration adds no candidates and is seldom harmful, so without evidence it goes half way.
    step = _held_out_step(summary, is_tested, cautious, calibrated)
    evidence = tuning.step_variance / (tuning.step_variance + step.variance)
    calibration = (0.5 + evidence * (step.length - 0.5)).clip(0, 1)
    middle = cautious + calibration * (calibrated - cautious)

    # The correction uses every candidate, so without evidence it gets nothing.
    step = _held_out_step(summary, is_tested, middle, corrected)
    correction = step.length.clip(0)
    if tuning.james_stein:
        correction *= stein_factor(step.length**2, step.variance)
    correction = correction.clip(0, 1)
    blend = middle[0] + correction * (corrected - middle)[0]
    return Estimate(blend, calibration, correction, training.rows[0])
