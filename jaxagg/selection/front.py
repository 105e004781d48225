"""The front door for complexity-penalised subset selection (Johnstone, section 4)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from jaxagg import _host
from jaxagg._display import Displayed, Listing
from jaxagg._features import read_design, read_new_design
from jaxagg.risk.subsets import BETA, ZETA, subset_penalty
from jaxagg.selection.records import Records
from jaxagg.selection.strategy import Outcome, search


@dataclass(frozen=True, eq=False, repr=False)
class Selection(Displayed):
    """The result of `select_subset`. With many responses, attributes are indexed by them first.

    Attributes:
        support: the positions of the chosen columns.
        coef: (columns,), 0 outside the support.
        intercept: a number.
        exact: whether the chosen subset and every one of `supports` is proved to be the best.
        supports, rss: the best subset found of each size from 0, and its residual sum of squares.
        objective: the chosen subset's RSS + lambda^2 sigma^2 size.
        sigma: the noise's sd, as given or estimated.
        names, named: the columns' names, and whether `predict` matches a frame by them.
    """

    support: Any
    coef: np.ndarray
    intercept: Any
    exact: Any
    supports: Any
    rss: Any
    objective: Any
    sigma: Any
    names: tuple[str, ...]
    named: bool

    @property
    def used(self) -> tuple[str, ...]:
        """The names of the chosen columns, for any response."""
        return tuple(self.names[j] for j in np.flatnonzero(np.atleast_2d(self.coef).any(axis=0)))

    def predict(self, X: Any) -> np.ndarray:
        """(rows,), or (rows, responses)."""
        used = np.flatnonzero(np.atleast_2d(self.coef).any(axis=0)).tolist()
        return (
            read_new_design(X, self.names, self.named, used) @ self.coef[..., used].T
            + self.intercept
        )

    def _listing(self) -> Listing:
        title = f"Best subsets (exact={bool(np.all(self.exact))})"
        if self.coef.ndim == 2:
            shares = (self.coef != 0).mean(axis=0)
            rows: list[Any] = [(self.names[j], shares[j]) for j in np.argsort(-shares) if shares[j]]
            return Listing(
                f"{title} of {len(self.coef)} responses", ["column", "share chosen"], rows
            )
        rows = [(self.names[j], self.coef[j]) for j in self.support]
        title += f": {len(rows)} of {len(self.names)} columns, sigma {self.sigma:.4g}"
        return Listing(title, ["column", "coefficient"], rows)


def _factor(penalty: Any, rows: int, columns: int, zeta: float | None, beta: float | None) -> float:
    """lambda^2."""
    if penalty == "theorem":
        zeta, beta = ZETA if zeta is None else zeta, BETA if beta is None else beta
        if not (zeta > 1 and beta > 0):
            raise ValueError(f"Theorem 8 needs zeta > 1 and beta > 0, not {zeta} and {beta}.")
        return float(subset_penalty(columns, zeta, beta))
    if zeta is not None or beta is not None:
        raise ValueError('zeta and beta apply only to penalty="theorem".')
    factor = {"aic": 2, "bic": math.log(rows), "ric": 2 * math.log(columns)}.get(penalty, penalty)
    if isinstance(factor, str) or not 0 <= factor < math.inf:
        raise ValueError(
            f'penalty must be "aic", "bic", "ric", "theorem" or lambda^2, not {penalty!r}.'
        )
    return float(factor)


def _normalise(values: np.ndarray, centre: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns of unit norm, or 0 if they hold nothing, with their means and norms."""
    means = values.mean(axis=0, dtype=float) if centre else np.zeros(values.shape[1])
    unit = _host.aligned(values.shape, float)
    np.subtract(values, means, out=unit)
    norms = np.sqrt(np.einsum("ij,ij->j", unit, unit))
    empty = norms <= 1e-14 * np.abs(means) * len(values)
    unit *= ~empty / np.where(empty, 1, norms)
    return unit, means, np.where(empty, 0, norms)


def _refit(
    columns: np.ndarray, responses: np.ndarray, records: Records, chosen: np.ndarray
) -> np.ndarray:
    """(responses, columns) least-squares coefficients of the chosen subsets."""
    coef = np.zeros((len(chosen), columns.shape[1]))
    for size in np.unique(chosen[chosen > 0]):
        which = np.flatnonzero(chosen == size)[:, None]
        members = records.members(size)[which[:, 0]]
        used, places = np.unique(members, return_inverse=True)
        part = columns[:, used]
        blocks = (part.T @ part)[places[..., None], places[:, None]]
        for _ in range(2):  # The second round restores the digits that the Gram matrix lost.
            left = (responses[:, which[:, 0]] - part @ coef[which, used].T).T @ part
            coef[which, members] += np.linalg.solve(
                blocks, np.take_along_axis(left, places, 1)[..., None]
            )[..., 0]
    return coef


