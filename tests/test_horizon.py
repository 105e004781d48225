import itertools

import jax
import numpy as np
import pytest

import jaxagg
from jaxagg.search.trapezoids import line_offsets
from tests.reference import mse


def fewest_trapezoids(heights):
    offsets, count, start = line_offsets(np.arange(len(heights))[:, None], len(heights)), 1, 0
    for end in range(2, len(heights) + 1):
        if np.ptp(heights[start:end, None] - offsets[start:end], axis=0).min():
            count, start = count + 1, end - 1
    return count


@pytest.mark.parametrize("seed", range(6))
def test_equals_brute_force(seed):
    image, rows = np.random.default_rng(seed).normal(0.5, 1, (3, 5)), np.arange(3)[:, None]

    def objective(heights):
        return ((image - (rows < heights)) ** 2).sum() + 0.6 * fewest_trapezoids(np.array(heights))

    fit = jaxagg.fit_horizon(image, sigma=1, levels=(1, 0), penalty=0.6)
    assert objective(fit.horizon) == pytest.approx(
        min(map(objective, itertools.product(range(4), repeat=5)))
    )
    assert len(fit.starts) == fewest_trapezoids(fit.horizon)


@pytest.mark.parametrize("levels", [(200, 50), (-1e-6, 1e-6)])
def test_either_side_may_be_bright(levels):
    edge = 30 + 15 * np.sin(np.arange(101) / 14)
    clean, contrast = np.where(np.arange(67)[:, None] < edge, *levels), np.ptp(levels)
    np.testing.assert_allclose(jaxagg.fit_horizon(clean).image, clean)
    fit = jaxagg.fit_horizon(
        clean + 0.5 * contrast * np.random.default_rng(0).normal(size=clean.shape)
    )
    assert mse(fit.image, clean) < 0.008 * contrast**2
    assert fit.sigma == pytest.approx(0.5 * contrast, rel=0.05)


@pytest.mark.parametrize("noise", [0, 0.3])
def test_an_upright_edge(noise):
    clean = np.broadcast_to(np.arange(101) < 40, (67, 101)) * 1.0
    fit = jaxagg.fit_horizon(clean + noise * np.random.default_rng(0).normal(size=clean.shape))
    assert mse(fit.image, clean) < 1e-3


def test_lines_are_exact_in_the_last_column_of_the_widest_image():
    offsets = line_offsets(np.int32(2**26 - 1), 128)
    np.testing.assert_array_equal(offsets[[0, 1, 2, -1]], [0, 2**19, -(2**19), 16 - 2**30])


def test_no_edge_and_bad_images():
    np.testing.assert_allclose(jaxagg.fit_horizon(np.full((3, 5), 7)).image, 7)
    with pytest.raises(ValueError, match="Column 1 is nan at row 0"):
        jaxagg.fit_horizon([[0, np.nan]])
    with pytest.raises(ValueError, match="colours"):
        jaxagg.fit_horizon(np.ones((4, 4, 3)))


CLEAN = 1.0 * (np.arange(67)[:, None] < 30 + 15 * np.sin(np.arange(101) / 14))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda rng: np.abs(CLEAN - (rng.random(CLEAN.shape) < 0.15)),
        lambda rng: np.abs(CLEAN - (rng.random(CLEAN.shape) < 0.02)),
        lambda rng: rng.poisson(0.02 + CLEAN) - 0.02,
        lambda rng: CLEAN + np.round(rng.normal(0, 0.3, CLEAN.shape)) / 20,
    ],
    ids=["15% flipped", "2% flipped", "counts", "rounded"],
)
def test_noise_that_is_mostly_zero_is_measured(corrupt):
    image = corrupt(np.random.default_rng(0))
    sides = [image[side] - image[side].mean() for side in (CLEAN > 0, CLEAN < 1)]
    fit = jaxagg.fit_horizon(image)
    assert fit.sigma == pytest.approx(np.concatenate(sides).std(), rel=0.05)
    assert np.abs(fit.horizon - CLEAN.sum(axis=0)).mean() < 1


def test_neither_the_edge_nor_a_faulty_pixel_is_noise():
    assert jaxagg.fit_horizon(CLEAN).sigma == 0
    image = CLEAN + 0.01 * np.random.default_rng(0).normal(size=CLEAN.shape)
    image[5, 7] = 100
    assert jaxagg.fit_horizon(image).sigma == pytest.approx(0.01, rel=0.05)


def test_a_large_image_settles_where_known_levels_would_put_it():
    clean = 1.0 * (np.arange(300)[:, None] < 150 + 120 * np.sin(np.arange(450) / 40))
    image = clean + np.random.default_rng(0).normal(size=clean.shape)
    known = jaxagg.fit_horizon(image, levels=(1, 0))
    assert mse(jaxagg.fit_horizon(image).image, clean) < 1.05 * mse(known.image, clean) < 0.01


@pytest.mark.parametrize(("penalty", "trapezoids"), [(0, None), (1e30, 1)])
def test_extreme_penalties(penalty, trapezoids):
    costs = np.random.default_rng(0).normal(size=(4, 5))
    found = jaxagg.search.best_partition(costs, penalty)
    lines = (np.arange(-80, 80)[:, None, None] + line_offsets(np.arange(5)[:, None], 5).T).reshape(
        -1, 5
    )
    lines = lines[((lines >= 0) & (lines < 4)).all(axis=1)]
    expected = costs.min(axis=0).sum()
    if trapezoids == 1:
        expected = costs[lines, np.arange(5)].sum(axis=1).min()
        assert found.starts.sum() == 1
    assert costs[found.heights, np.arange(5)].sum() == pytest.approx(expected)


def test_tracers_are_sent_to_the_kernel():
    with pytest.raises(TypeError, match=r"search\.best_partition"):
        jax.jit(jaxagg.fit_horizon)(CLEAN)
