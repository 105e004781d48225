"""The front doors for combining predictions, and their results."""

from jaxagg.combining.blend import BaseBlend, Blend, LocalBlend
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.classes.front import combine_probabilities
from jaxagg.combining.comparison import Comparison, compare
from jaxagg.combining.explaining.front import explain
from jaxagg.combining.explaining.result import Explanation
from jaxagg.combining.front import combine
from jaxagg.combining.streaming import combine_batches

__all__ = [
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
]
