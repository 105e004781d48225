"""Files that earlier releases saved must open, and predict what they did then."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxagg

FOLDER = Path(__file__).parent / "saved"
CASES = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", CASES["predictions"])
def test_it_opens_and_predicts(name):
    predicted = jaxagg.load(FOLDER / name).predict(CASES["input"])
    np.testing.assert_allclose(predicted, CASES["predictions"][name], rtol=1e-9)


def test_a_blend_of_classifiers_opens():
    blend = jaxagg.load(FOLDER / "classes_3.json")
    record = {"a": 0.2, "b": 0.4, "c": 0.9}
    np.testing.assert_allclose(blend.predict_proba(record), [0.6679457747, 0.3320542253])
    assert blend.predict(record) == "no"


@pytest.mark.parametrize("name", ["blend_1.json", "local_1.json"])
def test_version_1_gets_the_guard(name):
    blend = jaxagg.load(FOLDER / name)
    minority = {"a": [0.0], "b": [1e6], "c": [0.1]}
    majority = {"a": [900.0], "b": [-1], "c": [-1.2]}
    assert abs(blend.predict(minority)) < 3
    assert blend.predict(majority) == blend.predict(majority, guard=False)


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_resumes(version, tmp_path):
    path = shutil.copy(FOLDER / f"moments_{version}.json", tmp_path)
    blend = jaxagg.combine_batches([None], "convex", checkpoint=path, resume=True)
    np.testing.assert_allclose(blend.weights, [0.75, 0.25])


def test_a_version_1_checkpoint_never_stands_in_for_other_data(tmp_path):
    path = shutil.copy(FOLDER / "moments_1.json", tmp_path)
    other = [([[0, 4], [1, 5], [2, 6]], [3, 4, 5])]
    blend = jaxagg.combine_batches(other, "convex", checkpoint=path, resume=True)
    np.testing.assert_allclose(blend.weights, [0.25, 0.75])
