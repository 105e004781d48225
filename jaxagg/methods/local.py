"""Weights that vary with each row's predictions."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np

from jaxagg.methods import crossfit
from jaxagg.methods.auto import Workings, as_fit, guard_for, work
from jaxagg.methods.problem import Fit, Problem

REGIONS, OFFSETS = 4, 8  # Knots in the blend's rank, for the weights and for the intercept.
QUANTILES = np.linspace(0, 1, 33)
CLIP, DAMPING = 5.0, 6.4
MOST_COLUMNS = 64
RESPECT = 0.3  # The share of all rows in each region's convex fit, and of that fit in the blend.


class Variation(NamedTuple):
    """How one problem's weights depart from constant ones. Lengths are in y's units.

    A row is described by its level (the constant blend, as a rank), by each candidate's deviation
    from that level, and by the noise expected from both. Deviations are clipped, and damped where
    many are large, so that the correction stays within what was seen in fitting.
    """

    levels: np.ndarray  # Quantiles of the constant blend.
    sizes: np.ndarray  # (candidates,): mean absolute deviations; 0 for candidates not used.
    priors: np.ndarray  # (candidates,): prior scales of the deviations' coefficients.
    noise: np.ndarray  # The relative noise, as coefficients of the regions and of the disagreement.
    slopes: np.ndarray  # (regions, candidates): coefficients of the clipped deviations.
    transfers: np.ndarray  # (regions, candidates): changes of weight that sum to 0.
    offsets: np.ndarray


class _Rows(NamedTuple):
    rank: np.ndarray
    traits: np.ndarray  # What the noise is predicted from.
    noise: np.ndarray
    kept: np.ndarray  # The share of each deviation that is left after clipping and damping.


def _tents(rank: np.ndarray, knots: int) -> np.ndarray:
    return np.maximum(1 - np.abs(rank[:, None] * (knots - 1) - np.arange(knots)), 0)


def _describe(variation: Variation, level: np.ndarray, deviations: np.ndarray) -> _Rows:
    rank, sizes = np.interp(level, variation.levels, QUANTILES), np.abs(deviations)
    typical = np.square(variation.sizes * variation.priors).sum() + crossfit.TINY
    disagreement = sizes @ (variation.sizes * variation.priors**2) / typical
    traits = np.column_stack([_tents(rank, REGIONS), disagreement])
    noise = (traits @ variation.noise + 0.15)[:, None] / 1.15
    clipped = np.minimum(sizes, CLIP * variation.sizes * noise)
    leverage = clipped**2 @ variation.priors**2 / typical
    kept = clipped / (sizes + crossfit.TINY) / np.sqrt(1 + leverage / DAMPING)[:, None]
    return _Rows(rank, traits, noise, kept)


def _offset_features(rows: _Rows) -> np.ndarray:
    return _tents(rows.rank, OFFSETS) * np.minimum(rows.noise, 1.5)


def vary(
    variation: Variation, weights: np.ndarray, intercept: Any, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The weights and the intercept at each of one problem's (rows, candidates)."""
    level = values @ weights + intercept
    rows = _describe(variation, level, values - level[:, None])
    regions = rows.traits[:, :-1]
    changes = regions @ variation.slopes * rows.kept
    rest = 1 - changes.sum(axis=1)
    varied = rest[:, None] * weights + changes + regions @ variation.transfers
    return varied, rest * intercept + _offset_features(rows) @ variation.offsets


def _transfers(errors: np.ndarray, regions: np.ndarray, rows: float) -> np.ndarray:
    """Steps from the overall convex weights towards each region's own."""
    grams = np.stack([(errors.T * weight) @ errors for weight in regions.T])
    overall = grams.sum(axis=0)
    grams = np.concatenate([overall[None], grams + RESPECT * overall / REGIONS])
    ridge = crossfit.CAUTION * overall.diagonal().min() / rows * np.eye(len(overall))
    grams += ridge * np.r_[1, np.full(REGIONS, (1 + RESPECT) / REGIONS)][:, None, None]
    weights = crossfit.convex(grams[None], np.ones((1, len(overall)), bool))[0]
    return RESPECT * (weights[1:] - weights[0])


