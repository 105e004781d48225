"""The learners that an estimator is given, by name."""

from collections.abc import Collection, Mapping
from typing import TypeAlias

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from jaxagg._tables import listed

Learner: TypeAlias = BaseEstimator  # Or anything else that acts as one.


def named_learners(estimators: object) -> list[tuple[str, Learner]]:
    """(name, learner) pairs. Parameters may hold anything until `fit`, so nothing is refused."""
    if isinstance(estimators, Mapping):
        return list(estimators.items())
    if not isinstance(estimators, list | tuple):
        return []
    pairs = []
    for position, item in enumerate(estimators):
        if isinstance(item, list | tuple) and len(item) == 2:
            pairs.append((item[0], item[1]))
        else:
            pairs.append((f"{type(item).__name__.lower()}_{position}", item))
    return pairs


def is_dropped(learner: Learner) -> bool:
    """Whether "drop" stands in the learner's place."""
    return isinstance(learner, str) and learner == "drop"


def active_learners(estimators: object) -> dict[str, Learner]:
    """Those that are not dropped."""
    pairs = named_learners(estimators)
    return {name: learner for name, learner in pairs if not is_dropped(learner)}


def has_method(learner: Learner, method: str) -> bool:
    """Whether it is an instance, and not a class, with that method."""
    return hasattr(learner, method) and not isinstance(learner, type)


def tags_of(learner: Learner) -> Tags | None:
    """Its scikit-learn tags, if it has any."""
    if not has_method(learner, "__sklearn_tags__"):
        return None
    try:
        return get_tags(learner)
    except AttributeError:  # It has a mixin's method, but not the base that the method calls.
        return None


def wrapped_learner(learner: Learner) -> Learner | None:
    """What a search, a target transformer or a like wrapper fits inside itself."""
    for attribute in ("estimator", "regressor"):
        if getattr(learner, attribute, None) is not None:
            return getattr(learner, attribute)
    return None


def takes_nan(learner: Learner) -> bool:
    """Whether X may hold NaN. The tags of pipelines and of most wrappers do not say."""
    if isinstance(learner, Pipeline):
        for _, step in learner.steps:
            if step is None or isinstance(step, str):  # "passthrough".
                continue
            if not takes_nan(step):
                return False
            if hasattr(step, "missing_values"):  # An imputer, after which there are none.
                break
        return True
    tags = tags_of(learner)
    if tags is not None and tags.input_tags.allow_nan:
        return True
    wrapped = wrapped_learner(learner)
    return wrapped is not None and takes_nan(wrapped)


def check_names(estimators: object, reserved: Collection[str]) -> None:
    """Refuses names that `set_params` could not tell apart, and having no learner left."""
    names = [name for name, _ in named_learners(estimators)]
    are_usable = all(
        isinstance(name, str) and "__" not in name and name not in reserved for name in names
    )
    if not names or not are_usable or len(set(names)) < len(names):
        raise ValueError(
            "estimators must be a non-empty list with distinct names that hold no '__' and "
            f"are not parameters of this class. Got {listed(names)}."
        )
    if not active_learners(estimators):
        raise ValueError("All estimators are dropped. Keep at least one.")
