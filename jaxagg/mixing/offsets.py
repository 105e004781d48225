"""Offsets for many series, from the residuals of the blend that they share.

A residual of series s is modelled as sigma_s (m_s + noise). Each log sigma_s is shrunk towards
what a `ScaleLaw` guesses, and each m_s towards the pooled mean, both by James-Stein factors. The
offset is sigma_s (m_s + c), where the constant c minimises the loss of residuals that are each
standardised without their own row. So a quantile holds its level however short the series are.

If a series has several keys, such as a shop and a horizon, each key's value adds an effect to the
guess at log sigma_s, and another to c.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from jaxagg._arrays import Tensor, divide, masked, namespace
from jaxagg.mixing.key_effects import Keys
from jaxagg.mixing.series import Halves, Series
from jaxagg.mixing.simplex import least_mean_square
from jaxagg.models.offsets import ScaleLaw
from jaxagg.shrink.stein import stein_factor

TRAIT_FLOOR = 0.05  # Of the least scale. It keeps a row of zeros from having no scale.
CLEAR_BIAS = 3.0  # In standard errors, which skewed errors make look too small.
OUTLYING = 6.0  # In median absolute deviations.
SHORT_SERIES = 10.0  # At this many rows, what was seen of a spread is doubled.


class _Sums(NamedTuple):
    """Of some residuals: of each series, or of each row's series without that row."""

    size: Tensor
    mean: Tensor
    squares: Tensor  # About the mean.

    @classmethod
    def of(cls, series: Series, residuals: Tensor) -> "_Sums":
        mean = series.mean(residuals)
        return cls(series.sizes, mean, series.total((residuals - mean[series.code]) ** 2))

    def without_each(self, series: Series, residuals: Tensor) -> "_Sums":
        size, mean, squares = (values[series.code] for values in self)
        rest = size - series.share
        deviation = residuals - mean
        removed = divide(series.share * size * deviation**2, rest)
        # What cancellation leaves of a series with no other spread is not a scale.
        left = masked(squares - removed, squares - removed > 1e-5 * squares, 0)
        return _Sums(rest, mean - divide(series.share * deviation, rest), left)

    def with_single_rows(self) -> "_Sums":
        """With each series of one row counted as a deviation from 0, for want of its own mean."""
        xp = namespace(self)
        is_single = (self.size > 0) & (self.size < 1.5)
        return _Sums(
            self.size + is_single, self.mean, xp.where(is_single, self.mean**2, self.squares)
        )

    @property
    def freedom(self) -> Tensor:
        """The degrees of freedom of the sd, which are 0 if it says nothing."""
        return masked((self.size - 1).clip(0), self.squares > 0, 0)

    @property
    def log_sd(self) -> Tensor:
        """About unbiased for normal errors, by the series of the digamma function."""
        variance = masked(divide(self.squares, self.freedom), self.freedom > 0, 1)
        x = self._inverse_freedom
        return (namespace(variance).log(variance) + x + x**2 / 3) / 2

    @property
    def log_sd_variance(self) -> Tensor:
        """Of `log_sd`, by the series of the trigamma function."""
        x = self._inverse_freedom
        return x / 2 + x**2 / 2 + x**3 / 3

    @property
    def _inverse_freedom(self) -> Tensor:
        return divide(1, self.freedom).clip(max=1)


def winsorised(series: Series, residuals: Tensor) -> Tensor:
    """The residuals, with outliers pulled in to their series' median, where it has a spread."""
    median = series.median(residuals)[series.code]
    deviation = series.median(abs(residuals - median))
    # A short series' median deviation may be small by chance.
    deviation *= 1 + divide(SHORT_SERIES, series.sizes)
    reach = masked(OUTLYING * deviation, deviation > 0, np.inf)[series.code]
    return residuals.clip(median - reach, median + reach)


def _fit_law(series: Series, sums: _Sums, traits: Tensor, fallback: Tensor) -> ScaleLaw:
    """The geometric blend of a constant and of the traits that best predicts each series' sd."""
    xp = namespace(traits)
    is_known = sums.freedom > 0
    weight = divide(
        series.share * is_known[series.code], series.sizes[series.code] * is_known.sum()
    )
    log_sd = sums.log_sd[series.code]
    log_unit = xp.where(is_known.any(), weight @ log_sd, xp.log(fallback))
    least = masked(sums.log_sd - log_unit, is_known, 0).min()
    law = ScaleLaw(xp.exp(log_unit), TRAIT_FLOOR * xp.exp(least), powers=None, factor=None)

    logs = masked(law.log_traits(traits), (series.share > 0)[:, None], 0)
    mean_logs = weight @ logs
    guesses = xp.concatenate([logs - mean_logs, xp.zeros_like(logs[:, :1])], axis=1)
    errors = guesses - (log_sd - log_unit)[:, None]
    # Traits get the weight that a few more series, alike in all else, would leave them.
    doubt = xp.diag(xp.asarray([1, 1, 0], errors.dtype)) / is_known.sum().clip(1) ** 2
    gram = (errors.T * weight) @ errors + doubt
    powers = least_mean_square(gram, xp.ones(3, bool)).weights[:2].astype(errors.dtype)
    return law._replace(powers=powers, factor=xp.exp(-mean_logs @ powers))


