"""Weights for each series, shrunk to the pooled ones by Efron and Morris's matrix James-Stein rule.

In series s the pooled blend's residual is d'b_s + noise, where d holds the candidates' deviations
from the blend, and 1. The changes b_s have an unknown covariance. That is estimated by what each
series' earlier half shares with its later half, so luck that does not last is not followed. It has
few directions. Along them, each b_s is its posterior mean.
"""

from typing import NamedTuple

from jaxagg._arrays import (
    Tensor,
    divide,
    eigh,
    loop,
    map_items,
    namespace,
    put,
    segment_sum,
    when,
    where_set,
)
from jaxagg.mixing.series import Halves, Series
from jaxagg.sources.summary import draw_rows

NULL = 1e-4  # A direction with less than this share of the mean variance is not worth changing.
LEVERAGE = 4.0  # A row of this many times the usual squared deviations counts half.
DOUBT = 1.5  # A variance is believed beyond this many times the largest that is negative.
CLEAR = 0.1  # If the changes explain this share of the residuals, further rounds refine them.
ROUNDS = 2
GRAM_ROWS = 30_000  # About so many rows give the features' mean products.


def _solve(matrices: Tensor, vectors: Tensor) -> Tensor:
    """(k, series) solutions of (k, k, series) positive definite systems, by Gauss and Jordan."""
    xp = namespace(matrices)

    def eliminate(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        k, system = state
        row = system[k] / system[k, k]
        return k + 1, put(system - system[:, k, None] * row, k, row)

    start = (0, xp.concatenate([matrices, vectors[:, None]], axis=1))
    return loop(lambda state: state[0] < len(vectors), eliminate, start)[1][:, -1]


class _Panel(NamedTuple):
    """The regression, with rows of high leverage damped."""

    features: Tensor  # (rows, k)
    residuals: Tensor
    damping: Tensor
    whitening: Tensor  # (k, k): `features @ whitening` has unit mean products.
    series: Series
    earlier: Series
    later: Series

    def sums(self, part: Series, factor: Tensor, columns: Tensor) -> Tensor:
        """(series, columns): sums of some (rows, columns) values times a factor for each row."""
        weight = (part.share * self.damping * factor).astype(columns.dtype)
        return segment_sum(columns, part.code, part.number, weight).astype(self.residuals.dtype)

    def half_estimates(self, changes: Tensor, residuals: Tensor) -> list[Tensor]:
        """Each half's (series, k) estimate, by one step from changes that leave these residuals."""
        return [
            changes
            + divide(self.sums(half, residuals, self.features), half.sizes[:, None])
            @ self.whitening
            for half in (self.earlier, self.later)
        ]


def _prior(panel: _Panel, first: Tensor, second: Tensor) -> Tensor:
    """(k, directions): a square root of the changes' covariance, over the variance of the noise."""
    xp = namespace(first)
    precision = divide(
        panel.earlier.sizes * panel.later.sizes, panel.earlier.sizes + panel.later.sizes
    )
    # No one series may set the covariance.
    sizes = precision * (first**2 + second**2).sum(axis=1)
    usual = divide(sizes.sum(), (sizes > 0).sum())
    weight = precision * divide(LEVERAGE * usual, sizes).clip(max=1)
    shared = divide((first.T * weight) @ second, weight.sum())
    signal, directions = eigh((shared + shared.T) / 2)
    # Noise makes as many negative variances as it inflates positive ones.
    signal = (signal + DOUBT * signal.min().clip(max=0)).clip(0)
    noise = divide(weight @ ((first - second) @ directions) ** 2, divide(weight, precision).sum())
    ratio = divide(signal, xp.maximum(noise, 1e-6 * signal))
    # Short series cannot support many directions, and their products would outgrow the data.
    most = max(len(panel.residuals) // panel.series.number, 1)
    roots = (directions * xp.sqrt(ratio))[:, -most:]
    return roots[:, where_set(roots.any(axis=0))]


def _posterior(panel: _Panel, roots: Tensor) -> tuple[Tensor, Tensor]:
    """The (series, k) changes in whitened terms, and the residuals that they leave."""
    xp = namespace(roots)
    reduced = panel.features @ (panel.whitening @ roots).astype(panel.features.dtype)
    count = roots.shape[1]
    if not count:
        return xp.zeros((panel.series.number, len(roots)), roots.dtype), panel.residuals
    products = map_items(lambda column: panel.sums(panel.series, column, reduced).T, reduced.T)
    scores = panel.sums(panel.series, panel.residuals, reduced).T
    found = _solve(products + xp.eye(count, dtype=roots.dtype)[..., None], scores).T
    return found @ roots.T, panel.residuals - xp.vecdot(reduced, found[panel.series.code])


def _refined(panel: _Panel, changes: Tensor, left: Tensor) -> tuple[Tensor, Tensor]:
    """`_posterior` from better estimates, about their mean.

    The pooled blend hedges between series, so it is not the mean of their own best blends.
    """
    first, second = panel.half_estimates(changes, left)
    sizes = panel.series.sizes
    mean = sizes @ (first + second) / (2 * sizes.sum())
    explained = panel.features @ (panel.whitening @ mean).astype(panel.features.dtype)
    panel = panel._replace(residuals=panel.residuals - explained)
    changes, left = _posterior(panel, _prior(panel, first - mean, second - mean))
    return changes + mean, left


def _panel(features: Tensor, residuals: Tensor, series: Series, halves: Halves) -> _Panel:
    xp = namespace(features)
    squares = xp.einsum("ij,ij->i", features[:, :-1], features[:, :-1])
    some, is_real = draw_rows(series.share > 0, GRAM_ROWS)
    weight = series.share[some] * is_real
    weight /= weight.sum()
    noise = weight @ residuals[some] ** 2
    usual = noise * xp.expm1(weight @ xp.log1p(divide(squares[some], noise)))
    damping = 1 / (1 + (squares * divide(1, LEVERAGE * usual)) ** 2)

    # The constant is brought to the deviations' size, so that one threshold suits all directions.
    size = features.shape[1]
    units = put(xp.ones(size, residuals.dtype), -1, xp.sqrt(usual / (size - 1)))
    sample = features[some] * units
    variances, axes = eigh((sample.T * (weight * damping[some])) @ sample)
    is_real = variances > NULL * variances.mean()
    whitening = units[:, None] * axes * divide(is_real, xp.sqrt(variances.clip(0)))
    return _Panel(features, residuals, damping, whitening, series, *halves)


def series_changes(features: Tensor, residuals: Tensor, series: Series, halves: Halves) -> Tensor:
    """(series, candidates): each series' coefficients of the candidates' deviations.

    `features` has each row's deviations from the pooled blend, and then 1.
    """
    panel = _panel(features, residuals, series, halves)
    start = panel.half_estimates(0 * panel.whitening[0], panel.residuals)
    first = _posterior(panel, _prior(panel, *start))

    def refined() -> tuple[Tensor, Tensor]:
        found = first
        for _ in range(ROUNDS):
            found = _refined(panel, *found)
        return found

    weight = series.share * panel.damping
    is_clear = weight @ first[1] ** 2 < (1 - CLEAR) * (weight @ panel.residuals**2)
    changes, _ = when(is_clear, refined, first)
    return changes @ panel.whitening[:-1].T
