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


def test_a_checkpoint_resumes(tmp_path):
    path = shutil.copy(FOLDER / "moments_1.json", tmp_path)
    blend = jaxagg.combine_batches([None], "convex", checkpoint=path, resume=True)
    np.testing.assert_allclose(blend.weights, [0.75, 0.25])
