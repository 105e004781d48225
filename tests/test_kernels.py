"""The contract of every kernel: jit, vmap, dtypes, portability and full-precision products."""

import inspect
import itertools
import re
from functools import partial

import jax
import numpy as np
import pytest

from jaxagg import losses, mixing, risk, search, shrink, wavelets
from tests.reference import library

P, Y = library(45, 3)
WIDE = library(45, 260)[0]
NET = np.random.default_rng(0).uniform(-0.3, 0.6, (7, 3))
N = np.array([8.0, 90.0])


def keyed(kernel, **options):
    return partial(kernel, jax.random.key(0), **options)


def online(rule):
    def run(predictions, y):
        return mixing.online_update(rule, mixing.online_init(3, dtype=y.dtype), predictions, y)

    run.func = mixing.online_update
    return run


MODULES = [mixing, risk, search, shrink, wavelets]
STATIC = {
    mixing.l1_lattice,
    mixing.lattice_size,
    mixing.log_star_prior,
    mixing.online_init,
    search.dictionary,
    risk.dyadic_levels,
    risk.spike_sums,
}  # No array arguments.
CASES = [
    (mixing.arm_weights, P, Y),
    (partial(mixing.arm_weights, errors=(mixing.Laplace(), mixing.StudentT()), sigma=0.5), P, Y),
    (mixing.net_weights, P, Y, NET),
    (mixing.solve_simplex, P.T @ P, -P.T @ Y),
    (mixing.convex_weights, P, Y),
    (mixing.convex_weights, WIDE, Y),
    (mixing.mixture_weights, P),
    (mixing.greedy_weights, P, Y),
    (keyed(mixing.sample_lattice, resolution=3, particles=32, tolerance=9), P[:8], Y[:8]),
    (keyed(mixing.l1_mixture, radius=1, resolution=4), P, Y),
    (mixing.difference_variance, Y, P[:, 0]),
    (mixing.neighbour_variance, P, Y),
    (risk.adaptation_price, N, N / 4),
    (risk.aggregation_price, N, N / 4),
    (risk.aggregation_upper_rate, N, N / 100),
    (risk.aggregation_lower_rate, N, N / 100),
    (risk.linear, P.T @ P, Y[:3]),
    (risk.projection, P, Y),
    (risk.ideal_linear, N, N),
    (risk.ideal_diagonal, Y),
    (risk.compression_numbers, Y),
    (risk.james_stein_bound, N, N),
    (risk.linear_oracle_bound, N, N),
    (risk.threshold_oracle_bound, Y),
    (risk.james_stein, N, N),
    (risk.soft, Y, 1.0),
    (risk.hard, Y, 1.0),
    (risk.two_point_bayes, 0.1, N / 20),
    (risk.dyadic_norm, Y[:15], 1.0, 1.5),
    (risk.pinsker, N, 5.0),
    (risk.dyadic_soft, Y[:15], 0.4),
    (risk.dyadic_soft_bound, Y[:15], 0.4),
    (risk.dyadic_ball, 1.0, 1.5, N, 0.1),
    (shrink.dyadic_soft, Y[:15], 0.4),
    (risk.oracle_lower_bound, N, 2.0),
    (risk.horizon_bound, 1.5, N, 0.1),
    (risk.additive_bounds, P[:3], 90.0),
    (risk.additive_norms, P[:3], 1.0, 0.5),
    (risk.additive_rates, N, 1.0, 0.5),
    (partial(risk.monte_carlo, jax.random.key(0), jax.numpy.zeros_like, draws=9), Y),
    (shrink.soft, Y, 0.5),
    (shrink.hard, Y, 0.5),
    (shrink.garrote, Y, 0.5),
    (shrink.wiener, Y, 9.0),
    (shrink.james_stein, P.T, N[0] / 9),
    (shrink.levelwise_james_stein, Y[:31]),
    (shrink.block_james_stein, Y, 0.3),
    (partial(shrink.unbiased_risk, shrink.james_stein), Y),
    (shrink.empirical_bayes, Y[:8], abs(P[:8, 0]), P[:8, 1:]),
    (shrink.empirical_bayes_risk, Y[:8]),
    (shrink.universal_threshold, N),
    (shrink.minimax_threshold, N),
    (shrink.sure_threshold, Y),
    (shrink.hybrid_threshold, Y),
    (shrink.fdr_threshold, Y),
    (shrink.bayes_threshold, Y),
    (shrink.estimate_sigma, Y),
    (partial(wavelets.dwt, wavelet="db2", levels=2), Y[:16]),
    (partial(wavelets.swt, wavelet="db2", levels=2), Y),
    (partial(wavelets.idwt, wavelet="db2"), P.T[:2]),
    (partial(wavelets.iswt, wavelet="db2"), P.T),
    (online(mixing.MLpol()), P, Y),
    (online(mixing.AFTER(0.9)), P, Y),
    (risk.ideal_subset, P, Y),
    (risk.subset_penalty, N),
    (risk.subset_oracle_bound, N, N),
    (search.best_partition, P[:9], 0.5),
    (mixing.log_star, np.arange(1.0, 4)),
]


