"""Lets a pass resume, and notices when it is resumed on other data."""

import tempfile
import zlib
from pathlib import Path

import jax
import numpy as np

from jaxagg.combining.inputs import Inputs
from jaxagg.formats.files import PathLike


def own_path(path: PathLike) -> Path:
    """This process's file, after checking that it can be written. Hosts may share a disk."""
    path = Path(path)
    if jax.process_count() > 1:
        path = path.with_name(f"{path.name}.{jax.process_index()}-of-{jax.process_count()}")
    if path.is_dir():
        raise ValueError(f"The checkpoint {path} is a folder. Name a file.")
    try:
        tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        raise ValueError(
            f"The checkpoint {path} cannot be written ({error.strerror}). Create its folder."
        ) from None
    return path


def fingerprint(inputs: Inputs | None) -> int:
    """A checksum of a batch, which any one changed value alters.

    The predictions enter by the sums of the bits of each column and of each row, which is several
    times faster than a checksum of them all.
    """
    if inputs is None:
        return 0
    predictions = np.asarray(inputs.predictions)
    unsigned = np.dtype(f"u{min(predictions.itemsize, 8)}")
    bits = predictions.astype(f"{predictions.dtype.kind}{unsigned.itemsize}", copy=False).view(
        unsigned
    )
    parts = [bits.sum(axis=0, dtype=unsigned), bits.sum(axis=1, dtype=unsigned)]
    parts += [inputs.y, inputs.weight, inputs.groups, inputs.time and inputs.time.codes]
    checksum = zlib.crc32(repr(inputs.columns.names).encode())
    for part in parts:
        if part is not None:
            checksum = zlib.crc32(np.ascontiguousarray(part).tobytes(), checksum)
    return checksum
