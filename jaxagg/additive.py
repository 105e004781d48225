"""The front door for additive regression (Yang, section 4)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host
from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing, largest_first
from jaxagg._features import read_design, read_new_design
from jaxagg._host import check_count
from jaxagg._numerics import contract, dot
from jaxagg.mixing.additive import BASES, Moments, basis_functions, series_candidates
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.l1 import LEAST_PARTICLES, section_3_prior
from jaxagg.mixing.particles import Mixture, Rivals, sample_mixture

AGGREGATES = ("single", "first", "sparse", "l1")  # delta_1 to delta_4
MAX_FEATURES = 512
FEWEST_ROWS = 12
MAX_TERMS = 128  # For one feature.
MAX_DESIGN = 1024  # For all, unless that would leave a feature fewer than LEAST_TERMS.
LEAST_TERMS = 4
L1_COLUMNS = 128
L1_RADIUS = 3.0  # Of the likeliest ball, in sds of y.
L1_TOLERANCE = 0.1
KNOTS = 4096
BLOCK = 4096  # Rows that are evaluated at a time.
KERNEL = "jaxagg.mixing.l1_mixture on the columns of jaxagg.mixing.additive.basis_functions"


def _rank_knots(column: np.ndarray) -> np.ndarray:
    """(2, knots): distinct values, and the middle of the ranks that each one takes in (0, 1)."""
    values, counts = np.unique(column, return_counts=True)
    ranks = (counts.cumsum() - counts / 2) / len(column)
    kept = np.linspace(0, len(values) - 1, min(len(values), KNOTS)).astype(int)
    return np.stack([values[kept], ranks[kept]])


def _ranks(X: np.ndarray, knots: Sequence[np.ndarray]) -> np.ndarray:
    return np.stack([np.interp(x, *knot) for x, knot in zip(X.T, knots, strict=True)], axis=1)


class _Half(NamedTuple):
    """Half of the rows, padded."""

    u: np.ndarray  # (rows, features) ranks.
    y: np.ndarray
    weight: np.ndarray  # 1, or 0 for padding.


def _half(u: np.ndarray, y: np.ndarray, padded: int) -> _Half:
    arrays = (u, y, np.ones_like(y))
    return _Half._make(_host.pad(x.astype(_host.widest()), padded, axis=0) for x in arrays)


def _design(u: Array | np.ndarray, basis: str, terms: int) -> Array:
    series = basis_functions(jnp.asarray(u), basis, terms).reshape(len(u), -1)
    return jnp.column_stack([jnp.ones_like(u[:, 0]), series])


@partial(jax.jit, static_argnames=("basis", "terms"))
def _moments(half: _Half, basis: str, terms: int) -> Moments:
    design = _design(half.u, basis, terms) * half.weight[:, None]
    return Moments(gram=contract(design, design, 0, 0), cross=dot(half.y, design))


_series_candidates = jax.jit(series_candidates, static_argnames="features")


@partial(jax.jit, static_argnames=("basis", "terms"))
def _held_out_errors(
    half: _Half, basis: str, terms: int, coefficients: Array, l1_columns: Array
) -> tuple[Array, Array]:
    """The errors of the series candidates, and of the corners of delta_4's likeliest ball."""
    design = _design(half.u, basis, terms)
    series_errors = contract(design, coefficients, 1, 1) - half.y[:, None]
    corner_errors = L1_RADIUS * design[:, l1_columns] - half.y[:, None]
    return series_errors, corner_errors


def _l1_columns(features: int, terms: int, count: int) -> np.ndarray:
    """delta_4's columns of the design, by feature x term: every (L, N) is then near the front."""
    cost = np.outer(np.arange(1, features + 1), np.arange(1, terms + 1)).ravel()
    return 1 + np.argsort(cost, kind="stable")[:count]


