"""Turns one problem's arrays into a source, without its empty rows and its unusable columns.

It is an array program, so it raises nothing: `findings.py` tells the user what it found. The pass
that finds each candidate's mean square also validates. Only when one is not finite is the data
searched for the cause.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from jaxagg._arrays import Branch, Tensor, divide, masked, namespace, select, when
from jaxagg._keys import find_keys, spaced_rows
from jaxagg.combining.findings import LEAKED, WILD, Findings
from jaxagg.combining.gaps import NOWHERE, Answers, Gaps, fillings, find_gaps, first_row
from jaxagg.combining.inputs import Arrays
from jaxagg.methods.base import Notice
from jaxagg.sources.base import Source, usable
from jaxagg.sources.matrix import Matrix
from jaxagg.sources.rows import Rows, Target

AnySource = TypeVar("AnySource", bound=Source)

PLACEHOLDER = 100.0  # An error of about this many times y's range.


class Screened(NamedTuple):
    """A problem before its first pass."""

    rows: Rows
    faults: dict[str, Tensor]  # The rows whose y, weight or label is unusable, by what is wrong.
    is_key: Tensor
    answers: Answers | None = None  # These two only under `missing="skip"`.
    merit: Tensor | None = None


def _faults(arrays: Arrays, weight: Tensor) -> dict[str, Tensor]:
    xp = namespace(weight)
    faults = {"y is not finite": ~xp.isfinite(arrays.y)}
    if arrays.weight is not None:
        faults["sample_weight is negative or not finite"] = ~(xp.isfinite(weight) & (weight >= 0))
    faults |= {f"{role} is blank": is_blank for role, is_blank in arrays.is_blank.items()}
    return {fault: is_faulty & (weight != 0) for fault, is_faulty in faults.items()}


def without_rows(rows: Rows, left_out: Tensor) -> Rows:
    """The same source, still to be surveyed, where some more rows have no weight."""
    y, weight, stretch, _ = rows.target
    target = Target.of(y, masked(weight, ~left_out, 0), stretch)
    return Rows.unsurveyed(rows.matrix, target, rows.splits, rows.gaps)


def screen(
    matrix: Matrix, arrays: Arrays, skip: bool, earlier: Answers | None = None, when: Branch = when
) -> Screened:
    """Leaves out faulty rows and finds keys. If `skip`, it also decides what fills the gaps."""
    xp = namespace(arrays.y)
    weight = xp.ones_like(arrays.y) if arrays.weight is None else arrays.weight
    faults = _faults(arrays, weight)
    is_faulty = functools.reduce(xp.logical_or, faults.values())
    rows = Rows.unsurveyed(
        matrix, Target.of(arrays.y, masked(weight, ~is_faulty, 0)), arrays.splits
    )
    is_key = find_keys(matrix, rows.target.y, rows.counted, arrays.key_names, when)
    if not skip:
        return Screened(rows, faults, is_key)

    answers = Answers.of(matrix, rows.target.y, rows.counted, rows.units.scale)
    record = answers if earlier is None else answers.join(earlier)
    merit = masked(record.merit(rows.units.variance), ~is_key, 0)
    gaps = fillings(matrix, merit)
    rows = without_rows(replace(rows, gaps=gaps), xp.isnan(gaps))
    return Screened(rows, faults, is_key, answers, merit)


def inspect(screened: Screened, suspect: Tensor, when: Branch = when) -> tuple[Gaps, Findings]:
    """Searches for the cause, if a column is `suspect` or a row is faulty."""
    rows, faults, is_key, _, merit = screened
    xp = namespace(suspect)
    has_faults = functools.reduce(xp.logical_or, (mask.any() for mask in faults.values()))
    suspect = suspect | has_faults

    def search() -> tuple[Gaps, dict[str, Tensor]]:
        gaps = find_gaps(rows.matrix, rows.counted, suspect, is_key, skip=merit is not None)
        # A row that lacks its y or a label is harmless if it is empty altogether.
        return gaps, {fault: first_row(mask & ~gaps.is_empty) for fault, mask in faults.items()}

    none = Gaps.none(rows.counted, is_key)
    gaps, first_faults = when(
        suspect.any(), search, (none, dict.fromkeys(faults, none.first_bad[0]))
    )
    column = gaps.first_bad.argmin()
    row = gaps.first_bad[column]
    findings = Findings(
        rows=(rows.counted & ~gaps.is_empty).sum(),
        first_faults=first_faults,
        bad_row=row,
        bad_column=column,
        bad_value=rows.matrix.rows(row.clip(max=len(gaps.is_empty) - 1)[None])[0, column],
        has_failed=gaps.has_failed,
        is_key=is_key,
        is_wild=xp.zeros_like(is_key),
        is_leaked=xp.zeros_like(is_key),
    )
    return gaps, findings


class Glance(NamedTuple):
    """A few rows from all over, in the source's units."""

    errors: Tensor
    target: Tensor
    counted: Tensor

    @classmethod
    def at(cls, source: Rows) -> "Glance":
        """Evenly spaced rows."""
        y, weight, _, units = source.target
        rows = spaced_rows(len(y))
        return cls(source.errors_at(rows), (y[rows] - units.centre) * units.scale, weight[rows] > 0)

    def typical(self) -> tuple[Tensor, Tensor]:
        """The sizes of y's range and of each candidate's errors, whatever one outlier does."""
        xp = namespace(self)
        is_even = xp.arange(len(self.counted)) % 2 == 0
        halves = xp.stack([self.counted & is_even, self.counted & ~is_even])
        highest = xp.where(halves, self.target, -xp.inf).max(axis=1)
        lowest = xp.where(halves, self.target, xp.inf).min(axis=1)
        shares = divide(halves, halves.sum(axis=1, keepdims=True)).astype(self.errors.dtype)
        return (highest - lowest).min(), (shares @ abs(self.errors)).min(axis=0)


