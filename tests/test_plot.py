import matplotlib.pyplot as plt
import numpy as np
import pytest

import jaxagg
from jaxagg import plot
from tests.reference import classifiers, library

P, Y = library(100, 3)
NAMES = ["$x_1$", r"$\oops$", "_hidden"]
COLUMNS = dict(zip(NAMES, P.T, strict=True))


@pytest.fixture
def ax():
    plt.switch_backend("agg")
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()  # This raises if a name is parsed as mathematics.
    plt.close(figure)


def test_weights(ax):
    blend = jaxagg.combine(COLUMNS, Y, "mean")
    assert plot.weights(blend, ax) is ax
    np.testing.assert_allclose([bar.get_width() for bar in ax.patches], 1 / 3)
    assert {label.get_text().replace(r"\$", "$") for label in ax.get_yticklabels()} == set(NAMES)


def test_a_batch_shows_each_blend(ax):
    blend = jaxagg.combine(COLUMNS, Y, "greedy", loss=jaxagg.losses.Pinball([0.1, 0.9]))
    plot.weights(blend, ax)
    assert [text.get_text() for text in ax.get_legend().texts] == ["0.1", "0.9"]
    widths = sorted(bar.get_width() for bar in ax.containers[1])
    np.testing.assert_allclose(widths[-1], blend.weights[1].max())


def test_explanation(ax):
    result = jaxagg.explain(COLUMNS, Y, "convex")
    assert result.plot(ax) is ax
    top = result.weights.argmax()
    assert list(ax.collections[0].get_segments()[-1][:, 0]) == [result.low[top], result.high[top]]


def test_size_path(ax):
    blend = jaxagg.combine(COLUMNS, Y, max_models=3)
    np.testing.assert_array_equal(
        plot.size_path(blend, ax).lines[0].get_ydata(), blend.details["path"]
    )
    with pytest.raises(ValueError, match="max_models"):
        plot.size_path(jaxagg.combine(COLUMNS, Y))


def test_comparison(ax):
    result = jaxagg.compare(COLUMNS, Y, {r"$\oops$": "convex"}, folds=3)
    assert sorted(result.plot(ax).lines[0].get_xdata()) == sorted(result.differences.values())


def test_weights_over_time(ax):
    _, history = jaxagg.online.update(jaxagg.online.init(), COLUMNS, Y)
    assert len(plot.weights_over_time(history, ax).get_legend().get_texts()) == 3


def test_weights_over_time_draws_the_labelled_series_in_time_order(ax):
    frame = {"shop": [*"qpqp"], "day": [8, 1, 7, 2], "a": [1] * 4, "b": [3] * 4, "y": [3, 1, 3, 1]}
    _, history = jaxagg.online.update(jaxagg.online.init(), frame, "y", series="shop", time="day")
    plot.weights_over_time(history, ax, series="q", time=frame["day"])
    assert ax.get_legend().get_texts()[0].get_text() == "b"
    assert {(7, 0.5), (8, 1)} <= set(map(tuple, ax.collections[0].get_paths()[0].vertices))
    with pytest.raises(ValueError, match="no series 'r'"):
        plot.weights_over_time(history, ax, series="r")
    _, batch = jaxagg.online.update(jaxagg.online.init(), np.ones((3, 2, 2)), np.ones((3, 2)))
    assert plot.weights_over_time(batch, ax, series=-1).get_title() == "series 2"


def test_denoised_and_risk_curves(ax):
    result = jaxagg.denoise(Y, "bayes")
    np.testing.assert_array_equal(plot.denoised(Y, result, ax).lines[1].get_ydata(), result.signal)
    plot.risk_curves([1, 2], {"risk": [1, 2]}, {"bound": 3}, ax)
    assert ax.lines[-1].get_linestyle() == "--"


@pytest.mark.parametrize("classes", [2, 4])
def test_reliability_shows_an_overconfident_candidate_and_a_calibrated_blend(classes):
    chances, y = classifiers(8000, 3, classes, sharpness=2.5)
    blend = jaxagg.combine_probabilities(chances[:4000], y[:4000])
    ax = plot.reliability(blend, chances[4000:], y[4000:])
    blended, candidate = (np.ptp(bars[0].get_xydata(), axis=1).max() for bars in ax.containers)
    assert blended < 0.08 < 0.15 < candidate
    assert len(plot.weights(blend).patches) == 3


def test_shrunk_means(ax):
    result = jaxagg.shrink_means(dict(zip(NAMES, [3.0, 1.0, 2.0], strict=True)), 1.0)
    assert result.plot(ax, level=0.5) is ax
    assert list(ax.lines[0].get_xdata()) == [1, 2, 3]
    assert list(ax.lines[1].get_xdata()) == sorted(result.means.values())
    assert ax.get_yticklabels()[1].get_text() == "_hidden"
    ends = [end["_hidden"] for end in result.interval(0.5)]
    assert list(ax.collections[0].get_segments()[1][:, 0]) == ends

    many = jaxagg.shrink_means(Y[:20], 1.0)
    shown = plot.shrunk_means(many, ax, most=5).lines[-1].get_xdata()
    assert (len(shown), shown[0], shown[-1]) == (5, many.means.min(), many.means.max())
