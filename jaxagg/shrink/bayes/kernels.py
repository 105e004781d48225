"""The public kernels."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxagg._devices import partitioned
from jaxagg._numerics import floats, standard_promotion
from jaxagg.shrink.bayes.aggregate import Fit, fit_means
from jaxagg.shrink.stein import unbiased_risk


class Posterior(NamedTuple):
    """Each mean's posterior mean and sd, and the weights of the five priors."""

    means: Array
    sd: Array
    weights: Array


@jax.jit
@standard_promotion()
def fit_on_device(estimates: ArrayLike, errors: ArrayLike, X: ArrayLike | None) -> Fit:
    """`fit_means` as one program, in the dtype of its input or else float32."""
    arrays = floats(estimates, errors, 0.0 if X is None else X)
    y, se, columns = (a.astype(jnp.promote_types(a.dtype, jnp.float32)) for a in arrays)
    if X is None:
        columns = jnp.zeros((y.size, 0), y.dtype)
    if columns.ndim == 1:
        columns = columns[:, None]
    if y.ndim != 1 or not y.size or se.shape not in [(), y.shape] or columns.shape[:-1] != y.shape:
        raise ValueError(
            "Expected (rows,) estimates, their standard errors, and X of (rows, columns) or None, "
            f"but got {y.shape}, {se.shape} and {columns.shape}. Use jax.vmap for a batch."
        )
    return partitioned(fit_means, y, jnp.broadcast_to(se, y.shape), columns)


@jax.jit
def interval_on_device(fit: Fit, level: ArrayLike) -> tuple[Array, Array]:
    """`Fit.interval` as one program, for one fit or a vmapped batch."""
    interval = Fit.interval
    for _ in fit.means.shape[:-1]:
        interval = jax.vmap(interval, (0, None))
    return partitioned(interval, fit, level)


def empirical_bayes(
    estimates: ArrayLike, standard_errors: ArrayLike = 1.0, X: ArrayLike | None = None
) -> Posterior:
    """E[mu | y] for y_i = mu_i + s_i z_i, under priors that are fitted to y and then mixed.

    This is the kernel of `jaxagg.shrink_means`. Its derivatives go through the fitting of the
    priors. Invalid values give NaN.

    Args:
        estimates: (rows,).
        standard_errors: (rows,), or a number. 0 and inf are allowed.
        X: (rows, columns) or (rows,), on which the priors' centre depends linearly.

    >>> effects = jnp.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    >>> errors = jnp.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    >>> print(*(f"{mean:.0f}" for mean in empirical_bayes(effects, errors).means))
    11 8 6 8 5 6 11 8
    """
    fit = fit_on_device(estimates, standard_errors, X)
    return Posterior(fit.means, fit.sd, fit.weights)


@partial(jax.jit, static_argnames="probes")
def empirical_bayes_risk(
    estimates: ArrayLike,
    standard_errors: ArrayLike = 1.0,
    X: ArrayLike | None = None,
    *,
    key: Array | None = None,
    probes: int = 16,
) -> Array:
    """Stein's unbiased estimate of E|m - mu|^2, for the means m of `empirical_bayes`.

    It is sum_i (m_i - y_i)^2 + s_i^2 (2 dm_i/dy_i - 1), for finite s_i. The derivatives are exact,
    at a cost that is quadratic in the rows. With a `key` their sum is estimated from random
    `probes`, at linear cost.
    """

    def estimator(y: Array) -> Array:
        return empirical_bayes(y, standard_errors, X).means

    return unbiased_risk(estimator, estimates, standard_errors, key=key, probes=probes)
