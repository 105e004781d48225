"""Kernels for combinatorial searches: dictionaries, best subsets and trapezoid partitions."""

from jaxagg.search.dictionaries import dictionary
from jaxagg.search.trapezoids import Partition, best_partition

__all__ = ["Partition", "best_partition", "dictionary"]
