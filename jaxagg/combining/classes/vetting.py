"""Turns one problem's chances into a source. Like `vetting.py`, it raises nothing."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxagg._arrays import Branch, Tensor, masked, namespace, when
from jaxagg._keys import spaced_rows
from jaxagg.combining.classes.faults import ROUNDING, SUM_SLACK, is_improper
from jaxagg.combining.findings import LEAKED, Findings
from jaxagg.combining.gaps import NOWHERE, first_row
from jaxagg.combining.inputs import Arrays
from jaxagg.combining.vetting import Screened, Vetted, inspect, screen
from jaxagg.losses import Brier, Loss
from jaxagg.methods.base import Notice
from jaxagg.sources.base import usable
from jaxagg.sources.chances import Chances, by_candidate
from jaxagg.sources.matrix import Matrix
from jaxagg.sources.rows import Survey, Target

ONLY_LABELS = Notice(
    "Every prediction is 0 or 1, like labels. Pass predict_proba, not predict. If they are "
    "probabilities, give each candidate a column for both classes.",
    is_fatal=True,
)


class _Checked(NamedTuple):
    """What one pass found."""

    first_improper: Tensor  # (candidates,): a row, or NOWHERE.
    has_gap: Tensor  # (candidates,)
    occurred: Tensor | None  # (rows, candidates): the chance of that class, for a width above 1.


def _check(matrix: Matrix, size: int, label: Tensor, counted: Tensor, when: Branch) -> _Checked:
    xp = namespace(label)
    clean = (xp.full(size, NOWHERE, np.int32), xp.zeros(size, bool))

    def of_block(rows: slice, values: Tensor) -> _Checked:
        grid = by_candidate(values, size)
        is_clean = (values.min() >= -ROUNDING) & (values.max() <= 1 + ROUNDING)
        occurred = None
        if grid.shape[-1] > 1:
            totals = xp.einsum("ijk->ij", grid)
            is_clean &= abs(totals - 1).max() <= SUM_SLACK
            occurred = xp.take_along_axis(grid, label[rows, None, None], axis=2)[..., 0] / totals

        def search() -> tuple[Tensor, Tensor]:
            counts = counted[rows, None]
            has_gap = (xp.isnan(grid).any(axis=-1) & counts).any(axis=0)
            return first_row(is_improper(grid) & counts, rows.start or 0), has_gap

        return _Checked(*when(~is_clean, search, clean), occurred)

    first_improper, has_gap, occurred = zip(*matrix.blocks(of_block), strict=True)
    return _Checked(
        functools.reduce(xp.minimum, first_improper),
        functools.reduce(xp.logical_or, has_gap),
        None if occurred[0] is None else xp.concatenate(occurred),
    )


def _findings(screened: Screened, checked: _Checked, when: Branch) -> tuple[Tensor, Findings]:
    """The empty rows, and the findings by candidate. The search for gaps goes by column."""
    xp = namespace(checked)
    matrix = screened.rows.matrix
    size = len(checked.has_gap)
    width = matrix.shape[1] // size
    # A tree's zeros and ones are whole numbers too, but they are proper.
    is_proper = checked.first_improper == NOWHERE
    is_key = screened.is_key[::width] & ~is_proper & is_proper.any() & (width == 1)
    screened = screened._replace(is_key=xp.repeat(is_key, width))
    gaps, findings = inspect(screened, xp.repeat(checked.has_gap, width), when)

    first_gap = gaps.first_bad.reshape(size, width).min(axis=1)
    first_bad = xp.minimum(first_gap, xp.where(is_key, NOWHERE, checked.first_improper))
    column = first_bad.argmin()
    row = first_bad[column].clip(max=matrix.shape[0] - 1)
    nothing = xp.zeros(size, bool)
    return gaps.is_empty, findings._replace(
        bad_row=first_bad[column],
        bad_column=column,
        bad_value=by_candidate(matrix.rows(row[None]), size)[0, column],
        has_failed=gaps.has_failed[::width],
        is_key=is_key,
        is_wild=nothing,
        is_leaked=nothing,
    )


def _judge(source: Chances, when: Branch) -> tuple[Tensor, Tensor]:
    """Which candidates look leaked, and whether all are labels. A glance clears most libraries."""
    xp = namespace(source.target)
    likelihoods = source.likelihoods
    glanced = spaced_rows(len(source.label))
    seen = masked(likelihoods.at(glanced), source.counted[glanced, None], 1)

    def are_hard(values: Tensor) -> Tensor:
        return ((abs(values - values.round()) < ROUNDING) | ~usable(source)).all()

    def are_all_hard() -> Tensor:
        def of_block(rows: slice, values: Tensor) -> Tensor:
            return are_hard(masked(values, source.counted[rows, None], 0))

        return xp.stack(list(source.matrix.blocks(of_block))).all()

    may_be_leaked = (seen > 1 - LEAKED).all(axis=0) & usable(source)
    is_leaked = when(may_be_leaked.any(), lambda: likelihoods.log_losses() < LEAKED, may_be_leaked)
    may_be_labels = are_hard(seen) & (source.width == 1)
    return is_leaked, when(may_be_labels, are_all_hard, may_be_labels)


def vet_chances(matrix: Matrix, arrays: Arrays, loss: Loss, when: Branch = when) -> Vetted:
    """Leaves out faulty and empty rows, and candidates that failed or are keys."""
    xp = namespace(arrays.y)
    size = len(arrays.key_names)
    columns = replace(arrays, key_names=xp.repeat(arrays.key_names, matrix.shape[1] // size))
    screened = screen(matrix, columns, skip=False, when=when)
    y, weight, _, _ = screened.rows.target
    label = xp.nan_to_num(y, posinf=0).astype(np.int32)
    checked = _check(matrix, size, label, weight > 0, when)
    is_empty, findings = _findings(screened, checked, when)

    weight = masked(weight, ~is_empty, 0)
    source = Chances(
        matrix=matrix if checked.occurred is None else matrix.holding(checked.occurred),
        target=Target.of(y if checked.occurred is None else xp.ones_like(y), weight),
        survey=Survey(xp.where(findings.is_excluded, xp.inf, 0).astype(y.dtype)),
        splits=arrays.splits,
        whole=matrix,
        label=label,
        classes=arrays.classes,
    )
    is_leaked, are_labels = _judge(source, when)
    if isinstance(loss, Brier):
        source = source.with_brier_moments()
    findings = findings._replace(is_leaked=is_leaked)
    return Vetted(source, findings, None, None, {ONLY_LABELS: are_labels})
