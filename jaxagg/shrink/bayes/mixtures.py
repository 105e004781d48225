"""A mixture of normals for each row: its moments, and Bayes's rule."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, masked, namespace
from jaxagg.shrink.bayes.rows import Rows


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
    is_counted = rows.counted > 0  # Any other row keeps its prior.
    shrinkage = masked(rows.noise / total, is_counted, 1)
    log_density = masked(log_normal(residuals, total), is_counted, 0)
    return log_density, rows.y - shrinkage * residuals, shrinkage * variances