def _is_wild(source: Source, glance: Callable[[], Glance]) -> Tensor:
    """Candidates on another scale than both y and the best candidate."""
    xp = namespace(source.mean_squares)
    mean_squares = source.mean_squares
    best = mean_squares.min()
    usual = xp.maximum(best, xp.where(source.units.variance > 0, source.units.variance, 1))
    # An outlier in y inflates every mean square, so poor candidates are also judged on a few rows.
    is_poor = mean_squares > 4 * xp.maximum(best, usual / 2)

    def is_typically_wild() -> Tensor:
        spread, errors = glance().typical()
        least_error = masked(errors, usable(source), xp.inf).min()
        return is_poor & (spread > 0) & (errors > WILD * xp.maximum(spread / 2, least_error))

    return ~(mean_squares <= WILD**2 * usual) | when(is_poor.any(), is_typically_wild, is_poor)


def _is_leaked(source: Source, glance: Callable[[], Glance]) -> Tensor:
    """Candidates that equal y. One huge y inflates its variance, so a few rows must agree."""
    is_close = source.mean_squares < LEAKED**2 * source.units.variance

    def is_typically_close() -> Tensor:
        spread, errors = glance().typical()
        return is_close & ((errors <= LEAKED * spread) | ~(spread > 0))

    return when(is_close.any(), is_typically_close, is_close)


def judge(
    source: AnySource, glance: Callable[[], Glance], findings: Findings
) -> tuple[AnySource, Findings]:
    """Excludes failed columns, keys and wild columns, and notes any that look leaked."""
    source = source.exclude(findings.has_failed)
    is_wild = (_is_wild(source, glance) | ~usable(source)) & ~findings.has_failed
    source = source.exclude(is_wild | findings.is_key)
    is_leaked = _is_leaked(source, glance)
    is_key = findings.is_key & ~is_wild
    return source, findings._replace(is_key=is_key, is_wild=is_wild, is_leaked=is_leaked)


def with_placeholder(
    rows: Rows, findings: Findings, when: Branch = when, earlier_range: float = 0.0
) -> Findings:
    """Notes a row in which all candidates give one far-off value, such as -9999, as a bad one.

    In a stream, it must also be far beside the range of y in earlier batches.
    """
    xp = namespace(rows.target)
    best = rows.mean_squares.argmin()

    def search() -> Findings:
        errors = rows.errors_of((xp.arange(len(rows.mean_squares)) == best).astype(rows.dtype))
        worst = abs(errors).max()
        row = first_row(abs(errors) == worst).clip(max=len(errors) - 1)
        values = rows.matrix.rows(row[None])[0]
        is_shared = ((values == values[best]) | ~usable(rows)).all() & (usable(rows).sum() > 1)
        is_far = worst > PLACEHOLDER * xp.maximum(earlier_range * rows.units.scale, 1)
        is_found = is_shared & is_far & (findings.bad_row == NOWHERE)
        found = findings._replace(bad_row=row, bad_column=best, bad_value=values[best])
        return select(is_found, found, findings)

    variance = rows.units.variance
    return when((rows.mean_squares[best] > 2 * variance) & (variance > 0), search, findings)


class Vetted(NamedTuple):
    """A problem that is ready to fit."""

    source: Source
    findings: Findings
    merit: Tensor | None  # These two only under `missing="skip"`.
    is_silent: Tensor | None
    notices: Mapping[Notice, Tensor] = {}


def vet(matrix: Matrix, arrays: Arrays, skip: bool, when: Branch = when) -> Vetted:
    """Surveys the rows, again if some turn out to be empty, and judges the columns.

    `when` runs the steps that clean data does not need.
    """
    screened = screen(matrix, arrays, skip, when=when)
    rows = screened.rows.surveyed()
    gaps, findings = inspect(screened, ~usable(rows), when)

    def resurvey() -> tuple[Target, Tensor]:
        complete = without_rows(rows, gaps.is_empty).surveyed()
        return complete.target, complete.survey

    has_empty = (gaps.is_empty & rows.counted).any()
    target, survey = when(has_empty, resurvey, (rows.target, rows.survey))
    rows = replace(rows, target=target, survey=survey)
    rows, findings = judge(rows, partial(Glance.at, rows), findings)
    findings = with_placeholder(rows, findings, when)
    if screened.answers is None:
        return Vetted(rows, findings, None, None)
    return Vetted(
        rows, findings, masked(screened.merit, usable(rows), 0), screened.answers.rows == 0
    )
