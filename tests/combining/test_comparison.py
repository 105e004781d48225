import numpy as np
import pytest

import jaxagg
from jaxagg.combining.holding_out import Trial
from jaxagg.losses import Pinball
from tests import reference
from tests.reference import library, mse

P, Y = library(300, 5)


def test_leave_one_out_matches_a_plain_loop():
    predictions, y = P[:30], Y[:30]
    errors = []
    for i in range(30):
        rest = np.delete(predictions, i, 0), np.delete(y, i)
        best = ((rest[0] - rest[1][:, None]) ** 2).mean(axis=0).argmin()
        errors.append(
            (np.array([predictions[i] @ reference.convex(*rest), predictions[i, best]]) - y[i]) ** 2
        )
    gaps = -np.diff(errors)[:, 0]
    result = jaxagg.compare(predictions, y, ["convex"], folds=30)
    assert result.differences["convex"] == pytest.approx(gaps.mean())
    assert result.standard_errors["convex"] == pytest.approx(gaps.std(ddof=1) / 30**0.5)
    assert result.losses["mean"] == pytest.approx(mse(predictions.mean(axis=1), y))


@pytest.mark.parametrize("role", ["groups", "time"])
def test_folds_keep_groups_whole_and_never_look_ahead(role, monkeypatch):
    labels, seen = np.random.default_rng(0).integers(0, 40, 300), []
    plan = Trial.splits

    def spy(*arguments):
        seen.extend(plan(*arguments))
        return seen

    monkeypatch.setattr(Trial, "splits", spy)
    result = jaxagg.compare(P, Y, "convex", **{role: labels})
    assert len(seen) == 10
    errors = [P[test] @ reference.convex(P[train], Y[train]) - Y[test] for train, test in seen]
    assert result.losses["convex"] == pytest.approx(np.mean(np.concatenate(errors) ** 2))
    for train, test in ((labels[split.train], labels[split.test]) for split in seen):
        assert train.max() < test.min() if role == "time" else not set(train) & set(test)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"loss": "huber"},
        {"loss": Pinball([0.3, 0.7])},
        {"series": np.arange(900) % 30},
        {"max_models": 3},
    ],
)
def test_it_says_when_combining_helps(options):
    result = jaxagg.compare(*library(900, 5), folds=3, **options)
    assert result.differences["auto"] < -2 * result.standard_errors["auto"]
    assert "better" in repr(result).splitlines()[2]


def test_a_failed_column_is_reported_once():
    with pytest.warns(UserWarning, match="all NaN") as caught:
        jaxagg.compare(np.c_[P, Y * np.nan], Y, ["convex"], folds=3)
    assert len(caught) == 1


def test_a_baseline_keeps_its_label():
    with pytest.raises(ValueError, match="label of a baseline"):
        jaxagg.compare(*library(), {"mean": "best"})


@pytest.mark.parametrize("classes", [2, 3])
def test_brier_scores_are_those_of_the_chances(classes):
    chances, y = reference.classifiers(300, 3, classes)
    found = jaxagg.compare(chances, y, "convex", loss="brier", folds=3)
    expected = jaxagg.combine_probabilities(chances, y, "mean", loss="brier").score
    assert found.losses["mean"] == pytest.approx(expected)


def test_the_default_methods_are_those_that_take_the_loss():
    found = jaxagg.compare(*reference.classifiers(300, 3, 2), loss="auc", folds=2)
    assert set(found.losses) == {"best", "mean", "greedy", "auto"}
