"""The front door for online combining: `init`, then `update` as outcomes arrive."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg import _host, _storage
from jaxagg._display import Displayed, Listing
from jaxagg._tables import Table, listed
from jaxagg.mixing.online import (
    AFTER,
    Memory,
    MLpol,
    OnlineState,
    Rule,
    current_weights,
    online_update,
)

__all__ = ["History", "Learner", "init", "update"]

RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (MLpol, AFTER)}
SERIES_BLOCK, BLOCK_ENTRIES = 128, 2**18
MAX_DELAY = 10_000


def _refuse_inf(values: np.ndarray, labels: Sequence[str], batched: bool) -> None:
    for series, row, column in np.argwhere(np.isinf(values))[:1]:
        place = f"row {row}" + f" of series {series}" * batched
        raise ValueError(f"{labels[column]} is infinite at {place}. Use NaN for a gap.")


@dataclass(frozen=True, eq=False, repr=False)
class History(Displayed):
    """What `update` forecast before it saw each outcome. Many series add a leading axis.

    Attributes:
        forecasts: (rows,), NaN where no candidate answered.
        weights: (rows, candidates), or None if they were not kept.
        names: of the candidates.
    """

    forecasts: np.ndarray
    weights: np.ndarray | None
    names: tuple[str, ...]

    def _listing(self) -> Listing:
        title = f"Online forecasts of shape {self.forecasts.shape}"
        means = (
            () if self.weights is None else self.weights.reshape(-1, len(self.names)).mean(axis=0)
        )
        rows = sorted(zip(self.names, map(float, means), strict=False), key=lambda row: -row[1])
        return Listing(title, ["candidate", "mean weight"], rows)


@dataclass(frozen=True, eq=False, repr=False)
class Learner(Displayed):
    """The state of an online blend. It is never changed: `update` returns a new one.

    `state` holds the arrays of `mixing.OnlineState`, with the series on their last axis.
    """

    kind: ClassVar[str] = "online"
    rule: str
    forgetting: float
    delay: int
    names: tuple[str, ...] = ()
    named: bool = False
    batched: bool = False
    state: Any = None

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"Unknown rule {self.rule!r}. Use one of {', '.join(RULES)}.")
        if not 0 < self.forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {self.forgetting}.")
        _host.check_count("delay", self.delay, 0, MAX_DELAY)
        vars(self).update(
            names=tuple(self.names), forgetting=float(self.forgetting), delay=int(self.delay)
        )
        if self.state is not None:
            row = len(self.names), np.shape(self.state["shared"])[-1]
            shapes = {"own": (3, *row), "shared": (2, row[1])}
            shapes |= dict.fromkeys(["errors", "weights"], (self.delay, *row))
            vars(self)["state"] = {
                k: np.array(self.state[k], float).reshape(s) for k, s in shapes.items()
            }

    def _weights(self, present: np.ndarray) -> np.ndarray:
        """(series, rows, candidates) weights, for a mask that broadcasts to that shape."""
        if self.state is None:
            return present / np.maximum(present.sum(axis=-1, keepdims=True), 1)
        memory = Memory(tuple(self.state["own"][:, :, None]), tuple(self.state["shared"][:, None]))
        with _host.full_precision():
            return np.asarray(jax.jit(current_weights)(RULES[self.rule](), memory, present.T)).T

    @property
    def weights(self) -> np.ndarray:
        """The next row's weights if all answer: (candidates,), or (series, candidates)."""
        return self._weights(np.ones((1, 1, len(self.names)), bool))[:, 0][
            slice(None) if self.batched else 0
        ]

    def predict(self, predictions: Any) -> np.ndarray:
        """Forecasts for rows whose outcomes are not yet known. NaN where no candidate answers."""
        learner, values = _admit(self, Table.read(predictions), {})
        _refuse_inf(values, [f"Column {name!r}" for name in learner.names], learner.batched)
        present = ~np.isnan(values)
        forecasts = np.vecdot(learner._weights(present), np.where(present, values, 0))
        return np.where(present.any(axis=-1), forecasts, np.nan)[
            slice(None) if learner.batched else 0
        ]

    def save(self, path: _storage.PathLike) -> None:
        """Writes the state as JSON. `jaxagg.load` resumes it exactly."""
        _storage.write(path, self.kind, vars(self))

    def _listing(self) -> Listing:
        means = np.atleast_2d(self.weights).mean(axis=0).tolist()
        rows = sorted(zip(self.names, means, strict=True), key=lambda row: -row[1])
        return Listing(f"Online blend by {self.rule}", ["candidate", "weight"], rows)


def init(rule: str = "mlpol", *, forgetting: float = 1.0, delay: int = 0) -> Learner:
    """A learner with equal weights. The first `update` tells it the candidates and series.

    Args:
        rule: "mlpol" competes with the best convex blend, and "after" with the best candidate.
        forgetting: what the past is multiplied by at each outcome. 0.99 remembers some 100 rows.
        delay: how many further rows are forecast before a row's outcome may be used.
    """
    return Learner(rule, forgetting, delay)


