"""Kernels for orthonormal and stationary wavelet transforms, with PyWavelets' conventions."""

from jaxagg.wavelets.periodized import dwt, idwt
from jaxagg.wavelets.stationary import iswt, swt

__all__ = ["dwt", "idwt", "iswt", "swt"]
