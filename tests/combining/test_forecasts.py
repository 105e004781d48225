import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxagg
from tests import reference
from tests.reference import library, mse

P, Y = library(3000, 4)
CODES = np.random.default_rng(0).integers(0, 60, 3000)


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("method", ["auto", "convex"])
def test_offsets_are_learnt_saved_and_not_given_to_strangers(method, loss, tmp_path):
    offsets = np.random.default_rng(1).normal(size=60)
    frame = pd.DataFrame(P, columns=[*"abcd"]).assign(
        y=Y + offsets[CODES], shop=CODES, t=range(3000)
    )
    fitted = jaxagg.combine(frame, "y", method, loss=loss, series="shop", time="t")
    fitted.save(tmp_path / "blend.json")
    blend = jaxagg.load(tmp_path / "blend.json")
    added = blend.predict(pl.from_pandas(frame)) - P @ blend.weights
    assert mse(added, offsets[CODES]) < 0.05
    np.testing.assert_allclose(blend.predict(P, series=CODES * 1.0), fitted.predict(frame))
    np.testing.assert_allclose(blend.predict(P, series=["new"] * 3000), P @ blend.weights, atol=0.1)
    with pytest.raises(ValueError, match="columns 'shop', or series="):
        blend.predict(P)


def test_offsets_vanish_when_there_are_none_and_scales_do_not_matter():
    plain = jaxagg.combine(P, Y, series=CODES)
    assert np.abs(plain.offsets.values).max() < 0.05
    scale = 10.0 ** (CODES % 7)
    scaled = jaxagg.combine((P + 9) * scale[:, None], (Y + 9) * scale, series=CODES)
    np.testing.assert_allclose(scaled.weights, plain.weights, atol=1e-6)


def test_gaps_take_their_rows_mean(tmp_path):
    gappy = np.where(np.random.default_rng(0).uniform(size=P.shape) < [0, 0.3, 0.5, 0.9], np.nan, P)
    filled = np.where(np.isnan(gappy), np.nanmean(gappy, axis=1, keepdims=True), gappy)
    with pytest.raises(ValueError, match='missing="skip"'):
        jaxagg.combine(gappy, Y)
    jaxagg.combine(gappy, Y, "convex", missing="skip").save(tmp_path / "blend.json")
    predicted = jaxagg.load(tmp_path / "blend.json").predict(gappy)
    np.testing.assert_allclose(predicted, filled @ reference.convex(filled, Y), atol=1e-9)


@pytest.mark.parametrize("method", ["mean", "best", "convex", "auto", "local", "arm"])
def test_newcomers_count_and_no_one_of_them_is_favoured(method):
    frame = pd.DataFrame(P).assign(new=np.nan, newer=np.nan)
    blend = jaxagg.combine(frame, Y, method, missing="skip")
    assert mse(blend.predict({"new": Y, "newer": Y}), Y) < 0.05
    a, b = (blend.predict(frame.assign(**{name: Y})) for name in ("new", "newer"))
    np.testing.assert_allclose(a, b, atol=1e-6)
    if method == "mean":
        np.testing.assert_allclose(a, (P.sum(axis=1) + Y) / 5)


def test_a_wild_column_does_not_fill_gaps():
    gappy = np.c_[P, 1e6 * P[:, 0]]
    gappy[::2, 0] = np.nan
    with pytest.warns(UserWarning, match="'4'.*too large"):
        blend = jaxagg.combine(gappy, Y, "mean", missing="skip")
    np.testing.assert_allclose(blend.predict(gappy), np.nanmean(gappy[:, :4], axis=1))
