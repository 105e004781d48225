"""Saved tallies of a stream. The arrays are one .npz file, in base64.

Version 1 recorded nothing of the batches but their number, and no ranges.
"""

import base64
import io
from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jaxagg.combining.gaps import Answers
from jaxagg.combining.inputs import Columns
from jaxagg.combining.tally import Clock, Tally
from jaxagg.formats import files
from jaxagg.sources.base import Range
from jaxagg.sources.summary import ERRORS, ONE, TARGET, Folding, Sample, Summary

KIND = "moments"
VERSION = 2
Json: TypeAlias = Any  # Whatever a file holds, until it has been checked.


class Checkpoint(NamedTuple):
    """How far a pass has come."""

    settings: Mapping[str, object]
    fingerprints: list[int | None]  # Of each batch, or None where that is not known.
    tally: Tally | None


def tally_arrays(tally: Tally) -> dict[str, np.ndarray]:
    """The arrays of a settled tally, by name."""
    summary = tally.summary
    arrays = {
        "moments": summary.moments,
        "squared_weight": summary.squared_weight,
        "errors": summary.sample.errors,
        "target": summary.sample.target,
        "weight": summary.sample.weight,
        "fold": summary.sample.fold,
        "ticket": summary.sample.ticket,
        "y_range": tally.y_range,
        "ranges": tally.ranges,
        "has_answered": tally.has_answered,
        "has_failed": tally.has_failed,
    }
    if tally.answers is not None:
        arrays["answer_count"] = tally.answers.rows
        arrays["answer_squares"] = tally.answers.squares
        arrays["answer_scale"] = tally.answers.scale
    return {name: np.asarray(values) for name, values in arrays.items()}


def tally_fields(tally: Tally) -> dict[str, Json]:
    """The rest of a tally, for JSON."""
    return {
        "folding": tally.summary.folding.value,
        "centre": tally.centre,
        "scale": tally.scale,
        "rows": tally.rows,
        "names": tally.columns.names,
        "named": tally.columns.named,
        "others": tally.columns.others,
        "groups": tally.groups,
        "clock": tally.clock,
    }


def build_tally(fields: Mapping[str, Json], arrays: Mapping[str, np.ndarray]) -> Tally:
    """The inverse of `tally_fields` and `tally_arrays`."""
    sample = Sample(*(arrays[name] for name in ("errors", "target", "weight", "fold", "ticket")))
    answers = None
    if "answer_count" in arrays:
        answers = Answers(arrays["answer_count"], arrays["answer_squares"], arrays["answer_scale"])
    return Tally(
        summary=Summary(
            arrays["moments"], arrays["squared_weight"], sample, Folding(fields["folding"])
        ),
        centre=float(fields["centre"]),
        scale=float(fields["scale"]),
        rows=int(fields["rows"]),
        columns=Columns(tuple(fields["names"]), fields["named"], tuple(fields["others"])),
        y_range=Range(*arrays["y_range"]),
        ranges=Range(*arrays["ranges"]),
        has_answered=arrays["has_answered"],
        has_failed=arrays["has_failed"],
        answers=answers,
        groups=fields["groups"] and tuple(fields["groups"]),
        clock=fields["clock"] and Clock(*fields["clock"]),
    )


def write(path: files.PathLike, checkpoint: Checkpoint) -> None:
    """Writes the current version."""
    tally = None
    if checkpoint.tally is not None:
        settled = checkpoint.tally.settled()
        packed = io.BytesIO()
        np.savez(packed, **tally_arrays(settled))  # type: ignore[arg-type]
        tally = tally_fields(settled) | {"arrays": base64.b64encode(packed.getvalue()).decode()}
    fields = {"settings": checkpoint.settings, "fingerprints": checkpoint.fingerprints}
    files.write(path, KIND, VERSION, {**fields, "tally": tally})


def _unpack(text: str) -> dict[str, np.ndarray]:
    return dict(np.load(io.BytesIO(base64.b64decode(text)), allow_pickle=False))


def _read_2(settings: Json, fingerprints: Json, tally: Json) -> Checkpoint:
    return Checkpoint(
        settings, list(fingerprints), tally and build_tally(tally, _unpack(tally["arrays"]))
    )


def _read_1(
    batches: int,
    settings: Json,
    summary: str,
    grouped: bool,
    answered: Json,
    failed: Json,
    **fields: Json,
) -> Checkpoint:
    old = {name: values[0] for name, values in _unpack(summary).items()}
    is_real = old["weight"] > 0
    features = old["features"][is_real]
    y = features[:, TARGET] / fields["scale"] + fields["centre"]
    predictions = features[:, ERRORS] / fields["scale"] + y[:, None]
    arrays = {
        "moments": old["moments"],
        "squared_weight": old["squared_weight"],
        "errors": features[:, ERRORS],
        "target": features[:, TARGET],
        "weight": old["weight"][is_real],
        "fold": old["fold"][is_real],
        "ticket": (old["ticket"][is_real] >> 32).astype(np.uint32),
        "y_range": np.array([y.min(), y.max()]),
        "ranges": np.array([predictions.min(axis=0), predictions.max(axis=0)]),
        "has_answered": np.array(answered, bool),
        "has_failed": np.array(failed, bool),
    }
    if settings["missing"] == "skip":
        total = old["moments"].sum(axis=0)
        count = fields["rows"] * arrays["has_answered"].astype(float)
        arrays["answer_count"] = count
        arrays["answer_squares"] = count * total.diagonal()[ERRORS] / total[ONE, ONE]
        arrays["answer_scale"] = np.array(fields["scale"])
    folding = Folding.GROUPS if grouped else Folding.ROWS
    if fields["clock"]:
        folding = Folding.PERIODS
    fields |= {"folding": folding.value, "others": [], "groups": None}
    return Checkpoint(settings, [None] * batches, build_tally(fields, arrays))


def read(path: files.PathLike) -> Checkpoint:
    """Opens any version."""
    readers: files.Readers[Checkpoint] = {1: _read_1, 2: _read_2}
    return files.read(path, {KIND: readers})
