"""Turn many estimates into one better one."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxagg import losses, methods, mixing, online, risk, search, shrink, wavelets
    from jaxagg.additive import AdditiveFit, fit_additive
    from jaxagg.combining import (
        BaseBlend,
        Blend,
        Comparison,
        Explanation,
        LocalBlend,
        ProbabilityBlend,
        combine,
        combine_batches,
        combine_probabilities,
        compare,
        explain,
    )
    from jaxagg.denoising import Denoised, denoise
    from jaxagg.horizon import HorizonFit, fit_horizon
    from jaxagg.loading import load
    from jaxagg.means import ShrunkMeans, shrink_means
    from jaxagg.selection import Selection, select_subset

__all__ = [
    "AdditiveFit",
    "BaseBlend",
    "Blend",
    "Comparison",
    "Denoised",
    "Explanation",
    "HorizonFit",
    "LocalBlend",
    "ProbabilityBlend",
    "Selection",
    "ShrunkMeans",
    "combine",
    "combine_batches",
    "combine_probabilities",
    "compare",
    "denoise",
    "explain",
    "fit_additive",
    "fit_horizon",
    "load",
    "losses",
    "methods",
    "mixing",
    "online",
    "risk",
    "search",
    "select_subset",
    "shrink",
    "shrink_means",
    "wavelets",
]

# Each part is imported on first use, so that a first call pays only for its own.
_FRONT_DOORS = {
    "additive": ("AdditiveFit", "fit_additive"),
    "combining": (
        "BaseBlend",
        "Blend",
        "Comparison",
        "Explanation",
        "LocalBlend",
        "ProbabilityBlend",
        "combine",
        "combine_batches",
        "combine_probabilities",
        "compare",
        "explain",
    ),
    "horizon": ("HorizonFit", "fit_horizon"),
    "selection": ("Selection", "select_subset"),
    "means": ("ShrunkMeans", "shrink_means"),
    "loading": ("load",),
    "denoising": ("Denoised", "denoise"),
}


def __getattr__(name: str) -> Any:
    for module, names in _FRONT_DOORS.items():
        if name in names:
            found = getattr(importlib.import_module(f"jaxagg.{module}"), name)
            return globals().setdefault(name, found)
    if name in (*__all__, "plot", "sklearn"):
        return importlib.import_module(f"jaxagg.{name}")
    raise AttributeError(f"module 'jaxagg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
