"""The front door for additive regression (Yang, section 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._display import Displayed, Listing
from jaxagg._features import read_design, read_new_design
from jaxagg._host import check_count
from jaxagg._numerics import contract, dot
from jaxagg.mixing.additive import BASES, basis_functions, series_candidates
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.l1 import LEAST_PARTICLES, section_3_prior
from jaxagg.mixing.particles import Prior, Rivals, sample_mixture

AGGREGATES = ("single", "first", "sparse", "l1")  # delta_1 to delta_4
MAX_FEATURES, MIN_ROWS = 512, 12
MAX_TERMS, MAX_DESIGN = 128, 1024  # For one feature, and for all.
L1_COLUMNS, L1_RADIUS = 128, 3.0  # The radius is in sds of y.
KNOTS, BLOCK = 4096, 4096


def _rank_knots(column: np.ndarray) -> np.ndarray:
    """(2, knots): distinct values, and the middle of the ranks that each one takes in (0, 1)."""
    values, counts = np.unique(column, return_counts=True)
    knots = np.stack([values, (counts.cumsum() - counts / 2) / len(column)])
    return knots[:, np.linspace(0, len(values) - 1, min(len(values), KNOTS)).astype(int)]


def _ranks(X: np.ndarray, knots: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([np.interp(x, *knot) for x, knot in zip(X.T, knots, strict=True)], axis=1)


def _design(u: Array, basis: str, terms: int) -> Array:
    series = basis_functions(u, basis, terms).reshape(len(u), -1)
    return jnp.column_stack([jnp.ones_like(u[:, 0]), series])


@partial(jax.jit, static_argnums=(2, 3))
def _moments(u: Array, y: Array, basis: str, terms: int, weight: Array) -> tuple[Array, Array]:
    design = _design(u, basis, terms) * weight[:, None]
    return contract(design, design, 0, 0), dot(y, design)


_candidates = jax.jit(series_candidates, static_argnames="features")


@partial(jax.jit, static_argnums=(2, 3))
def _held_out(
    u: Array, y: Array, basis: str, terms: int, coefficients: Array, columns: Array
) -> tuple[Array, Array]:
    design = _design(u, basis, terms)
    errors = contract(design, coefficients, 1, 1), L1_RADIUS * design[:, columns]
    return errors[0] - y[:, None], errors[1] - y[:, None]


@jax.jit
def _mix(key: Array, errors: Array, y: Array, rows: Array, prior: Prior, rivals: Rivals) -> Any:
    stages = Stages(
        jnp.arange(len(y)), rows // 2, rows, (jnp.arange(len(y)) < rows).astype(y.dtype)
    )
    return sample_mixture(key, errors, y, stages, prior, rivals, 0.1, LEAST_PARTICLES)


def _fit_split(
    key: Array, u: np.ndarray, y: np.ndarray, bases: Sequence[str], terms: int
) -> tuple[np.ndarray, np.ndarray]:
    """(bases, columns) coefficients and the aggregates' weights, for rows in this order."""
    features, cut, padded = u.shape[1], len(y) // 2, _host.bucket(len(y) - len(y) // 2)
    first, second = (
        [_host.pad(x[rows].astype(_host.widest()), padded, axis=0) for x in (u, y, np.ones_like(y))]
        for rows in (slice(cut), slice(cut, None))
    )
    # delta_4 takes its basis functions by feature x term, which puts every (L, N) near the front.
    cost = np.outer(np.arange(1, features + 1), np.arange(1, terms + 1)).ravel()
    columns = 1 + np.argsort(cost, kind="stable")[: L1_COLUMNS // len(bases)]
    found, held_out = [], []
    for basis in bases:
        half, rest = (_moments(a, b, basis, terms, weight) for a, b, weight in (first, second))
        found.append(jax.device_get(_candidates(half, jax.tree.map(jnp.add, half, rest), features)))
        held_out.append(_held_out(*second[:2], basis, terms, found[-1].coefficients, columns))
    rival_errors, series_errors = zip(*held_out, strict=True)
    log_prior = np.concatenate([one.log_prior for one in found]) - np.log(len(bases))
    errors = jnp.stack(series_errors, axis=2).reshape(padded, -1)
    prior = section_3_prior(padded, errors.shape[1], (True, False), errors.dtype)
    rivals = Rivals(jnp.hstack(rival_errors), jnp.asarray(log_prior))
    mixture = jax.device_get(_mix(key, errors, second[1], len(y) - cut, prior, rivals))
    weights = mixture.rivals.reshape(len(bases), -1)
    coefficients = np.stack([w @ one.refitted for w, one in zip(weights, found, strict=True)])
    coefficients[:, columns] += L1_RADIUS * mixture.coefficients.reshape(-1, len(bases)).T
    shares = np.bincount(found[0].aggregate, weights.sum(axis=0), minlength=3)
    return coefficients, np.append(shares, mixture.parts.sum())


@partial(jax.jit, static_argnames="bases")
def _components(u: Array, coefficients: Array, bases: tuple[str, ...]) -> Array:
    terms = coefficients.shape[2]
    values = [basis_functions(u, b, terms) * c for b, c in zip(bases, coefficients, strict=True)]
    return jnp.stack([value.sum(axis=2) for value in values]).sum(axis=0)


def _evaluate(u: np.ndarray, coefficients: np.ndarray, bases: tuple[str, ...]) -> np.ndarray:
    size, result = min(max(_host.bucket(len(u)), 256), BLOCK), np.empty(u.shape)
    with _host.full_precision():
        for start in range(0, len(u), size):
            block = u[start : start + size]
            values = _components(_host.pad(block, size, axis=0), coefficients, bases)
            result[start : start + size] = np.asarray(values)[: len(block)]
    return result


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit(Displayed):
    """An estimate of f(x) = intercept + f_1(x_1) + f_2(x_2) + ...

    Attributes:
        intercept: the mean of the fitted values.
        names: of the features, or their positions as text.
        named: whether a frame's columns are matched by name.
        weights: how much each aggregate got: "single", "first", "sparse", "l1" (delta_1 to 4).
        spread: (features,) sd of each component on the fitted rows.
        bases, coefficients, offsets, knots: the series, the means taken off its components, and
            the map from each feature to its rank.
    """

    intercept: float
    names: tuple[str, ...]
    named: bool
    weights: Mapping[str, float]
    spread: np.ndarray
    bases: tuple[str, ...]
    coefficients: np.ndarray
    offsets: np.ndarray
    knots: tuple[np.ndarray, ...]

    def components(self, X: Any) -> np.ndarray:
        """(rows, features): each f_j(x_j). They are constant beyond the range seen in fitting."""
        u = _ranks(read_new_design(X, self.names, self.named), self.knots)
        return _evaluate(u, self.coefficients, self.bases) - self.offsets

    def predict(self, X: Any) -> np.ndarray:
        """(rows,): the intercept plus the components."""
        return self.intercept + self.components(X).sum(axis=1)

    def _listing(self) -> Listing:
        shares = ", ".join(f"{name} {weight:.2f}" for name, weight in self.weights.items())
        rows = [(self.names[j], self.spread[j]) for j in np.argsort(-self.spread)]
        return Listing(f"Additive fit; weight by aggregate: {shares}", ["feature", "sd"], rows)


def fit_additive(
    X: Any, y: Any, *, bases: str | Sequence[str] = BASES, shuffles: int = 4, seed: int = 0
) -> AdditiveFit:
    """Fits an additive model that adapts to smoothness, sparsity and basis (Corollary 2).

    Each shuffle fits series estimators on half the rows, weighs them by ARM on the other half,
    and refits them on all. Features are rank-transformed. The priors favour early features.

    Args:
        X: (rows, features), an array or a table, with at most 512 features.
        y: (rows,), or the name of a column of X.
        bases: any of "cosine", "trigonometric", "legendre" and "haar".
        shuffles: how many random splits to average.
        seed: the same seed gives the same result.
    """
    bases = (bases,) if isinstance(bases, str) else tuple(dict.fromkeys(bases))
    if not bases or not set(bases) <= set(BASES):
        raise ValueError(f"bases must be among {BASES}, not {bases}.")
    check_count("shuffles", shuffles, 1, 1000)
    check_count("seed", seed, 0, 2**63 - 1)
    values, target, names, named = read_design(X, y, MIN_ROWS)
    rows, features = values.shape
    if features > MAX_FEATURES:
        raise ValueError(
            f"X has {features} features, past the limit of {MAX_FEATURES}. Screen them."
        )
    knots = tuple(map(_rank_knots, values.T))
    u, unit = _ranks(values, knots), target.std()
    scaled = (target - target.mean()) / (unit or 1)
    terms = int(min(2 * _host.bucket(rows) ** 0.5, MAX_TERMS, max(MAX_DESIGN // features, 4)))

    def fit_split(number: int) -> tuple[np.ndarray, np.ndarray]:
        order = np.random.default_rng([seed, number // 2]).permutation(rows)[:: (-1) ** number]
        key = jax.random.fold_in(jax.random.key(seed), number)
        return _fit_split(key, u[order], scaled[order], bases, terms)

    with _host.full_precision():
        splits = [fit_split(number) for number in _host.progress(range(shuffles), "shuffles")]
    coefficients, weights = (np.mean(x, axis=0, dtype=float) for x in zip(*splits, strict=True))
    series = unit * coefficients[:, 1:].reshape(len(bases), features, terms)
    fitted = _evaluate(u, series, bases)
    shares = dict(zip(AGGREGATES, weights.tolist(), strict=True))
    return AdditiveFit(
        float(target.mean()),
        names,
        named,
        shares,
        fitted.std(axis=0),
        bases,
        series,
        fitted.mean(axis=0),
        knots,
    )
