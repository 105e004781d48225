"""Turns what users pass as `loss` into one."""

import re
from collections.abc import Callable

import jax
import numpy as np

from jaxagg.losses.base import Loss
from jaxagg.losses.probabilities import Brier, Log
from jaxagg.losses.rowwise import (
    MAPE,
    RMSE,
    RMSLE,
    Absolute,
    Custom,
    Huber,
    Pinball,
    Poisson,
    Squared,
    Tweedie,
)
from jaxagg.losses.scores import AUC, Metric

# The first name of each is the one that messages offer. scikit-learn and others use the rest.
NAMES: dict[Loss, tuple[str, ...]] = {
    Squared(): ("mse", "squared", "l2", "squared_error", "mean_squared_error"),
    RMSE(): ("rmse", "root_mean_squared_error"),
    Absolute(): ("mae", "absolute", "l1", "absolute_error", "mean_absolute_error"),
    RMSLE(): ("rmsle", "root_mean_squared_log_error"),
    MAPE(): ("mape", "mean_absolute_percentage_error"),
    Poisson(): ("poisson", "mean_poisson_deviance"),
    Tweedie(): ("tweedie",),
    Huber(): ("huber",),
    Pinball(): ("pinball",),
    Log(): ("log", "log_loss", "logloss", "cross_entropy"),
    Brier(): ("brier", "brier_score"),
    AUC(): ("auc", "roc_auc"),
}
_BY_NAME = {name: loss for loss, names in NAMES.items() for name in names}


def _plain(name: str) -> str:
    """scikit-learn puts "neg_" before a loss, so that more is better."""
    return re.sub("[- ]", "_", name.lower()).removeprefix("neg_")


def _is_elementwise(function: Callable[..., object]) -> bool:
    """Whether JAX can trace it, and it gives one value for each prediction."""
    vector = jax.ShapeDtypeStruct((7,), np.float32)
    try:
        found = jax.eval_shape(lambda predictions, y: function(predictions, y), vector, vector)
    except Exception:  # Libraries that are handed a tracer fail in every way.
        return False
    return getattr(found, "shape", None) == vector.shape


def resolve(loss: object) -> Loss:
    """The loss of that name, the object itself, or a function wrapped as one."""
    if isinstance(loss, Loss):
        return loss
    if isinstance(loss, str) and (name := _plain(loss)) in _BY_NAME:
        return _BY_NAME[name]
    if callable(loss) and not isinstance(loss, type):
        return Custom(loss) if _is_elementwise(loss) else Metric(loss)
    raise ValueError(
        f"Unknown loss {loss!r}. Use one of {', '.join(names[0] for names in NAMES.values())}, an "
        "object such as jaxagg.losses.Pinball(0.9), an elementwise JAX function of "
        "(predictions, y), or a NumPy metric of (y, predictions)."
    )
