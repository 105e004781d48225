"""The flexible priors that compete with the normal one, and a check on the noise they assume."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, map_items, namespace, stack, take_item
from jaxagg.shrink.bayes import grids
from jaxagg.shrink.bayes.cells import Cells, gather
from jaxagg.shrink.bayes.flexible import FlexiblePrior, fit_flexible
from jaxagg.shrink.bayes.regression import Centre
from jaxagg.shrink.bayes.rows import Rows

FREE_WIDTH = 0.4  # Of the free density's narrowest bump, in sds of a residual.
SLACK_PER_ROW = 0.03  # The log-likelihood that is lost when errors are overstated by a fifth.


class Shapes(NamedTuple):
    """The three flexible priors, stacked, and the trust that they deserve, from 0 to 1."""

    priors: FlexiblePrior
    trust: Tensor


def fit_shapes(rows: Rows, centre: Centre, spread: Tensor) -> Shapes:
    """Fits each flexible prior, and a free density of the residuals beside them.

    A flexible prior takes all that is not normal in the estimates to be in the means. If it is in
    the noise instead, as with means of a few counts or incomes, linear shrinkage is far better.
    Such estimates are more peaked, skewed or lumpy than any prior plus normal noise can make them.
    So trust is the logistic function of the best prior's held-out log-likelihood, less the free
    density's, plus some slack.
    """
    xp = namespace(rows)
    each = Cells(rows.y - centre.location, rows.noise + centre.variance, rows.counted)
    cells = gather(each, spread)
    sd = xp.sqrt(cells.noise + spread)
    standard = Cells(cells.residuals / sd, xp.full_like(sd, FREE_WIDTH**2), cells.counts)
    problems = [
        (cells, grids.peaked(cells)),
        (cells, grids.smooth(cells, spread)),
        (cells, grids.clustered(cells, spread)),
        (standard, grids.free(standard)),
    ]
    fits = map_items(lambda problem: fit_flexible(*problem), stack(problems))

    held_out = fits.log_likelihood - fits.optimism
    free = held_out[-1] - cells.counts @ xp.log(sd)
    log_odds = held_out[:-1].max() - free + SLACK_PER_ROW * cells.counts.sum()
    return Shapes(take_item(fits, slice(-1)), (1 + xp.tanh(log_odds / 2)) / 2)
