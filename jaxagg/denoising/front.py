"""The front door for denoising."""

from dataclasses import dataclass, field
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np

from jaxagg import _host
from jaxagg._arrays import Tensor
from jaxagg._devices import adopt, is_on_device, is_traced
from jaxagg._display import Displayed, Listing
from jaxagg._tables import as_numbers, like
from jaxagg.denoising import placement
from jaxagg.denoising.plan import Layout, Plan, make_layout, make_plan
from jaxagg.denoising.program import Estimate, working_dtype


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Displayed):
    """The result of `denoise`. It is a pytree of `signal` and `sigma`.

    Attributes:
        signal: of the input's shape and scale: float32 for floats of up to 32 bits, and otherwise
            float64. A JAX array gives a JAX array, for which float64 needs `jax_enable_x64`.
        sigma: the noise's sd: a number, or one for each signal of a batch. With
            `sigma="levelwise"` it has a last axis of levels, from the finest.
        method: the name of the method.
    """

    signal: Tensor
    sigma: Tensor
    method: str = field(metadata={"static": True})

    def _listing(self) -> Listing:
        rows: list[tuple[str, object]] = [("shape", np.shape(self.signal))]
        if isinstance(self.sigma, float | np.ndarray | jax.Array) and not is_traced(self.sigma):
            rows.append(("mean sigma", float(np.mean(np.asarray(self.sigma)))))
        return Listing(f"Denoised by {self.method}", ["", ""], rows)


def _read(data: object, label: str) -> Tensor:
    """Real numbers: in JAX if they are traced or on a device, and else in NumPy."""
    if isinstance(data, list | tuple) and data and isinstance(data[0], jax.core.Tracer):
        data = jnp.asarray(data)
    values: Tensor = data
    if not is_on_device(values):
        return as_numbers(values, label)
    if jnp.iscomplexobj(values):
        raise TypeError(f"{label} must hold real numbers, not {values.dtype}. Drop or convert it.")
    return values


def _given_sigma(sigma: object, batch: tuple[int, ...]) -> Tensor:
    values = _read(adopt(sigma), 'sigma, unless it is "levelwise",')
    is_valid = values.shape in ((), batch)
    if not is_traced(values):
        values = as_numbers(values, "sigma").astype(float)
        is_valid = is_valid and (np.isfinite(values) & (values >= 0)).all()
    if not is_valid:
        raise ValueError(f"sigma must be finite, not negative, and a number or of shape {batch}.")
    return values


def _refuse_non_finite(x: Tensor) -> NoReturn:
    values = as_numbers(x, "x")
    is_finite = np.isfinite(values)
    if is_finite.all():
        raise ValueError(f"The range of x overflows {working_dtype(x.dtype)}. Scale it down.")
    place = np.unravel_index(is_finite.argmin(), values.shape)
    position = [int(index) for index in place]
    raise ValueError(f"x is {values[place]} at position {position}. Fill it in or trim it.")


def _jax_dtype(x: Tensor) -> np.dtype:
    """The dtype of a JAX result. It is float64 only if the caller's arrays can be."""
    if isinstance(x, jax.Array) and x.dtype == np.float64:
        return x.dtype
    return np.dtype(jax.dtypes.canonicalize_dtype(working_dtype(x.dtype)))


def _as_jax(found: Estimate, x: jax.Array) -> Estimate:
    """The host's estimate as JAX arrays, on the device of `x`."""
    dtype = _jax_dtype(x)
    arrays = (np.asarray(found.signal, dtype), np.asarray(found.sigma, dtype))
    device = x.device if x.committed else None
    with jax.core.eval_context(), _host.full_precision():
        signal, sigma = jax.device_put(arrays, device)
    return Estimate(signal, sigma, found.is_finite)


def _estimate(x: Tensor, sigma: Tensor | None, layout: Layout, plan: Plan) -> Estimate:
    """Denoises where the input lives, and refuses it if it is concrete and not finite."""
    if is_traced(x, sigma):
        if isinstance(x, np.ndarray) and not np.isfinite(x).all():
            _refuse_non_finite(x)
        return placement.on_device(x, sigma, layout, plan, _jax_dtype(x))
    if isinstance(x, np.ndarray):
        found = placement.on_host(x, sigma, layout, plan)
    else:
        dtype = _jax_dtype(x)
        with jax.core.eval_context(), _host.full_precision():
            found = placement.on_device(x, sigma, layout, plan, dtype)
    if not found.is_finite:
        _refuse_non_finite(x)
    return found


def denoise(
    x: object,
    method: str = "auto",
    *,
    sigma: object = None,
    axes: int | tuple[int, ...] | None = None,
    channel_axis: int | None = None,
    wavelet: str | None = None,
    levels: int | None = None,
) -> Denoised:
    """Estimates mu from x = mu + sigma z, for signals, images or volumes of any size.

    It works under `jit` and `vmap`, where `x` and `sigma` may be traced. An array on an
    accelerator is denoised there, by one compiled program.

    Args:
        x: an array of any library, a list, or a series or frame. pandas input keeps its index.
        method: "auto" mixes translation-invariant denoisers in several bases by their unbiased
            risk. "universal", "minimax", "sure" (SureShrink) and "bayes" soft-threshold one
            orthonormal transform, and "james_stein" shrinks each of its bands.
        sigma: the noise's sd in the units of x, or one for each signal of a batch. By default it
            is estimated. "levelwise" estimates it for each level, for correlated noise.
        axes: the axes of one signal. The others are a batch. Needed if x has more than one.
        channel_axis: the axis of colours, which are decorrelated first.
        wavelet: an orthonormal PyWavelets name. By default auto uses several, and the others
            sym8 for signals and sym4 for images.
        levels: of the transform. The default follows from the length.

    >>> noisy = np.repeat([0.0, 5.0], 500) + np.random.default_rng(0).normal(size=1000)
    >>> print(denoise(noisy).signal[[250, 750]].round() + 0)
    [0. 5.]
    """
    x = adopt(x)
    values = _read(x, "x")
    layout = make_layout(values.shape, axes, channel_axis)
    levelwise = isinstance(sigma, str) and sigma == "levelwise"
    plan = make_plan(method, wavelet, levels, layout.signal_shape, levelwise)
    given = None
    if sigma is not None and not levelwise:
        given = _given_sigma(sigma, layout.batch_shape)
    found = _estimate(values, given, layout, plan)
    if not isinstance(found.signal, np.ndarray):
        return Denoised(found.signal, found.sigma, method)
    if isinstance(x, jax.Array):
        found = _as_jax(found, x)
        return Denoised(found.signal, found.sigma, method)
    return Denoised(like(x, found.signal), found.sigma, method)
