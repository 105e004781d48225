"""Weights that vary with each row's predictions.

A row is described by its level (the constant blend, as a rank), by each candidate's deviation
from that level, and by the noise expected from both. Deviations are clipped, and damped where many
are large, so that the correction stays within what was seen in fitting.
"""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, namespace
from jaxagg.models.base import Membership
from jaxagg.models.linear import Linear, ignoring_unused

# Saved files depend on these.
QUANTILES = np.linspace(0, 1, 33)  # Of the level, from which its rank is interpolated.
REGIONS = 4  # Knots in the rank, for the weights.
INTERCEPT_KNOTS = 8
CLIP = 5.0  # In mean absolute deviations, times the row's relative noise.
DAMPING = 6.4  # The leverage at which a row's deviations are damped by the root of 2.
LEAST_NOISE = 0.15
MOST_INTERCEPT_NOISE = 1.5


def _tents(rank: Tensor, knots: int) -> Tensor:
    xp = namespace(rank)
    # The rows come last here, since NumPy is slow along a short axis.
    distances = abs(rank[..., None, :] * (knots - 1) - xp.arange(knots, dtype=rank.dtype)[:, None])
    return xp.maximum(1 - distances, 0).mT


def _rank(level: Tensor, quantiles: Tensor) -> Tensor:
    """(..., rows) ranks from 0 to 1, by linear interpolation between (..., knots) quantiles."""
    xp = namespace(level, quantiles)
    last = quantiles.shape[-1] - 1
    is_passed = level[..., None, :] >= quantiles[..., 1:-1, None]
    passed = is_passed.sum(axis=-2, dtype=np.int8).astype(np.int32)
    below = xp.take_along_axis(quantiles, passed, -1)
    above = xp.take_along_axis(quantiles, passed + 1, -1)
    return (
        passed.astype(level.dtype) + divide(level - below, above - below, level >= above).clip(0, 1)
    ) / last


class Description(NamedTuple):
    """What the variation knows of each row."""

    regions: Tensor  # (rows, regions): shares that sum to 1.
    disagreement: Tensor  # (rows, 1): relative to the usual one.
    noise: Tensor  # (rows, 1): likewise.
    clipped: Tensor  # (rows, candidates): the deviations.
    damping: Tensor  # (rows, 1): what those are then multiplied by.
    intercepts: Tensor  # (rows, intercept knots): what `Variation.offsets` multiply.


class Variation(NamedTuple):
    """How weights depart from constant ones. Lengths are in y's units."""

    levels: Tensor  # Quantiles of the constant blend.
    sizes: Tensor  # (candidates,): mean absolute deviations; 0 for candidates not used.
    priors: Tensor  # (candidates,): prior scales of the deviations' coefficients.
    noise: Tensor  # The relative noise, as coefficients of the regions and of the disagreement.
    slopes: Tensor  # (regions, candidates): coefficients of the clipped deviations.
    transfers: Tensor  # (regions, candidates): changes of weight that sum to 0.
    offsets: Tensor  # (intercept knots,)

    def describe(self, level: Tensor, deviations: Tensor) -> Description:
        """Of rows with this (..., rows) level, and these (..., rows, candidates) deviations."""
        xp = namespace(self, level)
        rank = _rank(level, self.levels)
        regions = _tents(rank, REGIONS)
        usual = self.sizes * self.priors
        norm = xp.sqrt((usual**2).sum(axis=-1, keepdims=True))
        priors = divide(self.priors, norm)
        disagreement = abs(deviations) @ (divide(usual, norm) * priors)[..., None]
        expected = xp.concatenate([regions, disagreement], axis=-1) @ self.noise[..., None]
        noise = (expected + LEAST_NOISE) / (1 + LEAST_NOISE)

        limits = noise * (CLIP * self.sizes[..., None, :])
        clipped = xp.maximum(xp.minimum(deviations, limits), -limits)
        damping = 1 / xp.sqrt(1 + (clipped * clipped) @ priors[..., None] ** 2 / DAMPING)
        intercepts = _tents(rank, INTERCEPT_KNOTS) * xp.minimum(noise, MOST_INTERCEPT_NOISE)
        return Description(regions, disagreement, noise, clipped, damping, intercepts)


class Varying(NamedTuple):
    """A constant blend, and how each row departs from it."""

    model: Linear
    variation: Variation

    @property
    def uses(self) -> Tensor:
        """(..., candidates): those that the variation reads."""
        return (self.variation.sizes > 0) | self.variation.transfers.any(axis=-2)

    def _values(self, predictions: Tensor) -> Tensor:
        return ignoring_unused(predictions, self.uses | self.model.uses)

    def coefficients(self, predictions: Tensor) -> Linear:
        """Each row's own (..., rows, candidates) weights, and (..., rows) intercept."""
        variation = self.variation
        values = self._values(predictions)
        level = self.model(values)
        deviations = values - level[..., None]
        rows = variation.describe(level, deviations)
        kept = divide(abs(rows.clipped), abs(deviations)) * rows.damping
        changes = rows.regions @ variation.slopes * kept
        rest = 1 - changes.sum(axis=-1)
        weights = rest[..., None] * self.model.weights[..., None, :]
        weights += changes + rows.regions @ variation.transfers
        offsets = (rows.intercepts @ variation.offsets[..., None])[..., 0]
        return Linear(weights, rest * self.model.intercept[..., None] + offsets)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows). It is the blend of `coefficients`, summed in a way that keeps its digits."""
        xp = namespace(self, predictions)
        variation = self.variation
        values = self._values(predictions)
        level = self.model(values)
        deviations = values - level[..., None]
        rows = variation.describe(level, deviations)
        by_region = rows.clipped @ variation.slopes.mT * rows.damping
        by_region += deviations @ variation.transfers.mT
        offsets = (rows.intercepts @ variation.offsets[..., None])[..., 0]
        return level + xp.vecdot(rows.regions, by_region) + offsets

    def take(self, columns: Tensor) -> "Varying":
        """The model for just these columns."""
        variation = self.variation._replace(
            sizes=self.variation.sizes[..., columns],
            priors=self.variation.priors[..., columns],
            slopes=self.variation.slopes[..., columns],
            transfers=self.variation.transfers[..., columns],
        )
        return Varying(self.model.take(columns), variation)
