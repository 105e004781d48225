"""The front door for denoising."""

import copy
import math
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np

from jaxagg import _host
from jaxagg._arrays import Tensor, put
from jaxagg._devices import adopt, is_traced
from jaxagg._tables import Data, as_numbers, as_tensor, like
from jaxagg._tables.columns import is_xarray
from jaxagg._tables.labels import in_order_of
from jaxagg.denoising import colours, faults, placement
from jaxagg.denoising.jobs import denoise_array
from jaxagg.denoising.plan import Layout, Plan, make_layout, make_plan, most_levels
from jaxagg.denoising.program import Estimate, working_dtype
from jaxagg.denoising.result import Denoised, Settings
from jaxagg.denoising.timeline import indexes_of, time_grid


def _given_sigma(sigma: object) -> Tensor:
    values = as_tensor(sigma, 'sigma, unless it is "levelwise",')
    if is_traced(values):
        return values
    values = as_numbers(values, "sigma").astype(float)
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("sigma must be finite and not negative.")
    return values


def _levels_of(shape: tuple[int, ...], levels: int | None, layout: Layout, plan: Plan) -> int:
    """How many levels a sigma of this shape is for, when it is not one for each signal."""
    batch = layout.batch_shape
    is_explicit = shape[:-1] in (batch, (1,) * len(batch))
    if is_explicit and levels is None and 1 < shape[-1] <= most_levels(plan.shape):
        return shape[-1]
    if (is_explicit or len(shape) == 1) and shape[-1] == plan.levels:
        return plan.levels
    for_each_signal = f"of shape {batch} for each signal, " if batch else ""
    raise ValueError(
        f"sigma has shape {shape}. It must be a number, {for_each_signal}or of shape "
        f"{(*batch, plan.levels)} for each of {plan.levels} levels, from the finest."
    )


def _read_sigma(
    sigma: object, levels: int | None, layout: Layout, plan: Plan
) -> tuple[Tensor | None, Plan]:
    """A given sigma with a last axis for levels, or None, and the plan that goes with it."""
    if sigma is None:
        return None, plan
    if isinstance(sigma, str) and sigma == "levelwise":
        return None, plan._replace(levelwise=True)
    values = _given_sigma(sigma)
    plan = plan._replace(is_sigma_given=True)
    if values.shape in ((), layout.batch_shape):
        return values.reshape(*values.shape, 1), plan
    if values.shape == (*layout.batch_shape, 1) and levels != 1:  # As `keepdims` leaves it.
        return values, plan
    levels = _levels_of(values.shape, levels, layout, plan)
    return values, plan._replace(levels=levels, levelwise=True)


def _estimate(x: Tensor, sigma: Tensor | None, layout: Layout, plan: Plan) -> Estimate:
    """Denoises where the input lives, and refuses it if it is concrete and not finite."""
    if isinstance(x, np.ndarray) and is_traced(sigma):
        faults.refuse_values(x, plan.has_gaps)
    found = placement.run(denoise_array, x, sigma, layout, plan)
    if is_traced(x, sigma):
        return found
    if not found.is_finite:
        faults.refuse_non_finite(x, plan.has_gaps)
    if plan.has_gaps:
        faults.report_scarce(found.sigma, layout)
    return found


def _numbered(axes: Data, x: Data) -> Data:
    """The axes, with the numbers of any that an xarray names."""
    if isinstance(axes, tuple | list):
        return tuple(_numbered(axis, x) for axis in axes)
    return x.get_axis_num(axes) if is_xarray(x) and isinstance(axes, str) else axes


def _batch_labels(x: Data, layout: Layout) -> Data | None:
    """The labels of the signals, if they lie along one axis that has any."""
    indexes = indexes_of(x)
    return indexes[layout.batch_axes[0]] if indexes and len(layout.batch_axes) == 1 else None


def _may_have_gaps(x: Tensor) -> bool:
    if isinstance(x, np.ndarray):
        return bool(np.isnan(x).any())
    return jnp.issubdtype(x.dtype, jnp.floating)


def _snapshot(data: object, values: Tensor) -> Tensor:
    """The input as it is now, whatever the caller does with it before asking for the risk."""
    if isinstance(data, jax.Array):
        return data
    return copy.copy(values)  # This keeps the order in memory, which is quickest.


