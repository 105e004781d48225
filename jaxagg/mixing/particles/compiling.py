"""How the sampler's pieces reach XLA. They are many and small, so compiling is much of the cost."""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

import jax
from jax.experimental.xla_metadata import set_xla_metadata

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import xla_knows
from jaxagg._numerics import dot

# Together these compile a step in under half the time, and it runs as fast.
CPU_OPTIONS: dict[str, Any] = {
    "xla_backend_optimization_level": 2,
    "xla_cpu_experimental_ynn_fusion_type": "",
    "xla_cpu_use_fusion_emitters": False,
    "xla_disable_hlo_passes": "tree_reduction_rewriter",
}

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


@cache
def compiler_options() -> dict[str, Any]:
    """On a CPU, those of `CPU_OPTIONS` that this version of XLA knows."""
    if jax.default_backend() != "cpu":
        return {}
    if xla_knows(CPU_OPTIONS):
        return CPU_OPTIONS
    return {name: value for name, value in CPU_OPTIONS.items() if xla_knows({name: value})}


def unless_numpy(
    function: Callable[Parameters, Result], static_argnames: str | None = None
) -> Callable[Parameters, Result]:
    """`jax.jit`, except that NumPy arguments are worked on in NumPy, with nothing to compile."""
    jitted = jax.jit(function, static_argnames=static_argnames, inline=True)

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if namespace(args, kwargs) is jax.numpy:
            return jitted(*args, **kwargs)
        return function(*args, **kwargs)

    return call


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """`dot`, except that NumPy arrays stay in NumPy."""
    if namespace(a, b) is jax.numpy:
        return dot(a, b)
    return a @ b


def stored(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """The function, with a hint that XLA store its results. A CPU would redo it for every use."""
    jitted = jax.jit(function)

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if jax.default_backend() != "cpu":
            return function(*args, **kwargs)
        return set_xla_metadata(jitted(*args, **kwargs), inlineable="false")

    return call
