import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxagg import mixing
from tests import reference
from tests.reference import library, mse


def check_optimal(predictions, y, dtype):
    predictions, y = predictions.astype(dtype), y.astype(dtype)
    with jax.enable_x64(dtype == np.float64):
        solution = jax.tree.map(np.asarray, mixing.convex_weights(predictions, y))
    best = mse(predictions @ reference.convex(predictions, y), y)
    loss = mse(predictions.astype(float) @ solution.weights, y)
    slack = (2e-6 if dtype == np.float32 else 1e-9) * float(y.var())
    assert solution.converged
    assert solution.weights.min() >= 0
    assert solution.weights.sum() == pytest.approx(1, abs=1e-5)
    assert loss <= best + slack
    assert solution.loss == pytest.approx(loss, abs=slack)
    assert 0 <= solution.gap <= 100 * slack


@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([5, 300]),
    twin=st.sampled_from([0, 1e-9, 1e-6, 1e-3]),
    dtype=st.sampled_from([np.float32, np.float64]),
)
def test_exact_with_near_duplicates_and_dependent_columns(seed, rows, twin, dtype):
    base, y = library(rows, 12, seed)
    rng = np.random.default_rng(seed)
    mixtures = base @ rng.dirichlet(np.full(12, 0.3), 12).T
    columns = np.column_stack([base, base, mixtures])
    check_optimal(columns + twin * rng.normal(size=columns.shape), y, dtype)


def test_wide_problem_uses_working_sets(dtype):
    check_optimal(*library(400, 1500), dtype)


def test_support_larger_than_the_working_set(dtype):
    rng = np.random.default_rng(0)
    y = rng.normal(size=1500)
    check_optimal(y[:, None] + rng.normal(size=(1500, 400)), y, dtype)


def test_linear_term_and_mask(x64):
    target = np.array([0.9, 0.5, -1.0, 5.0])
    solution = mixing.solve_simplex(np.eye(4), -target, np.array([True, True, True, False]))
    np.testing.assert_allclose(solution.weights, [0.7, 0.3, 0, 0], atol=1e-12)


def test_a_matrix_that_rounding_left_asymmetric_is_solved_to_the_end(x64):
    gram = np.diag([1.0, 2.0, 3.0]) + 1e-6 * np.tri(3, k=-1)
    solution = mixing.solve_simplex(gram)
    assert solution.converged
    assert solution.gap < 1e-14


def test_purely_linear_objective():
    solution = mixing.solve_simplex(np.zeros((3, 3)), np.array([2.0, 1.0, 3.0]))
    np.testing.assert_array_equal(solution.weights, [0, 1, 0])


@pytest.mark.parametrize("seed", range(3))
def test_greedy_matches_a_plain_loop(seed, dtype):
    predictions, y = library(150, 20, seed)
    path = mixing.greedy_weights(predictions.astype(dtype), y.astype(dtype))
    np.testing.assert_allclose(path.weights, reference.greedy(predictions, y), atol=1e-6)
    assert path.losses.min() == pytest.approx(mse(predictions @ path.weights, y), rel=1e-5)
