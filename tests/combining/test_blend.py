import json
import os
import pickle

import numpy as np
import pytest

import jaxagg
from tests.reference import library

P, Y = library(50, 3)
NAMES = ["<b>x</b>", "$x_1$", "naïve\nmodel"]
COLUMNS = dict(zip(NAMES, P.T, strict=True))


@pytest.fixture
def blend():
    return jaxagg.combine(COLUMNS, Y, "mean")


def test_names_stay_text(blend):
    page = blend._repr_html_()
    assert "&lt;b&gt;x&lt;/b&gt;" in page
    assert "$x_1$" not in page
    assert "naïve\\nmodel" in repr(blend)
    assert len(repr(blend).splitlines()) == 5


def test_a_long_table_is_cut():
    assert repr(jaxagg.combine(*library(50, 30), "mean")).endswith("and 10 more")


def test_it_is_frozen(blend):
    with pytest.raises(ValueError, match="read-only"):
        blend.weights[0] = 1


@pytest.mark.parametrize("batched", [False, True])
def test_round_trip(batched, tmp_path):
    columns = {**COLUMNS, "failed": Y * np.nan}
    data = (np.stack([np.stack([*columns.values()], 1)] * 2), [Y, Y]) if batched else (columns, Y)
    with pytest.warns(UserWarning, match="all NaN"):
        blend = jaxagg.combine(*data)
    blend.save(tmp_path / "blend.json")
    for copy in (jaxagg.load(str(tmp_path / "blend.json")), pickle.loads(pickle.dumps(blend))):
        assert repr(copy) == repr(blend)
        np.testing.assert_array_equal(copy.losses, blend.losses)
        np.testing.assert_array_equal(copy.predict(data[0]), blend.predict(data[0]))


def test_a_failed_save_leaves_the_old_file(blend, tmp_path, monkeypatch):
    path = tmp_path / "blend.json"
    path.write_text("old")

    def fail(_):
        raise OSError("disk full")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="disk full"):
        blend.save(path)
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_saving_keeps_links_and_permissions(blend, tmp_path):
    path, link = tmp_path / "blend.json", tmp_path / "latest.json"
    path.touch(0o600)
    link.symlink_to(path)
    blend.save(link)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o600
    assert jaxagg.load(path).names == tuple(NAMES)


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:-30], "truncated"),
        (lambda text: "[1, 2]", "not saved by jaxagg"),
        (edited(format="other"), "not saved by jaxagg"),
        (edited(version=99), "upgrade jaxagg"),
        (edited(weights=[1, 0]), "damaged"),
        (edited(weights=[1, None, 0]), "damaged"),
        (edited(surprise=1), "damaged"),
    ],
)
def test_bad_files_are_refused(damage, message, blend, tmp_path):
    path = tmp_path / "blend.json"
    blend.save(path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        jaxagg.load(path)
