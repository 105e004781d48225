"""Johnstone's Theorems 7 and 9 in numbers. These are bounds in closed form, not simulations."""

import math

import jax
import numpy as np

from benchmarks.harness import header, row
from jaxagg import risk


def linear_rules(sigmas=(1e-3, 1e-6, 1e-9, 1e-12)):
    """On the unit ball, at least how many times thresholding's worst risk any linear rule has."""
    header("alpha, p", *(f"sigma = {sigma:g}" for sigma in sigmas))
    for alpha, p in [(2, 0.5), (1, 1), (0.5, 1.5), (1, 2)]:
        ball = risk.dyadic_ball(alpha, p, 1, np.array(sigmas))
        row(f"{alpha}, {p}", *(f"{ratio:.3g}" for ratio in ball.linear / ball.threshold))


def lower_bounds(sizes=(1e4, 1e8, 1e30, 1e300)):
    """Theorem 9's bound over its limit, 2 log p."""
    header("order", *(f"n = {n:g}" for n in sizes))
    for order in (1, 3):
        log_p = order * np.log(sizes) - math.lgamma(order + 1)
        shares = risk.oracle_lower_bound(np.array(sizes), order) / (2 * log_p)
        row(str(order), *(f"{share:.2f}" for share in shares))


def main():
    with jax.enable_x64(True):
        linear_rules()
        lower_bounds()
