"""The settings of one call, checked against what the method can do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import jax
import numpy as np
from jax import Array

from jaxagg import losses, methods
from jaxagg._arrays import Tensor
from jaxagg._devices import is_traced
from jaxagg._host import check_count
from jaxagg.methods.base import Gradient

MethodLike: TypeAlias = str | methods.Method
LossLike: TypeAlias = str | losses.Loss | Callable[[Array, Array], Array]
Seed: TypeAlias = int | np.integer | Array


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Request:
    """What is asked for. With several quantile levels, `loss` holds them all."""

    method: methods.Method
    loss: losses.Loss
    seed: Tensor  # A uint32.
    max_models: int | None = field(metadata={"static": True})
    skip: bool = field(metadata={"static": True})
    has_series: bool = field(metadata={"static": True})

    @property
    def is_squared(self) -> bool:
        """Whether second moments decide the loss."""
        return isinstance(self.loss, losses.Squared)

    @property
    def gradient(self) -> Gradient | None:
        """How the fit is differentiated, if it can be."""
        is_solvable = self.is_squared or self.method.gradient == "zero"
        if self.skip or self.has_series or not is_solvable:
            return None
        return self.method.gradient

    def why_not_one_pass(self) -> str | None:
        """Why second moments are not enough for this request, if they are not."""
        if "moments" not in self.method.honours:
            return f"The method {self.method.name!r} goes back over the rows."
        if self.has_series:
            return "Offsets by series need the residuals of a finished fit."
        if not self.is_squared:
            return "Only squared loss follows from moments."
        return None


def _as_seed(seed: Seed) -> Tensor:
    if isinstance(seed, jax.Array):
        if seed.shape or not jax.dtypes.issubdtype(seed.dtype, np.integer):
            raise TypeError(
                f"seed must be a whole number, not {jax.typeof(seed)}. From a key, draw one with "
                "jax.random.bits(key)."
            )
        if is_traced(seed):
            return seed.astype(np.uint32)
        seed = int(seed)
    check_count("seed", seed, 0, 2**63 - 1)
    return np.uint32(int(seed) % (2**32 - 1))


def check_request(
    method: MethodLike,
    loss: LossLike,
    max_models: int | None,
    missing: str,
    seed: Seed,
    has_series: bool,
) -> Request:
    """Refuses settings that are malformed, or that the method would have to ignore."""
    if missing not in ("raise", "skip"):
        raise ValueError(f'missing must be "raise" or "skip", not {missing!r}.')
    if max_models is not None:
        if is_traced(max_models):
            raise TypeError("max_models sets shapes, so it cannot be traced. Make it static.")
        check_count("max_models", max_models, 1, 10**6)
        if missing == "skip":
            raise ValueError(
                'missing="skip" fills gaps from all good candidates, so it excludes max_models.'
            )
    request = Request(
        method=methods.resolve(method),
        loss=losses.resolve(loss),
        seed=_as_seed(seed),
        max_models=max_models,
        skip=missing == "skip",
        has_series=has_series,
    )
    wanted = {
        "series": has_series,
        "loss": not request.is_squared,
        "max_models": max_models is not None,
    }
    for option, is_wanted in wanted.items():
        if is_wanted and option not in request.method.honours:
            able = [name for name, kind in methods.REGISTRY.items() if option in kind.honours]
            raise ValueError(
                f"The method {request.method.name!r} cannot honour {option}. These can: "
                f"{', '.join(able)}."
            )
    return request
