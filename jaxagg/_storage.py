"""Versioned JSON files, written atomically."""

import json
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

VERSION = 1
Result = TypeVar("Result")
PathLike = str | os.PathLike[str]


def _plain(array: np.ndarray) -> Any:
    """Nested lists, with null for NaN, which JSON cannot spell."""
    array = np.asarray(array)
    return (np.where(np.isnan(array), None, array) if array.dtype.kind == "f" else array).tolist()  # type: ignore[call-overload]


def write(path: PathLike, kind: str, fields: Mapping[str, Any]) -> None:
    """Replaces the file whole, or leaves it as it was."""
    record = {"format": f"jaxagg.{kind}", "version": VERSION, **fields}
    text = json.dumps(record, default=_plain, allow_nan=False, indent=1) + "\n"
    target = Path(path).resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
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


def read(path: PathLike, builders: Mapping[str, Callable[..., Result]]) -> Result:
    """Passes a file's fields to the builder of its kind."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is truncated, or is not JSON ({error}). Save it again.") from None
    kinds = {f"jaxagg.{kind}": builder for kind, builder in builders.items()}
    if not isinstance(record, dict) or str(record.get("format")) not in kinds:
        raise ValueError(f'{path} was not saved by jaxagg: its "format" is not one that loads.')
    builder, version = kinds[record.pop("format")], record.pop("version", None)
    if version != VERSION:
        raise ValueError(
            f"{path} has format version {version!r}, and this jaxagg reads version {VERSION}. "
            "If the file is newer, upgrade jaxagg."
        )
    try:
        return builder(**record)
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise ValueError(f"{path} is damaged ({error}). Save it again.") from None
