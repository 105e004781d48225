"""Data as users hold it gives the clean result, or a refusal that names the cause."""

from decimal import Decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import jaxagg
from jaxagg.methods import REGISTRY
from tests import reference
from tests.reference import library

P, Y = (np.round(x * 20) for x in library(120, 3))
A, B, _ = P.T
NAMES = ["a", "b", "c"]
FRAME = pd.DataFrame(P, columns=NAMES)
EXPECTED = reference.convex(P, Y)
every_method = pytest.mark.parametrize("method", REGISTRY)


def weights_of(blend, predictions):
    return blend.weights_at(predictions).mean(axis=0)


def changed(array, index, value):
    array = array.copy()
    array[index] = value
    return array


TABLES = {
    "list": P.tolist(),
    "jax": jnp.asarray(P),
    "bfloat16": jnp.asarray(P, jnp.bfloat16),
    "float16": P.astype(np.float16),
    "big-endian": P.astype(">f8"),
    "int8": P.astype(np.int8),
    "object": P.astype(object),
    "masked": np.ma.masked_array(P),
    "dict": dict(zip(NAMES, P.T, strict=True)),
    "pandas": FRAME,
    "numbered": pd.DataFrame(P),
    "nested names": FRAME.set_axis(pd.MultiIndex.from_product([["m"], NAMES]), axis=1),
    "mixed": FRAME.astype({"a": "Int64", "b": object, "c": "float64[pyarrow]"}),
    "nullable": FRAME.astype("Float64"),
    "decimal": FRAME.map(Decimal),
    "polars": pl.from_pandas(FRAME),
    "polars ints": pl.from_pandas(FRAME).cast({"a": pl.Int16, "b": pl.Decimal(10, 2)}),
    "arrow": pa.table(dict(zip(NAMES, P.T, strict=True))),
    "arrow batch": pa.record_batch(dict(zip(NAMES, P.T, strict=True))),
}
TARGETS = {
    "column": Y[:, None],
    "list": Y.tolist(),
    "ints": Y.astype(int),
    "series": pd.Series(Y),
    "nullable": pd.Series(Y).astype("Int64"),
    "object": pd.Series(Y, dtype=object),
    "frame": pd.DataFrame({"y": Y}),
    "polars": pl.Series(Y),
    "arrow": pa.array(Y),
    "chunked": pa.chunked_array([Y[:5], Y[5:]]),
    "jax": jnp.asarray(Y),
}


@pytest.mark.parametrize("kind", TABLES)
def test_tables(kind):
    blend = jaxagg.combine(TABLES[kind], Y, "convex")
    np.testing.assert_allclose(blend.weights, EXPECTED, atol=1e-9)
    np.testing.assert_allclose(blend.predict(TABLES[kind]), P @ EXPECTED, atol=1e-7)


@pytest.mark.parametrize("kind", TARGETS)
def test_targets(kind):
    np.testing.assert_allclose(jaxagg.combine(FRAME, TARGETS[kind], "convex").weights, EXPECTED)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, dict])
def test_y_by_name_and_columns_by_name(convert):
    blend = jaxagg.combine(convert(FRAME.assign(y=Y)), "y", "convex")
    assert blend.names == ("a", "b", "c")
    shuffled = convert(FRAME.assign(note="text")[["c", "note", "a", "b"]])
    np.testing.assert_allclose(blend.predict(shuffled), P @ EXPECTED)


def test_duplicate_columns_share_their_weight():
    weights = jaxagg.combine(np.c_[A, A, B], Y, "convex").weights
    np.testing.assert_allclose([weights[:2].sum(), weights[2]], reference.convex(np.c_[A, B], Y))


DEGENERATE = {
    "duplicates": (np.c_[A, A, B], Y),
    "negated": (np.c_[-Y, -2 * Y, -3 * Y], Y),
    "constant columns": (np.ones((120, 3)), Y),
    "constant y": (P, np.full(120, 3.0)),
    "all constant": (np.zeros((120, 3)), np.zeros(120)),
    "one column": (P[:, :1], Y),
    "wide": library(6, 40),
}


