"""Runs series of unequal lengths side by side, straight from the rows of a long frame."""

import math
from typing import NamedTuple

import jax
import numpy as np

from jaxagg import _host
from jaxagg.mixing.online import OnlineState, Rule
from jaxagg.online.blocks import BlockRunner, Run, block_dtype, on_kernel_precision
from jaxagg.online.states import of_series


class Shapes(NamedTuple):
    """The blocks that ragged series run in. Each width has one height, and so compiles once."""

    widths: tuple[int, ...]  # In series, from the widest.
    entries: int  # Series x rows x candidates.


CPU_SHAPES = Shapes(widths=(128, 16, 1), entries=2**17)
ACCELERATOR_SHAPES = Shapes(widths=(2**14, 2**11, 2**8), entries=2**22)
LEAST_FILL = 1 / 4  # The share of a team's work that must be on real rows.


class Team(NamedTuple):
    """Series that run side by side, in blocks of one shape."""

    members: np.ndarray  # Places among the series, from the longest. They may not fill the width.
    width: int
    height: int


def plan_teams(lengths: np.ndarray, candidates: int) -> list[Team]:
    """Teams up series of like lengths, so that the work is in proportion to the rows."""
    shapes = CPU_SHAPES if jax.default_backend() == "cpu" else ACCELERATOR_SHAPES
    *wider, narrowest = shapes.widths
    wider = [width for width in wider if width * candidates <= shapes.entries]
    waiting = np.argsort(-lengths, kind="stable")[: np.count_nonzero(lengths)]

    def is_filled(width: int) -> bool:
        return lengths[waiting[:width]].sum() >= LEAST_FILL * width * lengths[waiting[0]]

    teams = []
    while len(waiting):
        width = next(filter(is_filled, wider), narrowest)
        height = math.ceil(shapes.entries / (width * candidates))
        teams.append(Team(waiting[:width], width, height))
        waiting = waiting[width:]
    return teams


class Ragged(NamedTuple):
    """The rows of a long frame.

    Attributes:
        series: (rows,), each row's place among the series.
        order: (rows,), the rows' positions, sorted by series and then by time.
    """

    series: np.ndarray
    order: np.ndarray

    def rows_of(self, place: int) -> np.ndarray:
        """The positions of one series' rows, in time order."""
        return self.order[self.series[self.order] == place]

    def run(
        self,
        rule: Rule,
        state: OnlineState,
        predictions: np.ndarray,
        y: np.ndarray,
        keep_weights: bool,
    ) -> Run:
        """Runs (rows, candidates) predictions and their outcomes. Results keep the rows' order."""
        everyone = np.arange(state.errors.shape[-1])
        lengths = np.bincount(self.series, minlength=len(everyone))
        starts = lengths.cumsum() - lengths
        forecasts = np.empty(len(y))
        weights = np.empty(predictions.shape, block_dtype(predictions)) if keep_weights else None
        final = of_series(state, everyone)

        def run_team(team: Team) -> None:
            # Spare places repeat members, and ended series their last rows. Neither is run.
            places = np.resize(team.members, team.width)
            own = on_kernel_precision(of_series(state, places))
            own_lengths = _host.pad(lengths[team.members], team.width)
            for start in range(0, own_lengths[0], team.height):
                counts = np.clip(own_lengths - start, 0, team.height)
                steps = np.arange(counts[0])
                offsets = np.minimum(start + steps, lengths[places, None] - 1)
                rows = self.order[starts[places, None] + offsets]
                own, found, used = run_block(own, predictions[rows], y[rows], team.height, counts)
                is_real = steps < counts[:, None]
                forecasts[rows[is_real]] = found[is_real]
                if weights is not None and used is not None:
                    weights[rows[is_real]] = used[is_real]
            for whole, part in zip(jax.tree.leaves(final), jax.tree.leaves(own), strict=True):
                whole[..., team.members] = np.asarray(part)[..., : len(team.members)]

        with _host.full_precision():
            run_block = BlockRunner(rule, keep_weights)
            list(_host.threaded(run_team, plan_teams(lengths, predictions.shape[1])))
        return Run(final, forecasts, weights)