def function(case):
    return getattr(case[0], "func", case[0])


def label(case):
    return f"{function(case).__module__.split('.')[1]}.{function(case).__name__}"


def test_every_exported_kernel_has_a_case_and_a_docstring():
    exports = [getattr(module, name) for module in MODULES for name in module.__all__]
    assert all(export.__doc__ for export in exports)
    kernels = {export for export in exports if not inspect.isclass(export)}
    assert kernels - STATIC == {function(case) for case in CASES}


@pytest.mark.parametrize("case", CASES, ids=label)
def test_a_vmapped_batch_agrees_with_single_calls_in_both_precisions(case):
    kernel, *args = case
    problems = [[np.asarray(arg) * factor for arg in args] for factor in (1.0, 1.01)]
    batch = [np.stack(arg) for arg in zip(*problems, strict=True)]
    narrow = jax.jit(jax.vmap(kernel))(*batch)
    with jax.enable_x64(True):
        wide = jax.device_get([jax.jit(kernel)(*problem) for problem in problems])
    for batched, *alone in zip(*map(jax.tree.leaves, [narrow, *wide]), strict=True):
        if batched.dtype.kind == "f":
            assert (batched.dtype, alone[0].dtype) == (np.float32, np.float64)
        assert np.isfinite(batched).all()
        np.testing.assert_allclose(batched, alone, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("case", CASES, ids=label)
def test_lowers_for_accelerators_in_float32_with_full_precision(case, x64):
    kernel, *args = case
    args = [np.asarray(arg, np.float32) for arg in args]
    exported = jax.export.export(jax.jit(kernel), platforms=["cuda", "tpu"])(*args)
    assert all(out.dtype != np.float64 for out in exported.out_avals)
    text = exported.mlir_module()
    assert "callback" not in re.sub(r"loc\(.*", "", text)
    for product in re.findall(r"stablehlo\.(?:dot_general|convolution).*", text):
        assert "HIGHEST" in product


@pytest.mark.parametrize("case", CASES, ids=label)
def test_strict_promotion_is_no_obstacle(case, x64):
    kernel, *args = case
    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        shapes = jax.eval_shape(kernel, *(np.asarray(arg, np.float32) for arg in args))
    assert all(leaf.dtype != np.float64 for leaf in jax.tree.leaves(shapes))


def test_jit_cannot_mistake_one_rule_or_loss_for_another():
    kinds = [
        mixing.MLpol(),
        mixing.AFTER(),
        losses.Huber(0.5),
        losses.Pinball(0.5),
        losses.Absolute(),
        losses.Squared(),
    ]
    for a, b in itertools.combinations(map(jax.tree.structure, kinds), 2):
        assert a != b
