"""Saved online learners. Arrays have the series on their last axis, and null for NaN.

Version 1 has the rule's sums stacked in `own` and `shared`. Version 2 names them, and adds the
screen's record and the name of the outcome's column.
"""

from collections.abc import Mapping, Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxagg.formats import files
from jaxagg.mixing.online import Memory, OnlineState, Record
from jaxagg.mixing.online.screening import blank_record
from jaxagg.mixing.online.steps import blank_state
from jaxagg.online.columns import Columns
from jaxagg.online.learner import Learner

KIND = "online"
VERSION = 2

# The file's names for the arrays, in the order of the fields of `Memory` and of `Record`.
_MEMORY = ("merit", "squares", "answers", "pooled", "rows")
_RECORD = ("usual", "errors_seen", "offences", "ban", "calm", "wild_run", "changes")

Arrays = Mapping[str, ArrayLike]


def _state_fields(state: OnlineState | None) -> Arrays | None:
    if state is None:
        return None
    return {
        **dict(zip(_MEMORY, state.memory, strict=True)),
        **dict(zip(_RECORD, state.record, strict=True)),
        "errors": state.errors,
        "weights": state.weights,
    }


def write(path: files.PathLike, learner: Learner) -> None:
    """Saves a learner in the current version."""
    columns = learner.columns
    fields = {
        "rule": learner.rule,
        "forgetting": learner.forgetting,
        "delay": learner.delay,
        "screen": learner.screen,
        "names": columns.names,
        "named": columns.named,
        "series": columns.series,
        "outcome": columns.outcome,
        "state": _state_fields(learner.state),
    }
    files.write(path, KIND, VERSION, fields)


def _floats(values: ArrayLike) -> np.ndarray:
    return np.array(values, float)


def _checked(state: OnlineState, columns: Columns, delay: int) -> OnlineState:
    """The state in the shapes that the columns imply, which JSON drops from an empty array."""
    blank = blank_state(np.broadcast_to(0.0, state.memory.merit.shape), delay=0)
    if blank.memory.merit.shape != columns.row_shape:
        raise ValueError("its arrays do not match its names")
    queue = (delay, *columns.row_shape)
    learnt = (state.memory, state.record)
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(learnt)):
        raise ValueError("one of its sums is not a number")
    memory, record = jax.tree.map(
        lambda leaf, like: leaf.reshape(like.shape), learnt, (blank.memory, blank.record)
    )
    return OnlineState(memory, state.errors.reshape(queue), state.weights.reshape(queue), record)


def _read_1(
    rule: str,
    forgetting: float,
    delay: int,
    names: Sequence[str],
    named: bool,
    batched: bool,
    state: Arrays | None,
) -> Learner:
    if state is None:
        return Learner(rule, forgetting, delay)
    merit, squares, answers = _floats(state["own"])
    pooled, rows = _floats(state["shared"])
    columns = Columns(tuple(names), named, series=len(pooled) if batched else None)
    found = OnlineState(
        memory=Memory(merit, squares, answers, pooled, rows),
        errors=_floats(state["errors"]),
        weights=_floats(state["weights"]),
        record=blank_record(np.zeros_like(merit)),
    )
    return Learner(rule, forgetting, delay, columns=columns, state=_checked(found, columns, delay))


def _read_2(
    rule: str,
    forgetting: float,
    delay: int,
    screen: bool,
    names: Sequence[str],
    named: bool,
    series: int | None,
    outcome: str | None,
    state: Arrays | None,
) -> Learner:
    if state is None:
        return Learner(rule, forgetting, delay, screen)
    columns = Columns(tuple(names), named, series, outcome)
    found = OnlineState(
        memory=Memory._make(_floats(state[name]) for name in _MEMORY),
        errors=_floats(state["errors"]),
        weights=_floats(state["weights"]),
        record=Record._make(_floats(state[name]) for name in _RECORD),
    )
    return Learner(rule, forgetting, delay, screen, columns, _checked(found, columns, delay))


READERS: files.Readers[Learner] = {1: _read_1, 2: _read_2}
