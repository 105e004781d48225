import jax
import numpy as np
import pytest

import jaxagg
from jaxagg import _host, methods
from jaxagg.methods import auto
from jaxagg.mixing.convex import solve_convex
from jaxagg.sources import host
from tests import reference
from tests.reference import library, mse

METHODS = ["best", "mean", "convex", "greedy", "arm", "auto"]


def test_baselines():
    predictions, y = library()
    losses = ((predictions - y[:, None]) ** 2).mean(axis=0)
    best = jaxagg.combine(predictions, y, "best")
    np.testing.assert_array_equal(best.weights, np.eye(6)[losses.argmin()])
    np.testing.assert_allclose(best.losses, losses)
    np.testing.assert_allclose(jaxagg.combine(predictions, y, "mean").weights, 1 / 6)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "float64": lambda x: x.astype(float),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(150, 7), (40, 300), (9001, 601)])
def test_convex_and_greedy_are_exact_in_every_layout(shape, layout):
    predictions, y = library(*shape)
    given = LAYOUTS[layout](predictions.astype(np.float32))
    predictions = given.astype(float)
    blend = jaxagg.combine(given, y, "convex")
    errors = predictions - y[:, None]
    gradient = errors.T @ (errors @ blend.weights) / len(y)
    loss = mse(blend.predict(given), y)
    assert 2 * (loss - gradient.min()) < 2e-6 * loss
    assert blend.details["gap"] < 1e-5 * loss
    assert blend.weights.min() >= 0
    assert blend.weights.sum() == pytest.approx(1)
    greedy = jaxagg.combine(given, y, methods.Greedy(rounds=10))
    np.testing.assert_allclose(greedy.weights, reference.greedy(predictions, y, 10), atol=1e-12)


def test_arm_without_shuffles_is_the_papers():
    predictions, y = library(31, 4, noise=2)
    j = np.arange(1, 5)
    for prior, expected in [
        ("uniform", None),
        ([1, 2, 3, 4], j),
        ("log_star", 1 / ((j + 1) * np.log(j + 1) ** 2)),
    ]:
        blend = jaxagg.combine(predictions, y, methods.ARM(prior=prior, shuffles=0))
        np.testing.assert_allclose(blend.weights, reference.arm(predictions, y, expected))


def test_arm_averages_over_shuffles():
    predictions, y = library(40, 3, noise=2)
    rng = np.random.default_rng(5)
    orders = [rng.permutation(40) for _ in range(300)]
    expected = np.mean([reference.arm(predictions[o], y[o]) for o in orders], axis=0)
    blend = jaxagg.combine(predictions, y, methods.ARM(shuffles=2000))
    np.testing.assert_allclose(blend.weights, expected, atol=0.04)


