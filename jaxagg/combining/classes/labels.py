"""Decides which class each column stands for, and which class each row had."""

import os
import re
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from jaxagg._tables import label_text, listed

Label: TypeAlias = str | int | float | bool
Classes: TypeAlias = tuple[Label, ...]


def as_classes(labels: np.ndarray) -> Classes:
    """Labels as plain values that can be saved. Whole numbers become integers."""
    plain = []
    for label, text in zip(labels.tolist(), label_text(labels), strict=True):
        label = label.item() if isinstance(label, np.generic) else label
        if isinstance(label, float) and label.is_integer():
            label = int(label)
        if isinstance(label, bytes):
            label = label.decode()
        plain.append(label if isinstance(label, Label) else text)
    return tuple(plain)


def _texts(labels: Sequence[object]) -> list[str]:
    return label_text(np.fromiter(labels, object))


def _without_prefix(names: list[str]) -> list[str]:
    """The names without what all share up to a separator, as "p_cat" and "p_dog" do."""
    prefix = re.sub(r"[^_. :=]*$", "", os.path.commonprefix(names))  # noqa: RUF071
    return [name.removeprefix(prefix) for name in names]


def class_names(columns: Sequence[object], known: Classes) -> list[str] | None:
    """The class that each column of a model's frame names. None if they are only numbered."""
    names = _texts(columns)
    wanted = set(_texts(known))
    bare = _without_prefix(names)
    if len(wanted & set(bare)) > len(wanted & set(names)):
        names = bare
    is_numbered = names == [str(k) for k in range(len(names))]
    are_positions = all(isinstance(label, int) and not isinstance(label, bool) for label in known)
    if is_numbered and not (are_positions and (wanted <= set(names) or "0" in wanted)):
        return None
    return names


def positions(names: Sequence[object], classes: Classes) -> np.ndarray:
    """Each name's place among the classes, or -1."""
    places = {text: k for k, text in enumerate(_texts(classes))}
    return np.array([places.get(text, -1) for text in _texts(names)], np.int32)


def classes_of_frames(labels: Classes, frames: Sequence[Sequence[str]]) -> Classes:
    """y's labels and those that the models' frames name, sorted."""
    named = dict.fromkeys(name for names in frames for name in names)
    if unknown := [text for text in _texts(labels) if text not in named]:
        raise ValueError(
            f"y has the labels {listed(unknown)}, for which no model's frame has a column. Theirs "
            f"are {listed(named)}. Name each frame's columns by the model's classes_."
        )
    unseen = [name for name in named if name not in _texts(labels)]
    if all(isinstance(label, bool) for label in labels) and set(unseen) <= {"False", "True"}:
        return (False, True)
    try:
        kind: Callable[[str], Label] = type(labels[0])
        return tuple(sorted([*labels, *map(kind, unseen)]))
    except ValueError:
        raise ValueError(f"The columns {listed(unseen)} are not classes. Drop them.") from None


def classes_of_arrays(labels: Classes, count: int, width: int) -> Classes:
    """The `count` classes of columns without names: y's labels, sorted, or their positions."""
    if len(labels) == count:
        return labels
    if len(labels) > count:
        given = f"{width} columns" if width > 1 else "one column, which suits two classes"
        raise ValueError(
            f"y has {len(labels)} labels ({listed(labels)}), but each candidate has {given}. Pass "
            "each model's predict_proba with a column for every class, and not the labels from "
            "predict. Or fix an unknown label in y."
        )
    if count == 2 and all(isinstance(label, bool) for label in labels):
        return (False, True)
    if all(isinstance(label, int) and 0 <= label < count for label in labels):
        return tuple(range(count))
    raise ValueError(
        f"There are columns for {count} classes, but y has only {listed(labels)}. Pass classes= "
        "to say what the columns stand for."
    )
