"""Reshapes a learner's state on the host, as candidates and series come."""

import jax
import numpy as np

from jaxagg.mixing.online import OnlineState
from jaxagg.mixing.online.steps import blank_state
from jaxagg.online.series import NEW


def with_candidates(state: OnlineState, candidates: int) -> OnlineState:
    """The state with blank places at its end, up to so many candidates."""
    delay, known, series = state.errors.shape
    if candidates == known:
        return state
    blank = blank_state(np.zeros((candidates - known, series)), delay)

    def widened(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        if old.ndim == 1:  # The candidates share it.
            return old
        return np.concatenate([old, new], axis=-2)

    return jax.tree.map(widened, state, blank)._replace(outcomes=state.outcomes)


def of_series(state: OnlineState, places: np.ndarray) -> OnlineState:
    """A copy of the state of the series at these places. A `NEW` one is blank."""
    delay, candidates, _ = state.errors.shape
    blank = blank_state(np.zeros((candidates, 1)), delay)
    new = np.flatnonzero(places == NEW)

    def taken(leaf: np.ndarray, blank_leaf: np.ndarray) -> np.ndarray:
        if len(new) == len(places):
            return np.repeat(blank_leaf, len(places), axis=-1)
        values = np.asarray(leaf, float).take(places, axis=-1)
        values[..., new] = blank_leaf
        return values

    return jax.tree.map(taken, state, blank)
