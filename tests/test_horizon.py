import itertools

import numpy as np
import pytest

import jaxagg
from jaxagg.search.trapezoids import line_offsets
from tests.reference import mse


def fewest_trapezoids(heights):
    offsets, count, start = line_offsets(len(heights)), 1, 0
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


def test_no_edge_and_bad_images():
    np.testing.assert_allclose(jaxagg.fit_horizon(np.full((3, 5), 7)).image, 7)
    with pytest.raises(ValueError, match="Column 1 is nan at row 0"):
        jaxagg.fit_horizon([[0, np.nan]])
    with pytest.raises(ValueError, match="colours"):
        jaxagg.fit_horizon(np.ones((4, 4, 3)))
