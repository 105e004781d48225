import jax
import numpy as np
import pytest
import pywt

from jaxagg import wavelets

X = np.random.default_rng(0).normal(size=(8, 3, 16))
pytestmark = pytest.mark.filterwarnings("ignore:Level value")


def same(found, expected):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-9), found, expected)


@pytest.mark.parametrize("wavelet", ["haar", "db3", "sym8", "coif1"])
def test_one_axis_matches_pywavelets(wavelet, x64):
    periodized, stationary = wavelets.dwt(X, wavelet, 3), wavelets.swt(X, wavelet, 3, 0)
    same(periodized, pywt.wavedec(X, wavelet, "periodization", 3))
    same(stationary, pywt.swt(X, wavelet, 3, axis=0, trim_approx=True, norm=True))
    same([wavelets.idwt(periodized, wavelet), wavelets.iswt(stationary, wavelet, 0)], [X, X])


@pytest.mark.parametrize("axes", [(0, 2), (2, 0)])
def test_several_axes_match_pywavelets(axes, x64):
    periodized, stationary = wavelets.dwt(X, "db2", 2, axes), wavelets.swt(X, "db2", 2, axes)
    same(periodized, pywt.wavedecn(X, "db2", "periodization", 2, axes))
    same(stationary, pywt.swtn(X, "db2", 2, axes=axes, trim_approx=True, norm=True))
    same([wavelets.idwt(periodized, "db2", axes), wavelets.iswt(stationary, "db2", axes)], [X, X])


def test_stationary_transform_takes_any_length(x64):
    same(wavelets.iswt(wavelets.swt(X[..., :13], "sym4", 4), "sym4"), X[..., :13])


def test_refusals():
    with pytest.raises(ValueError, match="multiples of 2"):
        wavelets.dwt(X, "haar", 5)
    with pytest.raises(ValueError, match="orthonormal"):
        wavelets.dwt(X, "bior2.2", 1)
