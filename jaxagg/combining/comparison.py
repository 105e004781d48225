"""Whether combining helps, by cross-validation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np

from jaxagg import _host, losses
from jaxagg._display import Displayed, Listing
from jaxagg.combining.fitting import Request, check_request, fit_blend
from jaxagg.combining.inputs import Inputs, read_inputs
from jaxagg.combining.vetting import vet
from jaxagg.methods import resolve
from jaxagg.methods.splitting import scramble

BASELINES = ("best", "mean")
TIME_BLOCKS = 20  # Errors in time are taken as independent between this many periods.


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

    def plot(self, ax: Any = None) -> Any:
        """Draws the differences, as `jaxagg.plot.comparison` does."""
        import jaxagg.plot

        return jaxagg.plot.comparison(self, ax)

    def _listing(self) -> Listing:
        rows = []
        for name in sorted(self.losses, key=self.losses.__getitem__):
            difference, error = self.differences[name], self.standard_errors[name]
            verdict = (
                "unclear"
                if abs(difference) <= 2 * error
                else "better"
                if difference < 0
                else "worse"
            )
            rows.append(
                (
                    name,
                    self.losses[name],
                    f"{difference:+.3g}",
                    f"{error:.2g}",
                    verdict * (name != "best"),
                )
            )
        header = ["method", "loss", "minus best", "standard error", "verdict"]
        return Listing("Cross-validated loss, against the best single candidate", header, rows)


def _splits(
    units: np.ndarray, folds: int, timed: bool, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Masks of the training and the held-out rows. In time, the first period is only trained on."""
    if timed:
        counts = np.bincount(units)
        fold = ((counts.cumsum() - counts / 2) * (folds + 1) // len(units))[units]
    else:
        fold = (np.argsort(scramble(np.arange(units.max() + 1), seed)) % folds)[units]
    for k in np.unique(fold)[timed:]:
        yield fold < k if timed else fold != k, fold == k


def _held_out_errors(
    inputs: Inputs, request: Request, train: np.ndarray, test: np.ndarray
) -> np.ndarray:
    weight = np.zeros(inputs.y.shape)
    weight[:, train] = 1 if inputs.weight is None else inputs.weight[:, train]
    blend, new = (
        fit_blend(replace(inputs, weight=weight, quiet=True), request),
        inputs.take(np.s_[:, test]),
    )
    series = None if new.series is None else inputs.series_labels[new.series[0]]
    predicted = blend.predict(
        new.predictions if inputs.batched else new.predictions[0], series=series
    )
    return predicted.reshape(len(test), -1) - new.y[0, :, None]


def compare(
    predictions: Any,
    y: Any,
    methods: Sequence[Any] | Mapping[str, Any] = ("greedy", "convex", "auto"),
    *,
    folds: int = 10,
    loss: Any = "squared",
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    series: Any = None,
    max_models: int | None = None,
    missing: str = "raise",
    seed: int = 0,
) -> Comparison:
    """Cross-validates each method, beside the best single candidate and the mean.

    Args:
        predictions, y: as for `combine`, for one problem.
        methods: names or objects, or a dict from labels to them.
        folds: with `time`, each is predicted from earlier rows only. With `series` and neither
            `time` nor `groups`, whole series are held out.
        loss, sample_weight, groups, time, series, max_models, missing, seed: as for `combine`.
            `max_models` does not bind the baselines.
    """
    _host.check_count("folds", folds, 2, 1000)
    if not isinstance(methods, Mapping):
        listed: Any = methods if isinstance(methods, list | tuple) else [methods]
        methods = {m if isinstance(m, str) else repr(resolve(m)): m for m in listed}
    settings = {"missing": missing, "seed": seed, "series": series is not None}
    requests = {
        label: check_request(method, loss, None if method in BASELINES else max_models, **settings)  # type: ignore[arg-type]
        for label, method in {**methods, **{name: name for name in BASELINES}}.items()
    }
    best = requests["best"]
    levels = losses.levels_of(best.options.loss)
    predictions = np.asarray(predictions) if isinstance(predictions, jax.Array) else predictions
    inputs = read_inputs(predictions, y, sample_weight, groups, time, series, levels)
    if inputs.batched and levels is None:
        raise ValueError("compare takes one problem, not a batch. Call it on each.")
    with _host.full_precision():
        options = best.options._replace(loss=losses.Pinball()) if levels else best.options
        problem = vet(inputs.take(np.s_[:1]), options, best.skip)
        judge = best.options.loss if levels else problem.options.loss  # Huber's now has its width.
        rows = np.flatnonzero(problem.tiles.weight[0])
        units, timed = problem.splitting.units(0, rows), time is not None
        values = np.full((len(requests), len(rows)), np.nan)
        for train, test in _host.progress(list(_splits(units, folds, timed, seed)), "folds"):
            for i, request in enumerate(requests.values()):
                errors = _held_out_errors(inputs, request, rows[train], rows[test])
                values[i, test] = np.mean(
                    judge.of_errors(errors, inputs.y[0, rows[test], None]), axis=1
                )
    tested = ~np.isnan(values[0])
    values, units, weight = values[:, tested], units[tested], problem.tiles.weight[0, rows[tested]]
    units = np.unique(
        units * TIME_BLOCKS // (units.max() + 1) if timed else units, return_inverse=True
    )[1]
    weight, gaps = weight / weight.sum(), values - values[list(requests).index("best")]
    sums = np.array([np.bincount(units, weight * (gap - gap @ weight)) for gap in gaps])
    errors = (
        np.sqrt((sums**2).sum(axis=1) * (units.max() + 1) / units.max())
        if units.any()
        else np.full(len(gaps), np.inf)
    )
    found = (values @ weight, gaps @ weight, errors)
    return Comparison(*(dict(zip(requests, x.tolist(), strict=True)) for x in found))
