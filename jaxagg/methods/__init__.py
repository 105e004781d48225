"""The ways to combine. Pass one to `jaxagg.combine` by name, or as a configured object."""

from jaxagg.methods.arm import ARM
from jaxagg.methods.auto import Auto
from jaxagg.methods.base import Method
from jaxagg.methods.baselines import Best, Mean
from jaxagg.methods.convex import Convex
from jaxagg.methods.greedy import Greedy
from jaxagg.methods.lattices import L1Mixture, MultiDirection
from jaxagg.methods.local import Local
from jaxagg.methods.trimmed import Median, TrimmedMean
from jaxagg.mixing.corrections import Tuning

__all__ = [
    "ARM",
    "Auto",
    "Best",
    "Convex",
    "Greedy",
    "L1Mixture",
    "Local",
    "Mean",
    "Median",
    "Method",
    "MultiDirection",
    "TrimmedMean",
    "Tuning",
]

REGISTRY: dict[str, type[Method]] = {
    method.name: method
    for method in (
        Auto,
        Local,
        Best,
        Mean,
        Median,
        TrimmedMean,
        Convex,
        Greedy,
        ARM,
        L1Mixture,
        MultiDirection,
    )
}


def resolve(method: str | Method) -> Method:
    """The method of that name with its default settings, or the object itself."""
    if isinstance(method, str) and method in REGISTRY:
        return REGISTRY[method]()
    if isinstance(method, Method):
        return method
    raise ValueError(
        f"Unknown method {method!r}. Use one of {', '.join(REGISTRY)}, "
        "or an object such as jaxagg.methods.Greedy(rounds=50)."
    )
