"""Decorrelates the colours of images. Each image's channels are neighbours in (signals, ...)."""

import functools

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising.program import Estimate, SignalDenoiser, working_dtype


@functools.cache
def _rotation(colours: int, dtype: np.dtype) -> np.ndarray:
    """The orthonormal cosine transform. Its first output is brightness, with most detail."""
    places = np.arange(colours)
    rotation = np.cos(np.pi / colours * np.outer(places, places + 0.5))
    return (rotation / np.linalg.norm(rotation, axis=1, keepdims=True)).astype(dtype)


def varying_channels(x: Tensor, channel_axes: tuple[int, ...]) -> tuple[Tensor, ...] | None:
    """The index of a host image's other channels, if some are constant, as an opaque alpha is."""
    if not (channel_axes and isinstance(x, np.ndarray)):
        return None
    channels = np.moveaxis(x, channel_axes, 0)
    varies = [bool(np.ptp(1.0 * one.flat[:64]) or (one != one.flat[0]).any()) for one in channels]
    if all(varies) or not any(varies):
        return None
    return (*[slice(None)] * channel_axes[0], np.flatnonzero(varies))


def _mixed(x: Tensor, matrix: np.ndarray) -> Tensor:
    return (matrix @ x.reshape(-1, len(matrix), x[0].size)).reshape(x.shape)


def rotated(x: Tensor, colours: int) -> Tensor:
    """Each image's channels as brightness and differences of colour."""
    if colours == 1:
        return x
    return _mixed(x, _rotation(colours, working_dtype(x.dtype)))


def denoise_colours(
    x: Tensor, sigma: Tensor | None, colours: int, denoiser: SignalDenoiser
) -> Estimate:
    """Denoises the `rotated` channels, whose sigmas it takes and gives."""
    channels = rotated(x, colours)
    found = denoiser(channels, sigma)
    # Only the change is rotated back, so that what needs none stays exact.
    change = _mixed(found.signal - channels, _rotation(colours, working_dtype(x.dtype)).T)
    return found._replace(signal=x + change)


def pooled(sigma: Tensor, colours: int) -> Tensor:
    """(images, levels): the root mean square of each image's (signals, levels) sigmas."""
    if colours == 1:
        return sigma
    xp = namespace(sigma)
    sigma = sigma.reshape(-1, colours, sigma.shape[1])
    largest = sigma.max(axis=1)
    relative = sigma / xp.where(largest > 0, largest, 1)[:, None]
    return largest * xp.sqrt((relative**2).mean(axis=1))
