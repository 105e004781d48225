"""Probabilities and labels as users hold them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

import jaxagg
from jaxagg import combine_probabilities
from tests.reference import classifiers

P, Y = classifiers(300, 3)
P2, Y2 = classifiers(300, 3, classes=2)
PETS = np.array(["cat", "dog", "eel"])
CLEAN = combine_probabilities(P, Y).predict_proba(P)
CLEAN2 = combine_probabilities(P2[..., 1], Y2).predict_proba(P2[..., 1])


def frames(chances=P, columns=PETS, frame=pd.DataFrame):
    own = chances.transpose(1, 2, 0)
    return {
        name: frame(dict(zip(columns, x, strict=True))) for name, x in zip("abc", own, strict=True)
    }


def reordered():
    models = frames()
    return models | {"b": models["b"][["eel", "cat", "dog"]]}


@pytest.mark.parametrize(
    ("given", "y"),
    [
        (P.tolist(), Y.tolist()),
        (list(P.transpose(1, 0, 2)), Y[:, None].astype(float)),
        (np.asfortranarray(P), pd.Series(PETS[Y], dtype="category")),
        (P * np.random.default_rng(0).uniform(0.97, 1.03, (300, 3, 1)), Y + 1),
        (reordered(), PETS[Y]),
        (list(reordered().values()), pd.Series(PETS[Y])),
        (frames(frame=pl.DataFrame), pl.Series(PETS[Y])),
        (frames(P[..., ::-1], [f"p_{pet}" for pet in PETS[::-1]]), PETS[Y]),
        (frames(P[..., ::-1], [30, 20, 10]), 10 * (Y + 1)),
        (frames(columns=range(3)), Y + 1),
        (frames(columns=range(3)), PETS[Y]),
        (pd.concat(reordered(), axis=1), PETS[Y]),
        (xr.DataArray(P[..., ::-1], [range(300), [*"abc"], PETS[::-1]]), PETS[Y]),
        (reordered() | {"pet": PETS[Y]}, "pet"),
    ],
)
def test_every_form_gives_the_same_blend(given, y):
    blend = combine_probabilities(given, y)
    np.testing.assert_allclose(blend.predict_proba(given), CLEAN, atol=1e-6)
    np.testing.assert_allclose(blend.predict_proba(P), CLEAN, atol=1e-6)


@pytest.mark.parametrize(
    ("given", "y", "classes"),
    [
        (P2, Y2 > 0, [False, True]),
        (P2[..., 1], PETS[Y2], ["cat", "dog"]),
        (P2[..., 1], 2 * Y2 - 1, [-1, 1]),
        (pd.DataFrame(P2[..., 1]).assign(won=Y2 > 0), "won", [False, True]),
        ({"a": P2[:, 0], "b": P2[:, 1, 1], "c": pd.DataFrame({0: P2[:, 2, 0]})}, Y2, [0, 1]),
        (frames(P2[..., ::-1], [True, False]), pd.Series(Y2 > 0, dtype="boolean"), [False, True]),
    ],
)
def test_two_classes_in_every_form(given, y, classes):
    blend = combine_probabilities(given, y)
    assert blend.classes.tolist() == classes
    for new in (given, P2, P2[..., 1]):
        np.testing.assert_allclose(blend.predict_proba(new), CLEAN2, atol=1e-6)
    np.testing.assert_array_equal(blend.predict(given), np.array(classes)[CLEAN2.argmax(axis=1)])


def test_a_class_that_one_model_lacks_has_no_chance_under_it():
    lacking = P.copy()
    lacking[:, 1, 0] = 0
    lacking /= lacking.sum(axis=2, keepdims=True)
    models = frames(lacking)
    del models["b"]["cat"]
    found = combine_probabilities(models, PETS[Y]).predict_proba(models)
    np.testing.assert_allclose(found, combine_probabilities(lacking, Y).predict_proba(lacking))
    with pytest.raises(ValueError, match=r"'b'.*classes_"):
        combine_probabilities(models | {"b": models["b"].to_numpy()}, PETS[Y])


@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_that_y_lacks_keeps_its_column(absent):
    rows = np.flatnonzero(absent != Y)
    by_position = combine_probabilities(P[rows], Y[rows])
    by_name = combine_probabilities(frames(P[rows]), PETS[Y[rows]])
    stated = combine_probabilities(P[rows], PETS[Y[rows]], classes=PETS)
    assert by_name.classes.tolist() == PETS.tolist()
    for other in (by_name, stated):
        np.testing.assert_allclose(other.predict_proba(P), by_position.predict_proba(P))


@pytest.mark.parametrize("method", ["best", "convex", "greedy", "auto"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_stay_strictly_inside(method, dtype):
    hard = np.eye(3, dtype=dtype)[P.argmax(axis=2)]
    for given, y in [(hard, Y), (P2[..., 1].round(1).astype(dtype), Y2)]:
        blend = combine_probabilities(given, y, method)
        found = blend.predict_proba(given).astype(dtype)
        assert found.min() > 0
        assert found.max() < 1
        assert np.isfinite(blend.losses).all()


@pytest.mark.parametrize("loss", ["log", "brier", "auc"])
def test_failed_models_and_empty_rows_are_left_out(loss):
    messy = np.concatenate([P, np.nan * P[:, :1]], axis=1)
    messy[:20] = np.nan
    with pytest.warns(UserWarning, match="'3'.*failed"):
        blend = combine_probabilities(messy, Y, loss=loss)
    expected = combine_probabilities(P[20:], Y[20:], loss=loss)
    np.testing.assert_allclose(blend.predict_proba(messy[20:]), expected.predict_proba(P[20:]))
    assert blend.score == pytest.approx(expected.score)


def test_an_id_column_is_left_out():
    frame = pd.DataFrame(P2[..., 1]).assign(id=range(300), y=Y2)
    with pytest.warns(UserWarning, match="'id'"):
        blend = combine_probabilities(frame, "y")
    np.testing.assert_allclose(blend.predict_proba(frame), CLEAN2, atol=1e-6)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


@pytest.mark.parametrize(
    ("given", "y", "message"),
    [
        (np.log(P), Y, "logits"),
        (changed(P2[..., 1], (7, 2), 1.5), Y2, "'2' gives 1.5 at row 7.*logits"),
        (100 * P2[..., 1], Y2, "percent"),
        (P2.argmax(axis=2), Y2, "predict_proba, not predict"),
        (P2.argmax(axis=2) + 1, Y2 + 1, "predict_proba, not predict"),
        (P.argmax(axis=2), Y, "predict_proba"),
        (frames() | {"c": Y}, PETS[Y], "predict_proba, not predict"),
        ({"a": PETS[Y2]}, PETS[Y2], "predict_proba, not predict"),
        (changed(P, (7, 1), 0.9), Y, "'1'.*row 7.*sum to 2.7"),
        (changed(P, (7, 1, 2), np.nan), Y, "'1'.*row 7"),
        (changed(P, (slice(None), 1, 0), np.nan), Y, "'1'.*row 0"),
        (changed(P2[..., 1], (7, 1), np.nan), Y2, "'1'.*row 7"),
        (P, changed(Y, 5, 7), "4 labels.*7"),
        (frames(), changed(PETS[Y], 5, "fox"), "'fox'"),
        (P, changed(Y.astype(float), 5, np.nan), "y is .* at row 5"),
        (P, np.random.default_rng(0).normal(size=300), "use combine"),
        (P, np.eye(3)[Y][:, :2], "argmax"),
        (P.transpose(1, 0, 2), Y, "models come first"),
        (P[Y < 2], PETS[Y[Y < 2]], "classes="),
        (P[Y < 2], Y[Y < 2] + 1, "classes="),
        (P2[..., 0], PETS[Y2], "classes="),
        (frames(), pd.Series(PETS[Y])[::-1], "index"),
    ],
)
def test_refusals_name_the_cause(given, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        combine_probabilities(given, y)


def test_predict_checks_its_input_too():
    blend = combine_probabilities(frames(), PETS[Y], "mean")
    for new, message in [
        (np.log(P), "'a'.*row 0.*logits"),
        (changed(P, (7, 1), np.nan), "'b'.*row 7"),
        (P[:, :2], "shape"),
        (P[0], "shape"),
        ({"a": P[:, 0]}, "absent: 'b', 'c'"),
        (frames(columns=["cat", "dog", "fox"]), "'fox'"),
    ]:
        with pytest.raises(ValueError, match=message):
            blend.predict_proba(new)
    best = combine_probabilities(frames(), PETS[Y], "best")
    np.testing.assert_allclose(best.predict_proba({best.used[0]: P[:, 0]}), P[:, 0])
    assert blend.predict_proba(P[:0]).shape == (0, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: combine_probabilities(P, Y, "local"), "These can: auto"),
        (lambda: combine_probabilities(P, Y, loss="mae"), "no loss of probabilities"),
        (lambda: jaxagg.combine(P2[..., 1], Y2, loss="log"), "combine_probabilities"),
        (lambda: jaxagg.combine(P2[..., 1], PETS[Y2]), "combine_probabilities"),
        (lambda: jaxagg.compare(P, Y), 'loss="log"'),
    ],
)
def test_the_wrong_door_points_to_the_right_one(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("method", ["convex", "auto"])
@pytest.mark.parametrize("y", [PETS[Y2], Y2 > 0, Y2 + 5])
def test_it_saves_and_loads(method, y, tmp_path):
    blend = combine_probabilities(P2, y, method)
    blend.save(tmp_path / "blend.json")
    loaded = jaxagg.load(tmp_path / "blend.json")
    np.testing.assert_array_equal(loaded.predict_proba(P2), blend.predict_proba(P2))
    assert loaded.predict(P2).dtype == y.dtype
    assert repr(loaded) == repr(blend)


def test_columns_that_stand_for_other_classes_are_noticed():
    shuffled = P[..., [1, 2, 0]]
    with pytest.raises(ValueError, match="in that order"):
        combine_probabilities(shuffled, PETS[Y], "mean")
    for chances, y in [(shuffled, Y), (P2[..., 0], Y2)]:
        with pytest.warns(UserWarning, match="in that order"):
            combine_probabilities(chances, y, "mean")
    blend = combine_probabilities(shuffled, PETS[Y], classes=PETS[[1, 2, 0]])
    np.testing.assert_allclose(blend.predict_proba(shuffled), CLEAN[:, [1, 2, 0]], atol=0.02)


def test_chances_that_say_nothing_fit_any_order():
    for seed in range(20):
        chances = np.random.default_rng(seed).dirichlet(np.ones(3), (300, 3))
        assert combine_probabilities(chances, PETS[Y], "mean").classes.tolist() == PETS.tolist()


def test_labels_as_bytes_are_text():
    assert combine_probabilities(P, PETS.astype("S")[Y], "mean").classes.tolist() == PETS.tolist()
