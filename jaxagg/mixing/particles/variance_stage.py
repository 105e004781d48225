"""Sums over the rows that estimate variances, which are all that the sampler keeps of them."""

from jaxagg._arrays import Tensor, namespace
from jaxagg.mixing.particles.chunks import ELEMENT_WORK, repeat
from jaxagg.mixing.particles.compiling import matmul, unless_numpy
from jaxagg.mixing.particles.problem import Problem, VarianceStage, features

BLOCK = 256  # Rows per step.

_Sums = tuple[Tensor, VarianceStage]  # A position, and the means of the rows before it.


@unless_numpy
def _before_any_row(problem: Problem) -> _Sums:
    xp = namespace(problem)
    stages = problem.stages
    dtype = problem.y.dtype
    rows, weight = stages.rows_from(0, stages.split, len(stages.order))
    shares = weight / weight.sum()
    y = problem.y[rows]
    variance = matmul(shares, (y - matmul(shares, y)) ** 2)
    limits = xp.finfo(dtype)
    width = problem.errors.shape[1] + 1
    return xp.int32(0), VarianceStage(
        rows=weight.sum(),
        products=xp.zeros((width, width), dtype),
        rival_mean_squares=xp.zeros(len(problem.rivals.log_prior), dtype),
        floor=100 * limits.eps * variance + limits.tiny**0.25,
    )


def _has_rows_left(problem: Problem, sums: _Sums) -> Tensor:
    position, _ = sums
    return position < problem.stages.split


def _add_block(problem: Problem, sums: _Sums) -> _Sums:
    position, stage = sums
    rows, weight = problem.stages.rows_from(position, problem.stages.split, BLOCK)
    shares = weight / stage.rows
    block = features(problem, rows)
    rival_squares = problem.rivals.errors[rows] ** 2
    return position + BLOCK, stage._replace(
        products=stage.products + matmul(block.T * shares, block),
        rival_mean_squares=stage.rival_mean_squares + matmul(shares, rival_squares),
    )


def summarise(problem: Problem) -> VarianceStage:
    """Reads the stage, a block at a time."""
    candidates = problem.errors.shape[1]
    work = BLOCK * candidates * (candidates + ELEMENT_WORK)
    return repeat(_has_rows_left, _add_block, problem, _before_any_row(problem), work)[1]
