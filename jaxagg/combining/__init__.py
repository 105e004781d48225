"""The front doors for combining predictions, and their results."""

from jaxagg.combining.blend import Blend, LocalBlend
from jaxagg.combining.comparison import Comparison, compare
from jaxagg.combining.fitting import combine

__all__ = ["Blend", "Comparison", "LocalBlend", "combine", "compare"]
