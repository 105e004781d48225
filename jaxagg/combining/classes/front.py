"""The front door for combining classifiers."""

from jaxagg._tables import Data
from jaxagg.combining.call import Call
from jaxagg.combining.classes.blend import ProbabilityBlend
from jaxagg.combining.front import fit_blend
from jaxagg.combining.request import LossLike, MethodLike, Seed
from jaxagg.combining.roles import Roles


def combine_probabilities(
    probabilities: Data,
    y: Data,
    method: MethodLike = "auto",
    *,
    loss: LossLike = "log",
    classes: Data = None,
    candidates: Data = None,
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    max_models: int | None = None,
    seed: Seed = 0,
) -> ProbabilityBlend:
    """Blends classifiers' held-out probabilities into better ones.

    `y`, `sample_weight`, `groups` and `time` are a value per row, or a column's name. It works
    under `jit` and `vmap`, where a traced y holds positions among the classes, and data that it
    would refuse gives NaN weights.

    Args:
        probabilities: (rows, candidates) for the second of two classes; (rows, candidates,
            classes); or a dict or list of each model's `predict_proba`, as an array or a frame. A
            frame's columns are matched to the classes by name. Arrays may have a leading axis of
            problems, if y has.
        y: (rows,) labels: numbers, booleans or text.
        method: "auto", "convex", "greedy", "arm", "best" or "mean", or an object of one.
        loss: "log", "brier" or "auc", or for "greedy" any NumPy metric of (y, probabilities).
        classes: the label of each column that has no name. By default they are y's, sorted.
        candidates, sample_weight, groups, time, max_models, seed: as for `combine`.

    >>> chances = {"bold": [0.9, 0.9, 0.1, 0.9], "wary": [0.6, 0.5, 0.4, 0.4]}
    >>> blend = combine_probabilities(chances, ["yes", "yes", "no", "no"], "greedy")
    >>> blend.predict({"bold": [0.2], "wary": [0.5]}).tolist()
    ['no']
    """
    roles = Roles(y, sample_weight, groups, time)
    call = Call(
        probabilities,
        roles,
        loss,
        candidates=candidates,
        max_models=max_models,
        seed=seed,
        classes=classes,
        has_classes=True,
    )
    request = call.request(method)
    blend = fit_blend(call.inputs(), request)
    assert isinstance(blend, ProbabilityBlend)
    return blend