@every_method
@pytest.mark.parametrize("kind", DEGENERATE)
def test_degenerate_data_gives_valid_weights(kind, method):
    predictions, y = DEGENERATE[kind]
    blend = jaxagg.combine(predictions, y, method)
    assert np.isfinite(blend.predict(predictions)).all()
    if method in ("best", "mean", "convex", "greedy", "arm"):
        assert blend.weights.min() >= 0
        assert blend.weights.sum() == pytest.approx(1)


@every_method
def test_a_leaked_column_wins_with_a_warning(method):
    with pytest.warns(UserWarning, match="'leak'.*leaked") as caught:
        blend = jaxagg.combine(FRAME[["a", "b"]].assign(leak=Y), Y, method)
    assert caught[0].filename == __file__
    middle = np.mean((np.argsort(np.c_[A, B, Y], stable=True)[:, 1]) == 2)
    expected = {"mean": 1 / 3, "trimmed_mean": 1 / 3, "median": middle}.get(method, 1)
    assert weights_of(blend, np.c_[A, B, Y])[2] == pytest.approx(expected, abs=0.02)


@every_method
@pytest.mark.parametrize(
    ("scale", "shift", "kind"),
    [(1e-6, 0, "f4"), (1e6, 0, "f4"), (1e30, 0, "f4"), (1, 1e6, "f4"), (1, 1e9, "f8")],
)
def test_units(scale, shift, kind, method):
    predictions, y = ((x * scale + shift).astype(kind) for x in library(120, 3))
    plain = [(x.astype(float) - shift) / scale for x in (predictions, y)]
    blend, expected = jaxagg.combine(predictions, y, method), jaxagg.combine(*plain, method)
    np.testing.assert_allclose(
        weights_of(blend, predictions), weights_of(expected, plain[0]), atol=1e-6
    )
    restored = (blend.predict(predictions) - shift) / scale
    np.testing.assert_allclose(restored, expected.predict(plain[0]), atol=1e-5)


def test_large_float32_input_far_from_zero_with_a_float64_target():
    predictions, y = library(6000, 200)
    predictions, y = np.float32(predictions + 1e6), y + 1e6
    weights = jaxagg.combine(predictions, y, "convex").weights
    np.testing.assert_allclose(weights, reference.convex(predictions, y), atol=1e-5)


@every_method
@pytest.mark.parametrize(("factor", "outlier"), [(1e6, 0), (1e6, 2e7), (1e300, 0)])
def test_a_wild_column_is_dropped(factor, outlier, method):
    with pytest.warns(UserWarning, match="'c'.*too large"):
        blend = jaxagg.combine(FRAME * [1, 1, factor], changed(Y, 100, Y[100] + outlier), method)
    assert "c" not in blend.used


@every_method
def test_failed_columns_and_empty_rows_are_left_out(method):
    frame = FRAME.assign(c=None)
    frame.iloc[:20], frame.iloc[-1] = np.nan, np.nan
    with pytest.warns(UserWarning, match="'c': all NaN"):
        blend = jaxagg.combine(frame, changed(Y, -1, np.nan), method)
    clean = jaxagg.combine(P[20:-1, :2], Y[20:-1], method)
    assert "c" not in blend.used
    for new in (FRAME[["b", "a"]], FRAME.assign(c=np.nan), changed(P, (3, 2), np.inf)):
        np.testing.assert_allclose(blend.predict(new), clean.predict(P[:, :2]), atol=1e-7)


def test_inputs_are_not_modified():
    predictions, y = changed(P, 0, np.nan), changed(Y, 0, np.nan)
    predictions.flags.writeable = y.flags.writeable = False
    weights = jaxagg.combine(predictions, y, "convex").weights
    np.testing.assert_allclose(weights, reference.convex(P[1:], Y[1:]))


