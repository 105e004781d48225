"""Whether combining helps, by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import jax
import numpy as np

from jaxagg import _host, losses
from jaxagg._arrays import take_item
from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing
from jaxagg._tables import Data
from jaxagg.combining.findings import Reporter
from jaxagg.combining.fitting import settle_loss
from jaxagg.combining.front import fit_blend
from jaxagg.combining.inputs import Inputs, Roles, read_inputs
from jaxagg.combining.request import LossLike, MethodLike, Request, check_request
from jaxagg.combining.running import vet_on_host
from jaxagg.methods import resolve
from jaxagg.methods.arm import FEWEST_ROWS
from jaxagg.methods.base import revisit
from jaxagg.sources.rows import Rows
from jaxagg.sources.splits import Independent, Timed, scramble

if TYPE_CHECKING:
    from matplotlib.axes import Axes

BASELINES = ("best", "mean")
TIME_BLOCKS = 20  # Errors in time are taken as independent between this many periods.

Split = tuple[np.ndarray, np.ndarray]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Displayed):
    """Cross-validated losses, by method. "best" picks a single candidate afresh in each fold.

    Attributes:
        losses: the mean held-out loss.
        differences: each loss minus that of "best". Below 0, combining helped.
        standard_errors: of those differences, paired by row, group or period.
    """

    losses: Mapping[str, float]
    differences: Mapping[str, float]
    standard_errors: Mapping[str, float]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draws the differences, as `jaxagg.plot.comparison` does."""
        import jaxagg.plot

        return jaxagg.plot.comparison(self, ax)

    def _verdict(self, name: str) -> str:
        if name == "best":
            return ""
        if abs(self.differences[name]) <= 2 * self.standard_errors[name]:
            return "unclear"
        return "better" if self.differences[name] < 0 else "worse"

    def _listing(self) -> Listing:
        rows = []
        for name in sorted(self.losses, key=self.losses.__getitem__):
            difference = f"{self.differences[name]:+.3g}"
            error = f"{self.standard_errors[name]:.2g}"
            rows.append((name, self.losses[name], difference, error, self._verdict(name)))
        header = ["method", "loss", "minus best", "standard error", "verdict"]
        return Listing("Cross-validated loss, against the best single candidate", header, rows)


def _units(source: Rows) -> np.ndarray:
    """For the rows that count: the sets that no split may part, numbered from 0."""
    if isinstance(source.splits, Independent):
        return np.arange(source.counted.sum())
    return np.unique(source.splits.unit[source.counted], return_inverse=True)[1]


def _random_splits(units: np.ndarray, folds: int, seed: np.ndarray) -> Iterator[Split]:
    fold = (np.argsort(scramble(np.arange(units.max() + 1), seed)) % folds)[units]
    for number in np.unique(fold):
        yield fold != number, fold == number