def _admit(
    learner: Learner, table: Table, roles: dict[str, Any], welcome: Sequence[str] = ()
) -> tuple[Learner, np.ndarray]:
    """The learner with room for any newcomers, and (series, rows, candidates) predictions."""
    names = table.names_without(roles)
    if learner.state is None:
        values = table.numbers(names, "predictions")
        if values.ndim not in (2, 3) or not values.size:
            raise ValueError(
                f"Expected (rows, candidates) or (series, rows, candidates), not {values.shape}."
            )
        series, batched = len(values) if values.ndim == 3 else 1, values.ndim == 3
        state = {"own": [], "shared": np.zeros((2, series)), "errors": [], "weights": []}
        learner = replace(learner, named=names is not None, batched=batched, state=state)
        names = names or list(map(str, range(values.shape[-1])))
    elif not learner.named or not roles:  # `predict` ignores other columns, as a blend does.
        names = None
    elif strangers := [n for n in names or () if n not in (*learner.names, *map(str, welcome))]:
        raise ValueError(f"New columns: {listed(strangers)}. Drop them, or name them in newcomers.")
    if newcomers := [name for name in names or () if name not in learner.names]:
        room = [(0, 0), (0, len(newcomers)), (0, 0)]
        blanks = {"own": 0, "errors": np.nan, "weights": 0}
        grown = {k: np.pad(learner.state[k], room, constant_values=v) for k, v in blanks.items()}
        learner = replace(learner, names=(*learner.names, *newcomers), state=learner.state | grown)
    shape = learner.state["shared"].shape[1:] if learner.batched else ()
    values, _ = table.match(learner.names, learner.named, range(len(learner.names)), shape, True)
    return learner, values if learner.batched else values[None]


@partial(jax.jit, static_argnames="keep")
def _advance(rule: Rule, state: OnlineState, values: Array, y: Array, keep: bool) -> Any:
    """Runs a (series, rows, candidates) block."""
    state, forecasts, weights = online_update(rule, state, jnp.moveaxis(values, 0, 2), y.T)
    return state, forecasts.T, weights.astype(values.dtype) if keep else None


def update(
    learner: Learner,
    predictions: Any,
    y: Any,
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
    table = Table.read(predictions)
    learner, values = _admit(learner, table, {"y": y}, newcomers)
    series, rows, size = values.shape
    outcomes = table.per_row(y, (series, rows) if learner.batched else (rows,), "y").reshape(
        series, rows
    )
    dtype = np.dtype(np.float32) if values.dtype == np.float32 else _host.widest()
    forecasts = np.empty((series, rows))
    # Laid out as the kernel makes them, which saves a transpose.
    weights = np.moveaxis(np.empty((rows, size, series), dtype), 2, 0) if keep_weights else None
    width = -(-series // -(-series // SERIES_BLOCK))
    height = min(_host.bucket(max(rows, 16)), _host.bucket(BLOCK_ENTRIES // (width * size) + 1))
    rule = RULES[learner.rule](learner.forgetting)

    def advance(first: int) -> list[np.ndarray]:
        chosen, count = slice(first, first + width), min(width, series - first)
        own, shared, *waiting = (_host.pad(x[..., chosen], width) for x in learner.state.values())
        state = OnlineState(Memory(tuple(own), tuple(shared)), *waiting)  # type: ignore[arg-type]
        for start in range(0, rows, height):
            there, real = np.s_[chosen, start : start + height], min(height, rows - start)
            # Empty rows teach nothing, but they would advance a queue of delayed outcomes.
            here, length = np.s_[:count, :real], real if learner.delay else height
            block, y = _host.aligned((width, length, size), dtype), np.zeros((width, length))
            block[here], y[here] = values[there], outcomes[there]
            block[count:] = block[:, real:] = np.nan
            if np.isinf(block).any() or np.isinf(y).any():
                _refuse_inf(outcomes[..., None], ["y"], learner.batched)
                _refuse_inf(values, [f"Column {name!r}" for name in learner.names], learner.batched)
            state, found, used = _advance(rule, state, block, y, keep_weights)
            forecasts[there] = np.asarray(found)[here]
            if weights is not None:
                weights[there] = np.moveaxis(np.asarray(used), 2, 0)[here]
        return [np.asarray(x)[..., :count] for x in (*state.memory, *state[1:])]

    with _host.full_precision():
        parts = zip(*_host.threaded(advance, range(0, series, width)), strict=True)
        state = {
            key: np.concatenate(x, axis=-1) for key, x in zip(learner.state, parts, strict=True)
        }
    kept = slice(None) if learner.batched else 0
    history = History(forecasts[kept], None if weights is None else weights[kept], learner.names)
    return replace(learner, state=state), history
