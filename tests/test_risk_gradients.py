"""Every risk has finite derivatives at zeros, ties and the ends of its arguments' ranges."""

import inspect
import itertools

import jax
import numpy as np
import pytest
from jax.test_util import check_grads

from jaxagg import risk

RANDOM = np.random.default_rng(0).normal(size=(7, 4))
ORTHONORMAL = np.eye(7)[:, :3]
DESIGNS = [ORTHONORMAL, 0 * ORTHONORMAL, RANDOM[:, [0, 0, 1]], RANDOM[:, :3] * [1, 0, 1]]
VECTORS = [np.zeros(7), np.ones(7), ORTHONORMAL[:, 0], RANDOM[:, 3]]
SIGMAS = [0, 1]


def simulated(mu, sigma):
    return sum(risk.monte_carlo(jax.random.key(0), lambda y: 0.5 * y, mu, sigma, draws=4))


SPECIAL_POINTS = {
    risk.adaptation_price: ([1, 100], [1, 10]),
    risk.additive_bounds: ([0 * ORTHONORMAL, ORTHONORMAL], [2, 100], [0, 2]),
    risk.additive_norms: ([0 * ORTHONORMAL, ORTHONORMAL], [0, 1], [0, 1], [0]),
    risk.additive_rates: ([1, 100], [0, 1], [1], [0, 1]),
    risk.aggregation_price: ([2, 100], [1, 10, 100]),
    risk.aggregation_upper_rate: ([1, 100], [0, 0.5, 1]),
    risk.aggregation_lower_rate: ([1, 100], [0, 0.5, 1]),
    risk.compression_numbers: (VECTORS,),
    risk.dyadic_norm: (VECTORS, [0, 1], [0.5, 1, 2, np.inf]),
    risk.dyadic_ball: ([2], [0.5, 2, np.inf], [1], [0, 1e-6, 1]),
    risk.dyadic_soft: (VECTORS, [0, 0.5, 1]),
    risk.dyadic_soft_bound: (VECTORS, [0, 0.5, 1]),
    risk.horizon_bound: ([0, 1, 3], [1], [0, 0.5, 1]),
    risk.hard: ([0, 1, -1, 1e4], [0, 1, 3, np.inf], SIGMAS),
    risk.soft: ([0, 1, -1, 1e4], [0, 1, 3, np.inf], SIGMAS),
    risk.ideal_diagonal: (VECTORS, SIGMAS),
    risk.ideal_linear: ([0, 3], [0, 1], SIGMAS),
    risk.ideal_subset: (DESIGNS, VECTORS, SIGMAS),
    risk.james_stein: ([1, 2, 3, 1000], [0, 1, 1e9], SIGMAS),
    risk.james_stein_bound: ([2, 3], [0, 1], SIGMAS),
    risk.linear: ([np.eye(7), np.zeros((7, 7))], VECTORS, SIGMAS),
    risk.linear_oracle_bound: ([1, 3], [0, 1], SIGMAS),
    risk.monte_carlo: (VECTORS, SIGMAS),
    risk.oracle_lower_bound: ([1, 1e9], [1, 3]),
    risk.pinsker: ([np.zeros(7), np.ones(7), np.arange(7)], [0, 1], SIGMAS),
    risk.projection: (DESIGNS, VECTORS, SIGMAS),
    risk.subset_oracle_bound: ([0, 1], [0, 1], SIGMAS, [1.1], [0, 1]),
    risk.subset_penalty: ([0, 1], [1, 2], [0, 1]),
    risk.threshold_oracle_bound: (VECTORS, SIGMAS),
    risk.two_point_bayes: ([0, 0.5, 1], [0, 2, -1e4], SIGMAS),
}


def test_every_kernel_has_special_points():
    exports = {getattr(risk, name) for name in risk.__all__}
    kernels = {export for export in exports if not inspect.isclass(export)}
    assert kernels - {risk.dyadic_levels, risk.spike_sums} == set(SPECIAL_POINTS)


@pytest.mark.parametrize("kernel", SPECIAL_POINTS, ids=lambda kernel: kernel.__name__)
def test_values_and_gradients_are_finite(kernel):
    function = simulated if kernel is risk.monte_carlo else kernel

    def total(arguments):
        return sum(leaf.sum() for leaf in jax.tree.leaves(function(*arguments)))

    evaluate = jax.jit(jax.value_and_grad(total))
    for point in itertools.product(*SPECIAL_POINTS[kernel]):
        found = evaluate([np.float32(argument) for argument in point])
        assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(found)), point


def test_two_derivatives_of_a_projection_at_orthonormal_columns(x64):
    check_grads(risk.projection, (ORTHONORMAL, RANDOM.T, 0.7), order=2, eps=1e-6)


def test_a_repeated_column_leaves_the_gradient_of_a_projection(x64):
    def gradient(columns):
        return jax.grad(lambda X: risk.projection(X[:, columns], RANDOM[:, 3]))(RANDOM)

    np.testing.assert_allclose(gradient([0, 1, 0]), gradient([0, 1]), atol=1e-12)


def test_compression_numbers_have_the_gradient_of_a_norm(x64):
    jacobian = jax.jacobian(risk.compression_numbers)(np.array([3.0, 0, -4]))
    np.testing.assert_allclose(jacobian, [[0.6, 0, -0.8], [1, 0, 0], [0, 0, 0], [0, 0, 0]])


def test_values_and_slopes_at_the_ends_of_ranges(x64):
    assert risk.soft(3.0, np.inf) == risk.hard(3.0, np.inf) == 9
    assert risk.aggregation_price(1, 1) == 0
    assert risk.pinsker(np.array([0.0, 0, 2]), 0, 3) == 18
    # A point that is all but impossible is never estimated, so costs its mass times location^2.
    slope = jax.grad(risk.two_point_bayes)
    assert [slope(0.0, 2.0), slope(1.0, 2.0)] == [4, -4]
