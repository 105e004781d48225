import itertools
from functools import partial

import jax
import numpy as np
import pytest
from scipy import stats

from jaxagg import mixing
from tests import reference
from tests.reference import library

LAPLACE, STUDENT = stats.laplace(scale=0.5**0.5), stats.t(7, scale=(5 / 7) ** 0.5)
DENSITIES = [
    (mixing.Gaussian(), [stats.norm]),
    (mixing.Laplace(), [LAPLACE]),
    (mixing.StudentT(7), [STUDENT]),
    ((mixing.Gaussian(), mixing.Laplace(), mixing.StudentT(7)), [stats.norm, LAPLACE, STUDENT]),
]


def close(actual, expected, dtype):
    np.testing.assert_allclose(actual, expected, atol=1e-4 if dtype == np.float32 else 1e-9, rtol=0)


@pytest.mark.parametrize("unit", [1e-22, 1e22])
def test_float32_weights_do_not_depend_on_the_units(unit):
    predictions, y = rivals(40, np.float32, size=3)
    for kernel in (mixing.arm_weights, partial(mixing.net_weights, net=np.eye(3, dtype="f"))):
        close(kernel(predictions * unit, y * unit), kernel(predictions, y), np.float32)


def rivals(rows, dtype, size=5):
    """Equally good candidates, so that no weight is near 0 or 1."""
    rng = np.random.default_rng(rows)
    y = rng.normal(size=rows)
    return rng.normal(0, 2 / rows**0.5, (rows, size)).astype(dtype), y.astype(dtype)


@pytest.mark.parametrize(("errors", "densities"), DENSITIES)
@pytest.mark.parametrize("rows", [7, 1001])
def test_matches_the_paper(rows, errors, densities, dtype):
    predictions, y = rivals(rows, dtype)
    prior = np.array([0.1, 0.4, 0.2, 0.2, 0.1])
    weights = mixing.arm_weights(predictions, y, log_prior=np.log(prior), errors=errors)
    close(weights, reference.arm(predictions, y, prior, densities), dtype)


@pytest.mark.parametrize("shape", [(), (5,), (61, 1), (61, 5)])
def test_given_sigma_mixes_every_row(shape, dtype):
    predictions, y = rivals(61, dtype)
    sigma = np.random.default_rng(1).uniform(0.8, 1.3, shape).astype(dtype)
    expected = reference.arm(predictions, y, sigma=sigma)
    close(mixing.arm_weights(predictions, y, sigma=sigma), expected, dtype)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e6)])
def test_units_do_not_matter(scale, shift):
    predictions, y = (np.float32(x * scale + shift) for x in rivals(2000, float))
    close(mixing.arm_weights(predictions, y), reference.arm(predictions, y), np.float32)


@pytest.mark.parametrize("options", [{}, {"sigma": 0.1}])
@pytest.mark.parametrize("noise", [0.01, 1])
def test_net_is_arm_on_the_combinations(noise, options, dtype):
    predictions = library(301, 3)[0].astype(dtype)
    y = predictions @ [0.3, 0.45, -0.1] + np.random.default_rng(0).normal(0, noise, 301)
    y, net = y.astype(dtype), np.asarray(mixing.l1_lattice(3, 8))
    expected = reference.arm(predictions.astype(float) @ net.T, y, **options)
    close(mixing.net_weights(predictions, y, net, **options), expected, dtype)


def test_net_memory_does_not_grow_with_the_rows():
    shapes = [jax.ShapeDtypeStruct(s, np.float32) for s in [(20_000, 8), (20_000,), (50_000, 8)]]
    memory = mixing.net_weights.lower(*shapes).compile().memory_analysis()
    assert memory.temp_size_in_bytes < 20_000 * 50_000 * 4 / 100


def test_exact_and_wild_columns_stay_finite(dtype):
    predictions, y = library(100, 3)
    half_exact = np.where(np.arange(100) < 50, y, 0)
    columns = np.column_stack([predictions * [1, 1, 1e25], half_exact, y]).astype(dtype)
    close(mixing.arm_weights(columns, y.astype(dtype)), [0, 0, 0, 0, 1], np.float32)


def test_gradient_matches_finite_differences(x64):
    predictions, y = rivals(30, float)
    gradient = jax.grad(lambda y: mixing.arm_weights(predictions, y)[0])(y)
    up, down = (reference.arm(predictions, y + h * np.eye(30)[3])[0] for h in (1e-6, -1e-6))
    assert gradient[3] == pytest.approx((up - down) / 2e-6, rel=1e-5)


def test_log_star_prior():
    j = np.arange(1, 11)
    prior = 1 / ((j + 1) * np.log(j + 1) ** 2)
    np.testing.assert_allclose(np.exp(mixing.log_star_prior(10)), prior / prior.sum(), rtol=1e-5)


@pytest.mark.parametrize(("dim", "resolution"), [(1, 1), (2, 5), (5, 2), (4, 4)])
def test_lattice_is_every_point_once(dim, resolution):
    grid = itertools.product(range(-resolution, resolution + 1), repeat=dim)
    expected = [z for z in grid if sum(map(abs, z)) <= resolution]
    np.testing.assert_allclose(mixing.l1_lattice(dim, resolution) * resolution, expected, atol=1e-6)
    assert mixing.lattice_size(dim, resolution) == len(expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mixing.l1_lattice(50, 50), r"e\+37 points.*sample_lattice"),
        (lambda: mixing.l1_lattice(10**6, 10**6), "sample_lattice"),
        (lambda: mixing.l1_lattice(0, 2), "at least 1"),
        (lambda: mixing.StudentT(4), "df > 4"),
        (lambda: mixing.arm_weights(np.ones((4, 2)), np.ones((4, 1))), r"\(rows,\)"),
        (lambda: mixing.arm_weights(np.ones((1, 2)), np.ones(1)), "Too few rows"),
        (lambda: mixing.arm_weights(np.ones((4, 2)), np.ones(4), sigma=np.ones(4)), "sigma"),
        (lambda: mixing.arm_weights(np.ones((4, 2)), np.ones(4), log_prior=np.ones(3)), "prior"),
        (lambda: mixing.net_weights(np.ones((4, 2)), np.ones(4), np.ones((2, 5))), "net"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()
