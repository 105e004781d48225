"""Pictures of results. Each function takes and returns a matplotlib Axes. Needs `jaxagg[plot]`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import Container
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from jaxagg.models import core

if TYPE_CHECKING:
    from jaxagg import (
        AdditiveFit,
        Comparison,
        Denoised,
        Explanation,
        HorizonFit,
        ProbabilityBlend,
    )
    from jaxagg._tables import Data
    from jaxagg.combining.result import Fitted
    from jaxagg.means import ShrunkMeans
    from jaxagg.online import History

__all__ = [
    "comparison",
    "components",
    "denoised",
    "explanation",
    "horizon",
    "reliability",
    "risk_curves",
    "shrunk_means",
    "size_path",
    "weights",
    "weights_over_time",
]

MOST_BLENDS = 10


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    _, new = plt.subplots(figsize=(6, 3.6), layout="constrained")
    return new


def _text(names: Iterable[object]) -> list[str]:
    """Names that matplotlib will not typeset as mathematics."""
    return [str(name).replace("$", r"\$") for name in names]


def _legend(ax: Axes, handles: Sequence[Artist | Container], names: Iterable[object]) -> None:
    ax.legend(handles, _text(names), frameon=False)


def _few(blend: Fitted) -> dict[str, Fitted]:
    """A single blend, or those of a batch that is small enough to draw, by name."""
    if blend.losses.ndim == 1:
        return {"": blend}
    if blend.losses.ndim > 2 or len(blend.losses) > MOST_BLENDS:
        raise ValueError(f"This batch has over {MOST_BLENDS} blends. Draw one of them: blend[i].")
    names = blend.members or range(len(blend.losses))
    return {str(name): blend[number] for number, name in enumerate(names)}


def weights(blend: Fitted, ax: Axes | None = None, *, most: int = 20) -> Axes:
    """The `most` largest weights, or base weights. The blends of a batch stand side by side."""
    blends = _few(blend)
    ax = _axes(ax)
    values = np.array([core(one.model).weights for one in blends.values()])
    sizes = abs(values).max(axis=0)
    upwards = np.argsort(-sizes, stable=True)[: min(most, int(np.count_nonzero(sizes)))][::-1]
    height = 0.8 / len(values)
    bars = []
    for number, own in enumerate(values[:, upwards]):
        places = np.arange(len(own)) + 0.4 - (number + 0.5) * height
        colour = np.where(own < 0, "C3", "C0") if len(values) == 1 else f"C{number}"
        bars.append(ax.barh(places, own, height, color=colour))
    if len(values) > 1:
        _legend(ax, bars, blends)
    ax.set_yticks(range(len(upwards)), _text(blend.names[j] for j in upwards))
    ax.set_xlabel(blend.weight_title)
    return ax


def explanation(result: Explanation, ax: Axes | None = None, *, most: int = 20) -> Axes:
    """The `most` largest weights with their intervals, and the cost of dropping each."""
    ax = _axes(ax)
    upwards = result.ranking[:most][::-1]
    places = range(len(upwards))
    ax.hlines(places, result.low[upwards], result.high[upwards], linewidth=2)
    ax.plot(result.weights[upwards], places, "o")
    ax.axvline(0, color="grey", linewidth=1, zorder=0)
    ax.set_yticks(places, _text(result.names[j] for j in upwards))
    ax.set_xlabel(f"weight, with its {100 * result.level:g}% interval")
    costs = ax.secondary_yaxis("right")
    costs.set_yticks(places, [f"{cost:+.2g}" for cost in result.drop_one[upwards]])
    costs.set_ylabel(f"cost of dropping, in {result.metric}")
    return ax


def comparison(result: Comparison, ax: Axes | None = None) -> Axes:
    """Each method's held-out loss minus the best single candidate's, with two standard errors."""
    ax = _axes(ax)
    names = result.ranking[::-1]
    differences = [result.differences[name] for name in names]
    margins = [2 * result.standard_errors[name] for name in names]
    ax.errorbar(differences, range(len(names)), xerr=margins, fmt="o", capsize=3)
    ax.axvline(0, color="grey", linewidth=1)
    ax.set_yticks(range(len(names)), _text(names))
    ax.set_xlabel(f"held-out {result.metric} minus the best single candidate's")
    return ax


def reliability(
    blend: ProbabilityBlend,
    probabilities: Data,
    y: Data,
    ax: Axes | None = None,
    *,
    bins: int = 10,
) -> Axes:
    """How often a class occurs against the chance that it was given, with two standard errors.

    It shows the blend, and the candidate of its largest weight. Pass rows that it was not fitted
    to. With many classes, each one's chance counts, in bins of equal total chance.
    """
    from jaxagg.combining.classes.calibration import calibration_curves

    curves = calibration_curves(blend, probabilities, y, bins)
    ax = _axes(ax)
    handles = [
        ax.errorbar(curve.given, curve.observed, 2 * curve.standard_errors, marker="o", capsize=2)
        for curve in curves
    ]
    ax.axline((0, 0), slope=1, color="grey", linewidth=1, zorder=0)
    _legend(ax, handles, [curve.name for curve in curves])
    ax.set(xlabel="chance given", ylabel="share that occurred")
    return ax


def size_path(blend: Fitted, ax: Axes | None = None) -> Axes:
    """The loss on the fitted rows against the number of candidates, for a fit with `max_models`."""
    if "path" not in blend.details:
        raise ValueError("This blend has no path. Fit it with max_models.")
    blends = _few(blend)
    ax = _axes(ax)
    paths = np.array([one.details["path"] for one in blends.values()])
    lines = ax.plot(range(1, paths.shape[1] + 1), paths.T, "o-")
    if len(lines) > 1:
        _legend(ax, lines, blends)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="candidates", ylabel=f"{blend.metric} on the fitted rows")
    return ax


def weights_over_time(
    history: History,
    ax: Axes | None = None,
    *,
    series: object = None,
    most: int = 8,
    time: ArrayLike | None = None,
) -> Axes:
    """The stacked weights of an online blend. Beyond the `most` largest, candidates are pooled.

    Args:
        series: the label of the series to draw, or its position in a batch. By default, the first.
        time: for the horizontal axis: a value for each row of the input, or of that series.
    """
    label = series
    if history.forecasts.ndim == 2 and isinstance(series, int | np.integer):
        label = history.labels[series]
    if series is None and history.labels:
        first = 0 if history.layout is None else min(history.layout.series, default=0)
        label = history.labels[first]
    values = history[label].weights
    if values is None:
        raise ValueError("This history has no weights. Update with keep_weights=True.")
    if not len(values):
        raise ValueError(f"Series {label!r} has no rows in this history. Choose another.")
    if time is not None and np.shape(time) == history.forecasts.shape[-1:]:
        time = np.asarray(time)[history.rows_of(label)]
    ax = _axes(ax)
    if history.labels:
        ax.set_title(f"series {label}", parse_math=False)
    order = np.argsort(-values.sum(axis=0), kind="stable")
    layers = [values[:, j] for j in order[:most]]
    names = [history.names[j] for j in order[:most]]
    if len(order) > most:
        layers.append(values[:, order[most:]].sum(axis=1))
        names.append("others")
    xlabel = ""
    if time is None:
        time = range(len(values))
        xlabel = "row"
    handles = ax.stackplot(time, layers)
    ax.legend(handles, _text(names), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel=xlabel, ylabel="weight", ylim=(0, 1))
    ax.margins(x=0)
    return ax


def components(fit: AdditiveFit, ax: Axes | None = None, *, most: int = 6) -> Axes:
    """The `most` largest components of an additive fit, each against its feature's quantile."""
    ax = _axes(ax)
    levels = np.linspace(0, 1, 301)
    quantiles = np.column_stack([np.interp(levels, ranks, values) for values, ranks in fit.knots])
    largest = np.argsort(-fit.spread)[:most]
    lines = ax.plot(levels, fit.components(quantiles)[:, largest])
    _legend(ax, lines, (fit.names[j] for j in largest))
    ax.set(xlabel="quantile of the feature", ylabel="component")
    return ax