def denoise(
    x: object,
    method: str = "auto",
    *,
    sigma: object = None,
    axes: int | str | tuple[int | str, ...] | None = None,
    channel_axis: int | str | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
    missing: Literal["raise", "skip"] = "raise",
) -> Denoised:
    """Estimates mu from x = mu + sigma z, for signals, images or volumes of any size.

    It works under `jit` and `vmap`, where `x` and `sigma` may be traced. An array on an
    accelerator is denoised there, by one compiled program.

    Args:
        x: an array of any library, a list, or a series or frame. pandas input keeps its index.
            If that is an irregular time, the samples are spaced by it, with gaps between them.
        method: "auto" mixes translation-invariant denoisers in several bases by their unbiased
            risk. "universal", "minimax", "sure" (SureShrink) and "bayes" soft-threshold one
            orthonormal transform, and "james_stein" shrinks each of its bands.
        sigma: the noise's sd in the units of x, or one for each signal of a batch, by label if
            both have labels. By default it is estimated. For correlated noise, "levelwise"
            estimates it for each level, or it may have a last axis of levels, from the finest.
        axes: the axes of one signal. The others are a batch. Needed if x has more than one.
            An xarray's may be named.
        channel_axis: the axis of colours, which are decorrelated first. On the host, a constant
            channel, such as an opaque alpha, is left out and comes back as it is.
        wavelet: an orthonormal PyWavelets name. By default auto uses several, and the others
            sym8 for signals and sym4 for images.
        levels: of the transform. The default follows from the length, or from `sigma`.
        missing: "skip" takes NaN, nulls and masked entries as gaps, which come back filled.

    >>> noisy = np.repeat([0.0, 5.0], 500) + np.random.default_rng(0).normal(size=1000)
    >>> print(denoise(noisy).signal[[250, 750]].round() + 0)
    [0. 5.]
    >>> noisy[740:760] = np.nan
    >>> result = denoise(noisy, missing="skip")
    >>> print(result.signal[750].round(), result.risk < 0.1 * result.sigma**2)
    5.0 True
    """
    if missing not in ("raise", "skip"):
        raise ValueError(f'missing must be "raise" or "skip", not {missing!r}.')
    source = adopt(x)
    values = as_tensor(source, "x")
    layout = make_layout(values.shape, _numbered(axes, source), _numbered(channel_axis, source))
    if isinstance(values, np.ndarray):
        faults.refuse_placeholder(values, layout)
    whole = values
    if varying := colours.varying_channels(values, layout.channel_axes):
        faults.refuse_values(values, missing == "skip")  # While positions are the caller's.
        values = values[varying]
        layout = layout._replace(shape=values.shape)
    rows = math.prod(layout.signal_shape)
    has_gaps = missing == "skip" and _may_have_gaps(values)
    grid = time_grid(source, values.shape, layout.axes)
    if isinstance(values, np.ndarray) and (has_gaps or grid):
        faults.refuse_values(values, has_gaps)
        values = values.astype(working_dtype(values.dtype), copy=False)
    if grid:
        values = grid.spread(values)
        layout = layout._replace(shape=grid.shape)
        has_gaps = True
    if grid and missing == "raise":
        _host.warn(
            "The time index of x is irregular, so its samples were placed on an even grid with "
            'gaps. Pass missing="skip" to accept that, or x.to_numpy() to space them evenly.'
        )

    plan = make_plan(method, wavelet, levels, layout)
    plan = plan._replace(has_gaps=has_gaps, inserted=plan.samples - rows)
    sigma = in_order_of(_batch_labels(source, layout), sigma, "sigma")
    given, plan = _read_sigma(sigma, levels, layout, plan)
    signal, sigmas, _ = _estimate(values, given, layout, plan)

    if grid:
        signal = signal[grid.samples]
    if varying:
        signal = put(whole.astype(signal.dtype), varying, signal)
    if isinstance(signal, np.ndarray):
        signal = like(source, placement.array_like(source, signal))
    sigmas = placement.summary_like(source, sigmas)
    noisy = placement.array_like(source, values) if varying else _snapshot(x, values)
    return Denoised(signal, sigmas, noisy, Settings(layout, plan))
