"""What one pass keeps of the rows seen so far. It merges, saves, and poses the final problem."""

import base64
import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jaxagg._tables import listed
from jaxagg.combining import vetting
from jaxagg.combining.inputs import Inputs
from jaxagg.methods import splitting
from jaxagg.methods.problem import Options, Problem, units_of
from jaxagg.methods.splitting import Splitting
from jaxagg.methods.summary import SAMPLE_ROWS, Summary, summarise, tickets
from jaxagg.methods.tiles import Tiles

MAX_CANDIDATES = 4096


@dataclass(frozen=True)
class _StreamedProblem(Problem):
    """A problem whose rows are gone."""

    kept: Any = None

    def summary(self, columns: np.ndarray) -> Summary:
        summary = self.kept.take(columns)
        usable = np.append(self.usable[0, columns[0]], [True, True])
        moments = np.where(usable & usable[:, None], summary.moments, 0)
        return summary._replace(moments=moments, features=np.where(usable, summary.features, 0))

    def typical_rows(self, problem: int) -> tuple[np.ndarray, np.ndarray]:
        features = self.kept.features[0, np.argsort(self.kept.ticket[0])[:15]]
        return features[:, :-2], features[:, -2]


@dataclass(frozen=True)
class Moments:
    """A summary of some rows, and what is needed to go on from them."""

    summary: Summary
    centre: float
    scale: float
    rows: int
    names: tuple[str, ...]
    named: bool
    grouped: bool
    answered: np.ndarray  # (candidates,): whether each has had a value.
    failed: np.ndarray  # Whether each has been all NaN in some batch.
    clock: tuple[Any, int] | None  # The latest time, and the number of its first row.

    def merge(self, later: "Moments") -> "Moments":
        """The moments of both sets of rows. These ones are used up."""
        if later.names != self.names:
            odd = sorted(set(later.names) ^ set(self.names))
            raise ValueError(
                f"The columns differ from the earlier ones: {listed(odd or later.names)}."
            )
        if (later.grouped, later.clock is None) != (self.grouped, self.clock is None):
            raise ValueError("groups and time must be given for every batch, or for none.")
        answered, failed = self.answered | later.answered, self.failed | later.failed
        if (gappy := answered & failed).any():
            raise ValueError(
                f"Column {self.names[gappy.argmax()]!r} is all NaN in some batches but not in "
                'others. Fill it in, drop it, or pass missing="skip".'
            )
        rows, summary = self.rows + later.rows, self.summary
        if self.clock:
            summary = summary.coarsened(
                splitting.period_length(rows) // splitting.period_length(self.rows)
            )
        rebased = later.summary.rebased(
            self.scale / later.scale, (later.centre - self.centre) * self.scale
        )
        return replace(
            self,
            summary=summary.merge(rebased),
            rows=rows,
            answered=answered,
            failed=failed,
            clock=later.clock,
        )

    def problem(self, options: Options) -> Problem:
        """The problem that these rows pose, not yet vetted."""
        total = self.summary.moments.sum(axis=1)
        mean = total / total[:, -1:, -1:]
        losses = np.nan_to_num(mean.diagonal(0, 1, 2)[:, :-2], nan=np.inf, posinf=np.inf)
        shift, known = mean[0, -1, -2], np.empty((1, 0), int)
        return _StreamedProblem(
            tiles=None,  # type: ignore[arg-type]
            scale=np.array([self.scale]),
            eps=float(np.finfo(float).eps),
            losses=np.where(self.failed, np.inf, losses),
            whole_gram=mean[:, :-2, :-2].copy(),
            centre=np.array([self.centre + shift / self.scale]),
            variance=np.maximum(mean[:, -2, -2] - shift**2, 0),
            splitting=Splitting(known if self.grouped else None, known if self.clock else None),
            options=options,
            kept=self.summary.rebased(1.0, -shift),
        )

    def encode(self) -> dict[str, Any]:
        """Fields for JSON. The large arrays are one .npz file, in base64."""
        arrays = io.BytesIO()
        np.savez(arrays, **self.summary._asdict())
        flags = {"answered": self.answered.tolist(), "failed": self.failed.tolist()}
        return vars(self) | flags | {"summary": base64.b64encode(arrays.getvalue()).decode()}

    @classmethod
    def decode(
        cls, summary: str, names: Any, answered: Any, failed: Any, **fields: Any
    ) -> "Moments":
        """The inverse of `encode`."""
        arrays = np.load(io.BytesIO(base64.b64decode(summary)), allow_pickle=False)
        return cls(
            Summary(**arrays),
            names=tuple(names),
            answered=np.array(answered),
            failed=np.array(failed),
            **fields,
        )


