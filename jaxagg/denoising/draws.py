"""Simulated noise and gaps that are the same in NumPy and JAX, in a batch and alone."""

import math

import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg.denoising.spectrum import filtered
from jaxagg.sources.splits import scramble

GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly round a circle.


def fingerprint(x: Tensor) -> Tensor:
    """(signals,): a seed from where each signal rises, which does not depend on its units.

    With one seed for all signals, their errors of simulation would not average out.
    """
    xp = namespace(x)
    line = x.reshape(len(x), -1)
    rises = line[:, 1:] > line[:, :-1]
    hashes = scramble(xp.arange(rises.shape[1]), np.uint32(0))
    return (rises * hashes).sum(axis=1, dtype=np.uint32)


def simulated_noise(
    spectrum: Tensor, shape: tuple[int, ...], seeds: Tensor, draw: Tensor
) -> Tensor:
    """(signals, *shape): Gaussian noise with these spectra, by Box and Muller's transform."""
    xp = namespace(spectrum, seeds)
    samples = math.prod(shape)
    salts = scramble(seeds, xp.asarray(draw))
    bits = scramble(xp.arange(2 * samples), salts[:, None])
    uniform = ((bits >> 9).astype(spectrum.dtype) + 0.5) / 2**23
    radius = xp.sqrt(-2 * xp.log(uniform[:, :samples]))
    white = radius * xp.cos(2 * math.pi * uniform[:, samples:])
    return filtered(white.reshape(-1, *shape), xp.sqrt(spectrum))


def moved(observed: Tensor, draw: Tensor) -> Tensor:
    """The same pattern of gaps in each of (signals, ...), rolled to a place for each draw."""
    xp = namespace(observed)
    line = observed.reshape(len(observed), -1)
    shift = int(GOLDEN * line.shape[1]) * (draw + 1)
    return xp.roll(line, shift, axis=1).reshape(observed.shape)
