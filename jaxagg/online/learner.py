"""The state of an online blend between updates."""

from dataclasses import dataclass, field, replace

import jax
import numpy as np

from jaxagg._arrays import STATIC
from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing, largest_first
from jaxagg._host import check_count
from jaxagg._tables import Data, Key, Table
from jaxagg.formats.files import PathLike
from jaxagg.mixing.online import AFTER, MLpol, OnlineState, Rule
from jaxagg.mixing.online.steps import blank_state, current_weights
from jaxagg.online.clock import Clock
from jaxagg.online.columns import Columns, first_columns, refuse_infinite
from jaxagg.online.listing import each_series
from jaxagg.online.roles import Roles, read_input, recalled
from jaxagg.online.series import Roster, place_of
from jaxagg.online.states import of_series

RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (MLpol, AFTER)}
MAX_DELAY = 10_000
KERNEL = "jaxagg.mixing.online_update"
PREDICTED_ENTRIES = 2**15  # Rows x candidates at a time, since each row copies its series' state.


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Learner(Displayed):
    """The state of an online blend. It is never changed: `update` returns a new one.

    `learner[label]` is one series' own. It is a pytree, whose leaves are those of its `state`.

    Attributes:
        rule, forgetting, delay, screen: as given to `init`.
        columns: what the first `update` found in its input.
        state: a `mixing.OnlineState` with the series on its last axis, or None before any update.
        roster: the series, if `update` was given `series`.
        clock: each series' last time, if `update` was given `time`.
    """

    rule: str = field(metadata=STATIC)
    forgetting: float = field(metadata=STATIC)
    delay: int = field(metadata=STATIC)
    screen: bool = field(default=True, metadata=STATIC)
    columns: Columns = field(default=Columns(), metadata=STATIC)
    state: OnlineState | None = None
    roster: Roster | None = field(default=None, metadata=STATIC)
    clock: Clock | None = field(default=None, metadata=STATIC)

    def __post_init__(self) -> None:
        if self.rule not in RULES:
            raise ValueError(f"Unknown rule {self.rule!r}. Use one of {', '.join(RULES)}.")
        if not 0 < self.forgetting <= 1:
            raise ValueError(f"forgetting must be above 0 and at most 1, not {self.forgetting}.")
        check_count("delay", self.delay, 0, MAX_DELAY)
        if not isinstance(self.screen, bool | np.bool_):
            raise TypeError(f"screen must be True or False, not {self.screen!r}.")

    @property
    def names(self) -> tuple[str, ...]:
        """Of the candidates."""
        return self.columns.names

    @property
    def labels(self) -> tuple[Key, ...]:
        """Of the series, as text: one for each row of `weights`. Several keys make a tuple.

        A batch's are its positions, and a lone series has none.
        """
        if self.roster is not None:
            return self.roster.labels
        return tuple(map(str, range(self.columns.series or 0)))

    @property
    def kernel_rule(self) -> Rule:
        """The rule as `mixing.online_update` takes it."""
        return RULES[self.rule](float(self.forgetting), bool(self.screen))

    @property
    def weights(self) -> np.ndarray:
        """The next row's weights if all answer: (candidates,), or (series, candidates)."""
        refuse_tracers("Learner.weights", KERNEL, self)
        if self.state is None:
            return np.empty(0)
        weights = self._weights(self.state, np.ones((1, len(self.names)), bool))
        return weights if self.labels else weights[0]

    def __getitem__(self, label: object) -> "Learner":
        places = np.array([place_of(label, self.labels)])
        assert self.state is not None
        return replace(
            self,
            columns=self.columns._replace(series=None),
            state=of_series(self.state, places),
            roster=None,
            clock=None if self.clock is None else self.clock.of_series(places),
        )

    def predict(
        self, predictions: Data, *, series: Data = None, time: Data = None
    ) -> np.ndarray | float:
        """Forecasts for rows whose outcomes are not yet known. NaN where no candidate answers.

        Args:
            predictions: as for `update`. One record gives one number. A frame's other columns are
                ignored, with a warning if a candidate's is absent too, since it may be misspelt.
            series: as for `update`, if the input lacks the columns that held it. A series that the
                learner has not seen gets equal weights.
            time: its column, which matters only in that it is no candidate.
        """
        refuse_tracers("Learner.predict", KERNEL, self, predictions)
        given = read_input(predictions, Roles(series=series, time=time), self.names)
        table = given.table
        roles = given.roles._replace(series=self.series_in(table, given.roles.series))
        if self.state is None:
            columns = first_columns(table, roles)
            state = blank_state(np.zeros((len(columns.names), 1)), delay=0)
        else:
            columns = self.columns.with_roles(table, roles)
            state = self.state
        values = columns.read(table)
        refuse_infinite(values, columns)
        if self.roster is None:
            forecasts = self._forecasts(state, values.swapaxes(0, -2)).T
        else:
            labels, codes = self.roster.read(table, roles.series)
            forecasts = self._long_forecasts(state, values, self.roster.places(labels)[codes])
        return float(forecasts[0]) if given.is_record else forecasts

    def series_in(self, table: Table, series: Data) -> Data:
        """The `series` of a call: as given, or as remembered, or None if the learner has none."""
        if self.roster is not None:
            return recalled("series", series, self.roster.columns, table)
        if series is not None and self.state is not None:
            raise ValueError(
                "This learner began without series. Leave it out, or start again from online.init."
            )
        return series

    def _weights(self, state: OnlineState, present: np.ndarray) -> np.ndarray:
        """Weights for a mask that broadcasts to (series, candidates), or (rows, series, ...)."""
        mask = np.moveaxis(present, -1, 0)
        state = jax.tree.map(np.asarray, state)
        if mask.ndim == 3:
            state = jax.tree.map(lambda leaf: leaf[..., None, :], state)
        return np.moveaxis(current_weights(self.kernel_rule, state, mask), 0, -1)

    def _forecasts(self, state: OnlineState, values: np.ndarray) -> np.ndarray:
        """Blends (rows, series, candidates) values. One of the first two axes may be left out."""
        present = ~np.isnan(values)
        if present.all():  # Rows then share their weights.
            return np.vecdot(self._weights(state, np.ones((1, values.shape[-1]), bool)), values)
        forecasts = np.vecdot(self._weights(state, present), np.where(present, values, 0))
        return np.where(present.any(axis=-1), forecasts, np.nan)

    def _long_forecasts(
        self, state: OnlineState, values: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """Blends (rows, candidates) values, each row by the state of the series at its place."""
        without_queue = state._replace(
            errors=state.errors[:0], weights=state.weights[:0], outcomes=state.outcomes[:0]
        )
        forecasts = np.empty(len(values))
        height = PREDICTED_ENTRIES // len(self.names) + 1
        for start in range(0, len(values), height):
            rows = slice(start, start + height)
            forecasts[rows] = self._forecasts(of_series(without_queue, places[rows]), values[rows])
        return forecasts

    def save(self, path: PathLike) -> None:
        """Writes the state as JSON. `jaxagg.load` resumes it exactly."""
        from jaxagg.formats import online  # Deferred, since it imports this class.

        online.write(path, self)

    def _listing(self) -> Listing:
        title = f"Online blend by {self.rule}"
        if self.labels:
            return each_series(title, self.labels, self.names, self.weights)
        rows = largest_first(self.names, self.weights.tolist())
        return Listing(title, ["candidate", "weight"], rows)
