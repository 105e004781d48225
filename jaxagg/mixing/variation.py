"""Fits how weights vary from row to row, on a sample of a constant blend's residuals."""

import numpy as np

from jaxagg._arrays import Tensor, divide, eigh, masked, masked_quantiles, namespace
from jaxagg.mixing.ridge import prior_scales, ridge
from jaxagg.mixing.simplex import least_mean_square
from jaxagg.models.varying import INTERCEPT_KNOTS, QUANTILES, REGIONS, Description, Variation

BORROWED = 0.3  # The weight of all rows in each region's convex fit, against its own.


def _shared_prior(knots: int, common: float, own: float) -> np.ndarray:
    """A root of the prior covariance of coefficients that have a common part and their own."""
    return np.linalg.cholesky(common + own * np.eye(knots))


REGION_PRIOR = _shared_prior(REGIONS, common=0.5, own=0.64)
INTERCEPT_PRIOR = _shared_prior(INTERCEPT_KNOTS, common=0.5, own=0.5)


def _fit_noise(rows: Description, residuals: Tensor, weight: Tensor) -> Tensor:
    """Non-negative coefficients that predict |residual| over its mean."""
    xp = namespace(residuals)
    traits = xp.concatenate([rows.regions, rows.disagreement], axis=1)
    weighted = traits.T * weight
    eigenvalues, vectors = eigh(weighted @ traits)
    scores = weighted @ abs(residuals) @ vectors
    coefficients = (vectors @ (scores / (eigenvalues.clip(0) + 1e-6))).clip(0)
    return divide(coefficients, weighted.sum(axis=1) @ coefficients)


def _fit_corrections(
    rows: Description, priors: Tensor, residuals: Tensor, weight: Tensor, count: Tensor
) -> tuple[Tensor, Tensor]:
    """Each region's slopes on the kept deviations, and the intercepts, by one ridge regression."""
    xp = namespace(residuals)
    region_prior = xp.asarray(REGION_PRIOR, residuals.dtype)
    intercept_prior = xp.asarray(INTERCEPT_PRIOR, residuals.dtype)
    root = xp.sqrt(weight) / rows.noise[:, 0]
    root = (root / xp.linalg.norm(root))[:, None]
    slopes = (rows.regions @ region_prior * root * rows.damping)[..., None] * (
        rows.clipped * priors
    )[:, None]
    intercepts = rows.intercepts @ intercept_prior * root
    design = xp.concatenate([slopes.reshape(len(root), -1), intercepts], axis=1)
    target = residuals * root[:, 0]
    found = ridge(
        design.T @ design, target @ design, target @ target, count, xp.zeros_like(design[0])
    )
    slopes, intercepts = xp.split(found, [len(found) - INTERCEPT_KNOTS])
    return region_prior @ slopes.reshape(REGIONS, -1), intercept_prior @ intercepts


def _regional_changes(
    errors: Tensor, regions: Tensor, usable: Tensor, ridge_share: Tensor
) -> Tensor:
    """(regions, candidates): each region's own cautious convex weights, minus the overall ones.

    `regions` has each row's weight in each, and `ridge_share` is of the best mean square.
    """
    xp = namespace(errors)
    grams = xp.stack([(errors.T * weight) @ errors for weight in regions.T])
    overall = grams.sum(axis=0)
    best = masked(overall.diagonal(), usable, xp.inf).min()
    penalty = ridge_share * best * xp.eye(len(overall), dtype=overall.dtype)
    overall += penalty
    regional = grams + (penalty + BORROWED * overall) / REGIONS
    weights = least_mean_square(xp.concatenate([overall[None], regional]), usable).weights
    return (weights[1:] - weights[0]).astype(errors.dtype)


def fit_variation(
    errors: Tensor,
    target: Tensor,
    residuals: Tensor,
    weight: Tensor,
    mean_squares: Tensor,
    independent_rows: Tensor,
    caution: float,
    transfer: float,
    patience: float,
) -> Variation:
    """The variation, in the units of its arguments.

    Args:
        errors: (rows, candidates), and 0 for unusable ones.
        target, residuals: (rows,): y about its mean, and y minus the constant blend.
        weight: (rows,), and 0 for padding.
        mean_squares: (candidates,), and infinite for unusable ones.
        independent_rows: how many the whole data are worth.
        caution, transfer, patience: as for `methods.Local`.
    """
    xp = namespace(errors)
    usable = mean_squares < np.inf
    weight = weight / weight.sum()
    count = xp.minimum(independent_rows, 1 / (weight @ weight))
    level = target - residuals
    deviations = masked(errors + residuals[:, None], usable, 0)
    sizes = weight @ abs(deviations)
    priors = prior_scales(sizes, mean_squares, usable)
    levels = masked_quantiles(level, weight > 0, QUANTILES)

    no_noise = xp.zeros(REGIONS + 1, level.dtype)
    variation = Variation(
        levels, sizes, priors, no_noise, slopes=None, transfers=None, offsets=None
    )
    noise = _fit_noise(variation.describe(level, deviations), residuals, weight)
    variation = variation._replace(noise=noise)
    rows = variation.describe(level, deviations)
    slopes, offsets = _fit_corrections(rows, priors, residuals, weight, count)
    changes = _regional_changes(errors, rows.regions * weight[:, None], usable, caution / count)
    belief = count / (count + patience)
    return variation._replace(
        slopes=belief * slopes * priors,
        transfers=belief * transfer * changes,
        offsets=belief * offsets,
    )
