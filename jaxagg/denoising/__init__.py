"""The front door for denoising, and its result."""

from jaxagg.denoising.front import Denoised, denoise

__all__ = ["Denoised", "denoise"]
