"""Calibrates a pool of classifiers, and corrects it, as far as held-out folds support.

docs/probabilities.md has the maths. Newton's method finds the fit on all rows. The fits without
each fold, and what their folds make of them, then follow from its quadratic model.
"""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import (
    Tensor,
    divide,
    eigh,
    loop,
    namespace,
    put,
    segment_sum,
    select,
    softmax,
    where_set,
)
from jaxagg.mixing.corrections import mean_product
from jaxagg.mixing.folds import Plan, Step
from jaxagg.mixing.logistic import Design, Expansion
from jaxagg.models.pooled import Recalibration, smoothed, weighted
from jaxagg.sources.chances import Chances
from jaxagg.sources.rows import FOLDINGS

SLOPE_SD = 0.2
BIAS_SD = 0.05
# Candidates are mostly near calibrated, but far from it if trained on reweighted classes.
CALIBRATION_SCALES = np.array([1.0, 4.0, 20.0])
CALIBRATION_CHANCES = np.array([0.9, 0.07, 0.03])
DIFFERENCE_SD = 3.0  # Over that of a ratio's coefficient, since differences are that much smaller.
CORRECTION_SDS = np.logspace(-2, 0.5, 6)
STEP_VARIANCE = 0.1
MOST_BIASED = 128  # Rarer classes share a bias of 0, which keeps time linear in their number.
MAX_ROUNDS = 12
SETTLED = 0.002  # A Newton step that gains less than this share of the loss is the last.


class _Prior(NamedTuple):
    """Normal, about 0. The first `corrections` sds share an unknown factor, as do the rest."""

    sds: Tensor
    corrections: int


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]


def _log_evidence(eigenvalues: Tensor, scores: Tensor, variances: Tensor) -> Tensor:
    """(..., variances): of each prior variance against 0, in an eigenbasis."""
    xp = namespace(scores)
    information = eigenvalues[..., None, :] * variances[:, None]
    fit = scores[..., None, :] ** 2 * variances[:, None] / (1 + information)
    return (fit - xp.log1p(information)).sum(axis=-1) / 2


def _calibration_covariance(information: Tensor, scores: Tensor) -> Tensor:
    """The posterior's, where the prior's variance is the mean that the evidence gives it."""
    xp = namespace(information)
    eigenvalues, vectors = eigh(information)
    eigenvalues = eigenvalues.clip(0)
    variances = xp.asarray(CALIBRATION_SCALES**2, scores.dtype)
    log_chances = xp.asarray(np.log(CALIBRATION_CHANCES), scores.dtype)
    chances = softmax(
        _log_evidence(eigenvalues, _times(vectors.mT, scores), variances) + log_chances
    )
    precision = 1 / (chances @ variances)[..., None] + eigenvalues
    return vectors / precision[..., None, :] @ vectors.mT


def _corrections(information: Tensor, scores: Tensor) -> Tensor:
    """The posterior means under each prior variance, averaged by their evidence."""
    eigenvalues, vectors = eigh(information)
    eigenvalues = eigenvalues.clip(0)
    rotated = _times(vectors.mT, scores)
    variances = namespace(scores).asarray(CORRECTION_SDS**2, scores.dtype)
    chances = softmax(_log_evidence(eigenvalues, rotated, variances))
    return _times(vectors, rotated * _times(1 / (eigenvalues[..., None] + 1 / variances), chances))


def _posterior_means(information: Tensor, scores: Tensor, prior: _Prior) -> tuple[Tensor, Tensor]:
    """The (..., coefficients) means without corrections and with them, if the log-likelihood is
    scores'b - b' information b / 2.
    """
    xp = namespace(information)
    bold = slice(None, prior.corrections)
    mild = slice(prior.corrections, None)
    information = information * prior.sds * prior.sds[:, None]
    scores = scores * prior.sds
    covariance = _calibration_covariance(information[..., mild, mild], scores[..., mild])
    calibrated = _times(covariance, scores[..., mild])

    # The slope and the biases are integrated out.
    explained = covariance @ information[..., mild, bold]
    left = information[..., bold, bold] - information[..., bold, mild] @ explained
    corrections = _corrections(
        left, scores[..., bold] - _times(information[..., bold, mild], calibrated)
    )

    without = xp.concatenate([0 * corrections, calibrated], axis=-1)
    both = xp.concatenate([corrections, calibrated - _times(explained, corrections)], axis=-1)
    return without * prior.sds, both * prior.sds


class _Round(NamedTuple):
    point: Tensor
    expansion: Expansion
    proposal: Tensor
    number: Tensor


