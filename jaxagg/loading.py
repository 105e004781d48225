"""Opens saved results."""

from typing import Any

from jaxagg import _storage
from jaxagg.combining.blend import Blend, LocalBlend
from jaxagg.online import Learner


def load(path: _storage.PathLike) -> Any:
    """Opens a file that `save` wrote. It is plain JSON, so loading runs no code."""
    return _storage.read(path, {kind.kind: kind for kind in (Blend, LocalBlend, Learner)})
