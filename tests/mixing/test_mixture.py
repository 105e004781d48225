import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

from jaxagg.mixing import mixture_weights


def grid_problem(rows, size, seed=0):
    """A prior on a grid: neighbouring columns are nearly equal, and outliers need rare ones."""
    rng = np.random.default_rng(seed)
    x = rng.standard_t(3, rows) + rng.normal(size=rows)
    return -((x[:, None] - np.linspace(x.min(), x.max(), size)) ** 2) / 2


def cluster_problem(rows, size, seed=0):
    """Most columns have rows that they alone explain."""
    rng = np.random.default_rng(seed)
    centres = 2 * rng.normal(size=(size, 8))
    x = centres[rng.integers(size, size=rows)] + rng.normal(size=(rows, 8))
    return x @ centres.T - (centres**2).sum(axis=1) / 2


def loss_and_gap(logs, weights):
    """By Jensen's inequality, no weights gain more than the log of the largest mean ratio."""
    mixed = logsumexp(logs, b=np.asarray(weights, float), axis=1)
    return -mixed.mean(), np.log(np.exp(logs - mixed[:, None]).mean(axis=0).max())


@pytest.mark.parametrize(
    ("make", "rows", "size"),
    [
        (grid_problem, 20_000, 40),
        (cluster_problem, 20_000, 40),
        (grid_problem, 1500, 700),
        (cluster_problem, 1500, 700),
    ],
)
def test_it_reaches_the_optimum_and_certifies_it(make, rows, size, x64):
    logs = make(rows, size)
    solution = mixture_weights(logs)
    loss, gap = loss_and_gap(logs, solution.weights)
    assert solution.converged
    assert gap < 1e-6
    assert solution.loss == pytest.approx(loss, abs=1e-10)
    assert solution.gap == pytest.approx(gap, abs=1e-9)
    assert solution.weights.min() >= 0
    assert solution.weights.sum() == pytest.approx(1)


def test_float32_is_as_good_as_its_rounding_allows():
    logs = grid_problem(20_000, 40)
    solution = mixture_weights(logs)
    assert solution.converged
    assert loss_and_gap(logs, solution.weights)[1] < 2e-4


def test_impossible_outcomes_duplicates_and_offsets(x64):
    logs = np.where(np.eye(3)[[0, 0, 0, 1, 1, 2]] > 0, 0, -np.inf)
    logs = np.column_stack([logs, logs[:, 0], np.full(6, -np.inf)])
    weights = mixture_weights(logs - 1e4 * np.arange(6)[:, None]).weights
    np.testing.assert_allclose([weights[0] + weights[3], *weights[1:3]], [1 / 2, 1 / 3, 1 / 6])
    assert weights[4] == 0


@pytest.mark.parametrize("bad", [-np.inf, np.inf, np.nan])
def test_a_row_without_a_likelihood_is_flagged_unless_it_has_no_weight(bad, x64):
    logs = grid_problem(60, 5)
    clean = mixture_weights(logs[1:])
    logs[0] = bad
    spoilt = mixture_weights(logs)
    assert not spoilt.converged
    assert not np.isfinite(spoilt.loss)
    np.testing.assert_allclose(spoilt.weights, clean.weights, atol=1e-6)
    assert mixture_weights(logs, np.arange(60) > 0).loss == pytest.approx(float(clean.loss))


def test_sample_weights_count_rows(x64):
    logs = grid_problem(60, 5)
    counts = np.arange(60) % 3
    expected = mixture_weights(logs.repeat(counts, axis=0)).weights
    np.testing.assert_allclose(mixture_weights(logs, counts).weights, expected, atol=1e-6)


def test_the_gradient_is_that_of_the_optimum(x64):
    logs, change = np.random.default_rng(0).normal(size=(2, 60, 5))

    def summary(step):
        solution = mixture_weights(logs + step * change)
        return solution.weights @ jnp.arange(5.0) + solution.loss

    difference = (summary(1e-3) - summary(-1e-3)) / 2e-3
    assert jax.grad(summary)(0.0) == pytest.approx(float(difference), rel=1e-3)


def test_shapes_are_checked():
    with pytest.raises(ValueError, match="vmap"):
        mixture_weights(np.zeros((2, 3, 4)))
    with pytest.raises(ValueError, match="sample_weight"):
        mixture_weights(np.zeros((3, 4)), np.ones(4))
