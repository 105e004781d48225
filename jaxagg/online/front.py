"""Starts a learner, and updates it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxagg._devices import refuse_tracers
from jaxagg._tables import Data, Table
from jaxagg.mixing.online.steps import blank_state
from jaxagg.online.blocks import InfiniteInput, run_rows
from jaxagg.online.clock import Clock
from jaxagg.online.columns import (
    first_columns,
    later_columns,
    refuse_infinite,
    warn_of_leaks,
    without_keys,
)
from jaxagg.online.history import History
from jaxagg.online.learner import KERNEL, Learner
from jaxagg.online.ragged import Ragged
from jaxagg.online.roles import Roles, read_input, recalled
from jaxagg.online.series import Roster
from jaxagg.online.states import of_series, with_candidates


def init(
    rule: str = "mlpol", *, forgetting: float = 1.0, delay: int = 0, screen: bool = True
) -> Learner:
    """A learner with equal weights. The first `update` tells it the candidates and series.

    Args:
        rule: "mlpol" competes with the best convex blend, and "after" with the best candidate.
        forgetting: what the past is multiplied by at each outcome. 0.99 remembers some 100 rows.
        delay: how many further rows are forecast before a row's outcome may be used.
        screen: whether wild outcomes and forecasts are kept from the rule, which one of them could
            mislead for good. Turn it off if rare, huge errors are what the weights should reflect.
    """
    return Learner(rule, forgetting, delay, screen)


def _remembered(learner: Learner, table: Table, roles: Roles) -> Roles:
    """The roles, with the columns of earlier updates for any that were left out."""
    time = roles.time
    if learner.clock is not None:
        time = recalled("time", time, [learner.clock.column], table)
    return Roles(
        y=recalled("y", roles.y, [learner.columns.outcome], table),
        series=learner.series_in(table, roles.series),
        time=time,
    )


def _with_columns(
    learner: Learner, table: Table, roles: Roles, candidates: Data, newcomers: Sequence[str]
) -> Learner:
    """The learner with a blank place for each candidate that is new."""
    if learner.state is None:
        columns = first_columns(table, roles, candidates)
        state = blank_state(np.zeros((len(columns.names), columns.series or 1)), learner.delay)
    else:
        columns = later_columns(learner.columns, table, roles, candidates, newcomers)
        state = with_candidates(learner.state, len(columns.names))
    return replace(learner, columns=columns, state=state)


def _with_series(learner: Learner, table: Table, series: Data) -> tuple[Learner, np.ndarray]:
    """The learner with a blank place for each series that is new, and each row's place."""
    if series is None:
        return learner, np.zeros(table.rows, int)
    earlier = learner.roster or Roster()
    roster, places = earlier.admit(table, series)
    if roster.labels == earlier.labels:
        return replace(learner, roster=roster), places
    assert learner.state is not None
    sources = earlier.places(roster.labels)
    clock = None if learner.clock is None else learner.clock.of_series(sources)
    state = of_series(learner.state, sources)
    return replace(learner, state=state, roster=roster, clock=clock), places


def _with_rows(learner: Learner, table: Table, roles: Roles) -> tuple[Learner, Ragged | None]:
    """The learner with these series and times, and the rows' layout unless they run as they are."""
    if roles.series is None and roles.time is None:
        return learner, None
    if learner.columns.series is not None:
        raise ValueError(
            "series and time are for (rows, candidates) input. A batch has its series on its first "
            "axis and its rows in time order: leave them out, or stack it into long form."
        )
    learner, places = _with_series(learner, table, roles.series)
    if roles.time is None:
        return learner, Ragged(places, order=np.argsort(places, kind="stable"))
    clock = learner.clock or Clock(None, latest=(None,) * max(len(learner.labels), 1))
    clock, order = clock.advance(table, roles.time, places, learner.labels)
    return replace(learner, clock=clock), Ragged(places, order)


def update(
    learner: Learner,
    predictions: Data,
    y: Data = None,
    *,
    series: Data = None,
    time: Data = None,
    candidates: Sequence[str] | None = None,
    newcomers: Sequence[str] = (),
    keep_weights: bool = True,
) -> tuple[Learner, History]:
    """Forecasts each row in turn from earlier outcomes alone, then learns from its own.

    The learner remembers which columns held `y`, `series` and `time`, and the `candidates`.

    Args:
        learner: from `init`, an earlier `update`, or `jaxagg.load`.
        predictions: (rows, candidates), a batch of (series, rows, candidates), or one record. NaN
            marks a candidate that is absent. A frame may also leave out its column.
        y: (rows,), (series, rows), or a column's name. NaN marks an outcome that is never known.
        series: each row's label, or the names of the columns or index levels that hold it. Each
            series learns on its own, and may be absent from an update or join at a later one.
        time: each row's time, or its column's name. Rows may then come in any order, but a series
            may not repeat a time or go back. Without it, each series' rows are in time order.
        candidates: the columns to blend. By default they are all that have no role, except
            "cutoff" and the ends of intervals, such as "ets-lo-80".
        newcomers: the names of any columns that join as candidates now.
        keep_weights: whether the history has every row's weights, which are as large as the input.

    >>> learner, history = update(init(), {"a": [1, 2, 3], "b": [3, 4, 5]}, [1, 2, 3])
    >>> history.forecasts.tolist()
    [2.0, 2.0, 3.0]
    >>> long = {"shop": ["p", "q"], "a": [1, 1], "b": [3, 3], "y": [1, 3]}
    >>> learner, history = update(init(), long, "y", series="shop")
    >>> learner.labels, learner.weights.tolist()
    (('p', 'q'), [[1.0, 0.0], [0.0, 1.0]])
    """
    refuse_tracers("online.update", KERNEL, learner, predictions, y)
    table, roles, _ = read_input(predictions, Roles(y, series, time), learner.names)
    roles = _remembered(learner, table, roles)
    learner = _with_columns(learner, table, roles, candidates, newcomers)
    columns = learner.columns
    values = columns.read(table)
    outcomes = table.per_row(roles.y, values.shape[:-1], "y")
    learner, layout = _with_rows(learner, table, roles)
    values = without_keys(values, outcomes, columns)
    warn_of_leaks(values, outcomes, columns)

    assert learner.state is not None
    run = run_rows if layout is None else layout.run
    try:
        state, forecasts, weights = run(
            learner.kernel_rule, learner.state, values, outcomes, keep_weights
        )
    except InfiniteInput:
        refuse_infinite(outcomes, columns)
        refuse_infinite(values, columns)
        raise
    history = History(forecasts, weights, columns.names, learner.labels, layout)
    return replace(learner, state=state), history
