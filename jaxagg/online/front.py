"""Starts a learner, and updates it."""

from collections.abc import Sequence
from dataclasses import replace

import jax
import numpy as np

from jaxagg._devices import refuse_tracers
from jaxagg._tables import Table
from jaxagg.mixing.online import OnlineState
from jaxagg.mixing.online.steps import blank_state
from jaxagg.online.blocks import InfiniteInput, run_rows
from jaxagg.online.columns import (
    Columns,
    first_columns,
    later_columns,
    refuse_infinite,
    without_keys,
)
from jaxagg.online.history import History
from jaxagg.online.learner import KERNEL, Learner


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


def _with_room(learner: Learner, columns: Columns) -> OnlineState:
    """The learner's state, with a blank place for each of these candidates that is new."""
    if learner.state is not None and columns.names == learner.names:
        return learner.state
    blank = blank_state(np.zeros(columns.row_shape), learner.delay)
    if learner.state is None:
        return blank

    def widened(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        if old.ndim == 1:  # The candidates share it.
            return old
        return np.concatenate([old, new[..., len(learner.names) :, :]], axis=-2)

    return jax.tree.map(widened, learner.state, blank)


def update(
    learner: Learner,
    predictions: object,
    y: object,
    *,
    newcomers: Sequence[str] = (),
    keep_weights: bool = True,
) -> tuple[Learner, History]:
    """Forecasts each row in turn from earlier outcomes alone, then learns from its own.

    Args:
        learner: from `init`, an earlier `update`, or `jaxagg.load`.
        predictions: (rows, candidates) in time order, or (series, rows, candidates). NaN marks a
            candidate that is absent. A frame may also leave out its column.
        y: (rows,), (series, rows), or a column's name. NaN marks an outcome that is never known.
        newcomers: the names of any columns that join as candidates now.
        keep_weights: whether the history has every row's weights, which are as large as the input.

    >>> learner, history = update(init(), {"a": [1, 2, 3], "b": [3, 4, 5]}, [1, 2, 3])
    >>> history.forecasts.tolist()
    [2.0, 2.0, 3.0]
    """
    refuse_tracers("online.update", KERNEL, learner, predictions, y)
    table = Table.read(predictions)
    table.names_without({"y": y})  # Refuses a y that names no column.
    outcome = y if isinstance(y, str) else None
    if learner.state is None:
        columns = first_columns(table, outcome)
    else:
        columns = later_columns(learner.columns, table, outcome, newcomers)
    values = columns.read(table)
    series, rows, _ = values.shape
    outcomes = table.per_row(y, (*columns.batch_shape, rows), "y").reshape(series, rows)
    values = without_keys(values, outcomes, columns)

    state = _with_room(learner, columns)
    try:
        state, forecasts, weights = run_rows(
            learner.kernel_rule, state, values, outcomes, keep_weights
        )
    except InfiniteInput:
        refuse_infinite(outcomes, columns)
        refuse_infinite(values, columns)
        raise
    if weights is not None:
        weights = columns.as_given(weights)
    history = History(columns.as_given(forecasts), weights, columns.names)
    return replace(learner, columns=columns, state=state), history
