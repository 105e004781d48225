"""Turn many estimates into one better one."""

from jaxagg import methods, mixing
from jaxagg.combining import Blend, combine, load

__all__ = ["Blend", "combine", "load", "methods", "mixing"]
