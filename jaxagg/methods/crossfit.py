"""The directions that `Auto` mixes, and the cross-fitting that decides how far to follow each.

These are matrices of a few dozen columns, so they are handled on the host in float64: that needs
no compilation, and loses no digits on a device without float64. A blend is held as the vector
that `Summary`'s features multiply to give its error.
"""

from typing import NamedTuple

import numpy as np

from jaxagg import _host
from jaxagg.methods.summary import Summary
from jaxagg.mixing import solve_simplex

CAUTION = 15.0  # The ridge on convex weights, as a number of rows.
BLUNDERS = 0.7  # How often each candidate's worst blunder is assumed to happen once more.
RESTORED, MOST_RESTORED = 0.25, 0.01  # Of the spread that averaging takes out of predictions.
LEAST_GAIN = 0.003  # The share of the loss that is worth using every candidate for.
PENALTIES = np.logspace(-4, 3, 15)[:, None]
# With less than this, cross-fitting is mostly noise, and the blend is the convex one. Rows in time
# order get a lower bar, since forecasts are often biased, and plain convex weights keep the bias.
MIN_ROWS, MIN_ORDERED_ROWS, MIN_FOLDS = 64, 40, 4
TINY = 1e-30


class Design(NamedTuple):
    """What the rows' structure allows."""

    ordered: bool  # Folds are periods of time.
    clustered: bool  # Rows of one fold may be correlated.
    affine: bool  # All rows are on one scale, so a slope and an intercept make sense.
    cautious: bool


class Mixed(NamedTuple):
    """(problems, features) blends, with the steps that led to them."""

    blend: np.ndarray
    calibration: np.ndarray
    correction: np.ndarray
    independent: np.ndarray  # How many independent rows the data are worth.


def ridge(
    gram: np.ndarray, cross: np.ndarray, variance: np.ndarray, rows: np.ndarray
) -> np.ndarray:
    """Ridge coefficients from mean products, averaged over penalties by their evidence."""
    values, vectors = np.linalg.eigh(gram)
    values, scores = values.clip(0)[..., None, :], cross[..., None, :] @ vectors
    shrunk = scores / (values + PENALTIES)
    left = 1 - (scores * shrunk).sum(axis=-1) / (variance[..., None] + TINY)
    evidence = -np.log1p(values / PENALTIES).sum(axis=-1) - rows[..., None] * np.log(
        left.clip(1e-12)
    )
    chances = np.exp((evidence - evidence.max(axis=-1, keepdims=True)) / 2)
    return (chances[..., None, :] @ shrunk @ vectors.mT)[..., 0, :] / chances.sum(-1, keepdims=True)


def _product(moments: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a[..., None, :] @ moments @ b[..., None])[..., 0, 0]


