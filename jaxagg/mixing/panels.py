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
# Shares of the residuals' variance within series. Changes that explain less than the first do not
# outlast drift, and those that explain the second are followed in full.
SLIGHT = 0.02
CLEAR = 0.1
ROUNDS = 3  # That fit the changes' mean.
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

    def half_estimates(self) -> list[Tensor]:
        """Each half's (series, k) estimate, as if its features had everyone's mean products."""
        return [
            divide(self.sums(half, self.residuals, self.features), half.sizes[:, None])
            @ self.whitening
            for half in (self.earlier, self.later)
        ]

    def variance_within(self, residuals: Tensor) -> Tensor:
        """Of (rows,) residuals about their series' means, up to a factor."""
        about_means = residuals - self.series.mean(residuals)[self.series.code]
        return (self.series.share * self.damping) @ about_means**2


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


class _Changes(NamedTuple):
    """In whitened terms."""

    mean: Tensor  # (k,)
    own: Tensor  # (series, k), about that mean.
    left: Tensor  # (rows,): the residuals that they leave.


def _fit_changes(panel: _Panel, roots: Tensor) -> tuple[_Changes, Tensor]:
    """Their posterior means, and the share of the variance within series that they explain.

    The pooled blend hedges between series, so it is not the mean of their own best blends. Where
    they clearly differ, that mean is fitted too, by backfitting.
    """
    xp = namespace(roots)
    features = panel.features
    series = panel.series
    reduced = features @ (panel.whitening @ roots).astype(features.dtype)
    products = map_items(lambda column: panel.sums(series, column, reduced).T, reduced.T)
    products += xp.eye(roots.shape[1], dtype=roots.dtype)[..., None]

    def about(mean: Tensor, residuals: Tensor) -> _Changes:
        found = _solve(products, panel.sums(series, residuals, reduced).T).T
        return _Changes(mean, found @ roots.T, residuals - xp.vecdot(reduced, found[series.code]))

    first = about(0 * panel.whitening[0], panel.residuals)

    def with_mean() -> _Changes:
        found = first
        weight = series.share * panel.damping / series.share.sum()
        for _ in range(ROUNDS):
            mean = (
                found.mean
                + (weight * found.left).astype(features.dtype) @ features @ panel.whitening
            )
            explained = features @ (panel.whitening @ mean).astype(features.dtype)
            found = about(mean, panel.residuals - explained)
        return found

    share = 1 - divide(panel.variance_within(first.left), panel.variance_within(panel.residuals), 1)
    return when(share > CLEAR, with_mean, first), share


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


def series_changes(
    features: Tensor, residuals: Tensor, series: Series, halves: Halves
) -> tuple[Tensor, Tensor]:
    """Each series' (series, candidates) coefficients, and what they add to each row.

    `features` has each row's deviations from the pooled blend, and then 1.
    """
    xp = namespace(features)
    panel = _panel(features, residuals, series, halves)
    roots = _prior(panel, *panel.half_estimates())
    if not roots.size:
        return xp.zeros((series.number, len(roots) - 1), roots.dtype), 0 * residuals
    found, share = _fit_changes(panel, roots)
    belief = ((share - SLIGHT) / (CLEAR - SLIGHT)).clip(0, 1)
    changes = (found.mean + found.own) @ panel.whitening.T
    added = residuals - found.left - changes[:, -1][series.code]
    return belief * changes[:, :-1], belief * added
