"""Shrinks a table of estimates with unequal standard errors."""

from jaxagg.means.front import shrink_means
from jaxagg.means.result import ShrunkMeans

__all__ = ["ShrunkMeans", "shrink_means"]
