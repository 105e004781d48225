"""Opens saved results."""

from jaxagg.combining.blend import Blend, LocalBlend
from jaxagg.formats import blends, files, online
from jaxagg.online import Learner


def load(path: files.PathLike) -> Blend | LocalBlend | Learner:
    """Opens a file that `save` wrote. It is plain JSON, so loading runs no code."""
    kinds: dict[str, files.Readers[Blend | LocalBlend | Learner]] = {
        **blends.READERS,
        online.KIND: online.READERS,
    }
    return files.read(path, kinds)
