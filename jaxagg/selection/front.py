"""The front door for complexity-penalised subset selection (Johnstone, section 4)."""

import dataclasses

import numpy as np
from numpy.typing import ArrayLike

from jaxagg import _host
from jaxagg._devices import refuse_tracers
from jaxagg._features import Design, read_design
from jaxagg._tables.columns import column_labels
from jaxagg._tables.labels import in_order_of
from jaxagg.selection.design import normalise
from jaxagg.selection.penalties import penalty_factor
from jaxagg.selection.result import Selection
from jaxagg.selection.strategy import Outcome, Problem, search

LARGEST_COUNT = 2**62


def _read_sigma(sigma: ArrayLike, responses: int) -> np.ndarray:
    values = np.asarray(sigma, float)
    is_valid = np.isfinite(values) & (values >= 0)
    if values.shape not in [(), (responses,)] or not is_valid.all():
        raise ValueError("sigma must be finite and not negative: a number, or one per response.")
    return np.full(responses, values)


def _report(design: Design, problem: Problem, outcome: Outcome, sigma: np.ndarray) -> Selection:
    """The outcome for all the responses, in the units of the data."""
    records = outcome.records
    norms = problem.responses.norms
    coef = outcome.coef * norms[:, None] / problem.columns.divisors

    wanted_counts = np.maximum(outcome.size, problem.reported_size) + 1
    counts = np.minimum(wanted_counts, np.isfinite(records.rss).sum(axis=1))  # Up to the rank.
    known_rss = np.nan_to_num(records.rss[:, : counts.max()], posinf=0)
    rss = known_rss.clip(0) * norms[:, None] ** 2
    by_size = [np.sort(records.members(size)) for size in range(counts.max())]
    by_response = zip(*by_size, strict=True)
    supports = [subsets[:count] for subsets, count in zip(by_response, counts, strict=True)]
    chosen_rss = rss[np.arange(len(rss)), outcome.size]
    return Selection(
        support=[subsets[size] for subsets, size in zip(supports, outcome.size, strict=True)],
        coef=coef,
        intercept=problem.responses.means - coef @ problem.columns.means,
        exact=outcome.proved,
        supports=supports,
        rss=[row[:count] for row, count in zip(rss, counts, strict=True)],
        objective=chosen_rss + problem.factor * sigma**2 * outcome.size,
        sigma=sigma,
        names=design.names,
        named=design.named,
    )


def _only_response(selection: Selection) -> Selection:
    """The selection without its leading axis of responses."""
    fields = ["support", "coef", "intercept", "supports", "rss", "objective", "sigma"]
    first = {field: getattr(selection, field)[0] for field in fields}
    return dataclasses.replace(selection, exact=bool(np.all(selection.exact)), **first)


def select_subset(
    X: object,
    y: object,
    penalty: str | float = "ric",
    *,
    sigma: ArrayLike | None = None,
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
        penalty: lambda^2: "aic" (2), "bic" (log rows), "ric" (2 log max(columns, 10)), "theorem"
            (Theorem 8, with `zeta` and `beta`: 1.1 and 0.1 by default), or a number.
        sigma: the noise's sd, or one for each response, by name if both have names. By default
            it is estimated.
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
    kernels = (
        "jaxagg.shrink.hard on the coefficients of orthonormal columns, or "
        "jaxagg.risk.ideal_subset for the least objective of up to 16 columns"
    )
    refuse_tracers("select_subset", kernels, X, y, penalty, sigma, max_size, zeta, beta, budget)
    design = read_design(X, y, least_rows=2, several=True)
    _host.check_count("budget", budget, 0, LARGEST_COUNT)
    if max_size is not None:
        _host.check_count("max_size", max_size, 0, LARGEST_COUNT)
    rows, width = design.values.shape
    columns = normalise(design.values, centre=intercept)
    responses = normalise(design.target.reshape(rows, -1), centre=intercept)
    variance = None
    if sigma is not None:
        noise = _read_sigma(in_order_of(column_labels(y), sigma, "sigma"), len(responses.norms))
        variance = (noise / responses.divisors) ** 2

    with _host.full_precision():
        problem = Problem(
            columns=columns,
            responses=responses,
            freedom=rows - int(intercept),
            factor=penalty_factor(penalty, rows, width, zeta, beta),
            variance=variance,
            max_size=max_size,
            budget=budget,
        )
        outcome = search(problem)

    if sigma is None:
        noise = np.sqrt(outcome.variance) * responses.norms
    selection = _report(design, problem, outcome, noise)
    if design.target.ndim == 1:
        return _only_response(selection)
    return selection
