"""Saved blends. A file has a field for each layer that a model may have, or null.

Version 1 had a guard that went by quartiles, and no offset for a new series. Version 2 had
no metric, score or targets, and series had one key.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from jaxagg._tables import Key, label_text
from jaxagg.combining.blend import BaseBlend, LocalBlend, make_blend
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.inputs import Columns
from jaxagg.combining.result import Fitted, Labels
from jaxagg.combining.roles import key_values
from jaxagg.formats import files
from jaxagg.models import (
    Bounded,
    BySeries,
    GapFilled,
    Guard,
    Guarded,
    Linear,
    Model,
    Pooled,
    Recalibrated,
    Recalibration,
    ScaleLaw,
    Trimmed,
    Variation,
    Varying,
    WithOffsets,
    core,
    find,
)
from jaxagg.models.guarded import MARGIN
from jaxagg.models.varying import INTERCEPT_KNOTS, QUANTILES, REGIONS

VERSION = 3
Json: TypeAlias = Any  # Whatever a file holds, until it has been checked.


def _guard_fields(guard: Guard) -> dict[str, object]:
    return {
        "centre": guard.centre,
        "reach": guard.reach,
        "low": np.where(np.isinf(guard.low), np.nan, guard.low),
        "high": np.where(np.isinf(guard.high), np.nan, guard.high),
        "series_centres": guard.series_centres,
        "series_reach": guard.series_reach,
    }


def _offset_fields(layer: WithOffsets, labels: Labels) -> dict[str, object]:
    law = layer.law
    return {
        "labels": labels.series,
        "is_seen": layer.is_seen,
        "values": layer.offsets,
        "columns": labels.columns.series,
        "by_kin": layer.by_kin,
        "pooled": layer.pooled,
        "law": {"unit": law.unit, "floor": law.floor, "powers": law.powers, "factor": law.factor},
    }


def _variation_fields(variation: Variation) -> dict[str, object]:
    return {
        "levels": variation.levels,
        "sizes": variation.sizes,
        "priors": variation.priors,
        "noise": variation.noise,
        "slopes": variation.slopes,
        "transfers": variation.transfers,
        "offsets": variation.offsets,
    }


def _layer_fields(blend: BaseBlend) -> dict[str, object]:
    offsets = find(blend.model, WithOffsets)
    return {
        "bound": blend.bound,
        "guard": blend.guard and _guard_fields(blend.guard),
        "skipped": blend.skipped,
        "levels": blend.levels,
        "by_level": blend.labels.columns.by_level,
        "offsets": offsets and _offset_fields(offsets, blend.labels),
    }


def _local_fields(blend: LocalBlend) -> dict[str, object]:
    by_series = find(blend.model, BySeries)
    trimmed = find(blend.model, Trimmed)
    return {
        "variation": blend.variation and _variation_fields(blend.variation),
        "by_series": by_series and {"changes": by_series.changes, "limits": by_series.limits},
        "trimmed_share": trimmed and trimmed.share,
    }


def _recalibration_fields(terms: Recalibration) -> dict[str, object]:
    return {
        "smoothing": terms.smoothing,
        "slope": terms.slope,
        "biases": terms.biases,
        "ratios": terms.ratios,
        "differences": terms.differences,
    }


def write(path: files.PathLike, blend: Fitted) -> None:
    """Writes the current version."""
    weights, intercept = core(blend.model)
    if not np.isfinite(weights).all():
        raise ValueError("This blend is NaN: it was traced on data that combine would refuse.")
    fields = {
        "names": blend.names,
        "named": blend.named,
        "others": blend.labels.columns.others,
        "targets": blend.labels.columns.targets,
        "method": blend.method,
        "loss": blend.loss,
        "metric": blend.metric,
        "losses": blend.losses,
        "score": np.where(np.isfinite(blend.score), blend.score, np.nan),
        "details": blend.details,
    }
    if isinstance(blend, ProbabilityBlend):
        kind = "probability_blend"
        terms = blend.recalibration
        fields |= {"weights": weights, "classes": blend.labels.classes}
        fields |= {"recalibration": terms and _recalibration_fields(terms)}
    elif isinstance(blend, LocalBlend):
        kind = "local_blend"
        fields |= _layer_fields(blend) | {"base_weights": weights, "base_intercept": intercept}
        fields |= _local_fields(blend)
    else:
        assert isinstance(blend, BaseBlend)
        kind = "blend"
        fields |= _layer_fields(blend) | {"weights": weights, "intercept": intercept}
    files.write(path, kind, VERSION, fields)


def _array(value: Json, shape: tuple[int, ...], null: float | None = None) -> np.ndarray:
    """Finite numbers of a known shape. If `null` is given, it stands for any that are missing."""
    array = np.array(value, float)
    if array.shape != shape:
        raise ValueError(f"expected numbers of shape {shape}, and found {array.shape}")
    if null is not None:
        return np.where(np.isnan(array), null, array)
    if not np.isfinite(array).all():
        raise ValueError("a number is missing")
    return array


def _linear(weights: Json, intercept: Json) -> Linear:
    shape = np.shape(weights)
    return Linear(_array(weights, shape), _array(intercept, shape[:-1]))


def _varying(linear: Linear, fields: Mapping[str, Json]) -> Varying:
    *problems, size = linear.weights.shape
    shapes = {
        "levels": (len(QUANTILES),),
        "sizes": (size,),
        "priors": (size,),
        "noise": (REGIONS + 1,),
        "slopes": (REGIONS, size),
        "transfers": (REGIONS, size),
        "offsets": (INTERCEPT_KNOTS,),
    }
    arrays = {name: _array(fields[name], (*problems, *shape)) for name, shape in shapes.items()}
    return Varying(linear, Variation(**arrays))


def _series_labels(offsets: Mapping[str, Json]) -> tuple[Key, ...]:
    return tuple(label if isinstance(label, str) else tuple(label) for label in offsets["labels"])


def _with_offsets(model: Model, fields: Mapping[str, Json], shape: tuple[int, ...]) -> Model:
    law = fields["law"]
    values = sum(map(len, key_values(_series_labels(fields))))
    return WithOffsets(
        model,
        _array(fields["is_seen"], (*shape, len(fields["labels"]))),
        _array(fields["values"], (*shape, len(fields["labels"]))),
        _array(fields["pooled"], shape),
        ScaleLaw(
            unit=_array(law["unit"], shape),
            floor=_array(law["floor"], shape),
            powers=_array(law["powers"], (*shape, 2)),
            factor=_array(law["factor"], shape),
        ),
        _array(fields["by_kin"], (*shape, values)),
    )


def _guard(fields: Mapping[str, Json], shape: tuple[int, ...], offsets: Json) -> Guard:
    problems = shape[:-1]
    guard = Guard(
        centre=_array(fields["centre"], problems),
        reach=_array(fields["reach"], shape),
        low=_array(fields["low"], problems, null=-np.inf),
        high=_array(fields["high"], problems, null=np.inf),
    )
    if fields["series_reach"] is None:
        return guard
    by_series = (*problems, len(offsets["labels"]))
    return guard._replace(
        series_centres=_array(fields["series_centres"], by_series),
        series_reach=_array(fields["series_reach"], by_series),
    )


def _named(
    model: Model,
    *,
    names: Sequence[str],
    named: bool,
    others: Sequence[str],
    targets: Sequence[str] | None,
    method: str,
    loss: str,
    metric: str,
    losses: Json,
    score: Json,
    details: Mapping[str, Json],
) -> Fitted:
    """The model with the fields that every kind of blend has."""
    problems = core(model).intercept.shape
    by_candidate = (*problems, len(set(names)))
    _array(core(model).weights, by_candidate)
    columns = Columns(tuple(names), named, tuple(others), targets=tuple(targets or ()) or None)
    numbers = {name: np.array(value, float) for name, value in details.items()}
    scores = (_array(losses, by_candidate, np.nan), _array(score, problems, np.nan))
    return Fitted(model, *scores, numbers, Labels(columns, method, loss, metric))


def _finished(plain: Fitted, labels: Labels) -> Fitted:
    return make_blend(plain.model, plain.losses, plain.own_loss, plain.diagnostics, labels)


def _read(
    model: Model,
    *,
    bound: Json,
    guard: Json,
    skipped: Json,
    levels: Json,
    by_level: bool,
    offsets: Json,
    **fields: Json,
) -> Fitted:
    """Wraps the core in the layers that the file has, from the inside out."""
    by_candidate = core(model).weights.shape
    problems = by_candidate[:-1]
    if bound is not None:
        model = Bounded(model, _array(bound, problems))
    if offsets is not None:
        model = _with_offsets(model, offsets, problems)
    if guard is not None:
        model = Guarded(model, _guard(guard, by_candidate, offsets))
    if skipped is not None:
        model = GapFilled(model, _array(skipped, by_candidate))
    plain = _named(model, **fields)
    labels = plain.labels._replace(
        columns=plain.labels.columns._replace(
            series=tuple(offsets["columns"] if offsets else ()), by_level=by_level
        ),
        levels=levels and tuple(_array(levels, problems[-1:]).tolist()),
        series=offsets and _series_labels(offsets),
    )
    return _finished(plain, labels)


def _read_blend(weights: Json, intercept: Json, **fields: Json) -> Fitted:
    return _read(_linear(weights, intercept), **fields)


def _read_local_blend(
    base_weights: Json,
    base_intercept: Json,
    variation: Json,
    by_series: Json,
    trimmed_share: Json,
    **fields: Json,
) -> Fitted:
    linear = _linear(base_weights, base_intercept)
    *problems, size = linear.weights.shape
    if by_series is not None:
        shape = (*problems, len(fields["offsets"]["labels"]))
        changes = _array(by_series["changes"], (*shape, size))
        return _read(BySeries(linear, changes, _array(by_series["limits"], shape)), **fields)
    if trimmed_share is not None:
        return _read(Trimmed(linear, _array(trimmed_share, tuple(problems))), **fields)
    return _read(_varying(linear, variation), **fields)


def _read_probability_blend(
    weights: Json, classes: Json, recalibration: Json, **fields: Json
) -> Fitted:
    linear = Linear.of(_array(weights, np.shape(weights)))
    model: Model = Pooled(linear)
    if recalibration is not None:
        *problems, size = linear.weights.shape
        shapes = {
            "smoothing": (),
            "slope": (),
            "biases": (len(classes),),
            "ratios": (size,),
            "differences": (size,),
        }
        terms = {name: _array(recalibration[name], (*problems, *shapes[name])) for name in shapes}
        model = Recalibrated(linear, Recalibration(**terms))
    plain = _named(model, **fields)
    return _finished(plain, plain.labels._replace(classes=tuple(classes)))


def _label_from_2(label: str) -> str | timedelta:
    """Some durations were spelt as Python prints them."""
    found = re.fullmatch(r"(-?\d+) days?,? (\d+):(\d\d):([\d.]+)", label)
    if found is None:
        return label
    days, hours, minutes, seconds = map(float, found.groups())
    return timedelta(days=days, hours=hours, minutes=minutes, seconds=seconds)


def _offsets_from_2(offsets: Mapping[str, Json]) -> dict[str, Json]:
    columns = [offsets["column"]] if offsets["column"] else []
    labels = label_text(np.array(list(map(_label_from_2, offsets["labels"])), object))
    by_kin = np.zeros((*np.shape(offsets["pooled"]), 0))
    return {**offsets, "labels": labels, "columns": columns, "by_kin": by_kin}


def _from_2(read: Callable[..., Fitted], offsets: Json, **fields: Json) -> Fitted:
    score = np.full(np.shape(fields["losses"])[:-1], np.nan)
    offsets = offsets and _offsets_from_2(offsets)
    if "variation" in fields:
        fields |= {"by_series": None, "trimmed_share": None}
    return read(metric="loss", score=score, targets=None, by_level=False, offsets=offsets, **fields)


def _guard_from_1(guard: Mapping[str, Json]) -> dict[str, Json]:
    """The reach, from the largest |y| and each candidate's largest disagreement with the rest."""
    centre = np.array(guard["centre"], float)
    y_range = 2 * (np.array(guard["size"], float) - np.abs(centre))
    limits = np.nan_to_num(np.array(guard["limits"], float))
    # The sample that the limits came from may have missed rows, so they keep their old margin.
    seen = 3 * limits + limits.max(axis=-1, keepdims=True)
    reach = np.maximum(MARGIN * y_range[..., None], seen)
    ends = {"low": guard["low"], "high": guard["high"]}
    return {"centre": centre, "reach": reach, **ends, "series_centres": None, "series_reach": None}


def _offsets_from_1(offsets: Mapping[str, Json]) -> dict[str, Json]:
    """A new series gets no offset."""
    ones = np.ones(np.shape(offsets["values"])[:-1])
    law = {"unit": ones, "floor": ones, "powers": np.zeros((*ones.shape, 2)), "factor": ones}
    return {
        **offsets,
        "is_seen": np.ones(np.shape(offsets["values"])),
        "pooled": 0 * ones,
        "law": law,
    }


def _from_1(read: Callable[..., Fitted], guard: Json, offsets: Json, **fields: Json) -> Fitted:
    others = [offsets["column"]] if offsets and offsets["column"] else []
    guard = guard and _guard_from_1(guard)
    offsets = offsets and _offsets_from_1(offsets)
    return _from_2(read, guard=guard, offsets=offsets, others=others, **fields)


def _with_migrations(read: Callable[..., Fitted]) -> files.Readers[Fitted]:
    return {1: partial(_from_1, read), 2: partial(_from_2, read), 3: read}


READERS: dict[str, files.Readers[Fitted]] = {
    "blend": _with_migrations(_read_blend),
    "local_blend": _with_migrations(_read_local_blend),
    "probability_blend": {3: _read_probability_blend},
}
