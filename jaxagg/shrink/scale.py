"""Robust estimates of the noise's sd from coefficients, in NumPy or JAX.

Arrays are (signals, ...), and each signal gets its own estimate.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Tensor, loop, namespace
from jaxagg._numerics import NORMAL_MEDIAN

FEWEST_EVENTS = 3  # Fewer departures from an exact signal are features of it, and not noise.
SURPRISE = 6.0  # A flat stretch is a run of zeros that noise gives with a chance of exp(-this).
COMMON_ZEROS = 0.02  # From this share of zeros on, noise is too coarse for a median to measure.
COMMON_REPEATS = 0.1  # Quantised noise repeats more than this share of its sizes.


class Noise(NamedTuple):
    """The noise's sd where there is noise, and the share of the signal that has it."""

    sigma: Tensor
    share: Tensor


def per_signal(values: Tensor, like: Tensor) -> Tensor:
    """(signals,) values, shaped to broadcast against a (signals, ...) array."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def along(axis: int, part: slice) -> tuple[slice, ...]:
    """The index that slices one axis."""
    return (*[slice(None)] * axis, part)


def count(mask: Tensor) -> Tensor:
    """(signals,): how many entries of each signal are set."""
    return mask.sum(axis=tuple(range(1, mask.ndim)), dtype=np.int32)


def total(values: Tensor) -> Tensor:
    """(signals,): the sum of each signal."""
    return values.sum(axis=tuple(range(1, values.ndim)))


def sorted_sizes(coefficients: Tensor) -> Tensor:
    """(signals, coefficients): each signal's magnitudes, in increasing order."""
    sizes = abs(coefficients).reshape(len(coefficients), -1)
    if isinstance(sizes, np.ndarray):
        sizes.sort()  # In place, which saves a copy.
        return sizes
    return sizes.sort()


