"""Versioned JSON files, written atomically."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

import jax
import numpy as np

Result = TypeVar("Result")
PathLike = str | os.PathLike[str]
Readers = Mapping[int, Callable[..., Result]]  # By version. Each takes a file's fields by name.


def _plain(value: object) -> object:
    """Dicts and lists, with null for NaN, which JSON cannot spell."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if not isinstance(value, np.ndarray | np.generic | jax.Array | float):
        return value
    array = np.asarray(value)
    if array.dtype.kind != "f":
        return array.tolist()
    return np.where(np.isnan(array), np.array(None), array).tolist()


def write(path: PathLike, kind: str, version: int, fields: Mapping[str, object]) -> None:
    """Replaces the file whole, or leaves it as it was."""
    record = {"format": f"jaxagg.{kind}", "version": version, **fields}
    text = json.dumps(_plain(record), allow_nan=False, indent=1) + "\n"
    target = Path(path).resolve()
    draft = target.with_name(f"{target.name[:100]}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: PathLike, kinds: Mapping[str, Readers[Result]]) -> Result:
    """Passes a file's fields to the reader of its kind and version."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated, or is not JSON ({error}). Save it again.") from None
    formats = {f"jaxagg.{kind}": readers for kind, readers in kinds.items()}
    if not isinstance(record, dict) or str(record.get("format")) not in formats:
        raise ValueError(f'{path} was not saved by jaxagg: its "format" is not one that loads.')
    readers = formats[record.pop("format")]
    version = record.pop("version", None)
    if version not in list(readers):
        raise ValueError(
            f"{path} has format version {version!r}, and this jaxagg reads up to version "
            f"{max(readers)}. If the file is newer, upgrade jaxagg."
        )
    try:
        return readers[version](**record)
    except (TypeError, ValueError, KeyError, IndexError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error}). Save it again.") from None
