"""The settings of one call, checked against what the method can do."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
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
LossLike: TypeAlias = str | losses.Loss | Callable[..., object]
Seed: TypeAlias = int | np.integer | Array

NO_GRADIENT = "which is not written with jax.numpy to give one value per prediction"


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
    has_classes: bool = field(metadata={"static": True})

    @property
    def is_squared(self) -> bool:
        """Whether second moments decide the loss."""
        return isinstance(self.loss, losses.Squared)

    @property
    def gradient(self) -> Gradient | None:
        """How the fit is differentiated, if it can be."""
        is_solvable = (self.is_squared and not self.has_classes) or self.method.gradient == "zero"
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


def is_about_classes(loss: LossLike) -> bool:
    """Whether the loss says that the predictions are probabilities."""
    kinds = (losses.Log, losses.Brier, losses.AUC)
    return isinstance(loss, str | losses.Loss) and isinstance(losses.resolve(loss), kinds)


def _loss_of_classes(given: LossLike) -> losses.Loss:
    is_function = callable(given) and not isinstance(given, losses.Loss | type)
    loss = losses.Metric(given) if is_function else losses.resolve(given)  # type: ignore[arg-type]
    if type(loss) is losses.Squared:
        return losses.Brier()
    if not isinstance(loss, losses.Log | losses.Brier | losses.Score):
        raise ValueError(
            f'{loss.metric} is no loss of probabilities. Use "log", "brier", "auc", or with '
            '"greedy" a NumPy metric of (y, probabilities).'
        )
    return loss


def loss_of_numbers(given: LossLike) -> losses.Loss:
    """The loss, unless it is one of probabilities."""
    loss = losses.resolve(given)
    if isinstance(loss, losses.Log | losses.Brier):
        raise ValueError(f"{loss.metric} is a loss of probabilities. Use combine_probabilities.")
    return loss


def _unhonoured(request: Request) -> list[str]:
    """The options that the request needs, and that its method lacks."""
    # The true chances rank rows best, so a method that estimates them serves AUC too.
    is_served = request.has_classes and isinstance(request.loss, losses.AUC)
    is_served &= isinstance(request.method, methods.Auto)
    is_usual = isinstance(request.loss, losses.Log) if request.has_classes else request.is_squared
    wanted = {
        "classes": request.has_classes,
        "series": request.has_series,
        "score": isinstance(request.loss, losses.Score) and not is_served,
        "loss": not is_usual,
        "max_models": request.max_models is not None,
    }
    return [name for name in wanted if wanted[name] and name not in request.method.honours]


def able_methods(request: Request) -> list[str]:
    """The names of the methods that could honour the rest of the request."""
    requests = {name: replace(request, method=kind()) for name, kind in methods.REGISTRY.items()}
    return [name for name, other in requests.items() if not _unhonoured(other)]


def _check_honoured(request: Request) -> None:
    if request.has_classes and (request.has_series or request.skip):
        raise ValueError('Probabilities cannot be blended with series or missing="skip".')
    if isinstance(request.loss, losses.Score) and request.has_series:
        raise ValueError(f"Offsets by series need a loss for each row, not {request.loss.metric}.")
    if not (options := _unhonoured(request)):
        return
    subject = options[0]
    if subject == "score":
        subject = request.loss.metric + ("" if request.has_classes else f", {NO_GRADIENT}")
    raise ValueError(
        f"The method {request.method.name!r} cannot honour {subject}. These can: "
        f"{', '.join(able_methods(request))}."
    )


def check_request(
    method: MethodLike,
    loss: LossLike,
    max_models: int | None,
    missing: str,
    seed: Seed,
    has_series: bool = False,
    has_classes: bool = False,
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
        loss=_loss_of_classes(loss) if has_classes else loss_of_numbers(loss),
        seed=_as_seed(seed),
        max_models=max_models,
        skip=missing == "skip",
        has_series=has_series,
        has_classes=has_classes,
    )
    _check_honoured(request)
    return request