def median_sigma(sizes: Tensor, skipped: Tensor | None = None) -> Tensor:
    """median / 0.6745 of sorted sizes, without the first `skipped` of each signal."""
    xp = namespace(sizes, skipped)
    n = sizes.shape[1]
    if skipped is None:
        lower = sizes[:, (n - 1) // 2]
        upper = sizes[:, n // 2]
    else:
        signals = xp.arange(len(sizes))
        lower = sizes[signals, (skipped + n - 1) // 2]
        upper = sizes[signals, xp.minimum((skipped + n) // 2, n - 1)]
    return (lower + upper) / (2 * NORMAL_MEDIAN)


def _local_rate(active: Tensor, reach: int, dtype: np.dtype) -> Tensor:
    """The chance that a coefficient is not zero, within the part of the signal that has noise.

    That is the chance beside another such coefficient, less two standard errors, and no less than
    the chance overall.
    """
    xp = namespace(active)
    total = xp.maximum(count(active), 1).astype(dtype)
    pairs = []
    for axis in range(1, active.ndim):
        earlier = active[along(axis, slice(None, -reach))]
        later = active[along(axis, slice(reach, None))]
        pairs.append(count(earlier & later))
    beside = xp.stack(pairs).min(axis=0).astype(dtype) / total
    independent = total / reach ** (active.ndim - 1)
    error = xp.sqrt(beside * (1 - beside) / independent)
    return xp.maximum(beside - 2 * error, total / math.prod(active.shape[1:]))


def _widened(mask: Tensor, shift: Tensor, beyond: bool) -> Tensor:
    """The mask, or its value `shift` places to either side, along each axis in turn.

    Places past the ends have the value `beyond`.
    """
    xp = namespace(mask)
    for axis, length in enumerate(mask.shape[1:], 1):
        places = xp.arange(length).reshape(-1, *[1] * (mask.ndim - 1 - axis))
        earlier = xp.roll(mask, shift, axis) & (places >= shift)
        later = xp.roll(mask, -shift, axis) & (places < length - shift)
        mask = mask | earlier | later
        if beyond:
            mask = mask | (places < shift) | (places >= length - shift)
    return mask


def _any_within(mask: Tensor, radius: Tensor, beyond: bool) -> Tensor:
    """Whether the cube about each place has an entry that is set.

    The cubes grow by doubling, so each signal's `radius` is rounded up to 1, 3, 7, 15 and so on.
    """

    def unfinished(state: tuple[Tensor, Tensor]) -> Tensor:
        _, shift = state
        return (shift <= radius).any()

    def double(state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        found, shift = state
        grows = per_signal(shift <= radius, found)
        return found | (grows & _widened(found, shift, beyond)), 2 * shift

    found, _ = loop(unfinished, double, (mask, 1))
    return found


def _is_quantised(sizes: Tensor, zeros: Tensor) -> Tensor:
    """(signals,): whether the sorted sizes that are not zero often repeat."""
    xp = namespace(sizes)
    n = sizes.shape[1]
    repeats = (sizes[:, 1:] == sizes[:, :-1]) & (xp.arange(n - 1) >= zeros[:, None])
    return count(repeats) > COMMON_REPEATS * (n - zeros)


def _flat_stretches(active: Tensor, sizes: Tensor, reach: int) -> Tensor:
    """The union of the cubes of zeros that are too large to be a lull in the noise.

    A cube of side w holds (w / reach)^axes independent coefficients, each 0 with chance 1 - rate.
    Noise that is neither sparse nor quantised has no lulls.
    """
    xp = namespace(active)
    rate = xp.minimum(_local_rate(active, reach, sizes.dtype), 0.999)
    side = reach * (SURPRISE / -xp.log1p(-rate)) ** (1 / (active.ndim - 1))
    has_lulls = (rate < 0.5) | _is_quantised(sizes, sizes.shape[1] - count(active))
    side = xp.where(has_lulls, side, 0)
    radius = xp.clip(side / 2, 1, max(active.shape[1:])).astype(np.int32)
    centres = ~_any_within(active, radius, beyond=True)
    return _any_within(centres, radius, beyond=False)


def _trimmed_rms(magnitudes: Tensor, is_flat: Tensor, limit: Tensor) -> Tensor:
    """The root mean square outside flat stretches, and away from any size above the `limit`."""
    xp = namespace(magnitudes)
    is_edge = magnitudes > per_signal(limit, magnitudes)
    kept = ~(_widened(is_edge, 1, beyond=False) | is_flat)
    unit = xp.where(limit > 0, limit, 1)
    relative = (kept * magnitudes).reshape(len(kept), -1) / unit[:, None]
    return unit * xp.sqrt((relative**2).sum(axis=1) / xp.maximum(count(kept), 1).astype(unit.dtype))


def noise_among_zeros(
    magnitudes: Tensor, sizes: Tensor, active: Tensor, limit: Tensor, reach: int
) -> Noise:
    """The noise in coefficients of which some may be zero.

    Zeros in flat stretches say nothing of the noise, and are left out. Other zeros are values of
    quantised or sparse noise, and count. A median cannot measure such noise, so the estimate moves
    from the median to a trimmed root mean square as they become common.

    Args:
        magnitudes: (signals, ...): of the coefficients, in their own places.
        sizes: (signals, coefficients): the same, sorted.
        active: which of the magnitudes are not zero.
        limit: (signals,): the size beyond which a coefficient is signal.
        reach: the least distance at which coefficients share no sample.
    """
    xp = namespace(sizes)
    n = sizes.shape[1]
    zeros = n - count(active)
    is_flat = _flat_stretches(active, sizes, reach)
    skipped = count(is_flat)
    noisy = xp.maximum(n - skipped, 1).astype(sizes.dtype)
    zero_share = (zeros - skipped).astype(sizes.dtype) / noisy
    coarseness = xp.minimum(zero_share / COMMON_ZEROS, 1)
    by_median = median_sigma(sizes, skipped)
    by_squares = _trimmed_rms(magnitudes, is_flat, limit)
    share = 1 - (n - noisy) / n  # Exactly 1 without stretches, however a device divides.
    return Noise((1 - coarseness) * by_median + coarseness * by_squares, share)
