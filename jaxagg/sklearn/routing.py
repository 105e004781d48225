"""Gets `sample_weight` and other metadata to each learner's `fit`."""

import inspect
from collections.abc import Mapping

import sklearn
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import process_routing
from sklearn.utils.validation import has_fit_parameter

from jaxagg import _host
from jaxagg._tables import listed
from jaxagg.sklearn.learners import Learner, active_learners, has_method, wrapped_learner


def _takes_any_keyword(learner: Learner) -> bool:
    if not has_method(learner, "fit"):
        return False
    parameters = inspect.signature(learner.fit).parameters.values()
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)


def weight_keyword(learner: Learner) -> str | None:
    """The keyword of `fit` that takes row weights while metadata routing is off, if one does."""
    if isinstance(learner, Pipeline):
        name, last_step = learner.steps[-1]
        keyword = weight_keyword(last_step)
        return None if keyword is None else f"{name}__{keyword}"
    if has_fit_parameter(learner, "sample_weight"):
        return "sample_weight"
    if not _takes_any_keyword(learner):
        return None

    # Wrappers, such as searches, hand every keyword on to what they wrap.
    wrapped = wrapped_learner(learner)
    if wrapped is not None:
        return weight_keyword(wrapped)
    # Ensembles hand just this one on, to every member.
    members = list(active_learners(getattr(learner, "estimators", None)).values())
    if getattr(learner, "final_estimator", None) is not None:
        members.append(learner.final_estimator)
    if all(weight_keyword(member) == "sample_weight" for member in members):
        return "sample_weight"
    return None


def _route_weights(learner: Learner, metadata: Mapping[str, object]) -> dict[str, object]:
    keyword = weight_keyword(learner)
    if keyword is None or "sample_weight" not in metadata:
        return {}
    return {keyword: metadata["sample_weight"]}


def route(
    owner: BaseEstimator, learners: Mapping[str, Learner], metadata: Mapping[str, object]
) -> dict[str, dict[str, object]]:
    """The keywords for each learner's `fit`, over all rows.

    With metadata routing on, each gets what it has requested. With it off, each gets the row
    weights if it can take them.
    """
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(owner, "fit", **metadata)
        keywords = {name: dict(routed[name]["fit"]) for name in learners}
    elif unknown := metadata.keys() - {"sample_weight", "groups"}:
        raise TypeError(
            f"fit got {listed(sorted(unknown))}, but takes only sample_weight and groups. To pass "
            "more to the learners, call sklearn.set_config(enable_metadata_routing=True)."
        )
    else:
        keywords = {name: _route_weights(learner, metadata) for name, learner in learners.items()}

    if "sample_weight" in metadata:
        given_none = [name for name in learners if "sample_weight" not in keywords[name]]
        unable = [name for name in given_none if weight_keyword(learners[name]) is None]
        if unable:
            _host.warn(f"{listed(unable)} cannot fit with sample_weight. They are judged by it.")
    return keywords
