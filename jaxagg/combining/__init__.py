"""The front door for combining predictions, and its results."""

from jaxagg.combining.blend import Blend
from jaxagg.combining.fitting import combine
from jaxagg.combining.loading import load

__all__ = ["Blend", "combine", "load"]
