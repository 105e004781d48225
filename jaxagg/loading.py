"""Opens saved results."""

from typing import Any

from jaxagg import _storage
from jaxagg.combining.blend import Blend, LocalBlend
from jaxagg.formats import files, online


def load(path: _storage.PathLike) -> Any:
    """Opens a file that `save` wrote. It is plain JSON, so loading runs no code."""
    kinds: Any = {kind.kind: {1: kind} for kind in (Blend, LocalBlend)}
    return files.read(path, kinds | {online.KIND: online.READERS})
