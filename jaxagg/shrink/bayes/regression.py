"""The centre of a prior: a weighted regression of the estimates, and its held-out predictions."""

from typing import NamedTuple

from jaxagg._arrays import Tensor, namespace, repeat
from jaxagg.shrink.bayes._algebra import invert
from jaxagg.shrink.bayes.rows import Rows

# Standard errors are often estimates that share their noise with y. This variance, about that of
# the log of an sd from 6 values, is taken as error in the log, which damps its slope.
LOG_ERROR_VARIANCE = 0.1
STUDENT_FREEDOM = 4
STUDENT_STEPS = 12
LEAST_SPREAD = 1e-4  # A prior variance that keeps the weight of an exact estimate finite.


class Regression(NamedTuple):
    """A weighted least-squares fit. Fields may have a leading axis of several fits."""

    coefficients: Tensor
    covariance: Tensor

    def residuals(self, rows: Rows) -> Tensor:
        """y - x'b."""
        return rows.y - self.coefficients @ rows.design

    def held_out(self, rows: Rows, weight: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's prediction by the other rows, and its variance.

        With v = x'Cx and leverage h = weight v, they are y - (y - x'b) / (1 - h) and v / (1 - h).
        """
        xp = namespace(weight)
        variance = ((self.covariance @ rows.design) * rows.design).sum(axis=-2)
        rest = xp.maximum(1 - weight * variance, float(xp.finfo(weight.dtype).eps) ** 0.5)
        return rows.y - self.residuals(rows) / rest, variance / rest


def regress(rows: Rows, used: Tensor, weight: Tensor) -> tuple[Regression, Tensor]:
    """The fit on the `used` columns, and its log evidence for the weights as precisions.

    The coefficients' prior is flat, except that the last has a precision that damps it. With that
    added to G = X'WX, the evidence is (log precision - log det G - y'Wy + b'Gb) / 2.
    """
    xp = namespace(weight)
    weighted = rows.design * weight
    is_last = xp.arange(len(used)) == len(used) - 1
    damping = xp.where(is_last, LOG_ERROR_VARIANCE * weight.sum(), 0)
    log_prior = xp.where(used[-1], xp.log(damping[-1]), 0)
    is_pair = used & used[:, None]
    gram = xp.where(is_pair, weighted @ rows.design.T, 0) + xp.diag(xp.where(used, damping, 1))
    covariance, log_determinant = invert(gram)
    covariance = xp.where(is_pair, covariance, 0)
    fit = Regression(covariance @ (weighted @ rows.y), covariance)
    misfit = weight @ fit.residuals(rows) ** 2 + damping @ fit.coefficients**2
    return fit, (log_prior - log_determinant - misfit) / 2


class Centre(NamedTuple):
    """Where the bulk of the means lies, as judged without each row."""

    location: Tensor  # (rows,)
    variance: Tensor  # (rows,): the uncertainty of the location.


def robust_centre(rows: Rows, used: Tensor, spread: Tensor) -> tuple[Centre, Tensor]:
    """A Student-t regression with variances spread + s^2, by EM from a normal fit's `spread`.

    A few large effects then do not pull the centre away from the many small ones. The spread
    that is returned is that of the bulk.
    """
    xp = namespace(rows.y)

    def step(_: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        t_weight, spread = state
        precision = rows.counted / (spread + rows.noise)
        fit, _ = regress(rows, used, t_weight * precision)
        squares = fit.residuals(rows) ** 2
        t_weight = (STUDENT_FREEDOM + 1) / (STUDENT_FREEDOM + squares * precision)
        say = (precision / precision.max()) ** 2
        excess = say @ (t_weight * squares - rows.noise) / say.sum()
        return t_weight, xp.maximum(excess, LEAST_SPREAD)

    start = (xp.ones_like(rows.y), xp.maximum(spread, LEAST_SPREAD))
    t_weight, spread = repeat(STUDENT_STEPS, step, start)
    weight = t_weight * rows.counted / (spread + rows.noise)
    fit, _ = regress(rows, used, weight)
    return Centre(*fit.held_out(rows, weight)), spread
