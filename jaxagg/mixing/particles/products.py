"""Weighted sums over a span of rows, a block at a time."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxagg._numerics import contract, dot
from jaxagg.mixing.particles.chunks import ELEMENT_WORK, repeat
from jaxagg.mixing.particles.problem import Problem, blend_errors

BLOCK = 128  # Rows per step.


class Products(NamedTuple):
    """All that a move needs of some rows. Against errors, not predictions, to keep digits."""

    errors: Array  # (candidates, candidates): predictions.T @ (predictions - y)
    y: Array  # (candidates,): predictions.T @ y


class VarianceSums(NamedTuple):
    """Means over the rows that estimate variances (step 3 of ARM)."""

    products: Products
    particles: Array  # (particles,) mean squared errors.
    rivals: Array  # (rivals,)


class Span(NamedTuple):
    """Weighted rows of a problem, up to a position in their order."""

    problem: Problem
    weight: Array  # By position in the order of rows.
    stop: Array


def block_of(span: Span, start: Array) -> tuple[Array, Array]:
    """The rows from position `start` on, and their weights, which are 0 past the last row."""
    stages = span.problem.stages
    positions = start + jnp.arange(BLOCK)
    inside = jnp.minimum(positions, stages.stop - 1)
    return stages.order[inside], jnp.where(positions == inside, span.weight[inside], 0)


def _add_rows(products: Products, problem: Problem, rows: Array, weight: Array) -> Products:
    errors = problem.errors[rows]
    y = problem.y[rows]
    weighted = (errors + y[:, None]) * weight[:, None]
    return Products(
        errors=products.errors + contract(weighted, errors, 0, 0),
        y=products.y + dot(y, weighted),
    )


def _has_products_left(span: Span, state: tuple[Array, Products]) -> Array:
    position, _ = state
    return position < span.stop


def _add_products(span: Span, state: tuple[Array, Products]) -> tuple[Array, Products]:
    position, products = state
    rows, weight = block_of(span, position)
    return position + BLOCK, _add_rows(products, span.problem, rows, weight)


def row_work(problem: Problem) -> int:
    """What adding one row to the products costs."""
    candidates = problem.errors.shape[1]
    return candidates * (candidates + ELEMENT_WORK)


def add_products(
    problem: Problem, products: Products, weight: Array, start: Array, stop: Array
) -> Products:
    """Adds the rows from position `start` up to `stop`. `weight` must be 0 from there on."""
    span = Span(problem, weight, stop)
    work = BLOCK * row_work(problem)
    _, products = repeat(_has_products_left, _add_products, span, (start, products), work)
    return products


def _has_variances_left(data: tuple[Span, Array], state: tuple[Array, VarianceSums]) -> Array:
    span, _ = data
    position, _ = state
    return position < span.stop


def _add_variances(
    data: tuple[Span, Array], state: tuple[Array, VarianceSums]
) -> tuple[Array, VarianceSums]:
    span, coefficients = data
    position, sums = state
    problem = span.problem
    rows, weight = block_of(span, position)
    return position + BLOCK, VarianceSums(
        products=_add_rows(sums.products, problem, rows, weight),
        particles=sums.particles + dot(weight, blend_errors(problem, rows, coefficients) ** 2),
        rivals=sums.rivals + dot(weight, problem.rivals.errors[rows] ** 2),
    )


def add_variances(
    problem: Problem, sums: VarianceSums, coefficients: Array, start: Array
) -> VarianceSums:
    """Adds the variance stage from position `start` on, for particles with these coefficients."""
    span = Span(problem, problem.constants.variance_weight, problem.stages.split)
    squares = len(sums.particles) + len(sums.rivals)
    work = BLOCK * (row_work(problem) + coefficients.size + squares * ELEMENT_WORK)
    data = (span, coefficients)
    _, sums = repeat(_has_variances_left, _add_variances, data, (start, sums), work)
    return sums
