"""Kernels for combining predictions: pure functions that work under `jit` and `vmap`."""

from jaxagg.mixing.arm import arm_weights, net_weights
from jaxagg.mixing.convex import convex_weights
from jaxagg.mixing.densities import Density, Gaussian, Laplace, StudentT
from jaxagg.mixing.greedy import GreedyPath, greedy_weights
from jaxagg.mixing.lattice import l1_lattice, lattice_size
from jaxagg.mixing.priors import log_star, log_star_prior
from jaxagg.mixing.simplex import Solution, solve_simplex

__all__ = [
    "Density",
    "Gaussian",
    "GreedyPath",
    "Laplace",
    "Solution",
    "StudentT",
    "arm_weights",
    "convex_weights",
    "greedy_weights",
    "l1_lattice",
    "lattice_size",
    "log_star",
    "log_star_prior",
    "net_weights",
    "solve_simplex",
]
