"""What blends minimise. Pass one as `loss`, by name or as an object.

Those of one number are called as `loss(predictions, y)`, elementwise, like optax's.
"""

from jaxagg.losses.base import Loss
from jaxagg.losses.names import resolve
from jaxagg.losses.probabilities import Brier, Log
from jaxagg.losses.rowwise import (
    MAPE,
    RMSE,
    RMSLE,
    Absolute,
    Huber,
    Pinball,
    Poisson,
    Squared,
    Tweedie,
    levels_of,
)
from jaxagg.losses.scores import AUC, Metric, Score

__all__ = [
    "AUC",
    "MAPE",
    "RMSE",
    "RMSLE",
    "Absolute",
    "Brier",
    "Huber",
    "Log",
    "Loss",
    "Metric",
    "Pinball",
    "Poisson",
    "Score",
    "Squared",
    "Tweedie",
    "levels_of",
    "resolve",
]
