"""Probabilities under jit and vmap, in batches, and in tiles."""

import re
from functools import partial

import jax
import numpy as np
import pytest
from sklearn import metrics

from jaxagg import combine_probabilities, methods
from tests.reference import classifiers

P, Y = classifiers(300, 4)
P2, Y2 = classifiers(300, 4, classes=2)
CASES = {
    "auto": (P, Y, {"time": np.arange(300) // 5}),
    "brier": (P, Y, {"method": "convex", "loss": "brier", "sample_weight": np.arange(300) % 3}),
    "arm": (P, Y, {"method": methods.ARM(shuffles=3), "sample_weight": np.arange(300) % 3}),
    "greedy": (P2[..., 1], Y2, {"method": "greedy"}),
    "auc": (P, Y, {"method": methods.Greedy(4), "loss": "auc"}),
    "metric": (P2, Y2, {"method": methods.Greedy(3), "loss": metrics.average_precision_score}),
}
# These programs run once on a few rows, so optimising their machine code is wasted.
jit = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})


def fitted(chances, y, **options):
    return combine_probabilities(chances, y, **options).predict_proba(chances)


@pytest.mark.parametrize("name", CASES)
def test_a_traced_fit_is_the_eager_one(name, x64):
    chances, y, options = CASES[name]
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        traced = jit(partial(fitted, **options))(chances, y)
    np.testing.assert_allclose(traced, fitted(chances, y, **options), atol=1e-6)


def test_vmap_in_float32_and_what_would_be_refused():
    chances = np.float32([P2[..., 1], P2[::-1, :, 1], 2 * P2[..., 1], P2[..., 1]])
    y = np.array([Y2, Y2[::-1], Y2, 2 * Y2])
    batch = jit(jax.vmap(fitted))(chances, y)
    assert batch.dtype == np.float32
    for i in range(2):
        np.testing.assert_allclose(batch[i], fitted(chances[i], y[i]), atol=2e-3)
    assert np.isnan(batch[2:]).all()


@pytest.mark.parametrize(("problems", "method"), [(3, "auto"), (40, "arm")])
def test_a_batch_is_its_problems(problems, method):
    chances, y = map(
        np.stack, zip(*(classifiers(60, 4, seed=i) for i in range(problems)), strict=True)
    )
    batch = combine_probabilities(chances, y, method)
    predicted = batch.predict_proba(chances)
    for i in (0, -1):
        np.testing.assert_allclose(predicted[i], fitted(chances[i], y[i], method=method), atol=1e-6)
        np.testing.assert_allclose(batch[i].predict_proba(chances[i]), predicted[i])


@pytest.mark.parametrize(("method", "width"), [("auto", (200, 10)), ("arm", (2000,))])
def test_a_large_fit_lowers_for_accelerators(method, width):
    rows = 1_200_000
    shapes = (
        jax.ShapeDtypeStruct((rows, *width), np.float32),
        jax.ShapeDtypeStruct((rows,), np.int32),
    )
    program = jax.jit(partial(fitted, method=method))
    text = jax.export.export(program, platforms=["cuda", "tpu"])(*shapes).mlir_module()
    assert "callback" not in re.sub(r"loc\(.*", "", text)
    assert "f64" not in text
    assert "tensor<2400000000" not in text
    assert all("HIGHEST" in product for product in re.findall(r"stablehlo\.dot_general.*", text))


def test_predict_is_differentiable(x64):
    blend = combine_probabilities(P2, Y2)

    def total(chances):
        return blend.predict_proba(chances)[:, 1].sum()

    row = np.array([[0.2, 0.4, 0.5, 0.7]])
    expected = [(total(row + h) - total(row - h)) / 2e-6 for h in 1e-6 * np.eye(4)]
    # XLA's level 0, which the tests use, miscompiles this gradient. Op by op it is right.
    slope = jax.jit(jax.grad(total), compiler_options={"xla_backend_optimization_level": 2})
    np.testing.assert_allclose(slope(row)[0], expected, rtol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_tiles_in_float32_reach_the_optimum(classes):
    chances, y = classifiers(15_000, 40, classes)
    given = np.float32(chances[..., 1] if classes == 2 else chances)
    convex = combine_probabilities(given, y, "convex")
    likelihoods = chances[np.arange(len(y)), :, y]
    assert (likelihoods.T / (likelihoods @ convex.weights)).mean(axis=1).max() < 1 + 1e-4
    assert combine_probabilities(given, y).score < convex.score