def convex(gram: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Simplex weights for (problems, fits, k, k) Gram matrices."""
    flat = gram.reshape(-1, *gram.shape[2:]), None, usable.repeat(gram.shape[1], axis=0)
    weights = _host.run(solve_simplex, *flat).weights.astype(float).reshape(gram.shape[:-1])
    return weights / weights.sum(axis=-1, keepdims=True)


def prior_scales(distance: np.ndarray, losses: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """The prior sd of each candidate's coefficient: less for the poor and the far-flung."""
    middle = (usable.sum(axis=-1, keepdims=True) - 1) // 2
    typical = np.take_along_axis(np.sort(np.where(usable, distance, np.inf)), middle, -1) + TINY
    best = np.where(usable, losses, np.inf).min(axis=-1, keepdims=True)
    return (
        usable
        * typical
        / np.maximum(distance, typical) ** 2
        * best
        / np.maximum(losses, best + TINY)
    )


def _directions(
    moments: np.ndarray,
    usable: np.ndarray,
    blunders: np.ndarray,
    rows: np.ndarray,
    independent: np.ndarray,
    design: Design,
    cautious: np.ndarray,
) -> list[np.ndarray]:
    """Conservative, calibrated and corrected blends, from (problems, fits, ...) mean products."""
    size = usable.shape[1]
    gram, identity, one = moments[..., :size, :size], np.eye(size + 2), np.eye(size + 2)[-1]
    losses, allowed = gram.diagonal(0, -2, -1), usable[:, None]
    tails = BLUNDERS * blunders[:, None] / rows[..., None]
    best = np.where(allowed, losses, np.inf).min(axis=-1, keepdims=True)
    penalty = cautious * (CAUTION * best / independent[..., None] + tails)
    weights = convex(gram + penalty[..., None] * np.eye(size), usable)
    mixture = _host.pad(weights, size + 2)

    # The regressors: each candidate minus the mixture, the mixture about its mean, and 1.
    level = mixture + identity[-2]
    level = level - (moments[..., -1, :] * level).sum(axis=-1, keepdims=True) * one
    basis = identity - mixture[..., None, :] * (np.arange(size + 2) < size)[:, None]
    basis[..., -2, :] = level
    products = basis @ moments @ basis.mT
    squares = products.diagonal(0, -2, -1).clip(0)
    lost = np.vecdot(weights, squares[..., :size] - products[..., -1, :size] ** 2).clip(0)
    stretch = np.minimum(RESTORED * lost / (squares[..., -2] + lost + TINY), MOST_RESTORED)
    base = mixture + design.affine * cautious * stretch[..., None] * level

    distance = np.sqrt(squares[..., :size] + tails)
    varies = squares[..., -2] > 1e-12 * squares.max(axis=-1)
    calibration = np.stack([varies / np.sqrt(squares[..., -2] + TINY), np.ones_like(lost)], -1)
    cross, variance = -(basis @ moments @ base[..., None])[..., 0], _product(moments, base, base)
    blends = [base]
    for free in (weights > 0, True):
        scales = prior_scales(distance, losses, allowed) * free
        scales = np.concatenate([scales, design.affine * calibration], axis=-1)
        # Only regressors with a prior need to be factorised.
        active = np.flatnonzero(scales.any(axis=(0, 1)) | (np.arange(size + 2) == size))
        scales, part = scales[..., active], products[..., active[:, None], active]
        scaled = part * scales[..., None] * scales[..., None, :]
        coefficients = scales * ridge(scaled, cross[..., active] * scales, variance, independent)
        blends.append(base + (coefficients[..., None, :] @ basis[..., active, :])[..., 0, :])
    return blends


def _step(
    summary: Summary, tested: np.ndarray, start: np.ndarray, end: np.ndarray, design: Design
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The best step from `start` to `end` on held-out folds, its variance, and its gain."""
    start, change = start[:, 1:], (end - start)[:, 1:] * tested[..., None]
    gains, sizes = (
        -_product(summary.moments, change, start),
        _product(summary.moments, change, change),
    )
    size = sizes.sum(axis=1).clip(0) + TINY
    step = gains.sum(axis=1) / size
    moved, error = (
        np.take_along_axis(summary.features @ x.mT, summary.fold[..., None], 2)[..., 0]
        for x in (change, start + step[:, None, None] * change)
    )
    sampled = np.vecdot(summary.weight, summary.weight) / summary.squared_weight
    variance = ((summary.weight * moved * error) ** 2).sum(axis=1) / sampled
    if design.clustered:
        count = tested.sum(axis=1).clip(2)
        between = ((gains - step[:, None] * sizes) ** 2).sum(axis=1) * count / (count - 1)
        variance = np.maximum(variance, between)
    loss = (_product(summary.moments, start, start) * tested).sum(axis=1).clip(0) + TINY
    return step, variance / size**2, step**2 * size / loss


def _design_effect(summary: Summary, usable: np.ndarray) -> np.ndarray:
    """How much more the best candidate's mean error varies between folds than chance explains."""
    total = summary.moments.sum(axis=1)
    best = np.where(usable, total.diagonal(0, 1, 2)[:, :-2], np.inf).argmin(axis=1)
    problems, weight = np.arange(len(best)), summary.moments[..., -1, -1]
    mean = total[problems, best, -1] / total[:, -1, -1]
    between = ((summary.moments[problems, :, best, -1] - mean[:, None] * weight) ** 2).sum(axis=1)
    variance = (total[problems, best, best] / total[:, -1, -1] - mean**2).clip(TINY)
    # The estimate has few degrees of freedom, so it is taken a standard error high.
    return (1.5 * between / (variance * summary.squared_weight)).clip(1, summary.rows.clip(1))


def mix(summary: Summary, usable: np.ndarray, design: Design) -> Mixed:
    """Fits each direction without each fold, and follows it as far as held-out folds support."""
    moments, weight = summary.moments, summary.moments[..., -1, -1]
    total = moments.sum(axis=1, keepdims=True)
    training = moments.cumsum(axis=1) - moments if design.ordered else total - moments
    tested = (weight > 0) & (training[..., -1, -1] > 0.25 * total[..., -1, -1])
    fits = np.concatenate([total, np.where(tested[..., None, None], training, total)], axis=1)
    rows = summary.rows[:, None] * fits[..., -1, -1] / total[..., -1, -1]
    independent = rows / _design_effect(summary, usable)[:, None] if design.clustered else rows
    least = MIN_ORDERED_ROWS if design.ordered else MIN_ROWS
    enough = ((summary.weight > 0).sum(axis=1) >= least) & (tested.sum(axis=1) >= MIN_FOLDS)

    squares = summary.features[..., :-2] ** 2
    ranked = np.sort(np.where(usable[:, None], squares, np.inf))
    usual = np.take_along_axis(ranked, (usable.sum(axis=1)[:, None, None] - 1) // 2, 2)
    relative = summary.weight * (summary.rows / total[:, 0, -1, -1])[:, None]
    blunders = ((squares - usual) * relative[..., None]).max(axis=1).clip(0)
    base, calibrated, corrected = _directions(
        fits / fits[..., -1:, -1:],
        usable,
        blunders,
        rows,
        independent,
        design,
        (enough & design.cautious)[:, None, None],
    )
    # Calibration adds no candidates and is seldom harmful: its step has the prior N(0.5, 0.1).
    step, variance, _ = _step(summary, tested, base, calibrated, design)
    calibration = enough * ((0.1 * step + 0.5 * variance) / (0.1 + variance)).clip(0, 1)
    middle = base + calibration[:, None, None] * (calibrated - base)
    # The correction uses every candidate, so it gets nothing without clear evidence.
    step, variance, gain = _step(summary, tested, middle, corrected, design)
    enough &= gain > LEAST_GAIN
    correction = enough * (step * (1 - variance / (step**2 + TINY)).clip(0)).clip(0, 1) + 0.0
    blend = middle[:, 0] + correction[:, None] * (corrected - middle)[:, 0]
    return Mixed(blend, calibration, correction, independent[:, 0])