def risk_curves(
    x: ArrayLike,
    risks: Mapping[str, ArrayLike],
    bounds: Mapping[str, ArrayLike] | None = None,
    ax: Axes | None = None,
    **settings: object,
) -> Axes:
    """Risks as solid lines and bounds as dashed ones. `settings` go to `Axes.set`."""
    ax = _axes(ax)
    bounds = bounds or {}
    lines = []
    for curves, style in [(risks, "-"), (bounds, "--")]:
        for curve in curves.values():
            lines += ax.plot(x, np.broadcast_to(curve, np.shape(x)), style)
    _legend(ax, lines, [*risks, *bounds])
    ax.set_ylabel("risk")
    ax.set(**settings)
    ax.tick_params("x", which="minor", labelbottom=False)
    return ax


def denoised(x: ArrayLike, result: Denoised, ax: Axes | None = None) -> Axes:
    """A signal over its noisy input, or the two images side by side."""
    ax = _axes(ax)
    noisy = np.asarray(x)
    signal = np.asarray(result.signal)
    if signal.ndim == 1:
        time = getattr(result.signal, "index", range(len(signal)))
        dots = ax.plot(time, noisy, ".", markersize=2)
        dots[0].set_color("silver")  # Only now, so that the line takes the second colour.
        line = ax.plot(time, signal, "-")
        _legend(ax, [*dots, *line], ["noisy", "denoised"])
        return ax
    brightness = (np.hstack([noisy, signal]) - signal.min()) / (np.ptp(signal) or 1)
    ax.imshow(brightness.clip(0, 1), cmap="gray")
    ax.set_axis_off()
    return ax


