"""What any cross-fit needs: each fit's training rows, and steps that held-out folds measure.

The leading axis of fits has the fit on all rows first, and then the fit that predicts each fold.
"""

from typing import NamedTuple

from jaxagg._arrays import Tensor, divide, namespace
from jaxagg.shrink.stein import stein_factor
from jaxagg.sources.summary import Folding

LEAST_TRAINING = 0.25  # A fold is predicted only from more than this share of the rows.


class Plan(NamedTuple):
    """Which folds each fit trains on. The fit for a fold that cannot be predicted takes all."""

    trains_on: Tensor  # (fits, folds) of 0 and 1.
    is_tested: Tensor  # (folds,)
    folding: Folding

    @classmethod
    def of(cls, fold_weights: Tensor, folding: Folding, precedence: Tensor | None) -> "Plan":
        """Periods are predicted from earlier ones, and other folds from all the rest."""
        xp = namespace(fold_weights)
        fold = xp.arange(len(fold_weights))
        others = fold < fold[:, None] if folding == Folding.PERIODS else fold != fold[:, None]
        if precedence is not None:
            others &= precedence
        has_training = others @ fold_weights > LEAST_TRAINING * fold_weights.sum()
        is_tested = has_training & (fold_weights > 0)
        trains_on = xp.pad(others | ~is_tested[:, None], [(1, 0), (0, 0)], constant_values=True)
        return cls(trains_on.astype(fold_weights.dtype), is_tested, folding)

    def sums(self, by_fold: Tensor) -> Tensor:
        """(fits, ...): the sums of (folds, ...) values over each fit's training folds."""
        return namespace(by_fold).tensordot(self.trains_on, by_fold, 1)


class Step(NamedTuple):
    """How far from one blend towards another the held-out folds would go."""

    length: Tensor
    variance: Tensor  # Infinite if they say nothing.

    @classmethod
    def of(cls, plan: Plan, gains: Tensor, sizes: Tensor, variance: Tensor) -> "Step":
        """From each fold's slope and curvature along the way, and the variance for independent
        rows. That of groups or periods is at least the variance between folds.
        """
        xp = namespace(gains)
        size = sizes.sum()
        length = divide(gains.sum(), size)
        if plan.folding != Folding.ROWS:
            folds = plan.is_tested.sum().clip(2).astype(size.dtype)
            between = (divide(gains - length * sizes, size) ** 2).sum() * folds / (folds - 1)
            variance = xp.maximum(variance, between)
        return cls(length, xp.where(size > 0, variance, xp.inf))

    def posterior(self, mean: float, variance: float) -> Tensor:
        """The length's posterior mean under a normal prior, kept within [0, 1]."""
        evidence = variance / (variance + self.variance)
        return (mean + evidence * (self.length - mean)).clip(0, 1)

    def shrunk(self) -> Tensor:
        """The length by James-Stein's rule, kept within [0, 1]."""
        return (self.length.clip(0) * stein_factor(self.length**2, self.variance)).clip(0, 1)
