"""`denoise` under JAX's transformations, and on devices."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxagg
from jaxagg import _devices
from jaxagg._tables import columns
from jaxagg.denoising import placement, program
from jaxagg.denoising.plan import METHODS

RNG = np.random.default_rng(0)
TIME = np.arange(151)
CLEAN = 10 * np.sin(TIME / 12) + 8 * (TIME > 70)
# One signal for each branch: plain noise, a trend, a flat stretch, counts, a cycle, and steps.
BATCH = np.stack(
    [
        CLEAN + RNG.normal(size=151),
        3 * TIME + RNG.normal(size=151),
        RNG.normal(size=151) * (TIME < 90),
        3 * RNG.poisson(0.1, 151),
        np.resize([30, 50, 40, 100], 151) + RNG.normal(size=151),
        TIME // 40,
    ]
)
COLOUR = 5 * np.tri(12, 10)[..., None] + RNG.normal(size=(12, 10, 3))
SMALL = {"wavelet": "haar", "levels": 1}  # Quick to compile.


@pytest.fixture(autouse=True)
def strict():
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        yield


@pytest.fixture
def accelerator(monkeypatch):
    """Treats every JAX array as if it were on an accelerator."""
    for module in (columns, _devices):
        monkeypatch.setattr(module, "is_on_device", lambda array: isinstance(array, jax.Array))


def agree(found, expected, dtype):
    """To rounding in float64, and in float32 within 3% of the noise's sd, which is about 1."""
    tolerance = 1e-9 if dtype == np.float64 else 0.03
    assert found.method == expected.method
    assert found.signal.dtype == dtype
    np.testing.assert_allclose(found.signal, expected.signal, atol=tolerance, rtol=0)
    np.testing.assert_allclose(found.sigma, expected.sigma, atol=tolerance, rtol=0)


def test_jit_and_vmap_agree_with_the_eager_call(dtype):
    batch = BATCH.astype(dtype)
    agree(jax.jit(jax.vmap(jaxagg.denoise))(batch), jaxagg.denoise(batch, axes=1), dtype)


@pytest.mark.parametrize("method", METHODS[1:])
def test_every_method_takes_a_traced_sigma(method, x64):
    denoise = partial(jaxagg.denoise, BATCH, method, axes=1, **SMALL)
    sigma = np.linspace(0, 2, len(BATCH))
    jitted = jax.jit(lambda sigma: denoise(sigma=sigma))
    agree(jitted(sigma), denoise(sigma=sigma), np.float64)
    assert np.isnan(jitted(-sigma).sigma[1:]).all()


@pytest.mark.parametrize(
    ("x", "options"),
    [
        (BATCH.T, {"axes": 0, "sigma": "levelwise", "levels": 3}),
        (COLOUR, {"channel_axis": -1, "sigma": 1, "levels": 1}),
    ],
    ids=["levelwise", "colour"],
)
def test_other_readings_under_jit(x, options, x64):
    denoise = partial(jaxagg.denoise, method="bayes", wavelet="haar", **options)
    agree(jax.jit(denoise)(x), denoise(x), np.float64)


def test_a_constant_under_jit_is_denoised_at_once():
    found = jax.jit(lambda scale: scale * jaxagg.denoise(BATCH, axes=1).signal)(2.0)
    np.testing.assert_allclose(found, 2 * jaxagg.denoise(BATCH, axes=1).signal, atol=1e-4)


def test_a_large_batch_is_taken_in_parts(monkeypatch):
    monkeypatch.setattr(program, "AUTO_SAMPLES", 2 * 176)
    denoise = partial(jaxagg.denoise, sigma=1, axes=1, **SMALL)
    batch = np.float32(BATCH[:4])
    found = jax.jit(denoise)(batch)
    for i, signal in enumerate(batch):
        np.testing.assert_allclose(found.signal[i], denoise(signal[None]).signal[0], atol=0.03)


def test_monte_carlo_scores_the_denoiser():
    def estimator(y):
        return jaxagg.denoise(y, "bayes", sigma=1, axes=-1, **SMALL).signal

    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        simulated = jaxagg.risk.monte_carlo(jax.random.key(0), estimator, CLEAN, draws=200)
    draws = CLEAN + np.random.default_rng(0).normal(size=(200, 151))
    losses = ((estimator(draws) - CLEAN) ** 2).sum(axis=1)
    assert abs(simulated.risk - losses.mean()) < 4 * simulated.standard_error


def test_a_jax_array_gives_a_pytree_of_jax_arrays():
    result = jaxagg.denoise(jnp.asarray(BATCH), axes=1)
    assert [isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(result)] == [True] * 3
    agree(result, jaxagg.denoise(BATCH, axes=1), np.float32)
    shown = []
    jax.jit(lambda result: shown.append(repr(result)))(result)
    assert shown[0] == "Traced Denoised"


class Foreign:
    """A tensor of another library, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_a_device_array_stays_there_in_one_program(accelerator, compilations, monkeypatch):
    denoise = partial(jaxagg.denoise, axes=1, **SMALL)
    x = jax.device_put(BATCH.astype(jnp.bfloat16), jax.devices()[0])
    expected = denoise(np.asarray(x))
    monkeypatch.delattr(placement, "on_host")
    compilations.clear()
    agree(denoise(x), expected, np.float32)
    assert len(compilations) == 1
    with jax.transfer_guard_host_to_device("disallow_explicit"):  # Not even the filters.
        denoise(x)
    agree(denoise(Foreign(x)), expected, np.float32)
    with pytest.raises(ValueError, match=r"nan at position \[1, 9\]"):
        denoise(x.at[1, 9].set(np.nan))


def test_an_explicit_mesh_keeps_its_sharding(accelerator):
    explicit = (jax.sharding.AxisType.Explicit,)
    mesh = jax.make_mesh((1,), ("signals",), axis_types=explicit, devices=jax.devices()[:1])
    x = jax.device_put(np.float32(BATCH), jax.NamedSharding(mesh, jax.P("signals", None)))
    denoise = partial(jaxagg.denoise, method="sure", axes=1, **SMALL)
    result = denoise(x)
    assert result.signal.sharding == x.sharding
    agree(result, denoise(np.asarray(x)), np.float32)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((4096,), {"sigma": "levelwise", "levels": 2}),
        ((512, 512, 3), {"channel_axis": -1}),
        *(((64, 151), {"method": m, "axes": 1, "sigma": 1, **SMALL}) for m in METHODS[1:]),
    ],
)
def test_exports_for_accelerators_at_full_precision(shape, options):
    denoise = jax.jit(partial(jaxagg.denoise, **options))
    exported = jax.export.export(denoise, platforms=["cuda", "tpu"])
    text = exported(jax.ShapeDtypeStruct(shape, np.float32)).mlir_module()
    text = re.sub(r"loc\(.*|dense<.*?>", "", text)
    assert "callback" not in text
    assert "f64" not in text
    products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", text)
    assert products
    assert all("HIGHEST" in product for product in products)


def test_the_gradient_at_a_constant_is_that_of_the_identity():
    slope = jax.jit(jax.grad(lambda x: jaxagg.denoise(x, "bayes", **SMALL).signal.sum()))
    np.testing.assert_array_equal(slope(np.zeros(16)), 1)
