"""Opens saved results."""

from typing import TypeAlias, cast

from jaxagg.combining.blend import Blend, LocalBlend
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.formats import blends, files, online
from jaxagg.online import Learner

Saved: TypeAlias = Blend | LocalBlend | ProbabilityBlend | Learner


def load(path: files.PathLike) -> Saved:
    """Opens a file that `save` wrote. It is plain JSON, so loading runs no code."""
    kinds: dict[str, files.Readers[object]] = {**blends.READERS, online.KIND: online.READERS}
    return cast(Saved, files.read(path, kinds))
