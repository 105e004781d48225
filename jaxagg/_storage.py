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


def as_fields(record: Any) -> Mapping[str, Any]:
    """A named tuple's fields by name, which is also how it is saved."""
    return record._asdict() if hasattr(record, "_asdict") else record


def _plain(value: Any) -> Any:
    """Dicts and lists, with null for NaN, which JSON cannot spell."""
    if isinstance(value := as_fields(value), Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | float) and np.asarray(value).dtype.kind == "f":
        return np.where(np.isnan(value), np.array(None), value).tolist()
    return value.tolist() if isinstance(value, np.ndarray) else value


def write(path: PathLike, kind: str, fields: Mapping[str, Any]) -> None:
    """Replaces the file whole, or leaves it as it was."""
    record = {"format": f"jaxagg.{kind}", "version": VERSION, **fields}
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
