"""Runs the denoiser where its input lives: in chunks on the host, or whole on a device."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding, PartitionSpec, Sharding

from jaxagg import _host
from jaxagg._arrays import Tensor
from jaxagg._devices import is_traced
from jaxagg._numerics import standard_promotion
from jaxagg.denoising.jobs import denoise_array
from jaxagg.denoising.plan import Layout, Plan
from jaxagg.denoising.program import Estimate, SignalDenoiser, denoise_signals, working_dtype
from jaxagg.shrink.bank import Bank, filter_bank

CHUNK = 2**18  # Samples that go through a band rule together on the host.
AUTO_CHUNK = 2**15  # And through auto, which holds more for each.
LARGE = 2**16  # Above this many samples auto is twice as fast in float32,
LOUD = 1e-3  # whose rounding is far below noise of this share of the range.

Result = TypeVar("Result")
Job = Callable[[Tensor, Tensor, Layout, Plan, SignalDenoiser], Result]  # One of `jobs`.


def _bank(plan: Plan, dtype: np.dtype, place: Sharding | None = None) -> Bank:
    """Auto's filters, in that place or on the default device, to which they are sent once."""
    default_device = jax.config.values["jax_default_device"]
    return _resident_bank(
        plan.padded_shape, plan.levels, plan.wavelet, dtype, place, default_device
    )


@functools.lru_cache(maxsize=8)
def _resident_bank(
    shape: tuple[int, ...],
    levels: int,
    wavelet: str | None,
    dtype: np.dtype,
    place: Sharding | None,
    default_device: object,  # Only a part of the cache's key.
) -> Bank:
    with jax.core.eval_context():  # Under a caller's jit, the cache must not be given tracers.
        return jax.device_put(filter_bank(shape, levels, wavelet, dtype), place)


def _denoise_chunk(x: np.ndarray, sigma: np.ndarray | None, plan: Plan) -> Estimate:
    dtype = min(working_dtype(x.dtype), _host.widest())

    def choose_bank(sigmas: np.ndarray, spread: np.ndarray) -> Bank:
        if plan.samples > LARGE and (sigmas.min(axis=1) > LOUD * spread).all():
            return _bank(plan, np.dtype(np.float32))
        return _bank(plan, dtype)

    return denoise_signals(x, sigma, plan, dtype, choose_bank)


def _denoise_in_chunks(x: np.ndarray, sigma: np.ndarray | None, plan: Plan) -> Estimate:
    """Denoises (signals, ...) on a few threads, in parts that fit in the cache."""
    samples = AUTO_CHUNK if plan.method == "auto" else CHUNK
    parts = _host.equal_parts(len(x), samples // plan.samples)
    if len(parts) == 1:
        return _denoise_chunk(x, sigma, plan)
    signal = np.empty(x.shape, working_dtype(x.dtype))
    sigmas = np.empty((len(x), plan.levels))

    def fill(part: _host.Part) -> bool:
        given = None if sigma is None else sigma[part.items]
        with np.errstate(invalid="ignore"):
            found = _denoise_chunk(x[part.items], given, plan)
        signal[part.items][part.repeated :] = found.signal[part.repeated :]
        sigmas[part.items][part.repeated :] = found.sigma[part.repeated :]
        return found.is_finite

    return Estimate(signal, sigmas, all(list(_host.threaded(fill, parts))))


def on_host(
    job: Job[Result], x: np.ndarray, sigma: np.ndarray | None, layout: Layout, plan: Plan
) -> Result:
    """Does a job on a NumPy array at once, even if it is a constant under a caller's `jit`."""
    denoiser = functools.partial(_denoise_in_chunks, plan=plan)
    with _host.full_precision(), np.errstate(invalid="ignore"):
        return job(x, sigma, layout, plan, denoiser)


@functools.partial(jax.jit, static_argnames=("job", "layout", "plan", "dtype"))
def _whole_program(
    job: Job[Result],
    x: Array,
    sigma: Array | None,
    bank: Bank,
    layout: Layout,
    plan: Plan,
    dtype: np.dtype,
) -> Result:
    def program(x: Array, sigma: Array | None, bank: Bank) -> Result:
        if sigma is not None:  # A traced sigma cannot be refused.
            sigma = jnp.where(sigma >= 0, sigma, np.nan).astype(dtype)
        denoiser = functools.partial(
            denoise_signals, plan=plan, dtype=dtype, choose_bank=lambda *_: bank
        )
        return job(x.astype(dtype), sigma, layout, plan, denoiser)

    sharding = jax.typeof(x).sharding
    with standard_promotion(), jax.default_matmul_precision("highest"):
        if not sharding.mesh.explicit_axes:
            return program(x, sigma, bank)
        # Explicit axes would want a placement for every step, which the compiler can choose.
        placements: object = PartitionSpec()
        if job is denoise_array:
            placements = Estimate(sharding.spec, PartitionSpec(), PartitionSpec())
        with jax.sharding.use_abstract_mesh(sharding.mesh):
            return jax.sharding.auto_axes(program, out_sharding=placements)(x, sigma, bank)


def _everywhere(x: Tensor) -> Sharding | None:
    """The placement of a whole copy on each device of `x`, or None if it is free to move."""
    if is_traced(x) or not isinstance(x, Array) or not x.committed:
        return None
    if isinstance(x.sharding, NamedSharding):
        return NamedSharding(x.sharding.mesh, PartitionSpec())
    return x.sharding


def _jax_dtype(x: Tensor) -> np.dtype:
    """The dtype of a JAX result. It is float64 only if the caller's arrays can be."""
    if isinstance(x, Array) and x.dtype == np.float64:
        return x.dtype
    return np.dtype(jax.dtypes.canonicalize_dtype(working_dtype(x.dtype)))


def on_device(
    job: Job[Result], x: Tensor, sigma: Tensor | None, layout: Layout, plan: Plan, dtype: np.dtype
) -> Result:
    """Does a job on a tracer or a device's array in `dtype`, by one compiled program."""
    bank = None
    if plan.method == "auto":
        bank = _bank(plan, dtype, _everywhere(x))
    return _whole_program(job, x, sigma, bank, layout, plan, dtype)


def run(job: Job[Result], x: Tensor, sigma: Tensor | None, layout: Layout, plan: Plan) -> Result:
    """Does a job where its input lives."""
    if is_traced(x, sigma):
        return on_device(job, x, sigma, layout, plan, _jax_dtype(x))
    if isinstance(x, np.ndarray):
        return on_host(job, x, sigma, layout, plan)
    dtype = _jax_dtype(x)
    with _host.full_precision():
        return on_device(job, x, sigma, layout, plan, dtype)


def array_like(x: object, values: Tensor) -> Tensor:
    """The host's values on the device of `x` if that is a JAX array, and else as they are."""
    if isinstance(values, Array) or not isinstance(x, Array):
        return values
    values = np.asarray(values, _jax_dtype(x))
    with _host.full_precision():
        return jax.device_put(values, x.device if x.committed else None)


def summary_like(x: object, values: Tensor) -> Tensor:
    """`array_like` for a value for each signal, which on the host is float64, or a number."""
    if not isinstance(values, Array):
        values = values.astype(float)[()]
    return array_like(x, values)
