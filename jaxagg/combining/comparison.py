"""Whether combining helps, by cross-validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

import jax
import numpy as np

from jaxagg import _host
from jaxagg._arrays import STATIC
from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing
from jaxagg._tables import Data
from jaxagg.combining.call import Call
from jaxagg.combining.fitting import mean_losses
from jaxagg.combining.front import fit_blend
from jaxagg.combining.holding_out import HeldOut, Trial
from jaxagg.combining.request import LossLike, MethodLike, Request, able_methods
from jaxagg.combining.roles import Roles
from jaxagg.combining.validation import cross_validate
from jaxagg.methods import resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DEFAULTS = ("greedy", "convex", "auto")
BASELINES = ("best", "mean")
SIMPLE_RULES = ("median", "trimmed_mean")  # Also baselines, for numbers.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Cross-validated losses, by method. "best" picks a single candidate afresh in each fold.

    Attributes:
        losses: the held-out `metric`.
        differences: each minus that of "best".
        standard_errors: of those differences, paired by row, group or period. A metric that is no
            mean over rows, such as AUC, is taken fold by fold and paired by fold.
        best_candidate: the name of the one that is best on all the rows.
    """

    losses: Mapping[str, float]
    differences: Mapping[str, float]
    standard_errors: Mapping[str, float]
    best_candidate: str = field(default="", metadata=STATIC)
    metric: str = field(default="loss", metadata=STATIC)
    greater_is_better: bool = field(default=False, metadata=STATIC)

    @property
    def ranking(self) -> list[str]:
        """The methods, from the best down."""
        return sorted(self.losses, key=self.losses.__getitem__, reverse=self.greater_is_better)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the differences, as `jaxagg.plot.comparison` does."""
        import jaxagg.plot

        return jaxagg.plot.comparison(self, ax)

    def _verdict(self, name: str) -> str:
        if abs(self.differences[name]) <= 2 * self.standard_errors[name]:
            return "unclear"
        return "better" if (self.differences[name] > 0) == self.greater_is_better else "worse"

    def _listing(self) -> Listing:
        rows = []
        for name in self.ranking:
            difference = f"{self.differences[name]:+.3g}"
            error = f"{self.standard_errors[name]:.2g}"
            against_best = (
                ("", "", "") if name == "best" else (difference, error, self._verdict(name))
            )
            rows.append((name, self.losses[name], *against_best))
        header = ["method", self.metric, "minus best", "standard error", "verdict"]
        title = (
            f"Cross-validated, against the best single candidate ({self.best_candidate!r} overall)"
        )
        return Listing(title, header, rows)


def _summarise(trial: Trial, found: dict[str, list[HeldOut]], best_candidate: str) -> Comparison:
    """Means over the repeats, in the metric that the loss reports."""
    reported = trial.judge.reported
    means = {name: np.mean([one.mean for one in repeats]) for name, repeats in found.items()}
    base = reported(means["best"])
    errors = {}
    for name, repeats in found.items():
        variances = [
            own.minus(best).variance for own, best in zip(repeats, found["best"], strict=True)
        ]
        errors[name] = float(abs(reported(means["best"] + np.sqrt(np.mean(variances))) - base))
    return Comparison(
        losses={name: float(reported(mean)) for name, mean in means.items()},
        differences={name: float(reported(mean) - base) for name, mean in means.items()},
        standard_errors=errors,
        best_candidate=best_candidate,
        metric=trial.judge.metric,
        greater_is_better=bool(reported(np.float64(1)) < 0),
    )


def _best_candidate(trial: Trial, request: Request) -> str:
    if trial.inputs.levels is None:
        losses = mean_losses(trial.judge, trial.source)
    else:
        losses = fit_blend(trial.inputs, request, quiet=True).losses.mean(axis=0)
    return trial.inputs.columns.names[np.nanargmin(losses)]


def _labelled(
    methods: MethodLike | Sequence[MethodLike] | Mapping[str, MethodLike],
) -> dict[str, MethodLike]:
    if isinstance(methods, Mapping):
        return dict(methods)
    if isinstance(methods, str) or not isinstance(methods, Sequence):
        methods = [methods]
    return {m if isinstance(m, str) else repr(resolve(m)): m for m in methods}


def compare(
    predictions: Data,
    y: Data,
    methods: Sequence[MethodLike] | Mapping[str, MethodLike] | None = None,
    *,
    folds: int = 10,
    repeats: int = 1,
    loss: LossLike = "squared",
    candidates: Sequence[str] | None = None,
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    cutoff: Data = None,
    series: Data = None,
    max_models: int | None = None,
    missing: Literal["raise", "skip"] = "raise",
    classes: Data = None,
    seed: int = 0,
) -> Comparison:
    """Cross-validates each method, beside the best single candidate and the simple rules.

    Those are the mean, and for numbers the median and the trimmed mean too.

    Args:
        predictions, y: as for `combine`, for one problem. With `classes`, or a loss of "log",
            "brier" or "auc", as for `combine_probabilities`.
        methods: names or objects, or a dict from labels to them. By default, those of greedy,
            convex and auto that take the loss.
        folds: the most. With `time`, each is predicted from earlier rows only, once there are
            enough. With several `series` and neither `time` nor `groups`, series are held out.
        repeats: how many random divisions into folds to average.
        loss, candidates, sample_weight, groups, time, cutoff, series, max_models, missing, seed:
            as for `combine`. `max_models` does not bind the baselines.
    """
    refuse_tracers(
        "compare",
        "jax.vmap of combine over sample_weight masks",
        predictions,
        y,
        sample_weight,
        seed,
    )
    _host.check_count("folds", folds, 2, 1000)
    _host.check_count("repeats", repeats, 1, 1000)
    chosen = _labelled(DEFAULTS if methods is None else methods)
    roles = Roles(y, sample_weight, groups, time, series, cutoff)
    call = Call(
        predictions,
        roles,
        loss,
        candidates=candidates,
        max_models=max_models,
        missing=missing,
        seed=seed,
        classes=classes,
    )
    call = call.of_either(*chosen.values())
    if methods is None:
        able = able_methods(call.request("best"))
        chosen = {name: name for name in DEFAULTS if name in able}
    baselines = BASELINES if call.has_classes else BASELINES + SIMPLE_RULES
    for label in set(chosen) & set(baselines):
        if resolve(chosen[label]) != resolve(label):
            raise ValueError(f"{label!r} is the label of a baseline. Give your method another.")
    unlimited = replace(call, max_models=None)
    requests = {
        label: (unlimited if method in baselines else call).request(method)
        for label, method in (chosen | {name: name for name in baselines}).items()
    }
    best = requests["best"]
    inputs = call.inputs()

    found: dict[str, list[HeldOut]] = {label: [] for label in requests}
    with _host.full_precision(), np.errstate(all="ignore"):
        trial = Trial.of(inputs, best, "compare")
        if trial.is_timed and repeats > 1:
            raise ValueError("Folds in time are not random, so repeats would change nothing.")
        for number in range(repeats):
            splits = trial.splits(folds, best.seed + np.uint32(number))
            for label, held_out in cross_validate(trial, requests, splits).items():
                found[label].append(held_out)
        return _summarise(trial, found, _best_candidate(trial, best))
