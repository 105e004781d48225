"""The notebooks' drawing style: simulations in colour, and truths and bounds in black."""

import matplotlib.pyplot as plt
import numpy as np


def panels(*titles, height=3.4, **options):
    """A row of axes with these titles, or the axes alone if there is one title."""
    width = 6.4 if len(titles) == 1 else 10
    _, axes = plt.subplots(1, len(titles), figsize=(width, height), layout="constrained", **options)
    for ax, title in zip(np.atleast_1d(axes), titles, strict=True):
        ax.set_title(title, fontsize=11)
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def mean_and_margin(replicates):
    """The mean over the first axis, and two standard errors of it."""
    values = np.asarray(replicates, float)
    return values.mean(axis=0), 2 * values.std(axis=0, ddof=1) / np.sqrt(len(values))


def band(ax, x, replicates, label, **style):
    """The mean of (replicates, points) as a line, in a band of two standard errors."""
    mean, margin = mean_and_margin(replicates)
    (line,) = ax.plot(x, mean, label=label, **style)
    ax.fill_between(x, mean - margin, mean + margin, color=line.get_color(), alpha=0.25, lw=0)


def dots(ax, x, replicates, label=None, **style):
    """The mean of (replicates, points) as dots, with bars of two standard errors."""
    ax.errorbar(x, *mean_and_margin(replicates), fmt="o", ms=4, capsize=2, label=label, **style)


def bars(ax, cases, replicates):
    """For each case, a bar with two standard errors for each (replicates, cases) in a dict."""
    places = np.arange(len(cases))
    for number, (name, values) in enumerate(replicates.items()):
        mean, margin = mean_and_margin(values)
        shift = 0.25 * (number - (len(replicates) - 1) / 2)
        ax.bar(places + shift, mean, 0.25, yerr=margin, label=name)
    ax.set_xticks(places, cases)


def ranking(ax, replicates):
    """A dot and two standard errors for each entry of a dict, from the top down."""
    means, margins = zip(*map(mean_and_margin, replicates.values()), strict=True)
    ax.errorbar(means, list(replicates), xerr=margins, fmt="o", ms=5, capsize=3)
    ax.set_ylim(len(means) - 0.5, -0.5)


def spread(ax, x, replicates, label, color="C0"):
    """The median of (replicates, points), in a band that holds 90% of the replicates."""
    low, median, high = np.quantile(replicates, [0.05, 0.5, 0.95], axis=0)
    ax.plot(x, median, color=color, label=label)
    ax.fill_between(x, low, high, color=color, alpha=0.25, lw=0)


def reference(ax, x, y, label, linestyle="--"):
    """A truth, an oracle or a bound."""
    y = np.broadcast_to(y, np.shape(x))
    ax.plot(x, y, color="black", linestyle=linestyle, linewidth=1.1, label=label)


def finish(ax, legend="best", **settings):
    """Sets labels and scales, and adds a legend at this place unless it is None."""
    ax.set(**settings)
    ax.tick_params("x", which="minor", labelbottom=False)
    if legend:
        ax.legend(frameon=False, fontsize=9, loc=legend)
