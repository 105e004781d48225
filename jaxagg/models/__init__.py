"""What a fit returns: pytrees that map predictions to a blend, and that wrap one another.

The core is `Linear` or `Varying`. Around it, from the inside out, may come `WithOffsets`,
`Guarded` or `Bounded`, and `GapFilled`. The chances of classes are `Pooled` or `Recalibrated`.
All take leading axes of problems, and run in the namespace of their arguments.
"""

from jaxagg.models.base import Model, find, layers, needed, replace_layer
from jaxagg.models.gap_filled import GapFilled
from jaxagg.models.guarded import Guard, Guarded
from jaxagg.models.linear import Bounded, Linear, core
from jaxagg.models.offsets import ScaleLaw, WithOffsets
from jaxagg.models.pooled import Pooled, Recalibrated, Recalibration
from jaxagg.models.varying import Variation, Varying

__all__ = [
    "Bounded",
    "GapFilled",
    "Guard",
    "Guarded",
    "Linear",
    "Model",
    "Pooled",
    "Recalibrated",
    "Recalibration",
    "ScaleLaw",
    "Variation",
    "Varying",
    "WithOffsets",
    "core",
    "find",
    "layers",
    "needed",
    "replace_layer",
]
