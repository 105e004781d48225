"""A coordinate's conditional posterior on the non-zero integers, approximated for drawing from.

Its log is taken as -slope v - curvature v^2 / 2, plus the prior's fall with the l1 norm. The
approximation is a logistic law, rounded.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

FLATTEST = 1e-18  # A curvature that no lattice can tell from 0.


class Leeway(NamedTuple):
    """What the prior says of a value v."""

    low: Array  # From this to `high` the norm stays the same, since the anchor gives v up.
    high: Array
    scale: Array  # Beyond them, the prior falls by a factor e over this length.
    growth: Array  # What that length gains for each unit beyond, as larger balls take over.
    room: Array  # The largest ball ends this far beyond them.


class Offer(NamedTuple):
    """The law of a value, on a line from which the integer 0 has been cut out."""

    centre: Array
    variance: Array
    log_peak: Array  # The log posterior at the likeliest value, less that at 0.

    @classmethod
    def of(cls, slope: Array, curvature: Array, leeway: Leeway) -> "Offer":
        """Arguments broadcast."""
        low, high, scale, growth, room = leeway
        span = high - low
        curvature = jnp.maximum(curvature, FLATTEST)
        compliance = 1 / curvature
        best = -slope * compliance
        free = jnp.clip(best, low, high)
        gap = jnp.abs(best - free)
        force = 1 / (scale + growth * jnp.minimum(gap, room))
        excess = jnp.clip(gap - force * compliance, 0, room)
        centre = free + jnp.where(best < free, -excess, excess)
        size = jnp.maximum(jnp.floor(jnp.abs(centre) + 0.5), 1)
        value = jnp.where(centre < 0, -size, size)
        log_peak = -value * (slope + curvature * value / 2) - excess * force
        prior_variance = span**2 / 4 + 2 * (scale + growth * excess) ** 2
        variance = prior_variance / (1 + curvature * prior_variance)
        return cls(_close_gap(centre), variance, log_peak)

    @property
    def log_mass(self) -> Array:
        """The posterior summed over the values, relative to that at 0."""
        return self.log_peak + jnp.log(1 + 2 * jnp.pi * self.variance) / 2

    @property
    def _scale(self) -> Array:
        """The logistic's. It is never so narrow that a neighbour is out of reach."""
        return jnp.sqrt(0.02 + self.variance / 3)

    def quantile(self, uniform: Array) -> Array:
        """A non-zero integer."""
        drawn = self.centre + self._scale * jnp.log(uniform / (1 - uniform))
        return jnp.floor(drawn) + (drawn >= 0)

    def log_chance(self, value: Array) -> Array:
        """Of drawing this value: the logistic's mass on an interval of length 1."""
        distance = jnp.abs(_close_gap(value) - self.centre) / self._scale
        half = 0.5 / self._scale
        tails = (1 + jnp.exp(half - distance)) * (1 + jnp.exp(-half - distance))
        return half - distance + jnp.log(-jnp.expm1(-2 * half) / tails)


def _close_gap(value: Array) -> Array:
    return value - jnp.clip(value, -0.5, 0.5)
