"""The front door for shrinking estimates."""

from jaxagg._devices import adopt, is_on_device, is_traced
from jaxagg._host import full_precision
from jaxagg.means.forms import Form
from jaxagg.means.inputs import checked, for_device, read_inputs
from jaxagg.means.result import ShrunkMeans
from jaxagg.shrink.bayes.aggregate import fit_means
from jaxagg.shrink.bayes.kernels import fit_on_device


def shrink_means(estimates: object, standard_errors: object, *, X: object = None) -> ShrunkMeans:
    """Estimates each mu_i from y_i = mu_i + s_i z_i, by borrowing strength from the others.

    The means get a normal prior about their average, or about a regression on `X`. With more than
    about twenty, flexible priors compete with it, and all are mixed by their held-out likelihood.
    It works under `jit`, `vmap` and `grad`.

    Args:
        estimates: (rows,): an array, a list, a series, or a dict from names to numbers.
        standard_errors: likewise, or one number. Rows are matched by label where both have labels.
            0 marks an exact value. inf marks a row with no data, whose estimate may be NaN.
        X: covariates: a vector, a (rows, columns) matrix, a frame or a dict of columns. Text and
            categorical columns become indicators. Constant and collinear ones are harmless.

    The eight schools of Rubin (1981):

    >>> effects = dict(zip("ABCDEFGH", [28, 8, -3, 7, -1, 1, 18, 12]))
    >>> result = shrink_means(effects, [15, 10, 16, 11, 9, 11, 10, 18])
    >>> result
    8 shrunk means. Prior: 100% normal; tau 5.28
       estimate     se   mean    sd
    A     28.00  15.00  11.40  8.34
    B      8.00  10.00   7.89  6.27
    C     -3.00  16.00   6.13  7.77
    D      7.00  11.00   7.64  6.55
    E     -1.00   9.00   5.13  6.36
    F      1.00  11.00   6.14  6.71
    G     18.00  10.00  10.67  6.79
    H     12.00  18.00   8.46  7.89
    >>> low, high = result.interval(0.95)
    >>> round(low["A"]), round(high["A"])
    (-2, 32)
    """
    estimates = adopt(estimates)
    form = Form.of(estimates)
    inputs = read_inputs(estimates, standard_errors, X)
    arrays = inputs[:3]
    if any(map(is_on_device, arrays)):
        if not is_traced(arrays):
            checked(inputs)
        y, errors, columns = for_device(inputs)
        return ShrunkMeans(fit_on_device(y, errors, columns), y, errors, form)
    y, errors, columns = checked(inputs)[:3]
    with full_precision():  # At once, even inside a caller's jit.
        return ShrunkMeans(fit_means(y, errors, columns), y, errors, form)
