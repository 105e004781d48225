"""Error densities for ARM. Each has mean 0 and variance 1, as Yang's h does."""

import math
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import jax
import jax.numpy as jnp
from jax import Array


@runtime_checkable
class Density(Protocol):
    """A hashable object that gives the log density of a standardised error."""

    def log_density(self, z: Array) -> Array:
        """log h(z), elementwise."""


@jax.tree_util.register_static
@dataclass(frozen=True)
class Gaussian:
    """Standard normal errors: h(z) = exp(-z^2 / 2) / sqrt(2 pi)."""

    def log_density(self, z: Array) -> Array:
        """log h(z), elementwise."""
        return -0.5 * z * z - 0.5 * math.log(2 * math.pi)


@jax.tree_util.register_static
@dataclass(frozen=True)
class Laplace:
    """Double exponential errors of variance 1: h(z) = exp(-sqrt(2) |z|) / sqrt(2)."""

    def log_density(self, z: Array) -> Array:
        """log h(z), elementwise."""
        return -math.sqrt(2) * jnp.abs(z) - 0.5 * math.log(2)


@jax.tree_util.register_static
@dataclass(frozen=True)
class StudentT:
    """Student's t errors, scaled to variance 1. Yang's condition A3 needs `df > 4`."""

    df: float = 5.0

    def __post_init__(self) -> None:
        if not 4 < self.df < math.inf:
            raise ValueError(f"StudentT needs a finite df > 4 (a fourth moment), not {self.df}.")

    def log_density(self, z: Array) -> Array:
        """log h(z), elementwise."""
        df = float(self.df)
        log_gammas = math.lgamma((df + 1) / 2) - math.lgamma(df / 2)
        log_constant = log_gammas - math.log(math.pi * (df - 2)) / 2
        return log_constant - (df + 1) / 2 * jnp.log1p(z**2 / (df - 2))


Densities = Density | tuple[Density, ...]  # What the public keyword `errors` takes.


def _is_density(value: object) -> bool:
    return isinstance(value, Density) and not isinstance(value, type)


def as_densities(given: Densities) -> tuple[Density, ...]:
    """One density, or a sequence of candidates for it (Yang, section 5), as a tuple."""
    densities = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not densities or not all(map(_is_density, densities)):
        raise TypeError(
            "errors must be Gaussian(), Laplace() or StudentT(df) from jaxagg.mixing, "
            f"or a tuple of them, not {given!r}."
        )
    return densities


def log_densities(densities: tuple[Density, ...], z: Array) -> list[Array]:
    """log h(z) for each density h, with z clipped so that sums over rows stay finite."""
    wildest = jnp.finfo(z.dtype).max ** 0.25
    clipped = jnp.clip(z, -wildest, wildest)
    return [density.log_density(clipped) for density in densities]
