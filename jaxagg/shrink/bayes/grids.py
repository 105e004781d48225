"""The components N(a_k, b_k^2) from which flexible priors are mixed."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, namespace
from jaxagg.shrink.bayes.cells import Cells

COMPONENTS = 64
EVEN_WIDTHS = 0.3  # Up to this many standard errors, `peaked` spaces its widths evenly.
EVEN_POINTS = 4.0  # Likewise `clustered` its points, in sds of the estimates in the bulk.


class Grid(NamedTuple):
    """(components,): each a_k, and each b_k^2."""

    locations: Tensor
    variances: Tensor


def _ladder(low: Tensor, high: Tensor, bend: Tensor) -> tuple[Tensor, Tensor]:
    """Points that are even within `bend` of 0 and geometric beyond it, and their spacing.

    One wild estimate therefore costs the others little resolution.
    """
    xp = namespace(high)
    first = xp.arcsinh(low / bend)
    step = (xp.arcsinh(high / bend) - first) / (COMPONENTS - 1)
    places = first + step * xp.arange(COMPONENTS, dtype=high.dtype)
    return bend * xp.sinh(places), bend * xp.cosh(places) * step


def _extent(cells: Cells) -> tuple[Tensor, Tensor]:
    """The range that the residuals need, given that one sd of each may be noise."""
    xp = namespace(cells)
    sd = xp.sqrt(cells.noise)
    low = xp.where(cells.counts > 0, cells.residuals + sd, 0).min()
    high = xp.where(cells.counts > 0, cells.residuals - sd, 0).max()
    return xp.minimum(low, -1), xp.maximum(high, 1)


def peaked(cells: Cells) -> Grid:
    """Normals of every width about 0, for effects that are symmetric with heavy tails."""
    xp = namespace(cells)
    low, high = _extent(cells)
    widths, _ = _ladder(xp.zeros_like(high), 2 * xp.maximum(high, -low), EVEN_WIDTHS)
    return Grid(xp.zeros_like(widths), widths**2)


def clustered(cells: Cells, spread: Tensor) -> Grid:
    """Points, as in the nonparametric maximum-likelihood prior.

    Where they lie further apart than the noise can bridge, they widen to half their spacing.
    """
    points, spacing = _ladder(*_extent(cells), EVEN_POINTS * (1 + spread) ** 0.5)
    return Grid(points, spacing**2 / (4 + 4 / spacing**2))


def smooth(cells: Cells, spread: Tensor) -> Grid:
    """The same points, for skewed effects.

    They are blurred by half the sd of the bulk, and by a third of a standard error.
    """
    points, variances = clustered(cells, spread)
    return Grid(points, variances + spread / 4 + 0.1)


def free(cells: Cells) -> Grid:
    """For the density of standardised residuals: points that widen in the tails."""
    points, spacing = _ladder(*_extent(cells), 2.0)
    return Grid(points, (spacing / 2) ** 2 + (0.15 * points) ** 2)