def _shrunk_scales(sums: _Sums, guess: Tensor) -> Callable[[_Sums, Tensor], Tensor]:
    """The rule that shrinks a log sd towards the log of its guess, fitted on all series."""
    xp = namespace(guess)
    is_known = sums.freedom > 0
    excess = (sums.log_sd - guess) ** 2 - sums.log_sd_variance
    signal = divide(masked(excess, is_known, 0) @ sums.freedom, sums.freedom.sum()).clip(0)

    def scale(own: _Sums, guess: Tensor) -> Tensor:
        evidence = divide(signal, own.log_sd_variance)
        return xp.exp(guess + evidence / (evidence + 1) * (own.log_sd - guess))

    return scale


def _pooled_mean(series: Series, values: Tensor) -> tuple[Tensor, Tensor]:
    """The mean over all rows, and the share of it that its standard error leaves believable."""
    xp = namespace(values)
    rows = series.share.sum()
    mean = series.total(values).sum() / rows
    present = (series.sizes > 0).sum().astype(mean.dtype)
    by_row = series.total(series.share * (values - mean) ** 2).sum()
    by_series = divide((series.total(values - mean) ** 2).sum() * present, present - 1)
    doubt = CLEAR_BIAS**2 * xp.maximum(by_row, by_series) / rows**2
    # Squaring both sides leaves a clear bias all but whole.
    return mean, stein_factor(mean**4, doubt**2)


def _persistence(earlier: Series, later: Series, deviations: Tensor) -> Tensor:
    """The variance of the series' own offsets, over that of one row's noise.

    It is how much of a series' earlier half shows again in its later half, so errors that are
    merely correlated for a while are not taken for a lasting offset.
    """
    first = earlier.mean(deviations)
    second = later.mean(deviations)
    precision = divide(earlier.sizes * later.sizes, earlier.sizes + later.sizes)
    signal = divide(precision @ (first * second), precision.sum()).clip(0)
    # Deviations are in sds, so two more series with a noise of 1 steady the estimate.
    noise = (precision @ (first - second) ** 2 + 2) / ((precision > 0).sum() + 2)
    return signal / noise


class Calibrator(Protocol):
    """What a loss other than squared error makes of (rows,) residuals, in units of their scales."""

    def constant(self, residuals: Tensor, scales: Tensor) -> Tensor:
        """The shift with the least loss."""

    def working(self, residuals: Tensor, scales: Tensor) -> Tensor:
        """(rows,): values whose mean over any rows is about the best shift of those rows."""


def _calibrate(
    calibrator: Calibrator, keys: Keys, by: Sequence[int], residuals: Tensor, scales: Tensor
) -> tuple[Tensor, Tensor]:
    """The best constant, and the effects on it of the values of some keys."""
    constant = calibrator.constant(residuals, scales)
    effects = keys.no_effects
    for key in by:
        shifts = constant + keys.summed(effects)[keys.series.code]
        working = calibrator.working(residuals - shifts * scales, scales)
        effects = effects + keys.shared_means(key, working)
    return constant, effects


class Offsets(NamedTuple):
    """In the residuals' units. For a new series, they are in units of what the law guesses."""

    known: Tensor  # (series,)
    pooled: Tensor
    law: ScaleLaw
    by_kin: Tensor  # For each value of each key.


def fit_offsets(
    keys: Keys,
    residuals: Tensor,
    traits: Tensor,
    halves: Halves,
    calibrator: Calibrator | None,
) -> Offsets:
    """The offsets for (rows,) residuals with their (rows, 2) traits.

    Squared error needs no calibrator.
    """
    xp = namespace(residuals)
    series = keys.series
    code = series.code
    ordinary = residuals if calibrator is None else winsorised(series, residuals)
    sums = _Sums.of(series, ordinary)
    spreads = sums.with_single_rows()
    overall = xp.sqrt(series.total(ordinary**2).sum() / series.share.sum())
    law = _fit_law(series, spreads, traits, fallback=xp.where(overall > 0, overall, 1))
    guessed = masked(law(traits), series.share > 0, law.unit)
    guess = masked(series.mean(xp.log(guessed)), series.sizes > 0, xp.log(law.unit))
    widths = keys.effects(spreads.log_sd - guess, divide(1, spreads.log_sd_variance))
    guess += keys.summed(widths)
    shrink_scale = _shrunk_scales(sums, guess)
    scales = shrink_scale(sums, guess)

    standardised = ordinary / scales[code]
    mean, belief = _pooled_mean(series, standardised)
    pooled = belief * mean
    persistence = _persistence(*halves, standardised - pooled)

    def location(own: _Sums, scale: Tensor) -> Tensor:
        evidence = persistence * own.size
        return pooled * scale + evidence / (evidence + 1) * (own.mean - pooled * scale)

    known = location(sums, scales)
    if calibrator is None:
        return Offsets(known, pooled, law, pooled + keys.no_effects)
    doubted = (1 - belief) * mean
    newcomer = calibrator.constant(residuals, guessed) - doubted
    by_kin = keys.no_effects
    for key in range(keys.number):
        own_scale = guessed * xp.exp(widths[keys.values[code, key]])
        constant, shifts = _calibrate(calibrator, keys, [key], residuals, own_scale)
        by_kin = xp.where(keys.of_key(key), xp.exp(widths) * (constant + shifts - doubted), by_kin)

    others = sums.without_each(series, ordinary)
    others_scale = shrink_scale(others, guess[code])
    left = residuals - location(others, others_scale)
    constant, shifts = _calibrate(calibrator, keys, range(keys.number), left, others_scale)
    return Offsets(known + (constant + keys.summed(shifts)) * scales, newcomer, law, by_kin)