def _forward_splits(units: np.ndarray, folds: int) -> Iterator[Split]:
    """Each period is predicted from those before it, once they can be split in turn."""
    counts = np.bincount(units)
    fold = ((counts.cumsum() - counts / 2) * (folds + 1) // len(units))[units]
    for number in np.unique(fold):
        if units[fold < number].any():
            yield fold < number, fold == number


def _splits(units: np.ndarray, folds: int, is_timed: bool, seed: np.ndarray) -> list[Split]:
    """Masks of the training and the held-out rows, for the folds that leave enough to train on."""
    splits = _forward_splits(units, folds) if is_timed else _random_splits(units, folds, seed)
    feasible = [(train, test) for train, test in splits if train.sum() >= FEWEST_ROWS]
    if not feasible:
        needed = "3 times between which no group is open" if is_timed else "2 groups or rows"
        raise ValueError(
            f"Too little to cross-validate: {len(units)} rows, in {units.max() + 1} parts that "
            f"may be held out. It takes at least {needed}, and {FEWEST_ROWS} rows to train on."
        )
    return feasible


def _held_out_errors(
    inputs: Inputs, request: Request, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    """(test rows, levels), from a fit in which only the training rows have weight."""
    weight = np.zeros(inputs.y.shape)
    weight[..., train] = 1 if inputs.weight is None else inputs.weight[..., train]
    try:
        blend = fit_blend(replace(inputs, weight=weight), request, quiet=True)
    except ValueError as error:
        raise ValueError(f"With a fold held out, {request.method.name} fails. {error}") from None
    series = None
    if inputs.series is not None:
        series = inputs.series.labels[np.atleast_2d(inputs.series.codes)[0, test]]
    predicted = blend.predict(inputs.predictions[..., test, :], series=series)
    return predicted.reshape(len(test), -1) - np.atleast_2d(inputs.y)[0, test, None]


def _paired(values: dict[str, np.ndarray], weight: np.ndarray, units: np.ndarray) -> Comparison:
    """From each method's loss on each row. Only units are taken as independent."""
    weight = weight / weight.sum()
    units = np.unique(units, return_inverse=True)[1]
    count = units.max() + 1
    means = {}
    differences = {}
    errors = {}
    for name, own in values.items():
        difference = own - values["best"]
        means[name] = float(own @ weight)
        differences[name] = float(difference @ weight)
        by_unit = np.bincount(units, weight * (difference - differences[name]))
        errors[name] = (
            float(np.sqrt(by_unit @ by_unit * count / (count - 1))) if count > 1 else np.inf
        )
    return Comparison(means, differences, errors)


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
    methods: Sequence[MethodLike] | Mapping[str, MethodLike] = ("greedy", "convex", "auto"),
    *,
    folds: int = 10,
    loss: LossLike = "squared",
    sample_weight: Data = None,
    groups: Data = None,
    time: Data = None,
    series: Data = None,
    max_models: int | None = None,
    missing: Literal["raise", "skip"] = "raise",
    seed: int = 0,
) -> Comparison:
    """Cross-validates each method, beside the best single candidate and the mean.

    Args:
        predictions, y: as for `combine`, for one problem.
        methods: names or objects, or a dict from labels to them.
        folds: the most. With `time`, each is predicted from earlier rows only, once there are
            enough. With several `series` and neither `time` nor `groups`, series are held out.
        loss, sample_weight, groups, time, series, max_models, missing, seed: as for `combine`.
            `max_models` does not bind the baselines.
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
    requests = {}
    for label, method in (_labelled(methods) | {name: name for name in BASELINES}).items():
        limit = None if method in BASELINES else max_models
        requests[label] = check_request(method, loss, limit, missing, seed, series is not None)
    best = requests["best"]
    roles = Roles(y, sample_weight, groups, time, series)
    inputs = read_inputs(predictions, roles, losses.levels_of(best.loss))
    if inputs.batched and inputs.levels is None:
        raise ValueError("compare takes one problem, not a batch. Call it on each.")
    on_host = jax.device_get(
        {name: getattr(inputs, name) for name in ("predictions", "y", "weight")}
    )
    inputs = replace(inputs, **on_host)

    with _host.full_precision(), np.errstate(all="ignore"):
        arrays = take_item(inputs.arrays(), 0) if inputs.batched else inputs.arrays()
        reporter = Reporter(inputs.columns.names, inputs.index)
        vetted = vet_on_host(arrays, best, reporter)
        reporter.warn(vetted.findings)
        source = revisit(vetted.source)
        judge = settle_loss(best.loss, source)
        rows = np.flatnonzero(source.counted)
        units = _units(source)
        is_timed = isinstance(source.splits, Timed)
        values = {label: np.zeros(len(rows)) for label in requests}
        is_tested = np.zeros(len(rows), bool)
        for train, test in _host.progress(_splits(units, folds, is_timed, best.seed), "folds"):
            is_tested |= test
            for label, request in requests.items():
                errors = _held_out_errors(inputs, request, rows[train], rows[test])
                by_level = judge.of_errors(errors, source.target.y[rows[test], None])
                values[label][test] = np.asarray(by_level).mean(axis=1)
    units = units[is_tested]
    if is_timed:
        units = units * TIME_BLOCKS // (units.max() + 1)
    tested = {label: own[is_tested] for label, own in values.items()}
    return _paired(tested, source.target.weight[rows[is_tested]], units)
