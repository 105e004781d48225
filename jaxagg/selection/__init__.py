"""The front door for subset selection, and its result."""

from jaxagg.selection.front import select_subset
from jaxagg.selection.result import Selection

__all__ = ["Selection", "select_subset"]