def _fit_variation(problem: Problem, workings: Workings, i: int) -> Variation:
    columns, summary, mixed = workings
    features, weight = summary.features[i], summary.weight[i] / summary.weight[i].sum()
    losses = problem.losses[i, columns[i]]
    chosen = np.argsort(losses, kind="stable")[: min(MOST_COLUMNS, np.isfinite(losses).sum())]
    errors, residuals = features[:, chosen], -features @ mixed.blend[i]
    level, deviations = features[:, -2] - residuals, errors + residuals[:, None]
    rows = min(mixed.independent[i], 1 / (weight @ weight))

    sizes, size = weight @ np.abs(deviations), weight @ np.abs(residuals) + crossfit.TINY
    priors = crossfit.prior_scales(sizes, losses[chosen], np.ones(len(chosen), bool))
    levels, nothing = np.quantile(level[weight > 0], QUANTILES), np.zeros(REGIONS + 1)
    variation = Variation(levels, sizes, priors, nothing, nothing, nothing, nothing)
    traits = _describe(variation, level, deviations).traits
    noise = np.linalg.lstsq((traits.T * weight) @ traits, (traits.T * weight) @ np.abs(residuals))[
        0
    ]
    noise = (
        noise.clip(0) / (weight @ traits @ noise.clip(0) + crossfit.TINY)
        if size > crossfit.TINY
        else nothing
    )
    described = _describe(variation._replace(noise=noise), level, deviations)

    # Regions share most of their coefficients a priori, and so do the intercept's knots.
    sharing, offset_sharing = (
        np.linalg.cholesky(common + own * np.eye(knots))
        for common, own, knots in [(0.5, 0.64, REGIONS), (0.5, 0.5, OFFSETS)]
    )
    slopes = (traits[:, :-1] @ sharing)[..., None] * (deviations * described.kept * priors)[:, None]
    design = np.column_stack(
        [slopes.reshape(len(weight), -1), _offset_features(described) @ offset_sharing]
    )
    root = np.sqrt(weight) / described.noise[:, 0]
    root /= np.linalg.norm(root)
    design, target = design * root[:, None], residuals * root
    found = crossfit.ridge(design.T @ design, target @ design, target @ target, np.array(rows))
    enough, scale = rows >= crossfit.MIN_ORDERED_ROWS, problem.scale[i]

    def spread(values: np.ndarray) -> np.ndarray:
        full = np.zeros((*values.shape[:-1], problem.losses.shape[1]))
        full[..., columns[i, chosen]] = values
        return full

    return Variation(
        levels / scale + problem.centre[i],
        spread(sizes / scale),
        spread(priors * scale),
        noise,
        enough * spread(sharing @ found[:-OFFSETS].reshape(REGIONS, -1) * priors),
        enough * spread(_transfers(errors, traits[:, :-1] * weight[:, None], rows)),
        enough * offset_sharing @ found[-OFFSETS:] / scale,
    )


@dataclass(frozen=True)
class Local:
    """`Auto`, with weights that depend on how high a row's predictions are and how they differ.

    Its result has `weights_at(predictions)` in place of `weights`.

    Args:
        guard: whether the blend clips wild candidates at `predict`.
    """

    name: ClassVar[str] = "local"
    honours: ClassVar[frozenset[str]] = frozenset({"batches"})
    guard: bool = True

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        workings = work(problem)
        fit = as_fit(problem, workings)
        found = (_fit_variation(problem, workings, i) for i in range(len(fit.weights)))
        variation = jax.tree.map(lambda *x: np.stack(x), *found)
        used = (fit.weights != 0) | (variation.sizes > 0)
        guard = guard_for(problem, workings.summary, workings.columns, used) if self.guard else None
        return fit._replace(guard=guard, variation=variation)