def test_the_seed_decides():
    predictions, y = library(noise=2)
    first, again, other = (jaxagg.combine(predictions, y, "arm", seed=s).weights for s in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("candidates", [5, 140])
def test_a_batch_equals_its_problems(method, candidates):
    predictions, y = map(
        np.stack, zip(*(library(60, candidates, s) for s in range(3)), strict=True)
    )
    predictions[1, :7], predictions[2, :, 1] = np.nan, np.nan
    with pytest.warns(UserWarning, match="'1' in problem 2"):
        blend = jaxagg.combine(predictions, y, method)
    with pytest.warns(UserWarning, match="all NaN"):
        alone = [jaxagg.combine(p, t, method) for p, t in zip(predictions, y, strict=True)]
    np.testing.assert_allclose(blend.weights, [b.weights for b in alone], atol=1e-8)
    expected = [b.predict(p[7:]) for b, p in zip(alone, predictions, strict=True)]
    np.testing.assert_allclose(blend.predict(predictions[:, 7:]), expected, atol=1e-7)


@pytest.mark.parametrize(("method", "is_messy"), [("auto", False), ("greedy", True)])
def test_a_vmapped_batch_equals_its_problems(method, is_messy):
    predictions, y = map(np.stack, zip(*(library(60, 5, s) for s in range(40)), strict=True))
    predictions[1, : 7 * is_messy] = np.nan
    groups = np.arange(60) // 4
    blend = jaxagg.combine(predictions, y, method, groups=groups)
    alone = [
        jaxagg.combine(*one, method, groups=groups).weights
        for one in zip(predictions, y, strict=True)
    ]
    np.testing.assert_allclose(blend.weights, alone, atol=1e-8)
    if is_messy:
        predictions[33, 9, 2] = np.nan
        with pytest.raises(ValueError, match="'2' is nan at row 9 in problem 33"):
            jaxagg.combine(predictions, y, method, groups=groups)


def test_a_batch_of_several_parts_keeps_its_order():
    rng = np.random.default_rng(0)
    predictions, truth = rng.normal(size=(1001, 300, 4)), rng.dirichlet(np.ones(4), 1001)
    y = np.einsum("prc,pc->pr", predictions, truth)
    np.testing.assert_allclose(jaxagg.combine(predictions, y, "convex").weights, truth, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_nearby_row_counts_compile_nothing(method, compilations):
    jaxagg.combine(*library(2000, 13), method)
    compilations.clear()
    for rows in (1800, 2200):
        jaxagg.combine(*library(rows, 13), method)
    assert not compilations


def test_global_configuration_is_untouched():
    jaxagg.combine(*library())
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("method", METHODS)
def test_a_device_without_float64_still_centres_first(method, monkeypatch):
    predictions, y = library()
    expected = jaxagg.combine(predictions, y, method).weights
    monkeypatch.setattr(_host, "widest", lambda: np.dtype(np.float32))
    blend = jaxagg.combine(predictions + 1e9, y + 1e9, method)
    np.testing.assert_allclose(blend.weights, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxagg.combine(*library(), "stack"), "Use one of .*convex"),
        (lambda: jaxagg.combine(*library(), methods.Greedy), "Unknown method"),
        (lambda: jaxagg.combine(*library(), seed=None), "whole number"),
        (lambda: jaxagg.combine(*library(), methods.ARM(prior=[1, 2])), "2 entries, for 6"),
        (lambda: methods.Greedy(0), "rounds must be from 1"),
        (lambda: methods.ARM(prior="flat"), "log_star"),
        (lambda: methods.ARM(errors="laplace"), r"Laplace\(\)"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_convex_with_a_support_too_large_to_pivot_on():
    rng = np.random.default_rng(0)
    y = rng.normal(size=3000)
    predictions = y[:, None] + rng.normal(size=(3000, 700)) * rng.uniform(0.5, 2, 700)
    blend = jaxagg.combine(predictions, y, "convex")
    best = mse(predictions @ reference.convex(predictions, y), y)
    assert np.count_nonzero(blend.weights) > 600
    assert best <= mse(blend.predict(predictions), y) <= best + blend.details["gap"]
    assert blend.details["gap"] < 2e-6 * best


def test_a_shortlist_from_the_first_rounds_is_as_good_as_the_optimums(monkeypatch):
    predictions, y = library(4000, 600)
    early = jaxagg.combine(predictions, y)
    monkeypatch.setattr(auto, "solve_convex", lambda source, few: solve_convex(source))
    assert early.score == pytest.approx(jaxagg.combine(predictions, y).score, rel=2e-3)


@pytest.mark.parametrize("method", ["greedy", "arm", "local"])
def test_the_size_of_tiles_changes_no_result(method, monkeypatch):
    predictions, y = (np.float32(x) for x in library(4001, 140))
    monkeypatch.setattr(host, "HELD_BYTES", 0)
    expected = jaxagg.combine(predictions, y, method).predict(predictions)
    monkeypatch.setattr(host, "TILE_BYTES", 2**16)  # Shared tiles are then larger than copied ones.
    found = jaxagg.combine(predictions, y, method).predict(predictions)
    np.testing.assert_allclose(found, expected, atol=1e-3)
