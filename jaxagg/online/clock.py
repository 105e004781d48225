"""Puts each series' rows in time order, and refuses those that would learn from their future."""

import datetime
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple, TypeAlias

import numpy as np

from jaxagg._tables import Data, Key, Table, label_text, refuse_blanks
from jaxagg.combining.roles import read_time
from jaxagg.online.series import NEW

# A time as JSON holds it, whichever library it came from: a number, or text that sorts.
Moment: TypeAlias = float | str

ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?)?")


def _moment(time: object) -> Moment:
    if isinstance(time, datetime.datetime) and time.tzinfo is not None:
        time = time.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(time, np.datetime64 | datetime.date) or ISO_TIME.fullmatch(str(time)):
        return label_text(np.array([np.datetime64(str(time))]))[0]
    if isinstance(time, np.timedelta64 | datetime.timedelta):
        return float(np.timedelta64(time) / np.timedelta64(1, "s"))
    if isinstance(time, int | np.integer):
        return int(time)
    if isinstance(time, float | np.floating | Decimal):
        return float(time)
    return str(time)


def _moments(times: np.ndarray, ranks: np.ndarray) -> list[Moment]:
    """The times of these ranks. Series mostly share them, so each is converted once."""
    distinct, places = np.unique(ranks, return_inverse=True)
    moments = [_moment(time) for time in times[distinct]]
    return [moments[place] for place in places.tolist()]


def _is_after(time: Moment, earlier: Moment) -> bool:
    if isinstance(time, str) and isinstance(earlier, str):
        return time > earlier
    if isinstance(time, str) or isinstance(earlier, str):
        raise TypeError(
            f"time holds {time!r}, which cannot be compared with an earlier update's {earlier!r}. "
            "Use dates in every update, or numbers in every update."
        )
    return time > earlier


def _subject(labels: Sequence[Key], place: int) -> str:
    if not labels:
        return "The series"
    return f"Series {labels[place]!r}"


class Clock(NamedTuple):
    """How far each series has come.

    Attributes:
        column: the one that held the times, or None if they came as values.
        latest: each series' last time, or None if it has had none.
    """

    column: str | None
    latest: tuple[Moment | None, ...]

    def of_series(self, places: np.ndarray) -> "Clock":
        """The clock of the series at these places, some of which may be `NEW`."""
        latest = (None if place == NEW else self.latest[place] for place in places.tolist())
        return self._replace(latest=tuple(latest))

    def advance(
        self, table: Table, time: Data, series: np.ndarray, labels: Sequence[Key]
    ) -> tuple["Clock", np.ndarray]:
        """The clock after a table's rows, and their positions sorted by series and then by time.

        Args:
            table, time: as `update` has them.
            series: (rows,), each row's place among the series.
            labels: of the series, for messages. A lone series has none.
        """
        times, ranks = read_time(table, time, series.shape)
        refuse_blanks(ranks, "time")
        slots = series * len(times) + ranks
        order = np.argsort(slots, kind="stable")
        repeats = np.flatnonzero(np.diff(slots[order]) == 0)
        if len(repeats):
            row, twin = order[repeats[0] : repeats[0] + 2]
            raise ValueError(
                f"{_subject(labels, series[row])} has time {_moment(times[ranks[row]])!r} twice, "
                f"in rows {row} and {twin}, so one would be forecast with its outcome known. Keep "
                "one, or name in series every column that tells them apart. For backtest windows "
                "that overlap, add the horizon to series, and start with delay=longest horizon - 1."
            )

        first_rows = order[np.diff(series[order], prepend=-1) != 0]
        last_rows = order[np.diff(series[order], append=-1) != 0]
        firsts = _moments(times, ranks[first_rows])
        lasts = _moments(times, ranks[last_rows])
        latest = list(self.latest)
        for row, first, last in zip(first_rows.tolist(), firsts, lasts, strict=True):
            reached = latest[series[row]]
            if reached is not None and not _is_after(first, reached):
                raise ValueError(
                    f"{_subject(labels, series[row])} goes back in time: row {row} is at "
                    f"{first!r}, and the learner has seen it up to {reached!r}. Pass only later "
                    "rows, or start again from online.init. Rows whose outcomes are still to come "
                    "belong in predict."
                )
            latest[series[row]] = last
        column = time if isinstance(time, str) else self.column
        return Clock(column, tuple(latest)), order
