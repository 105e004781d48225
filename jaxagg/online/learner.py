"""The state of an online blend between updates."""

from dataclasses import dataclass, field

import jax
import numpy as np

from jaxagg._devices import refuse_tracers
from jaxagg._display import Displayed, Listing, largest_first
from jaxagg._host import check_count
from jaxagg._tables import Table
from jaxagg.formats.files import PathLike
from jaxagg.mixing.online import AFTER, MLpol, OnlineState, Rule
from jaxagg.mixing.online.steps import blank_state, current_weights
from jaxagg.online.columns import Columns, first_columns, refuse_infinite

RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (MLpol, AFTER)}
MAX_DELAY = 10_000
KERNEL = "jaxagg.mixing.online_update"

_STATIC = {"static": True}


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Learner(Displayed):
    """The state of an online blend. It is never changed: `update` returns a new one.

    It is a pytree, whose leaves are those of its `state`.

    Attributes:
        rule, forgetting, delay, screen: as given to `init`.
        columns: what the first `update` found in its input.
        state: a `mixing.OnlineState` with the series on its last axis, or None before any update.
    """

    rule: str = field(metadata=_STATIC)
    forgetting: float = field(metadata=_STATIC)
    delay: int = field(metadata=_STATIC)
    screen: bool = field(default=True, metadata=_STATIC)
    columns: Columns = field(default=Columns(), metadata=_STATIC)
    state: OnlineState | None = None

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
    def kernel_rule(self) -> Rule:
        """The rule as `mixing.online_update` takes it."""
        return RULES[self.rule](float(self.forgetting), bool(self.screen))

    @property
    def weights(self) -> np.ndarray:
        """The next row's weights if all answer: (candidates,), or (series, candidates)."""
        refuse_tracers("Learner.weights", KERNEL, self)
        if self.state is None:
            return np.empty(0)
        everyone = np.ones((1, 1, len(self.names)), bool)
        return self.columns.as_given(self._row_weights(self.state, everyone)[:, 0])

    def predict(self, predictions: object) -> np.ndarray:
        """Forecasts for rows whose outcomes are not yet known. NaN where no candidate answers.

        Args:
            predictions: as for `update`. A frame's other columns are ignored, with a warning if a
                candidate's is absent too, since it may be misspelt.
        """
        refuse_tracers("Learner.predict", KERNEL, self, predictions)
        table = Table.read(predictions)
        columns = self.columns
        state = self.state
        if state is None:
            columns = first_columns(table, outcome=None)
            state = blank_state(np.zeros(columns.row_shape), delay=0)
        values = columns.read(table)
        refuse_infinite(values, columns)
        present = ~np.isnan(values)
        forecasts = np.vecdot(self._row_weights(state, present), np.where(present, values, 0))
        return columns.as_given(np.where(present.any(axis=-1), forecasts, np.nan))

    def _row_weights(self, state: OnlineState, present: np.ndarray) -> np.ndarray:
        """(series, rows, candidates) weights, for a mask that broadcasts to that shape."""
        for_each_row = jax.tree.map(lambda leaf: np.asarray(leaf)[..., None, :], state)
        return current_weights(self.kernel_rule, for_each_row, present.T).T

    def save(self, path: PathLike) -> None:
        """Writes the state as JSON. `jaxagg.load` resumes it exactly."""
        from jaxagg.formats import online  # Deferred, since it imports this class.

        online.write(path, self)

    def _listing(self) -> Listing:
        means = np.atleast_2d(self.weights).mean(axis=0)
        rows = largest_first(self.names, means.tolist())
        return Listing(f"Online blend by {self.rule}", ["candidate", "weight"], rows)