def _newton(design: Design, rows: Tensor, prior: _Prior) -> _Round:
    """Steps from 0 until the next step would gain little. One that does harm is halved."""

    def proposed(point: Tensor, expansion: Expansion, number: Tensor) -> _Round:
        curvature = expansion.curvature.sum(axis=0)
        scores = expansion.gradient.sum(axis=0) + curvature @ point
        _, proposal = _posterior_means(rows * curvature, rows * scores, prior)
        return _Round(point, expansion, proposal, number)

    def unfinished(state: _Round) -> Tensor:
        change = state.proposal - state.point
        gain = change @ state.expansion.curvature.sum(axis=0) @ change / 2
        return (gain > SETTLED * state.expansion.loss.sum()) & (state.number < MAX_ROUNDS)

    def step(state: _Round) -> _Round:
        expansion = design.expand(state.proposal)
        # A stronger prior may cost a little of the fit.
        is_sound = expansion.loss.sum() < 1.02 * state.expansion.loss.sum()
        halved = state._replace(proposal=(state.point + state.proposal) / 2)
        taken = select(is_sound, proposed(state.proposal, expansion, state.number), halved)
        return taken._replace(number=state.number + 1)

    zeros = 0 * prior.sds
    return loop(unfinished, step, proposed(zeros, design.expand(zeros), 0))


class CrossFitted(NamedTuple):
    """Coefficients, and the steps that led to them."""

    coefficients: Tensor
    calibration: Tensor
    correction: Tensor


def _cross_fit(design: Design, prior: _Prior, rows: Tensor) -> CrossFitted:
    weight = design.source.target.weight
    fold_weights = segment_sum(weight, design.fold, design.folds)
    source = design.source
    plan = Plan.of(fold_weights, FOLDINGS[type(source.splits)], source.precedence(design.fold))
    point, (curvature, gradient, _), _, _ = _newton(design, rows, prior)
    scores = gradient + curvature @ point

    def held_out_step(start: Tensor, end: Tensor) -> Step:
        change = (end - start)[1:] * plan.is_tested[:, None]
        gains = (change * scores).sum(axis=1) - mean_product(curvature, change, start[1:])
        sizes = mean_product(curvature, change, change)
        return Step.of(plan, gains, sizes, divide(1, rows * sizes.sum()))

    fits = _posterior_means(rows * plan.sums(curvature), rows * plan.sums(scores), prior)
    calibrated, corrected = fits
    # The calibration is shrunk already, so without evidence against it, it is taken whole.
    calibration = held_out_step(0 * calibrated, calibrated).posterior(1.0, STEP_VARIANCE)
    middle = calibration * calibrated
    correction = held_out_step(middle, corrected).shrunk()
    return CrossFitted(middle[0] + correction * (corrected - middle)[0], calibration, correction)


def recalibrate(
    source: Chances, weights: Tensor, columns: Tensor, merit: Tensor, rows: Tensor, seed: Tensor
) -> tuple[Recalibration, CrossFitted]:
    """The terms to add to the log of the pool with these weights.

    Args:
        columns: the candidates that may correct it.
        merit: for each of them, from 0 to 1, the factor of its coefficients' prior sd.
        rows: how many independent rows the data are worth.
    """
    xp = namespace(weights)
    weight = source.target.weight
    smoothing = 1 / (1 + rows)  # As if one more row had any class at random.
    held = where_set(weights > 0)

    def pool_of(rows: slice, values: Tensor) -> Tensor:
        chances = source.chances(rows, values, held)
        return weighted(chances, weights[held].astype(chances.dtype))

    pool = smoothed(xp.concatenate(list(source.whole.blocks(pool_of))), smoothing)
    shares = segment_sum(weight, source.label, source.classes)
    biased = xp.argsort(-shares, stable=True)[:MOST_BIASED]
    design = Design(source, pool, columns, biased, *source.folds(seed))
    mild = xp.asarray([SLOPE_SD] + [BIAS_SD] * len(biased), merit.dtype)
    prior = _Prior(xp.concatenate([merit, DIFFERENCE_SD * merit, mild]), 2 * len(merit))
    fitted = _cross_fit(design, prior, rows)

    ends = np.cumsum([len(merit), len(merit), 1]).tolist()
    ratios, differences, slope, biases = xp.split(fitted.coefficients, ends)
    terms = Recalibration(
        smoothing=smoothing,
        slope=slope[0],
        biases=put(0 * shares, biased, biases),
        ratios=put(0 * weights, columns, ratios),
        differences=put(0 * weights, columns, differences),
    )
    return terms, fitted
