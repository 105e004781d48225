"""Runs the one program that vets and fits, wherever the data lives.

Host arrays run it eagerly, over tiles. Tracers and device arrays run it as one compiled program,
vmapped over any batch. A host batch of many small problems goes through that program in parts.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxagg import _host
from jaxagg._arrays import Branch, Hopeful, Tensor, select, stack, take_item, when
from jaxagg._devices import is_on_device, is_traced, partitioned
from jaxagg.combining.classes.vetting import vet_chances
from jaxagg.combining.findings import Findings, Reporter
from jaxagg.combining.fitting import Outcome, fit_vetted
from jaxagg.combining.inputs import Arrays
from jaxagg.combining.request import Request
from jaxagg.combining.vetting import Vetted, vet
from jaxagg.losses import Metric
from jaxagg.methods.base import revisit
from jaxagg.mixing.implicit import follow_optimum, least_squares_gradient
from jaxagg.models import Linear, replace_layer
from jaxagg.sources.host import HostMatrix
from jaxagg.sources.matrix import DeviceMatrix, Matrix

ACCELERATOR_BATCH_ENTRIES = 2**27
FEWEST_STEPS = 1000  # Of rounding, that the range of traced data must span.
FEWEST_VMAPPED_ON_CPU = 32  # Fewer problems are all fitted sooner than a batch compiles.


def _widened(arrays: Arrays, dtype: np.dtype) -> Arrays:
    floats = {"y": arrays.y, "weight": arrays.weight, "levels": arrays.levels}
    return replace(arrays, **jax.tree.map(lambda x: x.astype(dtype), floats))


def host_matrix(arrays: Arrays) -> tuple[HostMatrix, Arrays]:
    """Tiles of one problem's predictions, and its other numbers in float64."""
    arrays = _widened(arrays, np.dtype(float))
    return HostMatrix(arrays.predictions, origin=arrays.y), arrays


def _vet(matrix: Matrix, arrays: Arrays, request: Request, when: Branch = when) -> Vetted:
    if request.has_classes:
        return vet_chances(matrix, arrays, request.loss, when)
    return vet(matrix, arrays, request.skip, when)


def vet_on_host(arrays: Arrays, request: Request, reporter: Reporter, problem: int = 0) -> Vetted:
    """Vets one problem, and refuses it if it cannot be fitted."""
    vetted = _vet(*host_matrix(arrays), request)
    reporter.refuse(vetted.findings, problem)
    return vetted


def _fit_on_host(
    arrays: Arrays, request: Request, reporter: Reporter, problem: int = 0
) -> tuple[Outcome, Findings]:
    vetted = vet_on_host(arrays, request, reporter, problem)
    return fit_vetted(vetted, request, arrays), vetted.findings


def _differentiable(outcome: Outcome, arrays: Arrays, counted: jax.Array) -> Outcome:
    """With weights that follow the least-squares optimum when the arrays are perturbed."""
    weight = counted if arrays.weight is None else jnp.where(counted, arrays.weight, 0)
    dtype = arrays.y.dtype
    data = (arrays.predictions.astype(dtype), arrays.y, weight.astype(dtype))

    def follow(linear: Linear) -> Linear:
        return linear._replace(weights=follow_optimum(least_squares_gradient, linear.weights, data))

    return outcome._replace(model=replace_layer(outcome.model, Linear, follow))


def _fit_one(
    arrays: Arrays, request: Request, wide: np.dtype, when: Branch = when
) -> tuple[Outcome, Findings]:
    live = _widened(arrays, wide)
    arrays, request = lax.stop_gradient((live, request))
    vetted = _vet(DeviceMatrix(arrays.predictions, wide), arrays, request, when)
    outcome = fit_vetted(vetted, request, arrays)
    if request.gradient == "optimum":
        outcome = _differentiable(outcome, live, revisit(vetted.source).counted)
    return outcome, vetted.findings


def _spoilt_if_refused(outcome: Outcome, findings: Findings) -> Outcome:
    """A traced call cannot raise, so what an eager one would refuse gives NaN."""
    is_fatal = findings.is_fatal
    for notice, applies in outcome.notices.items():
        is_fatal |= notice.is_fatal & applies.any()
    spoilt = jax.tree.map(lambda x: jnp.full_like(x, jnp.nan), outcome.model)
    return outcome._replace(model=select(is_fatal, spoilt, outcome.model))


@partial(jax.jit, static_argnames="wide")
def _fit_on_device(arrays: Arrays, request: Request, wide: np.dtype) -> tuple[Outcome, Findings]:
    def fit(arrays: Arrays, request: Request) -> tuple[Outcome, Findings]:
        outcome, findings = _fit_one(arrays, request, wide)
        return _spoilt_if_refused(outcome, findings), findings

    if arrays.predictions.ndim == 3:
        return partitioned(jax.vmap(fit, (0, None)), arrays, request)
    return partitioned(fit, arrays, request)


