"""Opens saved results."""

from jaxagg import _storage
from jaxagg.combining.blend import Blend


def load(path: _storage.PathLike) -> Blend:
    """Opens a file that `save` wrote. It is plain JSON, so loading runs no code."""
    return _storage.read(path, {"blend": Blend})
