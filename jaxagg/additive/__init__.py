"""The front door for additive regression (Yang, section 4)."""

from jaxagg.additive.front import fit_additive
from jaxagg.additive.result import AdditiveFit

__all__ = ["AdditiveFit", "fit_additive"]
