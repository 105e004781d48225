"""The normal prior mu_i ~ N(x_i'b, tau^2), with flat priors on b and on tau.

This is Fay and Herriot's model, with tau integrated out rather than estimated, so that a few
estimates are never pooled into one with no uncertainty. In a second form the centre also has a
slope on log s_i, and the variance is tau^2 s_i: small groups are often unlike large ones, and more
varied.
"""

from typing import NamedTuple

from jaxagg._arrays import Tensor, map_items, namespace, repeat
from jaxagg.shrink.bayes._algebra import constant, softmax
from jaxagg.shrink.bayes.mixtures import Mixture, update
from jaxagg.shrink.bayes.regression import Regression, regress
from jaxagg.shrink.bayes.rows import Rows

NODES = 16
ZOOMS = 3
SMALL_TAU = 0.1  # Nodes are even in u = asinh(tau / this): linear below it, logarithmic above.
LARGEST_TAU = 100  # Times the largest estimate.


class NormalPrior(NamedTuple):
    """The posterior of tau at some nodes, and the regression at each."""

    log_weights: Tensor
    spreads: Tensor  # tau^2
    fits: Regression
    by_error: Tensor  # Whether it is the second form.

    @property
    def tau(self) -> Tensor:
        """The posterior median."""
        xp = namespace(self.spreads)
        weights = xp.exp(self.log_weights)
        return xp.interp(0.5, xp.cumsum(weights) - weights / 2, xp.sqrt(self.spreads))

    def posterior(self, rows: Rows) -> tuple[Mixture, Tensor]:
        """Each mean's posterior, and log p(y_i | other rows) = -log E[1 / p(y_i | tau, others)]."""
        xp = namespace(self.spreads)
        spreads = self.spreads[:, None] * _relative_spreads(rows, self.by_error)
        log_weights = self.log_weights[:, None]
        centres, uncertainty = self.fits.held_out(rows, rows.counted / (spreads + rows.noise))
        log_densities, means, variances = update(rows, centres, spreads + uncertainty)
        _, surprise = softmax(log_weights - log_densities)
        return Mixture(xp.exp(log_weights), means, variances), -surprise


def _relative_spreads(rows: Rows, by_error: Tensor) -> Tensor:
    """(rows,): the prior's variance over tau^2."""
    return namespace(rows).exp(by_error * rows.design[-1])


def _nodes(ends: Tensor) -> Tensor:
    """Midpoints. The integrand is even in u, so that the rule is as good at 0 as in a tail."""
    xp = namespace(ends)
    return ends[0] + (ends[1] - ends[0]) * (xp.arange(NODES, dtype=ends.dtype) + 0.5) / NODES


def _at_nodes(rows: Rows, used: Tensor, nodes: Tensor) -> NormalPrior:
    xp = namespace(nodes)
    relative = _relative_spreads(rows, used[-1])

    def at(spread: Tensor) -> tuple[Regression, Tensor]:
        variances = spread * relative + rows.noise
        fit, log_evidence = regress(rows, used, rows.counted / variances)
        return fit, log_evidence - rows.counted @ xp.log(variances) / 2

    spreads = (SMALL_TAU * xp.sinh(nodes)) ** 2
    fits, log_evidence = map_items(at, spreads)
    logs = log_evidence + xp.log(xp.cosh(nodes))
    logs = logs - constant(logs.max())
    return NormalPrior(logs - softmax(logs)[1], spreads, fits, used[-1])


def fit_normal(rows: Rows, used: Tensor) -> NormalPrior:
    """Integrates over tau, after zooming in on its posterior."""
    xp = namespace(rows.y)
    fixed = constant(rows)
    highest = xp.arcsinh(LARGEST_TAU * (abs(fixed.y).max() + 1) / SMALL_TAU)

    def zoom(_: Tensor, ends: Tensor) -> Tensor:
        nodes = _nodes(ends)
        weights = xp.exp(_at_nodes(fixed, used, nodes).log_weights)
        mean = weights @ nodes
        sd = xp.sqrt(weights @ (nodes - mean) ** 2)
        reach = xp.maximum(6 * sd, 1.5 * (nodes[1] - nodes[0]))
        return xp.stack([mean - reach, mean + reach]).clip(0, highest)

    ends = repeat(ZOOMS, zoom, xp.stack([0 * highest, highest]))
    return _at_nodes(rows, used, _nodes(ends))
