"""Models of the chances of classes. They give (..., rows, classes), strictly between 0 and 1."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, masked, namespace, softmax
from jaxagg.models.base import Membership, needed
from jaxagg.models.linear import Linear
from jaxagg.sources.chances import FLOOR, by_candidate, distributions


def _chances(predictions: Tensor, uses: Tensor) -> Tensor:
    """(..., rows, classes, candidates). A candidate that is not used may hold anything."""
    grid = by_candidate(predictions, uses.shape[-1])
    return distributions(masked(grid, uses[..., None, :, None], 0.5))


def weighted(chances: Tensor, weights: Tensor) -> Tensor:
    """(..., rows, classes): sums over the last axis, with (..., candidates) weights."""
    *problems, rows, classes, size = chances.shape
    sums = chances.reshape(*problems, rows * classes, size) @ weights[..., None]
    return sums.reshape(*problems, rows, classes)


def _inside(odds: Tensor) -> Tensor:
    chances = (odds / odds.sum(axis=-1, keepdims=True)).clip(FLOOR)
    return chances / chances.sum(axis=-1, keepdims=True)


def smoothed(pool: Tensor, smoothing: Tensor) -> Tensor:
    """The pool, with this share of an even guess."""
    share = smoothing[..., None, None]
    return (1 - share) * pool + share / pool.shape[-1]


def disagreements(chances: Tensor, pool: Tensor) -> tuple[Tensor, Tensor]:
    """How each candidate departs from the pool: about as the log of a ratio, and as a difference.

    Both are bounded, so a candidate that says 0 cannot overrule the rest.
    """
    differences = chances - pool[..., None]
    return 2 * differences / (chances + pool[..., None]), differences


class Pooled(NamedTuple):
    """The linear pool: a weighted mean of the candidates' chances."""

    model: Linear

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows, classes)."""
        return _inside(weighted(_chances(predictions, self.model.uses), self.model.weights))

    def take(self, columns: Tensor) -> "Pooled":
        """The model for just these candidates."""
        return Pooled(self.model.take(columns))


class Recalibration(NamedTuple):
    """Terms that are added to the log of a pool q."""

    smoothing: Tensor  # The share of q that is first spread evenly.
    slope: Tensor  # Of log q.
    biases: Tensor  # (classes,)
    ratios: Tensor  # (candidates,): the coefficients of `disagreements`.
    differences: Tensor


class Recalibrated(NamedTuple):
    """A linear pool, corrected on the log scale."""

    model: Linear
    terms: Recalibration

    @property
    def uses(self) -> Tensor:
        """(..., candidates): those that the correction reads."""
        return (self.terms.ratios != 0) | (self.terms.differences != 0)

    def __call__(self, predictions: Tensor, series: Membership | None = None) -> Tensor:
        """(..., rows, classes)."""
        terms = self.terms
        chances = _chances(predictions, needed(self))
        pool = smoothed(weighted(chances, self.model.weights), terms.smoothing)
        ratios, differences = disagreements(chances, pool)
        logits = (1 + terms.slope[..., None, None]) * namespace(pool).log(pool)
        logits += terms.biases[..., None, :]
        logits += weighted(ratios, terms.ratios) + weighted(differences, terms.differences)
        return _inside(softmax(logits))

    def take(self, columns: Tensor) -> "Recalibrated":
        """The model for just these candidates."""
        terms = self.terms._replace(
            ratios=self.terms.ratios[..., columns], differences=self.terms.differences[..., columns]
        )
        return Recalibrated(self.model.take(columns), terms)
