"""Pictures of results. Each function takes and returns a matplotlib Axes. Needs `jaxagg[plot]`."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

__all__ = [
    "comparison",
    "components",
    "denoised",
    "horizon",
    "risk_curves",
    "size_path",
    "weights",
    "weights_over_time",
]


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=(6, 3.6), layout="constrained")[1] if ax is None else ax


def _text(names: Iterable[object]) -> list[str]:
    """Names that matplotlib will not typeset as mathematics."""
    return [str(name).replace("$", r"\$") for name in names]


def _legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], **options: Any) -> None:
    ax.legend(handles, _text(names), frameon=False, **options)


def weights(blend: Any, ax: Axes | None = None, *, most: int = 20) -> Axes:
    """The `most` largest weights: a batch's mean, or the base weights of a local blend."""
    ax = _axes(ax)
    values = np.atleast_2d(blend.weights if hasattr(blend, "weights") else blend.base_weights).mean(
        axis=0
    )
    order = np.argsort(-np.abs(values), kind="stable")[: min(most, np.count_nonzero(values))][::-1]
    ax.barh(range(len(order)), values[order], color=np.where(values[order] < 0, "C3", "C0"))
    ax.set_yticks(range(len(order)), _text(blend.names[j] for j in order))
    ax.set_xlabel("weight")
    return ax


def comparison(result: Any, ax: Axes | None = None) -> Axes:
    """Each method's held-out loss minus the best single candidate's, with two standard errors."""
    ax, names = _axes(ax), sorted(result.losses, key=result.losses.get, reverse=True)
    gaps, errors = (
        [found[name] for name in names] for found in (result.differences, result.standard_errors)
    )
    ax.errorbar(gaps, range(len(names)), xerr=2 * np.array(errors), fmt="o", capsize=3)
    ax.axvline(0, color="grey", linewidth=1)
    ax.set_yticks(range(len(names)), _text(names))
    ax.set_xlabel("held-out loss minus the best single candidate's")
    return ax


def size_path(blend: Any, ax: Axes | None = None) -> Axes:
    """The loss on the fitted rows against the number of candidates, for a fit with `max_models`."""
    if "path" not in blend.details:
        raise ValueError("This blend has no path. Fit it with max_models.")
    ax, path = _axes(ax), np.atleast_2d(blend.details["path"]).mean(axis=0)
    ax.plot(range(1, len(path) + 1), path, "o-")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="candidates", ylabel="loss on the fitted rows")
    return ax


def weights_over_time(
    history: Any, ax: Axes | None = None, *, series: int = 0, most: int = 8, time: Any = None
) -> Axes:
    """The stacked weights of an online blend. Beyond the `most` largest, candidates are pooled."""
    if history.weights is None:
        raise ValueError("This history has no weights. Update with keep_weights=True.")
    ax, values = (
        _axes(ax),
        (history.weights[series] if history.weights.ndim == 3 else history.weights).T,
    )
    order = np.argsort(-values.sum(axis=1), kind="stable")
    layers, names = list(values[order[:most]]), [history.names[j] for j in order[:most]]
    if len(order) > most:
        layers, names = [*layers, values[order[most:]].sum(axis=0)], [*names, "others"]
    handles = ax.stackplot(range(values.shape[1]) if time is None else time, layers)
    _legend(ax, handles, names, loc="upper left", bbox_to_anchor=(1, 1))
    ax.set(xlabel="row" if time is None else "", ylabel="weight", ylim=(0, 1))
    ax.margins(x=0)
    return ax


def components(fit: Any, ax: Axes | None = None, *, most: int = 6) -> Axes:
    """The `most` largest components of an additive fit, each against its feature's quantile."""
    ax, ranks = _axes(ax), np.linspace(0, 1, 301)
    grid = np.column_stack([np.interp(ranks, knots[1], knots[0]) for knots in fit.knots])
    order = np.argsort(-fit.spread)[:most]
    _legend(ax, ax.plot(ranks, fit.components(grid)[:, order]), (fit.names[j] for j in order))
    ax.set(xlabel="quantile of the feature", ylabel="component")
    return ax


def risk_curves(
    x: Any,
    risks: Mapping[str, Any],
    bounds: Mapping[str, Any] | None = None,
    ax: Axes | None = None,
    **settings: Any,
) -> Axes:
    """Risks as solid lines and bounds as dashed ones. `settings` go to `Axes.set`."""
    ax, bounds = _axes(ax), bounds or {}
    styled = [*((y, "-") for y in risks.values()), *((y, "--") for y in bounds.values())]
    _legend(
        ax,
        [ax.plot(x, np.broadcast_to(y, len(x)), style)[0] for y, style in styled],
        [*risks, *bounds],
    )
    ax.set(**{"ylabel": "risk", **settings})
    ax.tick_params("x", which="minor", labelbottom=False)
    return ax


def denoised(x: Any, result: Any, ax: Axes | None = None) -> Axes:
    """A signal over its noisy input, or the two images side by side."""
    ax, signal = _axes(ax), np.asarray(result.signal)
    if signal.ndim == 1:
        time = getattr(result.signal, "index", range(len(signal)))
        lines = ax.plot(time, np.asarray(x), ".", time, signal, "-", markersize=2)
        lines[0].set_color("silver")
        _legend(ax, lines, ["noisy", "denoised"])
    else:
        ax.imshow(
            ((np.hstack([x, signal]) - signal.min()) / (np.ptp(signal) or 1)).clip(0, 1),
            cmap="gray",
        )
        ax.set_axis_off()
    return ax


def horizon(image: Any, fit: Any, ax: Axes | None = None) -> Axes:
    """The noisy image under its fitted horizon."""
    ax = _axes(ax)
    ax.imshow(image, cmap="gray")
    ax.plot(fit.horizon - 0.5, color="C1")  # Pixel centres are at whole numbers.
    ax.set_axis_off()
    return ax
