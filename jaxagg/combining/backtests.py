"""Backtests whose windows overlap, as statsforecast and its siblings make them."""

import numpy as np

from jaxagg._tables import Data, Table
from jaxagg._tables.columns import encode
from jaxagg.combining.roles import Coded, Roles

SERIES = "unique_id"
TIME = "ds"
CUTOFF = "cutoff"


def backtest_roles(table: Table, roles: Roles, takes_series: bool) -> Roles:
    """Gives the columns of a `cross_validation` frame the roles that the call has left open."""
    if not (table.has(TIME) and table.has(CUTOFF)):
        return roles
    roles = roles._replace(ignored=[name for name in (SERIES, TIME, CUTOFF) if table.has(name)])
    if roles.series is None and takes_series and table.has(SERIES):
        roles = roles._replace(series=SERIES)
    if roles.cutoff is not None:
        return roles._replace(time=TIME if roles.time is None else roles.time)
    if table.named_by(roles.time) in [(TIME,), (CUTOFF,)]:
        return roles._replace(time=TIME, cutoff=CUTOFF)
    is_grouped = roles.groups is not None and table.named_by(roles.groups) != (CUTOFF,)
    if roles.time is not None or is_grouped:
        return roles
    cutoffs, _ = table.labels(CUTOFF, table.data.shape, "cutoff")
    # A single window cannot be split in time.
    return roles._replace(time=TIME, cutoff=CUTOFF) if len(cutoffs) > 1 else roles


def on_one_clock(time: Coded, cutoff: Coded) -> tuple[Data, Data]:
    """The ranks of the outcomes' times and of the cutoffs among them all, or -1 for a blank."""
    kinds = {"b": "f", "i": "f", "u": "f"}
    if len({kinds.get(x.labels.dtype.kind, x.labels.dtype.kind) for x in (time, cutoff)}) > 1:
        raise TypeError("time and cutoff must both be dates, or both be numbers.")
    _, ranks = encode(np.concatenate([time.labels, cutoff.labels]), "time with cutoff")
    known = np.append(ranks[: len(time.labels)], -1)[time.codes]
    issued = np.append(ranks[len(time.labels) :], -1)[cutoff.codes]
    if (is_early := (known < issued) & (known >= 0)).any():
        raise ValueError(
            f"At row {np.argwhere(is_early)[0, -1]}, time is before cutoff. time is when the "
            "outcome is known, and cutoff is the last time that its forecast could see."
        )
    return known, issued