GAP = pd.DataFrame(changed(P, (7, 1), np.nan), columns=NAMES)
REFUSED = {
    "nan": (GAP, Y, "'b' is nan at row 7"),
    "null": (pl.from_pandas(GAP), Y, "'b' is nan at row 7"),
    "NA": (GAP.astype("Int64"), Y, "'b' is nan at row 7"),
    "masked": (np.ma.masked_array(P, GAP.isna()), Y, "'1' is nan at row 7"),
    "labelled": (GAP.set_axis(range(100, 220)), Y, r"row 7 \(index 107\)"),
    "inf": (changed(P, (9, 2), -np.inf), Y, "'2' is -inf at row 9"),
    "inf column": (changed(P, np.s_[:, 2], np.inf), Y, "'2' is inf at row 0"),
    "nan target": (P, changed(Y, 4, np.nan), "y is not finite at row 4"),
    "index order": (FRAME, pd.Series(Y)[::-1], "another pandas index"),
    "dict index": ({"a": FRAME.a, "b": FRAME.b[::-1]}, Y, "another pandas index"),
    "transposed": (P.T, Y, "transposed"),
    "text": (FRAME.assign(city="Oslo"), Y, "'city'.*numbers"),
    "numeric text": (FRAME.astype({"b": str}), Y, "'b'.*numbers"),
    "polars text": (pl.from_pandas(FRAME.assign(city="Oslo")), Y, "'city'.*numbers"),
    "dates": (FRAME.assign(day=pd.Timestamp("2020-01-01")), Y, "'day'.*numbers"),
    "complex": (P + 1j, Y, "real numbers"),
    "duplicate names": (FRAME.set_axis(["a", "a", "b"], axis=1), Y, "'a'"),
    "same as text": (FRAME.set_axis([1, "1", "b"], axis=1), Y, "Duplicate"),
    "few rows": (P[:2], Y[:2], "Too few rows"),
    "no rows": (P[:0], Y[:0], "at least one"),
    "all empty": (P * np.nan, Y, "Too few rows"),
    "ragged": ([[1, 2], [3]], [1, 2], "rectangular"),
    "unknown y": (FRAME, "target", "'target' is not a column"),
    "lazy": (pl.from_pandas(FRAME).lazy(), Y, "Collect"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_refusals(kind):
    predictions, y, message = REFUSED[kind]
    with pytest.raises((ValueError, TypeError), match=message):
        jaxagg.combine(predictions, y)


@pytest.mark.parametrize(
    ("new", "message"),
    [
        (P[:, :2], r"shape \(rows, 3\)"),
        (P.T, r"shape \(rows, 3\)"),
        (P[:, 0], r"shape \(rows, 3\)"),
        (FRAME[["a", "c"]], "absent: 'b'"),
        (GAP, "'b' has weight, but is not finite at row 7"),
    ],
)
def test_refusals_at_predict(new, message):
    with pytest.raises(ValueError, match=message):
        jaxagg.combine(FRAME, Y, "mean").predict(new)


@pytest.mark.parametrize("name", [None, "id"])
def test_a_stored_pandas_index_is_not_a_candidate(name):
    frame = FRAME.assign(y=Y).sample(frac=1, random_state=0).rename_axis(name)
    assert jaxagg.combine(pa.table(frame), "y").names == ("a", "b", "c")


def test_ordered_categories_and_numpy_seeds():
    weeks = pd.Series(
        pd.Categorical.from_codes(np.arange(120) // 4, [f"w{i}" for i in range(30)], True)
    )
    found = jaxagg.combine(FRAME, Y, time=weeks, seed=np.int64(3))
    np.testing.assert_array_equal(
        found.weights, jaxagg.combine(P, Y, time=np.arange(120) // 4, seed=3).weights
    )


def test_a_vector_is_one_row_so_predict_can_be_vmapped():
    blend = jaxagg.combine(P, Y, "convex")
    assert blend.predict(P[0]) == pytest.approx(blend.predict(P)[0])
    np.testing.assert_allclose(jax.vmap(blend.predict)(P), blend.predict(P), atol=1e-4)
    np.testing.assert_allclose(jax.grad(blend.predict)(P[0]), blend.weights, atol=1e-6)


def test_one_huge_row_that_all_get_right_is_no_leak():
    blend = jaxagg.combine(np.vstack([P, np.full(3, 1e9)]), np.append(Y, 1e9), "convex")
    np.testing.assert_allclose(blend.weights, jaxagg.combine(P, Y, "convex").weights, atol=1e-6)