def _solve(
    solve: Callable[..., Outcome], columns: np.ndarray, responses: np.ndarray, variance: Any
) -> tuple[Outcome, np.ndarray]:
    """The search's outcome and coefficients, looking again where giant effects hide the rest.

    An RSS is known only to rounding of |y|^2. Cutting each giant coefficient down to what is
    still sure to be chosen changes the RSS of no subset that holds them all.
    """
    first = solve(responses, variance=variance)
    coef = _refit(columns, responses, first.records, first.chosen)
    left = np.linalg.norm(responses - columns @ coef.T, axis=0)[:, None]
    giants = (coef - coef.clip(-1e3 * left, 1e3 * left)) * ((left > 1e-13) & (left < 1e-4))
    if not giants.any():
        return first, coef
    responses, _, units = _normalise(responses - columns @ giants.T, False)
    second = solve(
        responses,
        variance=None if variance is None else variance / np.where(units > 0, units, 1) ** 2,
    )
    coef = giants + _refit(columns, responses, second.records, second.chosen) * units[:, None]
    second.records.rss *= units[:, None] ** 2
    for size in range(np.count_nonzero(giants, axis=1).max()):
        lacking = np.count_nonzero(giants, axis=1) > size
        second.records.rss[lacking, size] = first.records.rss[lacking, size]
        second.records.members(size)[lacking] = first.records.members(size)[lacking]
    return second._replace(variance=second.variance * units**2), coef


def select_subset(
    X: Any,
    y: Any,
    penalty: str | float = "ric",
    *,
    sigma: Any = None,
    max_size: int | None = None,
    intercept: bool = True,
    zeta: float | None = None,
    beta: float | None = None,
    budget: int = 100_000,
) -> Selection:
    """Minimises RSS + lambda^2 sigma^2 rank over subsets of the columns of any dictionary.

    Args:
        X: (rows, columns), an array or a table. Columns may be dependent, and outnumber the rows.
        y: (rows,), (rows, responses), or the name of a column of X.
        penalty: lambda^2: "aic" (2), "bic" (log rows), "ric" (2 log columns), "theorem"
            (Theorem 8, with `zeta` and `beta`: 1.1 and 0.1 by default), or a number.
        sigma: the noise's sd, or one for each response. By default it is estimated.
        max_size: the most columns. Every size up to it is reported. By default any size may be
            chosen, and sizes up to 8 or the chosen one are reported.
        intercept: whether to fit one. It is not penalised, and not counted in sizes.
        budget: how many nodes the exact search may visit for each response. With p > 64 columns
            each counts (p / 64)^2.5 times. Past it, or past 512 columns, a forward, backward and
            swap search takes over, and `exact` is False.

    >>> X = np.random.default_rng(0).normal(size=(50, 10))
    >>> select_subset(X, X[:, 2] - X[:, 7], sigma=0.1).support.tolist()
    [2, 7]
    """
    values, target, names, named = read_design(X, y, 2, several=True)
    _host.check_count("budget", budget, 0, 2**62)
    if max_size is not None:
        _host.check_count("max_size", max_size, 0, 2**62)
    columns, means, norms = _normalise(values, intercept)
    responses, levels, units = _normalise(target.reshape(len(target), -1), intercept)
    variance = None
    if sigma is not None:
        if np.shape(sigma) not in [(), units.shape] or not np.all(
            np.isfinite(sigma) & np.greater_equal(sigma, 0)
        ):
            raise ValueError(
                "sigma must be finite and not negative: a number, or one per response."
            )
        variance = (np.asarray(sigma) / np.where(units > 0, units, 1)) ** 2
    with _host.full_precision():
        factor = _factor(penalty, len(values), len(names), zeta, beta)
        settings = {"rows": len(values) - intercept, "factor": factor, "max_size": max_size}
        solve = partial(search, columns, **settings, budget=budget)  # type: ignore[arg-type]
        (records, variance, chosen, proved, sizes), coef = _solve(
            solve, columns, responses, variance
        )
    coef *= units[:, None] / np.where(norms > 0, norms, 1)
    counts = np.minimum(sizes + 1, np.isfinite(records.rss).sum(axis=1))  # The rank may be lower.
    rss = records.rss[:, : counts.max()].clip(0) * units[:, None] ** 2
    by_size = zip(*(np.sort(records.members(k)) for k in range(counts.max())), strict=True)
    supports = [subsets[:count] for subsets, count in zip(by_size, counts, strict=True)]
    noise = (
        np.sqrt(variance) * units
        if sigma is None
        else np.broadcast_to(sigma, units.shape).astype(float)
    )
    found = {
        "support": [subsets[k] for subsets, k in zip(supports, chosen, strict=True)],
        "coef": coef,
        "intercept": levels - coef @ means,
        "exact": proved if target.ndim == 2 else proved.tolist(),
        "supports": supports,
        "rss": [row[:count] for row, count in zip(rss, counts, strict=True)],
        "objective": rss[range(len(rss)), chosen] + factor * noise**2 * chosen,
        "sigma": noise,
    }
    return Selection(
        **{k: v if target.ndim == 2 else v[0] for k, v in found.items()}, names=names, named=named
    )
