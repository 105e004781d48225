"""ARM over a lattice that is small enough to list, which makes it exact."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg._numerics import dot
from jaxagg.mixing.arm import Stages, candidate_shares, mix_rows, net_sigma, variance_floor
from jaxagg.mixing.lattice import l1_lattice
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles import chunks
from jaxagg.mixing.particles.prior import Prior, classes

LONGEST_SPAN = 2**14  # In rows. Longer sums of posteriors would lose digits in float32.


class _Net(NamedTuple):
    """The points' errors are `features @ coefficients`, which is never built whole."""

    features: Array  # (rows, candidates + 1): the candidates' errors, and y.
    coefficients: Array  # (candidates + 1, points): theta, and sum(theta) - 1.
    sigma: Array  # (points,)
    stages: Stages
    likelihood: Likelihood


class _Progress(NamedTuple):
    position: Array  # In the order of rows.
    log_posterior: Array  # (densities * points,)
    total: Array  # The posteriors so far, summed over the weighted rows.


@partial(jax.jit, static_argnames="resolution", inline=True)
def _init(
    errors: Array, y: Array, stages: Stages, prior: Prior, resolution: int, likelihood: Likelihood
) -> tuple[_Net, _Progress]:
    theta = l1_lattice(errors.shape[1], resolution).astype(y.dtype).T
    last, count = classes(theta)
    log_prior = prior.parts[0].at[last, count].get(mode="fill", fill_value=-np.inf)
    features = jnp.column_stack([errors, y])
    coefficients = jnp.vstack([theta, theta.sum(axis=0) - 1])
    if likelihood.is_standardised:
        sigma = jnp.ones_like(log_prior)
    else:
        sigma = net_sigma(features, coefficients, stages, variance_floor(y.var()))
    log_prior = jnp.tile(log_prior, len(likelihood.densities))
    first = jnp.asarray(likelihood.first_mixed(stages), jnp.int32)
    start = _Progress(first, log_prior, jnp.zeros_like(log_prior))
    return _Net(features, coefficients, sigma, stages, likelihood), start


def _row_work(net: _Net) -> int:
    return (
        net.coefficients.size + len(net.likelihood.densities) * len(net.sigma) * chunks.ELEMENT_WORK
    )


def _span(net: _Net) -> int:
    """How many rows a step mixes."""
    return min(max(chunks.CHUNK_WORK // _row_work(net), 256), LONGEST_SPAN, len(net.features))


def _mix_span(net: _Net, progress: _Progress) -> _Progress:
    """Steps 4 and 5 of ARM over the next rows, whose prior is the posterior so far."""
    span = _span(net)
    stages = net.stages
    rows, weight = stages.rows_from(progress.position, stages.stop, span)
    features = net.features[rows]
    length = jnp.minimum(span, stages.stop - progress.position)
    log_posterior, total = mix_rows(
        lambda block: -dot(features[block], net.coefficients),
        Stages(jnp.arange(span), 0, length, weight),
        progress.log_posterior,
        net.likelihood.densities,
        net.sigma,
    )
    return _Progress(progress.position + span, log_posterior, progress.total + total)


def _has_rows_left(net: _Net, progress: _Progress) -> Array:
    return progress.position < net.stages.stop


@partial(jax.jit, inline=True)
def _mean_point(coefficients: Array, total: Array) -> Array:
    return dot(coefficients[:-1], candidate_shares(total, coefficients.shape[1]))


def listed_mixture(
    errors: Array,
    y: Array,
    stages: Stages,
    prior: Prior,
    resolution: int,
    likelihood: Likelihood,
    report: chunks.Report,
) -> Array:
    """(candidates,): the mean point of ARM over `l1_lattice(candidates, resolution)`.

    It has one ball, and no burn-in.
    """
    net, progress = _init(errors, y, stages, prior, resolution, likelihood)
    work = _span(net) * _row_work(net)

    def watch(progress: _Progress) -> None:
        report(min(int(progress.position), int(stages.stop)))

    progress = chunks.repeat(_has_rows_left, _mix_span, net, progress, work, watch)
    return _mean_point(net.coefficients, progress.total)