def _mix(key: Array, corner_errors: Array, rivals: Rivals, half: _Half) -> Mixture:
    """ARM on the held-out half, over the series and delta_4's lattice of any radius (Remark 11)."""
    padded, corners = corner_errors.shape
    rows = np.count_nonzero(half.weight)
    stages = Stages(np.arange(padded), rows // 2, rows, half.weight)
    prior = section_3_prior(padded, corners, None, (True, False), half.y.dtype)
    y = jax.device_put(half.y)
    return sample_mixture(
        key, corner_errors, y, stages, prior, rivals, L1_TOLERANCE, LEAST_PARTICLES
    )


class _SplitFit(NamedTuple):
    coefficients: np.ndarray  # (bases, columns of the design)
    shares: np.ndarray  # Of the aggregates.
    lengths: np.ndarray  # (features,): mean numbers of terms.


def _fit_split(
    key: Array, u: np.ndarray, y: np.ndarray, bases: Sequence[str], terms: int
) -> _SplitFit:
    """Fits the candidates on the first half of these rows, and weighs them on the second."""
    features = u.shape[1]
    cut = len(y) // 2
    padded = _host.bucket(len(y) - cut)
    first = _half(u[:cut], y[:cut], padded)
    second = _half(u[cut:], y[cut:], padded)
    l1_columns = _l1_columns(features, terms, L1_COLUMNS // len(bases))

    by_basis = []
    held_out = []
    for basis in bases:
        half = _moments(first, basis, terms)
        whole = jax.tree.map(jnp.add, half, _moments(second, basis, terms))
        candidates = jax.device_get(_series_candidates(half, whole, features))
        by_basis.append(candidates)
        held_out.append(_held_out_errors(second, basis, terms, candidates.coefficients, l1_columns))

    series_errors, corner_errors = zip(*held_out, strict=True)
    log_prior = np.concatenate([one.log_prior for one in by_basis]) - np.log(len(bases))
    rivals = Rivals(jnp.hstack(series_errors), jnp.asarray(log_prior))
    interleaved = jnp.stack(corner_errors, axis=2).reshape(padded, -1)
    mixture = jax.device_get(_mix(key, interleaved, rivals, second))

    weights = mixture.rivals.reshape(len(bases), -1)
    coefficients = np.stack([w @ one.refitted for w, one in zip(weights, by_basis, strict=True)])
    coefficients[:, l1_columns] += L1_RADIUS * mixture.coefficients.reshape(-1, len(bases)).T
    series_shares = np.bincount(by_basis[0].aggregate, weights.sum(axis=0))
    is_used = np.concatenate([one.refitted[:, 1:] != 0 for one in by_basis])
    lengths = (mixture.rivals @ is_used).reshape(features, terms).sum(axis=1)
    return _SplitFit(coefficients, np.append(series_shares, mixture.parts.sum()), lengths)


@partial(jax.jit, static_argnames="bases")
def _components(u: Array, coefficients: Array, bases: tuple[str, ...]) -> Array:
    terms = coefficients.shape[2]
    by_basis = [
        (basis_functions(u, basis, terms) * own).sum(axis=2)
        for basis, own in zip(bases, coefficients, strict=True)
    ]
    return jnp.stack(by_basis).sum(axis=0)


def _evaluate(u: np.ndarray, coefficients: np.ndarray, bases: tuple[str, ...]) -> np.ndarray:
    """(rows, features): each feature's series at these ranks."""
    size = min(max(_host.bucket(len(u)), 256), BLOCK)
    result = np.empty(u.shape)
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
        lengths: (features,) how many terms each component has, averaged by the weights of the
            series estimators. A smooth component has few, and an absent one nearly none.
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
    lengths: np.ndarray

    def components(self, X: object) -> np.ndarray:
        """(rows, features): each f_j(x_j). They are constant beyond the range seen in fitting."""
        refuse_tracers("AdditiveFit", "jaxagg.mixing.additive.basis_functions", X)
        u = _ranks(read_new_design(X, self.names, self.named), self.knots)
        return _evaluate(u, self.coefficients, self.bases) - self.offsets

    def predict(self, X: object) -> np.ndarray:
        """(rows,): the intercept plus the components."""
        return self.intercept + self.components(X).sum(axis=1)

    def _listing(self) -> Listing:
        shares = ", ".join(f"{name} {weight:.2f}" for name, weight in self.weights.items())
        rows = largest_first(self.names, self.spread.tolist())
        return Listing(f"Additive fit; weight by aggregate: {shares}", ["feature", "sd"], rows)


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


def _shuffle(rows: int, seed: int, number: int) -> np.ndarray:
    """An order of the rows. Every second one reverses the last, so that the halves swap roles."""
    order = np.random.default_rng([seed, number // 2]).permutation(rows)
    if number % 2:
        return order[::-1]
    return order


def fit_additive(
    X: object, y: object, *, bases: str | Sequence[str] = BASES, shuffles: int = 4, seed: int = 0
) -> AdditiveFit:
    """Fits an additive model that adapts to smoothness, sparsity and basis (Corollary 2).

    Each shuffle fits series estimators on half the rows, weighs them by ARM on the other half,
    and refits them on all. Each component may have its own number of terms. Features are
    rank-transformed. The priors favour early features.

    Args:
        X: (rows, features), an array or a table, with at most 512 features.
        y: (rows,), or the name of a column of X.
        bases: any of "cosine", "trigonometric", "legendre" and "haar".
        shuffles: how many random splits to average.
        seed: the same seed gives the same result.
    """
    refuse_tracers("fit_additive", KERNEL, X, y, seed)
    bases = _chosen_bases(bases)
    check_count("shuffles", shuffles, 1, 1000)
    check_count("seed", seed, 0, 2**63 - 1)
    values, target, names, named = read_design(X, y, FEWEST_ROWS)
    rows, features = values.shape
    if features > MAX_FEATURES:
        raise ValueError(
            f"X has {features} features, past the limit of {MAX_FEATURES}. Screen them."
        )
    knots = tuple(map(_rank_knots, values.T))
    u = _ranks(values, knots)
    unit = target.std()
    scaled = (target - target.mean()) / (unit or 1)
    terms = _terms(rows, features)

    splits = []
    with _host.full_precision():
        for number in _host.progress(range(shuffles), "shuffles"):
            order = _shuffle(rows, seed, number)
            key = jax.random.fold_in(jax.random.key(seed), number)
            splits.append(_fit_split(key, u[order], scaled[order], bases, terms))
    coefficients = np.mean([split.coefficients for split in splits], axis=0, dtype=float)
    shares = np.mean([split.shares for split in splits], axis=0, dtype=float)
    series = unit * coefficients[:, 1:].reshape(len(bases), features, terms)
    fitted = _evaluate(u, series, bases)
    return AdditiveFit(
        intercept=float(target.mean()),
        names=names,
        named=named,
        weights=dict(zip(AGGREGATES, shares.tolist(), strict=True)),
        spread=fitted.std(axis=0),
        bases=bases,
        coefficients=series,
        offsets=fitted.mean(axis=0),
        knots=knots,
        lengths=np.mean([split.lengths for split in splits], axis=0, dtype=float),
    )
