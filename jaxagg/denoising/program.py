"""The denoiser as one array program: NumPy between compiled kernels, or JAX throughout."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jaxagg import _host
from jaxagg._arrays import Tensor, masked, namespace, when
from jaxagg.denoising import borders, noise, rules
from jaxagg.denoising.levels import level_sigmas
from jaxagg.denoising.plan import Plan
from jaxagg.shrink.bank import Bank
from jaxagg.shrink.invariant import aggregate
from jaxagg.shrink.scale import per_signal
from jaxagg.wavelets.filters import Coefficients

FAINT = 1e-15  # Noise this far below the signal is none, and its square would underflow.
AUTO_SAMPLES = 2**24  # Of a batch, that auto takes at once: a few GB of spectra.


class Estimate(NamedTuple):
    """Denoised signals, the sd of their noise, and whether all of the input was finite."""

    signal: Tensor
    sigma: Tensor
    is_finite: Tensor


class Periodic(NamedTuple):
    """Signals that are ready for a transform, and what was learnt and taken out on the way.

    Attributes:
        values: (signals, ...): centred, without their trend, and bridged.
        coefficients: their orthonormal transform, if anything needs it.
        sigma: (signals, levels): the noise's sd, from the finest level.
        slope: (signals,): of the trend.
    """

    values: Tensor
    coefficients: Coefficients
    sigma: Tensor
    slope: Tensor


# (x, sigma) -> its estimate, for (signals, ...) and an optional (signals, levels).
SignalDenoiser = Callable[[Tensor, Tensor | None], Estimate]
# (sigmas, ranges) -> auto's filters, in the dtype to work in.
BankChoice = Callable[[Tensor, Tensor], Bank]


def working_dtype(dtype: np.dtype) -> np.dtype:
    """float32 for floats of up to 32 bits, and float64 for anything else."""
    if jax.dtypes.issubdtype(dtype, np.floating) and dtype.itemsize <= 4:
        return np.dtype(np.float32)
    return np.dtype(np.float64)


def _plus_line(x: Tensor, slope: Tensor) -> Tensor:
    if x.ndim > 2:
        return x
    return when(slope.any(), lambda: x + borders.line(slope, x.shape[1]), x)


def _bridged(x: Tensor, spread: Tensor, plan: Plan) -> tuple[Tensor, Tensor]:
    """The signals made periodic, and the slope of the line that was taken out of each."""
    if x.ndim > 2:
        return borders.bridge(x, plan.padded_shape, None), namespace(x).zeros_like(spread)
    end_slopes = borders.end_slopes(x, spread)
    slope = borders.trend_slope(x, end_slopes)
    x = _plus_line(x, -slope)
    end_slopes = when(slope.any(), lambda: borders.end_slopes(x, spread), end_slopes)
    return borders.bridge(x, plan.padded_shape, end_slopes), slope


def _level_sigmas(x: Tensor, coefficients: Coefficients, spread: Tensor, plan: Plan) -> Tensor:
    xp = namespace(x)
    details = []
    for level in coefficients[:0:-1]:
        bands = [xp.asarray(band).reshape(len(x), -1) for band in level.values()]
        details.append(xp.concatenate(bands, axis=1))
    return level_sigmas(x, details, noise.white_noise(x, spread), plan.orthonormal_wavelet)


def _white_sigmas(x: Tensor, spread: Tensor, plan: Plan) -> Tensor:
    return noise.white_noise(x, spread).sigma[:, None].repeat(plan.levels, axis=1)


def _prepare(x: Tensor, spread: Tensor, sigma: Tensor | None, plan: Plan) -> Periodic:
    """Estimates the noise of centred signals, unless it is given, and makes them periodic."""
    if sigma is None and not plan.levelwise:
        sigma = _white_sigmas(x, spread, plan)
    values, slope = _bridged(x, spread, plan)
    coefficients = []
    if sigma is None or plan.method != "auto":
        coefficients = rules.transform(values, plan)
    if sigma is None:
        sigma = _level_sigmas(x, coefficients, spread, plan)
    return Periodic(values, coefficients, sigma, slope)


def _extent(x: Tensor) -> tuple[Tensor, Tensor]:
    """The middle of each signal's range, shaped to broadcast against it, and that range."""
    axes = tuple(range(1, x.ndim))
    wide = working_dtype(x.dtype)
    low = x.min(axis=axes).astype(wide)
    spread = x.max(axis=axes).astype(wide) - low
    return per_signal(low + spread / 2, x), spread


def _fixed_if_flat(x: Tensor, spread: Tensor) -> tuple[Tensor, Tensor]:
    """The same values, but no gradient reaches a constant signal, whose estimates are all 0 / 0."""
    varies = spread != 0
    return masked(x, per_signal(varies, x), 0), masked(spread, varies, 0)


def measure_noise(x: Tensor, plan: Plan) -> Tensor:
    """(signals, levels): the sigma that `denoise_signals` would estimate for floats."""
    offset, spread = _extent(x)
    if plan.levelwise:
        return _prepare(x - offset, spread, None, plan).sigma.astype(x.dtype)
    return _white_sigmas(x - offset, spread, plan).astype(x.dtype)


@jax.jit
def _aggregate_each(x: Array, bank: Bank, sigma: Array) -> Array:
    def one(signal: Array, sds: Array) -> Array:
        return aggregate(signal, bank, sds)

    if len(x) > 1 and x.size > AUTO_SAMPLES:
        together = max(AUTO_SAMPLES * len(x) // x.size, 1)
        return lax.map(lambda pair: one(*pair), (x, sigma), batch_size=together)
    return _host.each_problem(one)(x, sigma)


def denoise_signals(
    x: Tensor, sigma: Tensor | None, plan: Plan, dtype: np.dtype, choose_bank: BankChoice
) -> Estimate:
    """Denoises each of (signals, ...). Those without noise come back exactly as they are.

    Args:
        x: real numbers, which are centred in their own `working_dtype`.
        sigma: (signals, levels), or None to estimate it.
        plan: the settings.
        dtype: to work in, after centring.
        choose_bank: gives auto's filters, from the signals' sigmas and ranges.
    """
    xp = namespace(x)
    offset, spread = _extent(x)
    is_finite = xp.isfinite(spread).all()
    if xp is np and not is_finite:  # The caller refuses it, so the work would be wasted.
        return Estimate(x, np.zeros((len(x), plan.levels)), is_finite)

    centred = xp.asarray(x - offset, dtype)
    periodic = _prepare(*_fixed_if_flat(centred, spread.astype(dtype)), sigma, plan)
    is_clean = (periodic.sigma.max(axis=1) <= FAINT * spread) | (spread == 0)
    sigmas = xp.where(is_clean[:, None], 1, periodic.sigma).astype(dtype)
    if plan.method == "auto":
        bank = choose_bank(periodic.sigma, spread)
        values = xp.asarray(periodic.values, bank.variances.dtype)
        shrunk = _aggregate_each(values, bank, sigmas.astype(values.dtype))
    else:
        shrunk = rules.shrink_bands(periodic.coefficients, sigmas, plan)

    restored = xp.asarray(shrunk)[:, *map(slice, plan.shape)] + offset
    restored = _plus_line(restored, periodic.slope)

    def with_clean_ones_kept() -> Tensor:
        return xp.where(per_signal(is_clean, x), xp.asarray(x, offset.dtype), restored)

    signal = when(is_clean.any(), with_clean_ones_kept, restored)
    return Estimate(signal, periodic.sigma, is_finite)
