"""Mixes the priors' posteriors with exponential weights of their held-out likelihoods."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, map_items, namespace, stack, take_item
from jaxagg.shrink.bayes._algebra import by_blocks, softmax
from jaxagg.shrink.bayes.intervals import equal_tailed, normal_quantile
from jaxagg.shrink.bayes.mixtures import Mixture
from jaxagg.shrink.bayes.normal import NormalPrior, fit_normal
from jaxagg.shrink.bayes.regression import Centre, robust_centre
from jaxagg.shrink.bayes.rows import Rows, Units, rank, standardise
from jaxagg.shrink.bayes.shapes import Shapes, fit_shapes

PRIORS = ("normal", "normal by se", "peaked", "smooth", "clustered")
LEAST_FREEDOM = 2  # With less, tau has no proper posterior.
FEW = 20  # Up to this freedom the normal prior has all the weight. The rest fade in over as much.
LEARNING_RATE = 0.5  # The power of the likelihood. Below 1, near ties are shared more evenly.
# A flexible prior starts with exp(-this / freedom) of a normal one's weight, since in a small
# sample noise that is not normal cannot be told from means that are not.
HANDICAP_ROWS = 250


class Priors(NamedTuple):
    """The fitted priors of each kind, stacked. A few rows have only one."""

    normal: NormalPrior
    shapes: Shapes | None

    def posteriors(self, rows: Rows, centre: Centre | None) -> list[tuple[Mixture, Tensor]]:
        """For each prior, the posterior of the means and the log density of the estimates."""
        normals = range(len(self.normal.spreads))
        found = [take_item(self.normal, j).posterior(rows) for j in normals]
        if self.shapes is not None and centre is not None:
            flexible = self.shapes.priors
            shapes = range(len(flexible.optimism))
            found += [take_item(flexible, j).posterior(rows, centre) for j in shapes]
        return found


class Fit(NamedTuple):
    """All that the posterior depends on.

    Attributes:
        means: (rows,), of the posterior, in the estimates' units. Likewise `sd`.
        weights: of the `PRIORS`.
        tau: that of the plain normal prior, in the estimates' units.
        is_kept: (rows,): which estimates stay as they are.
    """

    means: Tensor
    sd: Tensor
    weights: Tensor
    tau: Tensor
    is_kept: Tensor
    units: Units
    rows: Rows
    centre: Centre | None
    priors: Priors

    def interval(self, level: Tensor) -> tuple[Tensor, Tensor]:
        """(rows,): the ends of each posterior's equal-tailed interval."""
        xp = namespace(self.means)
        tail = xp.asarray((1 - level) / 2, self.means.dtype)

        def of_block(block: tuple[Rows, Centre | None]) -> tuple[Tensor, Tensor]:
            mixtures = [mixture for mixture, _ in self.priors.posteriors(*block)]
            return equal_tailed(mixtures, self.weights, tail)

        ends = xp.stack(by_blocks(of_block, (self.rows, self.centre)))
        score = normal_quantile(tail)
        own = self.means + xp.stack([score * self.sd, -score * self.sd])
        is_own = self.is_kept | xp.isnan(self.means)
        low, high = xp.where(is_own, own, self.units.origin + self.units.scale * ends)
        return low, high


def _fit_priors(rows: Rows, is_real: Tensor) -> tuple[Priors, Centre | None]:
    """The priors, and the centre of the flexible ones."""
    xp = namespace(rows)
    plain = xp.append(is_real, False)
    if len(rows.y) <= FEW + 1:
        return Priors(stack([fit_normal(rows, plain)]), None), None
    sloped = xp.append(is_real, True)
    normal = map_items(lambda used: fit_normal(rows, used), xp.stack([plain, sloped]))
    centre, spread = robust_centre(rows, plain, take_item(normal, 0).tau ** 2)
    return Priors(normal, fit_shapes(rows, centre, spread)), centre


def _weights(log_densities: Tensor, shapes: Shapes | None, freedom: Tensor) -> Tensor:
    """Weights proportional to (held-out likelihood)^rate, from (priors, rows) log densities.

    Whatever the flexible priors are not trusted with goes to the normal ones.
    """
    xp = namespace(log_densities)
    plain = (xp.arange(len(PRIORS)) == 0).astype(log_densities.dtype)
    if shapes is None:
        return plain
    gains = (log_densities - log_densities[0]).sum(axis=1)
    handicap = HANDICAP_ROWS / xp.maximum(freedom, 1)
    normal = LEARNING_RATE * gains[:2]
    flexible = LEARNING_RATE * (gains[2:] - shapes.priors.optimism) - handicap
    trusting, _ = softmax(xp.concatenate([normal, flexible]))
    wary, _ = softmax(xp.concatenate([normal, xp.full_like(flexible, -np.inf)]))
    weights = shapes.trust * trusting + (1 - shapes.trust) * wary
    readiness = (freedom / FEW - 1).clip(0, 1)
    return readiness * weights + (1 - readiness) * plain


def _spoilt(estimates: Tensor, errors: Tensor, X: Tensor, coefficients: Tensor) -> Tensor:
    """Whether a value is invalid, or a row without data is one that X cannot predict."""
    xp = namespace(estimates, errors, X)
    is_sound = (errors >= 0) & (xp.isfinite(estimates) | (errors == np.inf))
    is_predictable = rank(X, xp.ones_like(errors)) <= coefficients
    has_no_data = (errors == np.inf).any()
    return ~(is_sound.all() & xp.isfinite(X).all()) | (has_no_data & ~is_predictable)


def fit_means(estimates: Tensor, errors: Tensor, X: Tensor) -> Fit:
    """The posterior of (rows,) means, given their estimates, errors and (rows, columns) X."""
    xp = namespace(estimates, errors, X)
    units = Units.of(estimates, errors)
    rows, is_real = standardise(estimates, errors, X, units)
    priors, centre = _fit_priors(rows, is_real)

    def summarise(block: tuple[Rows, Centre | None]) -> tuple[Tensor, Tensor, Tensor]:
        posteriors = priors.posteriors(*block)
        return stack([(*mixture.moments(), log_density) for mixture, log_density in posteriors])

    means, variances, log_densities = by_blocks(summarise, (rows, centre))
    freedom = rows.counted.sum() - is_real.sum().astype(rows.y.dtype)
    weights = _weights(log_densities, priors.shapes, freedom)
    mean, variance = Mixture(weights[: len(means), None], means, variances).moments()

    is_kept = (errors == 0) | (freedom < LEAST_FREEDOM)
    mean = xp.where(is_kept, estimates, units.origin + units.scale * mean)
    sd = xp.where(is_kept, errors, units.scale * xp.sqrt(xp.where(is_kept, 1, variance)))
    tau = units.scale * take_item(priors.normal, 0).tau
    blank = xp.where(_spoilt(estimates, errors, X, is_real.sum()), np.nan, xp.zeros_like(tau))
    return Fit(mean + blank, sd + blank, weights, tau, is_kept, units, rows, centre, priors)
