"""What one pass keeps of the rows seen so far. Tallies of disjoint rows merge."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import masked, take_item
from jaxagg._keys import INSPECTED_ROWS, keys_among, named_like_keys, spaced_rows
from jaxagg._tables import listed
from jaxagg.combining.findings import Findings, Reporter
from jaxagg.combining.gaps import NOWHERE, Answers
from jaxagg.combining.inputs import Columns, Inputs
from jaxagg.combining.request import Request
from jaxagg.combining.running import host_matrix
from jaxagg.combining.vetting import (
    Glance,
    Vetted,
    inspect,
    judge,
    screen,
    with_placeholder,
    without_rows,
)
from jaxagg.sources.base import Range, usable
from jaxagg.sources.rows import Rows, Survey
from jaxagg.sources.splits import (
    FOLDS,
    PERIODS,
    Grouped,
    Independent,
    Timed,
    hashed_folds,
    period_length,
)
from jaxagg.sources.summarised import Summarised, rebased, refolded
from jaxagg.sources.summary import (
    ERRORS,
    MOST_SAMPLED,
    SAMPLE_ROWS,
    Sample,
    Summary,
    is_sampled,
    tickets,
)

MAX_CANDIDATES = 4096


class Clock(NamedTuple):
    """The latest time, and the number of its first row."""

    time: int | float | str
    start: int


@dataclass(frozen=True)
class Tally:
    """A summary of some rows, and what is needed to go on from them.

    Attributes:
        summary: with the target (y - centre) * scale, and the rows' own weights.
        pending: samples of later batches, which join the summary's only now and then.
        has_answered, has_failed: whether each has had a value, or been all NaN in a batch.
        groups: each fold's group, for as long as there are so few that each has its own.
    """

    summary: Summary
    centre: float
    scale: float
    rows: int
    columns: Columns
    y_range: Range
    ranges: Range
    has_answered: np.ndarray
    has_failed: np.ndarray
    answers: Answers | None
    groups: tuple[int, ...] | None
    clock: Clock | None
    pending: tuple[Sample, ...] = ()

    def settled(self, among: int | None = None) -> "Tally":
        """With one sample, of the tickets that win among these rows or some more."""
        samples = (self.summary.sample, *self.pending)
        winners = [take_item(s, is_sampled(s.ticket, among or self.rows)) for s in samples]
        sample = jax.tree.map(lambda *parts: np.concatenate(parts), *winners)
        return replace(self, summary=self.summary._replace(sample=sample), pending=())

    def _refolded(self, folds: np.ndarray) -> "Tally":
        if np.array_equal(folds, np.arange(len(folds))):
            return self
        settled = self.settled()
        return replace(settled, summary=refolded(settled.summary, folds))

    def _with_groups(self, groups: tuple[int, ...] | None, seed: np.ndarray) -> "Tally":
        """With a fold for each of these groups, or with folds by hash if they are too many."""
        if self.groups is None:
            return self
        if groups is None:
            folds = hashed_folds(np.array(self.groups), seed)
        else:
            folds = np.array([groups.index(group) for group in self.groups])
        return replace(self._refolded(folds), groups=groups)

    def _check_alike(self, later: "Tally") -> None:
        names = self.columns.names
        if later.columns.names != names:
            odd = sorted(set(later.columns.names) ^ set(names)) or later.columns.names
            raise ValueError(f"The columns differ from the earlier ones: {listed(odd)}.")
        if later.summary.folding != self.summary.folding:
            raise ValueError("groups and time must be given for every batch, or for none.")
        is_gappy = (self.has_answered | later.has_answered) & (self.has_failed | later.has_failed)
        if is_gappy.any():
            raise ValueError(
                f"Column {names[is_gappy.argmax()]!r} is all NaN in some batches but not in "
                'others. Fill it in, drop it, or pass missing="skip".'
            )

    def _with_common_folds(self, later: "Tally", seed: np.ndarray) -> tuple["Tally", "Tally"]:
        if self.clock is not None:
            growth = period_length(self.rows + later.rows) // period_length(self.rows)
            return self._refolded(np.arange(PERIODS) // growth), later
        groups = None
        if self.groups is not None and later.groups is not None:
            together = tuple(dict.fromkeys(self.groups + later.groups))
            groups = together if len(together) <= FOLDS else None
        return self._with_groups(groups, seed), later._with_groups(groups, seed)

    def merge(self, later: "Tally", seed: np.ndarray) -> "Tally":
        """The tally of both sets of rows. `later` must be settled."""
        self._check_alike(later)
        own, later = self._with_common_folds(later, seed)
        more = rebased(
            later.summary, own.scale / later.scale, (later.centre - own.centre) * own.scale
        )
        summary = own.summary._replace(
            moments=own.summary.moments + more.moments,
            squared_weight=own.summary.squared_weight + more.squared_weight,
        )
        merged = replace(
            own,
            summary=summary,
            rows=own.rows + later.rows,
            y_range=own.y_range.join(later.y_range),
            ranges=own.ranges.join(later.ranges),
            has_answered=own.has_answered | later.has_answered,
            has_failed=own.has_failed | later.has_failed,
            answers=own.answers and later.answers and own.answers.join(later.answers),
            clock=later.clock,
            pending=(*own.pending, more.sample),
        )
        # Late in a stream few rows win, so the large sample is seldom copied.
        held = sum(len(sample.weight) for sample in (summary.sample, *merged.pending))
        if held > 1.5 * MOST_SAMPLED or len(merged.pending) > 256:
            return merged.settled()
        return merged

    def _keys(self, source: Summarised) -> np.ndarray:
        sample = source.kept.sample
        sample = take_item(sample, is_sampled(sample.ticket, self.rows, INSPECTED_ROWS))
        y = sample.target / self.scale + source.units.centre
        values = masked(sample.errors / self.scale + y[:, None], usable(source), np.nan)
        key_names = named_like_keys(self.columns.names)
        return keys_among(values, y, sample.weight > 0, np.asarray(self.rows), key_names)

    def vetted(self) -> Vetted:
        """The problem that these rows pose."""
        summary = self.settled().summary
        source = Summarised.of(summary, self.centre, self.scale, self.y_range, self.ranges)
        source = source.exclude(self.has_failed)
        nothing = np.zeros_like(self.has_failed)
        findings = Findings(
            self.rows, {}, NOWHERE, 0, 0, self.has_failed, self._keys(source), nothing, nothing
        )
        sample = take_item(source.kept.sample, spaced_rows(len(summary.sample.weight)))
        source, findings = judge(
            source, lambda: Glance(sample.errors, sample.target, sample.weight > 0), findings
        )
        if self.answers is None:
            return Vetted(source, findings, None, None)
        variance = source.units.variance * (self.answers.scale / self.scale) ** 2
        merit = masked(self.answers.merit(variance), usable(source), 0)
        return Vetted(source, findings, merit, ~self.has_answered)


def _plain_time(time: object) -> int | float | str:
    """A time that compares as it should, and can be saved."""
    if isinstance(time, np.datetime64):
        return int(time.astype("datetime64[ns]").astype(int))
    time = time.item() if isinstance(time, np.generic) else time
    return time if isinstance(time, int | float) else str(time)


def _periods(rows: Rows, labels: np.ndarray, clock: Clock | None) -> tuple[np.ndarray, Clock]:
    """Each row's period of time, and the clock after them."""
    assert isinstance(rows.splits, Timed)
    time = rows.splits.time
    starts = rows.splits.starts(rows.counted)
    earliest = time[rows.counted].min()
    latest = time[rows.counted].max()
    if clock is not None and _plain_time(labels[earliest]) < clock.time:  # type: ignore[operator]
        raise ValueError("It goes back in time. One pass needs batches in time order: sort them.")
    if clock is not None and _plain_time(labels[earliest]) == clock.time:
        starts[time == earliest] = clock.start
    periods = starts // period_length(rows.splits.first + rows.counted.sum())
    start = starts[rows.counted & (time == latest)][0]
    return periods.clip(max=PERIODS - 1), Clock(_plain_time(labels[latest]), int(start))


