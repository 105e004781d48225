"""`fit_additive`: reads the data, averages the splits, and gives the result its names."""

from collections.abc import Sequence

import numpy as np

from jaxagg import _host
from jaxagg._devices import refuse_tracers
from jaxagg._features import read_design
from jaxagg._host import check_count
from jaxagg.additive.design import BASES, Design, round_to_knots
from jaxagg.additive.result import AdditiveFit
from jaxagg.additive.splits import Estimate, fit_splits
from jaxagg.mixing.additive import AGGREGATES

MAX_FEATURES = 512
FEWEST_ROWS = 12
MAX_TERMS = 128  # For one feature.
MAX_DESIGN = 1024  # For all, unless that would leave a feature fewer than LEAST_TERMS.
LEAST_TERMS = 4
KERNEL = "jaxagg.mixing.l1_mixture on the columns of jaxagg.mixing.additive.basis_functions"


def _chosen_bases(bases: str | Sequence[str]) -> tuple[str, ...]:
    if isinstance(bases, str):
        bases = [bases]
    distinct = tuple(dict.fromkeys(bases))
    if not distinct or not set(distinct) <= set(BASES):
        raise ValueError(f"bases must be among {BASES}, not {distinct}.")
    return distinct


def _terms(rows: int, features: int) -> int:
    """How many basis functions each feature gets."""
    affordable = max(MAX_DESIGN // features, LEAST_TERMS)
    return int(min(2 * _host.bucket(rows) ** 0.5, MAX_TERMS, affordable))


def _mean_estimate(designs: Sequence[Design], y: np.ndarray, shuffles: int, seed: int) -> Estimate:
    with _host.full_precision():
        splits = fit_splits(designs, y, shuffles, seed)
        estimates = list(_host.progress(splits, "shuffles", total=shuffles))
    return Estimate._make(np.mean(field, axis=0) for field in zip(*estimates, strict=True))


def fit_additive(
    X: object, y: object, *, bases: str | Sequence[str] = BASES, shuffles: int = 4, seed: int = 0
) -> AdditiveFit:
    """Fits an additive model that adapts to smoothness, sparsity and basis (Corollary 2).

    Each shuffle fits series estimators on half the rows, weighs them by ARM on the other half,
    and refits them on all. Each component may have its own number of terms, or its own smooth
    taper. The priors favour early features.

    Args:
        X: (rows, features), an array or a table, with at most 512 features.
        y: (rows,), or the name of a column of X.
        bases: any of "cosine", "trigonometric", "legendre" and "haar", which are functions of a
            feature's ranks, and "smooth", a smoothing spline's basis on its own values.
        shuffles: how many random splits to average.
        seed: the same seed gives the same result.
    """
    refuse_tracers("fit_additive", KERNEL, X, y, seed)
    bases = _chosen_bases(bases)
    check_count("shuffles", shuffles, 1, 1000)
    check_count("seed", seed, 0, 2**63 - 1)
    values, target, names, named = read_design(X, y, FEWEST_ROWS)
    if len(names) > MAX_FEATURES:
        raise ValueError(
            f"X has {len(names)} features, past the limit of {MAX_FEATURES}. Screen them."
        )
    terms = _terms(*values.shape)
    features = [round_to_knots(column, terms) for column in values.T]
    designs = [Design(features, basis, terms) for basis in bases]
    unit = target.std()
    estimate = _mean_estimate(designs, (target - target.mean()) / (unit or 1), shuffles, seed)

    coefficients = unit * estimate.coefficients
    by_basis = map(Design.curves, designs, coefficients)
    curves = [np.sum(parts, axis=0) for parts in zip(*by_basis, strict=True)]
    columns = zip(values.T, features, curves, strict=True)
    fitted = np.array([np.interp(x, feature.values, curve) for x, feature, curve in columns])
    offsets = fitted.mean(axis=1)
    return AdditiveFit(
        intercept=float(target.mean()),
        names=names,
        named=named,
        weights=dict(zip(AGGREGATES, estimate.shares.tolist(), strict=True)),
        spread=fitted.std(axis=1),
        bases=bases,
        coefficients=coefficients[:, 1:].reshape(len(bases), len(features), terms),
        offsets=offsets,
        knots=tuple(np.stack([feature.values, feature.ranks]) for feature in features),
        lengths=estimate.lengths,
        curves=tuple(map(np.subtract, curves, offsets)),
    )
