"""Kernels for combining predictions: pure functions that work under `jit` and `vmap`."""

from jaxagg.mixing.arm import arm_weights, net_weights
from jaxagg.mixing.convex import convex_weights
from jaxagg.mixing.densities import Density, Gaussian, Laplace, StudentT
from jaxagg.mixing.greedy import GreedyPath, greedy_weights
from jaxagg.mixing.l1 import L1Estimate, l1_mixture, sample_lattice
from jaxagg.mixing.lattice import l1_lattice, lattice_size
from jaxagg.mixing.mixture import mixture_weights
from jaxagg.mixing.online import AFTER, MLpol, OnlineState, online_init, online_update
from jaxagg.mixing.priors import log_star, log_star_prior
from jaxagg.mixing.simplex import Solution, solve_simplex
from jaxagg.mixing.variance import difference_variance, neighbour_variance

__all__ = [
    "AFTER",
    "Density",
    "Gaussian",
    "GreedyPath",
    "L1Estimate",
    "Laplace",
    "MLpol",
    "OnlineState",
    "Solution",
    "StudentT",
    "arm_weights",
    "convex_weights",
    "difference_variance",
    "greedy_weights",
    "l1_lattice",
    "l1_mixture",
    "lattice_size",
    "log_star",
    "log_star_prior",
    "mixture_weights",
    "neighbour_variance",
    "net_weights",
    "online_init",
    "online_update",
    "sample_lattice",
    "solve_simplex",
]
