"""Flexible priors, mu_i ~ centre_i + sum_k w_k N(a_k, b_k^2), by maximum likelihood."""

from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg.shrink.bayes._algebra import invert, softmax
from jaxagg.shrink.bayes.cells import Cells
from jaxagg.shrink.bayes.grids import Grid
from jaxagg.shrink.bayes.mixtures import Mixture, log_normal, update
from jaxagg.shrink.bayes.regression import Centre
from jaxagg.shrink.bayes.rows import Rows

IMAGINED_ROWS = 1.0  # Spread evenly over the components, so that none is ever ruled out.


class FlexiblePrior(NamedTuple):
    """A fitted mixture.

    Attributes:
        log_likelihood: of the cells that it was fitted to.
        optimism: by how much that exceeds the sum of each row's when it is held out.
    """

    grid: Grid
    log_weights: Tensor
    log_likelihood: Tensor
    optimism: Tensor

    def posterior(self, rows: Rows, centre: Centre) -> tuple[Mixture, Tensor]:
        """Each mean's posterior, and the log density of each estimate."""
        locations = centre.location + self.grid.locations[:, None]
        spreads = centre.variance + self.grid.variances[:, None]
        log_densities, means, variances = update(rows, locations, spreads)
        weights, log_density = softmax(self.log_weights[:, None] + log_densities)
        return Mixture(weights, means, variances), log_density


def _most_likely(log_likelihoods: Tensor, counts: Tensor) -> Tensor:
    """`mixture_weights` of (components, rows). On the host it compiles once for all sizes."""
    # Deferred, since `jaxagg.mixing` is slow to import, and most of `shrink` needs none of it.
    from jaxagg.mixing.mixture import mixture_weights, solve_mixture
    from jaxagg.sources.host import HostMatrix
    from jaxagg.sources.likelihoods import Likelihoods

    if namespace(log_likelihoods, counts) is not np:
        return mixture_weights(log_likelihoods.T, counts).weights
    values = np.exp(log_likelihoods - log_likelihoods.max(axis=0))
    zeros = np.zeros_like(counts)
    matrix = HostMatrix(np.ascontiguousarray(values.T), zeros)
    usable = np.ones(len(values), bool)
    return solve_mixture(Likelihoods.of(matrix, zeros, counts / counts.sum(), usable, 0)).weights


def fit_flexible(cells: Cells, grid: Grid) -> FlexiblePrior:
    """Maximises sum_i log sum_k w_k L_ik + alpha sum_k log w_k.

    With shares r_ik proportional to w_k L_ik, row i has leverage h = r_i' (R'R + alpha I)^-1 r_i.
    Holding it out multiplies its likelihood by (1 - h) n / (n - 1). That is exact for components
    that do not overlap, and right to first order for any. Unlike folds, it needs no chance.
    """
    xp = namespace(cells)
    size = len(grid.locations)
    logs = log_normal(
        cells.residuals - grid.locations[:, None], cells.noise + grid.variances[:, None]
    )
    alpha = xp.full(size, IMAGINED_ROWS / size, logs.dtype)
    imagined = xp.where(xp.eye(size, dtype=bool), xp.zeros_like(alpha), -np.inf)
    counts = xp.concatenate([cells.counts, alpha])
    log_weights = xp.log(_most_likely(xp.concatenate([logs, imagined], axis=1), counts))

    shares, log_densities = softmax(log_weights[:, None] + logs)
    covariance, _ = invert((shares * cells.counts) @ shares.T + xp.diag(alpha))
    leverage = xp.where(cells.counts > 0, ((covariance @ shares) * shares).sum(axis=0), 0)
    optimism = cells.counts @ (xp.log1p(-1 / counts.sum()) - xp.log1p(-leverage))
    return FlexiblePrior(grid, log_weights, cells.counts @ log_densities, optimism)
