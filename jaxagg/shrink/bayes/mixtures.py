"""A mixture of normals for each row: Bayes's rule, moments and quantiles."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, divide, loop, namespace, put, where_set
from jaxagg.shrink.bayes._algebra import normal_cdf
from jaxagg.shrink.bayes.rows import Rows

NEGLIGIBLE = 1e-10  # A component's weight.
MOST_STEPS = 60


class _Bracket(NamedTuple):
    low: Tensor
    high: Tensor
    guess: Tensor
    is_open: Tensor
    steps: Tensor


class Mixture(NamedTuple):
    """Each field broadcasts to (components, rows)."""

    weights: Tensor
    means: Tensor
    variances: Tensor

    def moments(self) -> tuple[Tensor, Tensor]:
        """(rows,): the mean and the variance."""
        mean = (self.weights * self.means).sum(axis=0)
        variance = (self.weights * (self.variances + (self.means - mean) ** 2)).sum(axis=0)
        return mean, variance

    def lower_quantile(self, tail: Tensor) -> Tensor:
        """(rows,): the point with `tail` <= 1/2 of the mass below it. No field may broadcast.

        Newton's method on the log of the mass, with bisection inside Cantelli's bounds.
        """
        xp = namespace(self)
        mean, variance = self.moments()
        limits = xp.finfo(mean.dtype)
        sds = xp.sqrt(self.variances) + float(limits.tiny) ** 0.25
        tolerance = max(1e-7, 100 * float(limits.eps))

        def step(old: _Bracket) -> _Bracket:
            rows = where_set(old.is_open)
            guess = old.guess[rows]
            weights = self.weights[:, rows]
            scores = (guess - self.means[:, rows]) / sds[:, rows]
            mass = (weights * normal_cdf(scores)).sum(axis=0) + limits.tiny
            density = (weights * xp.exp(-(scores**2) / 2) / sds[:, rows]).sum(axis=0)
            excess = xp.log(mass / tail)
            low = xp.where(excess < 0, guess, old.low[rows])
            high = xp.where(excess < 0, old.high[rows], guess)
            slope = density / (2 * np.pi) ** 0.5
            is_short = abs(excess * mass) < slope * (high - low) / 2
            newton = guess - divide(excess * mass, xp.where(is_short, slope, 0))
            is_open = (abs(excess) > tolerance) & (high - low > 4 * limits.eps * abs(guess))
            guess = xp.where(is_short | ~is_open, newton, (low + high) / 2)
            new = (low, high, guess, is_open)
            fields = [put(field, rows, part) for field, part in zip(old[:4], new, strict=True)]
            return _Bracket(*fields, old.steps + 1)

        def unfinished(bracket: _Bracket) -> Tensor:
            return bracket.is_open.any() & (bracket.steps < MOST_STEPS)

        sd = xp.sqrt(variance)
        odds = xp.sqrt((1 - tail) / tail)
        guess = mean - sd * xp.sqrt(-2 * xp.log(2 * tail)) * 0.8
        start = _Bracket(mean - sd * odds, mean + sd / odds, guess, variance > 0, 0)
        return loop(unfinished, step, start).guess

    def interval(self, tail: Tensor) -> tuple[Tensor, Tensor]:
        """(rows,): the points with `tail` of the mass below and above them."""
        mirrored = self._replace(means=-self.means)
        return self.lower_quantile(tail), -mirrored.lower_quantile(tail)


def pool(mixtures: list[Mixture], weights: Tensor) -> Mixture:
    """One mixture of several. NumPy drops the components that no row needs."""
    xp = namespace(weights)
    parts = []
    for j, mixture in enumerate(mixtures):
        shares = weights[j] * mixture.weights
        kept = where_set(shares.max(axis=1) > NEGLIGIBLE)
        parts.append(
            xp.broadcast_arrays(shares[kept], mixture.means[kept], mixture.variances[kept])
        )
    return Mixture(*map(xp.concatenate, zip(*parts, strict=True)))


def log_normal(residuals: Tensor, variances: Tensor) -> Tensor:
    """The log density of N(0, variances), less its constant."""
    return -(residuals**2 / variances + namespace(variances).log(variances)) / 2


def update(rows: Rows, means: Tensor, variances: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Bayes's rule for mu ~ N(means, variances) and y ~ N(mu, noise).

    Returns:
        The log density of y, and the mean and the variance of mu given y.
    """
    residuals = rows.y - means
    total = variances + rows.noise
    shrinkage = rows.noise / total
    # A row that is not counted keeps its prior.
    shrinkage = namespace(total).where(rows.counted > 0, shrinkage, 1)
    log_density = rows.counted * log_normal(residuals, total)
    return log_density, rows.y - shrinkage * residuals, shrinkage * variances
