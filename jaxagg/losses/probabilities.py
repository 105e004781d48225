"""Losses of the chances that were given to each class."""

from dataclasses import dataclass

from jaxagg.losses.base import Loss
from jaxagg.losses.rowwise import Squared


@dataclass(frozen=True)
class Log(Loss):
    """Minus the log of the chance that was given to the class that occurred."""

    @property
    def metric(self) -> str:
        """Its usual name."""
        return "log loss"


@dataclass(frozen=True)
class Brier(Squared):
    """The squared errors of the chances, summed over the classes. With two, the second's alone."""

    @property
    def metric(self) -> str:
        """Its usual name."""
        return "brier"
