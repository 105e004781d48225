"""`combine` and `predict` under jit, vmap and grad, and on other platforms."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxagg
from jaxagg import methods, mixing
from jaxagg.losses import Pinball
from tests.reference import forecasts, library

P, Y = library(300, 5)
WEIGHT = np.arange(300) % 4
GAPPY = np.where(np.random.default_rng(0).uniform(size=P.shape) < 0.1, np.nan, P)
WIDE = library(300, 140)[0]
CASES = {
    **{
        name: (P, {"method": name}) for name in ("best", "mean", "convex", "greedy", "arm", "local")
    },
    "auto": (P + 1, {}),
    "listed": (P[:, :3], {"method": methods.L1Mixture(radius=1, resolution=4, shuffles=2)}),
    "wide auto": (WIDE, {}),
    "wide greedy": (WIDE, {"method": "greedy", "max_models": 3}),
    "pooled auto": (Y[:, None] + np.random.default_rng(0).normal(size=(300, 400)), {}),
    "huber": (P, {"loss": "huber", "sample_weight": WEIGHT}),
    "custom greedy": (P, {"method": "greedy", "loss": optax.losses.log_cosh}),
    "max_models": (P, {"max_models": 2, "time": np.arange(300) // 7}),
    "bands by series": (P, {"method": "mean", "loss": Pinball([0.2, 0.8]), "series": WEIGHT}),
    "gaps": (GAPPY, {"method": "arm", "missing": "skip", "groups": np.arange(300) // 9}),
}


def fitted(predictions, y, seed, options):
    blend = jaxagg.combine(predictions, y, seed=seed, **options)
    return blend.predict(predictions, series=options.get("series"))


@pytest.mark.parametrize("name", CASES)
def test_a_traced_fit_is_the_eager_one(name, x64):
    predictions, options = CASES[name]
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        traced = jax.jit(partial(fitted, options=options))(predictions, Y, 3)
        eager = fitted(predictions, Y, 3, options)
    np.testing.assert_allclose(traced, eager, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "local"},
        {"method": "arm", "sample_weight": WEIGHT},
        {"loss": Pinball(0.8), "max_models": 3},
        {"method": methods.L1Mixture(particles=256, shuffles=1, resolution=40)},
        {"method": methods.MultiDirection(particles=256, shuffles=1)},
    ],
    ids=["local", "arm", "pinball", "l1_mixture", "multi_direction"],
)
def test_vmap_in_float32(options):
    problems = [library(300, 5, seed) for seed in range(2)]
    predictions, y = (np.float32(np.stack(x) + 100) for x in zip(*problems, strict=True))
    batch = jax.vmap(partial(fitted, options=options))(predictions, y, np.arange(2))
    assert batch.dtype == np.float32
    for i in range(2):
        eager = fitted(predictions[i], y[i], i, options)
        assert np.sqrt(np.mean((batch[i] - eager) ** 2)) < 0.03 * np.std(eager - y[i])


def test_what_an_eager_call_warns_of_is_left_out_and_what_it_refuses_is_nan():
    fit = jax.jit(lambda predictions: jaxagg.combine(predictions, Y, "convex").weights)
    messy = np.c_[P[:, :2], np.arange(300), Y * np.nan, 1e6 * P[:, 4]]
    messy[:20, [0, 1, 4]] = np.nan
    expected = jaxagg.combine(P[20:, :2], Y[20:], "convex").weights
    np.testing.assert_allclose(fit(messy), [*expected, 0, 0, 0], atol=1e-5)
    assert np.isnan(fit(GAPPY)).all()


@pytest.mark.parametrize("method", ["auto", "local"])
def test_a_blend_is_an_argument_with_its_guard(method, tmp_path):
    predictions, y = forecasts()
    blend = jaxagg.combine(dict(zip("abc", predictions.T, strict=True)), y, method)
    new = np.float32([[20, 21, 1e6], [19, 20, 21]])
    predict = jax.jit(lambda blend, new: blend.predict(new))
    np.testing.assert_allclose(predict(blend, new), blend.predict(new), rtol=1e-5)
    by_name = jax.jit(blend.predict)(dict(zip("cba", new.T[::-1], strict=True)))
    np.testing.assert_allclose(by_name, blend.predict(new), rtol=1e-5)
    returned = jax.jit(lambda blend: blend)(blend)
    returned.save(tmp_path / "blend.json")
    np.testing.assert_allclose(
        jaxagg.load(tmp_path / "blend.json").predict(new), by_name, rtol=1e-5
    )
    assert isinstance(blend.predict(jnp.asarray(new)), jax.Array)


def finite_difference(function, x, direction):
    return (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jnp.sin(jaxagg.combine(P, Y, "local").predict(x)).sum(),
        lambda x: jnp.sin(jaxagg.combine(P, Y).predict(x * np.array([1, 1, 1, 1, 30]))).sum(),
        lambda x: mixing.solve_simplex(x.T @ x, -x.T @ Y).weights @ np.arange(5.0),
        lambda x: mixing.convex_weights(jnp.c_[x, WIDE], Y).weights @ np.cos(np.arange(145)),
        lambda x: jaxagg.combine(x, x[:, 0] + Y, "convex", sample_weight=WEIGHT).predict(x).var(),
    ],
    ids=["local", "guard", "solve_simplex", "convex_weights", "combine"],
)
def test_gradients_match_finite_differences(function, x64):
    predictions = jnp.asarray(P)
    direction = np.random.default_rng(0).normal(size=P.shape)
    slope = np.vdot(jax.grad(function)(predictions), direction)
    assert slope == pytest.approx(
        float(finite_difference(function, predictions, direction)), rel=1e-4
    )


def test_models_train_through_their_blend():
    def loss(scales):
        predictions = P * scales
        blend = jaxagg.combine(predictions[:150], Y[:150], "convex")
        return jnp.mean((blend.predict(predictions[150:]) - Y[150:]) ** 2)

    optimiser, gradient = optax.adam(0.05), jax.jit(jax.value_and_grad(loss))
    scales = jnp.full(5, 2.0)
    state, before = optimiser.init(scales), gradient(scales)[0]
    for _ in range(60):
        updates, state = optimiser.update(gradient(scales)[1], state)
        scales = optax.apply_updates(scales, updates)
    assert gradient(scales)[0] < 0.4 * before


@pytest.mark.parametrize(
    "options",
    [{}, {"method": "local"}, {"method": "greedy"}, {"method": "arm"}, {"loss": "absolute"}],
    ids=["auto", "local", "greedy", "arm", "absolute"],
)
def test_it_exports_for_accelerators_past_2_to_the_31_entries(options):
    shapes = (
        jax.ShapeDtypeStruct((1_200_000, 2000), jnp.bfloat16),
        jax.ShapeDtypeStruct((1_200_000,), np.float32),
    )
    program = jax.jit(lambda predictions, y: fitted(predictions, y, 0, options))
    text = jax.export.export(program, platforms=["cuda", "tpu"])(*shapes).mlir_module()
    assert "callback" not in re.sub(r"loc\(.*", "", text)
    assert "f64" not in text
    assert "tensor<2400000000" not in text
    assert all("HIGHEST" in product for product in re.findall(r"stablehlo\.dot_general.*", text))


def test_arm_takes_large_steps_on_accelerators():
    shapes = (
        jax.ShapeDtypeStruct((10**6, 100), np.float32),
        jax.ShapeDtypeStruct((10**6,), np.float32),
    )
    text = jax.export.export(mixing.arm_weights, platforms=["cuda"])(*shapes).mlir_module()
    heights = {int(height) for height in re.findall(r"tensor<(\d+)x100xf32>", text)}
    assert min(heights - {1}) > 10**5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: jaxagg.combine(P, Y, groups=x), "groups holds labels.*convex_weights"),
        (lambda x: jaxagg.combine(P, Y, max_models=x[0]), "max_models.*static"),
        (lambda x: jaxagg.compare(P, x), "compare cannot be traced.*vmap"),
        (lambda x: jaxagg.combine_batches([(P, x)]), "combine_batches cannot be traced"),
        (lambda x: jaxagg.combine(P, Y, seed=jax.random.key(x[0])), "random.bits"),
    ],
)
def test_what_cannot_be_traced_says_so(call, message):
    with pytest.raises(TypeError, match=message):
        jax.jit(call)(WEIGHT)


def test_a_fit_without_a_gradient_says_so():
    with pytest.raises(TypeError, match=r"no gradient.*stop_gradient"):
        jax.eval_shape(jax.grad(lambda x: jaxagg.combine(x, Y).predict(x).sum()), P)
    fixed = jax.grad(lambda x: jaxagg.combine(jax.lax.stop_gradient(x), Y).predict(x).sum())
    assert jax.eval_shape(fixed, P).shape == P.shape


def test_float64_far_from_zero_is_not_rounded_by_a_traced_seed():
    with pytest.raises(ValueError, match="jax_enable_x64"):
        jax.eval_shape(lambda seed: jaxagg.combine(P + 1e9, Y + 1e9, seed=seed), 0)


class Foreign:
    """A tensor of another library, which speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_dlpack_input_keeps_its_precision():
    blend = jaxagg.combine(Foreign(P + 1e9), Foreign(Y + 1e9), "convex")
    np.testing.assert_allclose(
        blend.predict(Foreign(P)), jaxagg.combine(P, Y, "convex").predict(P), atol=1e-5
    )


def test_concrete_data_is_fitted_at_once_inside_jit():
    predicted = jax.jit(lambda new: jaxagg.combine(P, Y, "convex").predict(new))(P)
    np.testing.assert_allclose(predicted, jaxagg.combine(P, Y, "convex").predict(P), atol=1e-5)


def test_the_gradient_of_convex_weights_does_not_depend_on_the_units():
    slope = jax.jit(jax.grad(lambda p, y: mixing.convex_weights(p, y).weights[0]))
    np.testing.assert_allclose(1e13 * slope(1e13 * P, 1e13 * Y), slope(P, Y), atol=1e-4)