@partial(jax.jit, static_argnames="wide")
def _fit_clean_batch(
    arrays: Arrays, request: Request, wide: np.dtype
) -> tuple[tuple[Outcome, Findings], jax.Array]:
    """The same for a batch without gaps or keys, which compiles sooner, and whether it had any."""

    def fit(arrays: Arrays, request: Request) -> tuple[tuple[Outcome, Findings], jax.Array]:
        hopeful = Hopeful()
        return _fit_one(arrays, request, wide, hopeful), hopeful.was_wrong

    return partitioned(jax.vmap(fit, (0, None)), arrays, request)


@jax.custom_jvp
def _without_gradient(values: list[jax.Array]) -> list[jax.Array]:
    return values


@_without_gradient.defjvp
def _refuse_gradient(primals: object, tangents: object) -> NoReturn:
    raise TypeError(
        'This fit has no gradient. "convex" under squared loss has one, without series or '
        'missing="skip". To hold the blend fixed, fit it on jax.lax.stop_gradient of the data.'
    )


def _check_rounding(values: Tensor, wide: np.dtype) -> None:
    """Refuses concrete numbers that tracing would round before they can be centred."""
    if not isinstance(values, np.ndarray) or values.itemsize <= wide.itemsize:
        return
    values = values[np.isfinite(values)]
    if values.size and 0 < np.ptp(values) < FEWEST_STEPS * np.finfo(wide).eps * abs(values[0]):
        raise ValueError(
            f"The data vary too little about {values[0]:.3g} to be traced in {wide}. Subtract that "
            "from the predictions and y, or set jax_enable_x64."
        )


def fit_traced(arrays: Arrays, request: Request) -> Outcome:
    """The fit as part of the caller's program, in the dtype of the predictions and y."""
    dtypes = [
        x.dtype for x in (arrays.predictions, arrays.y) if jnp.issubdtype(x.dtype, jnp.floating)
    ]
    is_double = any(dtype == np.float64 for dtype in dtypes) or not dtypes
    wide = jax.dtypes.canonicalize_dtype(np.float64 if is_double else np.float32)
    _check_rounding(arrays.predictions if is_traced(arrays.y) else arrays.y, wide)
    leaves, structure = jax.tree.flatten((arrays, request))
    if request.gradient is None:
        traced = iter(_without_gradient([leaf for leaf in leaves if is_traced(leaf)]))
        leaves = [next(traced) if is_traced(leaf) else leaf for leaf in leaves]
    return _fit_on_device(*jax.tree.unflatten(structure, leaves), wide)[0]


def _fit_host_batch(
    arrays: Arrays, request: Request, reporter: Reporter
) -> tuple[Outcome, Findings]:
    problems, *shape = arrays.predictions.shape
    is_cpu = jax.default_backend() == "cpu"
    entries = request.method.batch_entries if is_cpu else ACCELERATOR_BATCH_ENTRIES
    most = entries // math.prod(shape)
    is_worth_compiling = most > 1 and problems >= (FEWEST_VMAPPED_ON_CPU if is_cpu else 2)
    # Tiles can centre what the device would round.
    is_rounded = max(arrays.predictions.itemsize, arrays.y.itemsize) > _host.widest().itemsize
    calls_numpy = isinstance(request.loss, Metric)
    if is_rounded or calls_numpy or not is_worth_compiling:
        fits = [_fit_on_host(take_item(arrays, i), request, reporter, i) for i in range(problems)]
        return stack(fits)

    def fit_part(part: _host.Part) -> tuple[Outcome, Findings]:
        chosen = take_item(arrays, part.items)
        native = chosen.predictions.astype(chosen.predictions.dtype.newbyteorder("="), copy=False)
        chosen = replace(_widened(chosen, _host.widest()), predictions=native)
        found, is_unclean = jax.device_get(_fit_clean_batch(chosen, request, _host.widest()))
        if is_unclean.any():
            found = jax.device_get(_fit_on_device(chosen, request, _host.widest()))
        return take_item(found, slice(part.repeated, None))

    parts = _host.equal_parts(problems, most)
    # Batched factorisations from several threads at once deadlock XLA's CPU thread pool.
    each = map(fit_part, parts) if request.method.factorises else _host.threaded(fit_part, parts)
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *each)


def _check_not_gathered(predictions: jax.Array, request: Request) -> None:
    local_rows = predictions.sharding.shard_shape(predictions.shape)[-2]
    if local_rows < predictions.shape[-2] and "moments" not in request.method.honours:
        raise ValueError(
            f"{request.why_not_one_pass()} Sharded rows are never gathered: pass "
            "np.asarray(predictions)."
        )


def fit_concrete(arrays: Arrays, request: Request, reporter: Reporter) -> tuple[Outcome, Findings]:
    """The fit and its findings as NumPy arrays, or a refusal. It needs `full_precision`."""
    assert not is_traced(arrays, request)
    if is_on_device(arrays.predictions):
        _check_not_gathered(arrays.predictions, request)
        outcome, findings = jax.device_get(_fit_on_device(arrays, request, _host.widest()))
    else:
        arrays, request = jax.device_get((arrays, request))
        if arrays.predictions.ndim == 2:
            return _fit_on_host(arrays, request, reporter)
        outcome, findings = _fit_host_batch(arrays, request, reporter)
    reporter.refuse_any(findings)
    return outcome, findings