def _periods(inputs: Inputs, kept: np.ndarray, first: int, clock: Any) -> tuple[np.ndarray, Any]:
    """Each row's period of time, by the number of its time's first row, and the new clock."""
    ranks = np.where(kept, inputs.time, 0)  # type: ignore[arg-type]
    counts = np.bincount(ranks[kept])
    starts, (early, *_, late) = first + counts.cumsum() - counts, np.flatnonzero(counts)[[0, -1]]
    times = inputs.time_labels[[early, late]]
    times = times.astype("datetime64[ns]").astype(int) if times.dtype.kind == "M" else times
    earliest, latest = (x if isinstance(x, int | float) else str(x) for x in times.tolist())
    if clock and earliest < clock[0]:
        raise ValueError("It goes back in time. One pass needs batches in time order: sort them.")
    if clock and earliest == clock[0]:
        starts[early] = clock[1]
    return starts[ranks] // splitting.period_length(first + int(kept.sum())), (
        latest,
        int(starts[late]),
    )


def measure(
    inputs: Inputs, before: Moments | None, first: int, seed: int, skip: bool
) -> Moments | None:
    """The moments of one batch, whose rows are numbered from `first`. None if it has no rows."""
    if inputs.batched or len(inputs.names) > MAX_CANDIDATES:
        raise ValueError(
            f"One pass takes (rows, candidates) with at most {MAX_CANDIDATES:,} candidates, not "
            f"{inputs.predictions.shape[not inputs.batched :]}. Use combine on a memmap."
        )
    if inputs.groups is not None and inputs.time is not None:
        raise ValueError("One pass cannot know where a group will end, so it takes groups or time.")
    blank = np.isnan(inputs.predictions).all(axis=1)[0] if skip else False
    inputs = vetting.with_gaps_filled(inputs)[0] if skip else inputs
    kept, failed = vetting.counted_rows(inputs), np.zeros(len(inputs.names), bool)
    how, full = (
        Splitting(inputs.groups, inputs.time),
        before and before.summary.ticket.size >= SAMPLE_ROWS,
    )
    for checked in (False, True):
        if not kept.any():
            return None
        weight = kept * 1.0 if inputs.weight is None else np.where(kept, inputs.weight, 0.0)
        y, centre, scale, _ = units_of(inputs.y, weight / weight.sum())
        numbers = first + how.row_numbers(y, kept)
        if inputs.time is None:
            (fold, folds), clock = how.folds(numbers, kept, seed), None
        else:
            (fold, clock), folds = (
                _periods(inputs, kept, first, before and before.clock),
                splitting.PERIODS,
            )
        ticket = tickets(numbers, weight, seed)
        wanted = (ticket < before.summary.ticket.max()).sum() if before and full else kept.sum()
        tiles = Tiles(inputs.predictions, y, weight, scale)
        summary = summarise(tiles, ~failed[None], centre, fold, folds, ticket, int(wanted))
        suspect = ~np.isfinite(summary.moments.diagonal(0, 2, 3)[0, :, :-2]).all(axis=0)
        if checked or not suspect.any():
            break
        empty, failed = vetting.find_gaps(inputs, 0, kept[0], suspect)
        kept &= ~empty
    sizes = float(centre[0]), float(scale[0]), int(kept.sum())
    return Moments(
        summary,
        *sizes,
        inputs.names,
        inputs.named,
        inputs.groups is not None,
        ~(failed | blank),
        failed,
        clock,
    )  # type: ignore[call-arg, arg-type]
