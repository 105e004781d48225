"""The contract of every kernel: jit, vmap, dtypes, portability and full-precision products."""

import inspect
import re
from functools import partial

import jax
import numpy as np
import pytest

from jaxagg import mixing
from tests.reference import library

P, Y = library(45, 3)
WIDE = library(45, 260)[0]
NET = np.random.default_rng(0).uniform(-0.3, 0.6, (7, 3))
MODULES = [mixing]
STATIC = {mixing.l1_lattice, mixing.lattice_size, mixing.log_star_prior}  # No array arguments.
CASES = [
    (mixing.arm_weights, P, Y),
    (partial(mixing.arm_weights, errors=(mixing.Laplace(), mixing.StudentT()), sigma=0.5), P, Y),
    (mixing.net_weights, P, Y, NET),
    (mixing.solve_simplex, P.T @ P, -P.T @ Y),
    (mixing.convex_weights, P, Y),
    (mixing.convex_weights, WIDE, Y),
    (mixing.greedy_weights, P, Y),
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
def test_jit_and_vmap_agree_and_keep_the_dtype(case, dtype):
    kernel, *args = case
    first = [np.asarray(arg, dtype) for arg in args]
    second = [arg * dtype(1.01) for arg in first]
    jitted = jax.jit(kernel)
    batch = jax.jit(jax.vmap(kernel))(*map(np.stack, zip(first, second, strict=True)))
    tolerance = 2e-3 if dtype == np.float32 else 1e-7
    for i, one in enumerate([jitted(*first), jitted(*second)]):
        for alone, batched in zip(jax.tree.leaves(one), jax.tree.leaves(batch), strict=True):
            assert alone.dtype == dtype or alone.dtype.kind in "ib"
            assert np.isfinite(alone).all()
            np.testing.assert_allclose(alone, batched[i], rtol=tolerance, atol=tolerance)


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
