"""The front door for denoising, and its result."""

from jaxagg.denoising.front import denoise
from jaxagg.denoising.result import Denoised

__all__ = ["Denoised", "denoise"]