def horizon(image: ArrayLike, fit: HorizonFit, ax: Axes | None = None) -> Axes:
    """The noisy image under its fitted horizon."""
    ax = _axes(ax)
    ax.imshow(image, cmap="gray")
    ax.plot(fit.horizon - 0.5, color="C1")  # Pixel centres are at whole numbers.
    ax.set_axis_off()
    return ax


def shrunk_means(
    result: ShrunkMeans, ax: Axes | None = None, *, level: float = 0.9, most: int = 30
) -> Axes:
    """Each estimate, and its shrunk mean and interval, in the order of the means.

    Beyond `most` rows, that many are shown, from the lowest to the highest at even ranks.
    """
    if np.ndim(result.tau):
        raise ValueError("This result is a batch. Plot one: jax.tree.map(lambda x: x[0], result).")
    ax = _axes(ax)
    columns = (result.estimates, result.means, *result.interval(level))
    names = list(columns[0].keys() if hasattr(columns[0], "keys") else range(len(columns[0])))
    estimates, means, low, high = (
        np.asarray(list(column.values()) if isinstance(column, dict) else column)
        for column in columns
    )
    ranks = np.linspace(0, len(means) - 1, min(most, len(means))).round().astype(int)
    shown = np.argsort(means, kind="stable")[ranks]
    places = np.arange(len(shown))
    bars = ax.hlines(places, low[shown], high[shown], color="C0")
    (raw,) = ax.plot(estimates[shown], places, "o", color="grey", fillstyle="none", markersize=5)
    (shrunk,) = ax.plot(means[shown], places, "o", color="C0", markersize=4)
    ax.set_yticks(places, _text(names[i] for i in shown), fontsize=min(10, 210 / len(shown)))
    if len(shown) < len(means):
        ax.set_ylabel(f"{len(shown)} of {len(means):,} rows")
    labels = ["estimate", "shrunk mean", f"{100 * level:g}% interval"]
    handles = [raw, shrunk, bars]
    ax.legend(handles, labels, frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    return ax
