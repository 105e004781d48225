"""The front door for subset selection, and its result."""

from jaxagg.selection.front import Selection, select_subset

__all__ = ["Selection", "select_subset"]
