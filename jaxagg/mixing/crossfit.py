"""Cross-fitting, which decides how far to follow each of the bolder blends.

docs/auto.md has the maths. Arrays have a leading axis of fits, as `folds.Plan` orders them.
"""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, namespace
from jaxagg.mixing.corrections import Training, Tuning, fit_directions, mean_product
from jaxagg.mixing.folds import Plan, Step
from jaxagg.sources.base import down_columns
from jaxagg.sources.summary import ERRORS, ONE, Folding, Summary


class Estimate(NamedTuple):
    """A blend's coefficients, with the steps that led to it."""

    blend: Tensor
    calibration: Tensor
    correction: Tensor
    independent_rows: Tensor  # How many the data are worth.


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
    excess = sample.errors**2
    excess -= sample.errors[:, best, None] ** 2
    excess *= relative_weight[:, None].astype(excess.dtype)
    return down_columns(excess, np.True_).highest.clip(0).astype(relative_weight.dtype)


def _training(summary: Summary, plan: Plan, usable: Tensor, tuning: Tuning) -> Training:
    """What each fit knows of its rows."""
    fits = plan.sums(summary.moments)
    weight = fits[:, ONE, ONE]
    rows = summary.rows * weight / weight[0]
    best = masked(fits[0].diagonal()[ERRORS], usable, namespace(usable).inf).argmin()
    tails = tuning.blunders * _blunders(summary, best) / rows[:, None]
    if summary.folding != Folding.ROWS and tuning.design_effect:
        rows /= _design_effect(summary, best)
    return Training(fits / weight[:, None, None], rows, tails)


def _held_out_step(summary: Summary, plan: Plan, start: Tensor, end: Tensor) -> Step:
    """The least-squares step between (fits, features) blends, and its sandwich variance."""
    change = (end - start)[1:] * plan.is_tested[:, None]
    start = start[1:]
    gains = -mean_product(summary.moments, change, start)
    sizes = mean_product(summary.moments, change, change)
    size = sizes.sum()

    sample = summary.sample
    moved = sample.held_out_errors(change)
    left = sample.held_out_errors(start + divide(gains.sum(), size) * change)
    sampled_share = (sample.weight**2).sum() / summary.squared_weight
    variance = (divide(sample.weight * moved * left, size) ** 2).sum() / sampled_share
    return Step.of(plan, gains, sizes, variance)


def mix(summary: Summary, usable: Tensor, members: Tensor, tuning: Tuning) -> Estimate:
    """Fits each direction without each fold, and follows it as far as held-out folds support."""
    plan = Plan.of(summary.fold_weights, summary.folding, summary.precedence)
    training = _training(summary, plan, usable, tuning)
    cautious, calibrated, corrected = fit_directions(training, usable, members, tuning)

    # Calibration adds no candidates and is seldom harmful, so without evidence it goes half way.
    step = _held_out_step(summary, plan, cautious, calibrated)
    calibration = step.posterior(0.5, tuning.step_variance)
    middle = cautious + calibration * (calibrated - cautious)

    # The correction uses every candidate, so without evidence it gets nothing.
    step = _held_out_step(summary, plan, middle, corrected)
    correction = step.shrunk() if tuning.james_stein else step.length.clip(0, 1)
    blend = middle[0] + correction * (corrected - middle)[0]
    return Estimate(blend, calibration, correction, training.rows[0])
