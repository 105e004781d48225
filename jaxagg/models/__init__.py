"""What a fit returns: pytrees that map predictions to a blend, and that wrap one another.

The core is `Linear`. Around it, from the inside out, may come `Varying`, `BySeries` or `Trimmed`,
then `WithOffsets`, `Guarded` or `Bounded`, and `GapFilled`. The chances of classes are `Pooled`
or `Recalibrated`. All take leading axes of problems, and run in the namespace of their arguments.
"""

from jaxagg.models.base import Membership, Model, find, layers, needed, replace_layer
from jaxagg.models.by_series import BySeries
from jaxagg.models.gap_filled import GapFilled
from jaxagg.models.guarded import Guard, Guarded
from jaxagg.models.linear import Bounded, Linear, core
from jaxagg.models.offsets import ScaleLaw, WithOffsets
from jaxagg.models.pooled import Pooled, Recalibrated, Recalibration
from jaxagg.models.trimmed import Trimmed
from jaxagg.models.varying import Variation, Varying

__all__ = [
    "Bounded",
    "BySeries",
    "GapFilled",
    "Guard",
    "Guarded",
    "Linear",
    "Membership",
    "Model",
    "Pooled",
    "Recalibrated",
    "Recalibration",
    "ScaleLaw",
    "Trimmed",
    "Variation",
    "Varying",
    "WithOffsets",
    "core",
    "find",
    "layers",
    "needed",
    "replace_layer",
]