def _few_groups(rows: Rows) -> tuple[int, ...] | None:
    """The label of each unit, if each has a fold."""
    if not isinstance(rows.splits, Grouped) or rows.splits.unit.max() >= FOLDS:
        return None
    labels = np.zeros(rows.splits.unit.max() + 1, np.uint32)
    labels[rows.splits.unit[rows.counted]] = rows.splits.label[rows.counted]
    return tuple(labels.tolist())


def _check_streamable(inputs: Inputs) -> None:
    if inputs.batched or len(inputs.columns.names) > MAX_CANDIDATES:
        raise ValueError(
            f"One pass takes (rows, candidates) with at most {MAX_CANDIDATES:,} candidates, not "
            f"{inputs.predictions.shape}. Use combine on a memmap."
        )
    if inputs.groups is not None and inputs.time is not None:
        raise ValueError("One pass cannot know where a group will end, so it takes groups or time.")


class Position(NamedTuple):
    """Where in the data a batch lies."""

    before: Tally | None
    host: int = 0  # Each host draws its own lottery.
    first_row: int = 0  # Of a larger array, for messages.


def measure(inputs: Inputs, request: Request, position: Position) -> Tally | None:
    """What the request's method needs of one batch, or None if it has no rows that count."""
    _check_streamable(inputs)
    before = position.before
    first = before.rows if before else 0
    arrays = jax.device_get(inputs.arrays())
    matrix, arrays = host_matrix(replace(arrays, splits=arrays.splits._replace(first=first)))
    screened = screen(matrix, arrays, request.skip, before.answers if before else None)

    def summarise(rows: Rows) -> tuple[Summary, Clock | None]:
        numbers = rows.splits.numbers(rows.counted, rows.target.y)
        fold, folds = rows.splits.folds(numbers, rows.counted, request.seed)
        if isinstance(rows.splits, Independent) and not request.method.splits_rows:
            fold, folds = 0 * fold, 1
        clock = None
        if inputs.time is not None:
            fold, clock = _periods(rows, inputs.time.labels, before.clock if before else None)
        ticket = tickets(numbers, request.seed + np.uint32(position.host))
        among = first + rows.counted.sum()
        if not request.method.splits_rows:  # Its sample serves only to judge the columns.
            among *= SAMPLE_ROWS // INSPECTED_ROWS
        return rows.summary_by(fold, folds, ticket, among), clock

    # The summary doubles as the survey. Only if it is not finite is the batch read again.
    rows = screened.rows
    suspect = np.zeros(matrix.shape[1], bool)
    if rows.counted.any():
        summary, clock = summarise(rows)
        suspect = ~np.isfinite(summary.moments.diagonal(0, 1, 2)[:, ERRORS]).all(axis=0)
    gaps, findings = inspect(screened, suspect)
    reporter = Reporter(inputs.columns.names, inputs.index, first_row=position.first_row)
    reporter.refuse_bad_values(findings)
    if not findings.rows:
        return None
    if suspect.any():
        rows = without_rows(rows, gaps.is_empty).exclude(gaps.has_failed)
        summary, clock = summarise(rows)
    mean_squares = masked(summary.mean_products.diagonal()[ERRORS], usable(rows), np.inf)
    surveyed = replace(rows, survey=Survey(mean_squares))
    earlier_range = float(np.ptp(before.y_range)) if before else 0.0
    reporter.refuse_bad_values(with_placeholder(surveyed, findings, earlier_range=earlier_range))

    weight = rows.counted.sum() if arrays.weight is None else arrays.weight[rows.counted].sum()
    answers = screened.answers
    y_range, ranges = rows.ranges(usable(rows) & request.method.guard)
    return Tally(
        summary=_reweighted(summary, weight),
        centre=float(rows.units.centre),
        scale=float(rows.units.scale),
        rows=int(findings.rows),
        columns=inputs.columns,
        y_range=y_range,
        ranges=ranges,
        has_answered=~gaps.has_failed if answers is None else answers.rows > 0,
        has_failed=gaps.has_failed,
        answers=answers,
        groups=_few_groups(rows),
        clock=clock,
    )


def _reweighted(summary: Summary, total: float) -> Summary:
    """With weights that sum to `total`, where they summed to 1."""
    return summary._replace(
        moments=summary.moments * total,
        squared_weight=summary.squared_weight * float(total) ** 2,
        sample=summary.sample._replace(weight=summary.sample.weight * total),
    )
