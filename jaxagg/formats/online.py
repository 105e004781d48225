"""Saved online learners. Arrays have the series on their last axis, and null for NaN.

Version 1 has the rule's sums stacked in `own` and `shared`. Version 2 names them, and adds the
screen's record and the name of the outcome's column. Version 3 adds the series' labels and last
times, the other columns' roles, and the latest outcomes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import TypedDict

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxagg.formats import files
from jaxagg.mixing.online import Memory, OnlineState, Record
from jaxagg.mixing.online.steps import blank_state
from jaxagg.online.clock import Clock, Moment
from jaxagg.online.columns import Columns
from jaxagg.online.learner import Learner
from jaxagg.online.series import Roster

KIND = "online"
VERSION = 3

# The file's names for the arrays, in the order of the sums of `Memory` and of `Record`.
_MEMORY = ("merit", "squares", "answers", "pooled", "rows")
_RECORD = ("usual", "errors_seen", "offences", "ban", "calm", "wild_run", "changes")

Arrays = Mapping[str, ArrayLike]


class _RosterFields(TypedDict):
    columns: list[str]
    labels: list[str | list[str]]


class _ClockFields(TypedDict):
    column: str | None
    latest: list[Moment | None]


def _state_fields(state: OnlineState | None) -> Arrays | None:
    if state is None:
        return None
    return {
        **dict(zip(_MEMORY, state.memory, strict=True)),
        **dict(zip((*_RECORD, "last_outcome"), state.record, strict=True)),
        "errors": state.errors,
        "weights": state.weights,
        "outcomes": state.outcomes,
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
        "others": columns.others,
        "chosen": columns.chosen,
        "roster": None if learner.roster is None else asdict(learner.roster),
        "clock": None if learner.clock is None else learner.clock._asdict(),
        "state": _state_fields(learner.state),
    }
    files.write(path, KIND, VERSION, fields)


def _floats(values: ArrayLike) -> np.ndarray:
    return np.array(values, float)


def _with_state(learner: Learner, state: OnlineState) -> Learner:
    """Gives the state the shapes that the learner implies, which JSON drops from an empty array."""
    series = max(len(learner.labels), 1)
    blank = blank_state(np.broadcast_to(0.0, state.memory.merit.shape), delay=0)
    if blank.memory.merit.shape != (len(learner.names), series):
        raise ValueError("its arrays do not match its names")
    if learner.clock is not None and len(learner.clock.latest) != series:
        raise ValueError("its times do not match its series")
    queue = (learner.delay, len(learner.names), series)
    learnt = (state.memory, state.record)
    sums = jax.tree.leaves((state.memory, state.record._replace(last_outcome=None)))
    if not all(np.isfinite(leaf).all() for leaf in sums):
        raise ValueError("one of its sums is not a number")
    memory, record = jax.tree.map(
        lambda leaf, like: leaf.reshape(like.shape), learnt, (blank.memory, blank.record)
    )
    errors = state.errors.reshape(queue)
    outcomes = state.outcomes.reshape(learner.delay, series)
    state = OnlineState(memory, errors, state.weights.reshape(queue), outcomes, record)
    return replace(learner, state=state)


def _read_state(state: Arrays) -> OnlineState:
    """The latest outcomes are unknown if the file lacks them."""
    unknown = np.full(np.shape(state["rows"]), np.nan)
    errors = _floats(state["errors"])
    last_outcome = _floats(state.get("last_outcome", unknown))
    return OnlineState(
        memory=Memory._make(_floats(state[name]) for name in _MEMORY),
        errors=errors,
        weights=_floats(state["weights"]),
        outcomes=_floats(state.get("outcomes", np.tile(unknown, len(errors)))),
        record=Record._make([*(_floats(state[name]) for name in _RECORD), last_outcome]),
    )


def _read_roster(fields: _RosterFields | None) -> Roster | None:
    if fields is None:
        return None
    labels = [label if isinstance(label, str) else tuple(label) for label in fields["labels"]]
    if not labels or len(set(labels)) < len(labels):
        raise ValueError("its series lack distinct labels")
    return Roster(tuple(fields["columns"]), tuple(labels))


def _read_clock(fields: _ClockFields | None) -> Clock | None:
    if fields is None:
        return None
    return Clock(fields["column"], tuple(fields["latest"]))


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
    found = blank_state(np.zeros_like(merit), delay)._replace(
        memory=Memory(merit, squares, answers, pooled, rows),
        errors=_floats(state["errors"]),
        weights=_floats(state["weights"]),
    )
    return _with_state(Learner(rule, forgetting, delay, columns=columns), found)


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
    others = () if outcome is None else (outcome,)
    columns = Columns(tuple(names), named, series, outcome, others)
    return _with_state(Learner(rule, forgetting, delay, screen, columns), _read_state(state))


def _read_3(
    rule: str,
    forgetting: float,
    delay: int,
    screen: bool,
    names: Sequence[str],
    named: bool,
    series: int | None,
    outcome: str | None,
    others: Sequence[str],
    chosen: bool,
    roster: _RosterFields | None,
    clock: _ClockFields | None,
    state: Arrays | None,
) -> Learner:
    learner = Learner(rule, forgetting, delay, screen)
    if state is None:
        return learner
    learner = replace(
        learner,
        columns=Columns(tuple(names), named, series, outcome, tuple(others), chosen),
        roster=_read_roster(roster),
        clock=_read_clock(clock),
    )
    return _with_state(learner, _read_state(state))


READERS: files.Readers[Learner] = {1: _read_1, 2: _read_2, 3: _read_3}
