"""What vetting found, and how the user is told of it."""

from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor
from jaxagg._host import warn
from jaxagg._keys import KEY_FINDING
from jaxagg._tables import Data, listed
from jaxagg.combining.classes.faults import describe
from jaxagg.combining.gaps import NOWHERE

MIN_ROWS = 3
WILD = 1e3  # An error this many times both y's spread and the best error is a bug, not a model.
LEAKED = 1e-5  # An error this small, over y's spread, is rounding.
LEAK_FINDING = "equal to y, which looks leaked. Use held-out predictions."


class Findings(NamedTuple):
    """Of one problem. A row that does not exist is `NOWHERE`."""

    rows: Tensor  # How many count.
    first_faults: dict[str, Tensor]  # The first row with each fault in y, a weight or a label.
    bad_row: Tensor  # Of the first prediction that is not finite, and has no excuse.
    bad_column: Tensor
    bad_value: Tensor  # For the chances of classes, all of that candidate's in that row.
    has_failed: Tensor  # The rest are (candidates,) masks.
    is_key: Tensor
    is_wild: Tensor
    is_leaked: Tensor

    @property
    def is_excluded(self) -> Tensor:
        """(..., candidates): which get no weight."""
        return self.has_failed | self.is_key | self.is_wild

    @property
    def is_fatal(self) -> Tensor:
        """Whether an eager call would refuse the problem."""
        is_fatal = (self.rows < MIN_ROWS) | (self.bad_row < NOWHERE) | self.is_excluded.all(axis=-1)
        for row in self.first_faults.values():
            is_fatal |= row < NOWHERE
        return is_fatal


class Reporter(NamedTuple):
    """Words findings in the user's terms. They may have a leading axis of problems."""

    names: tuple[str, ...]
    row_labels: Data | None = None
    batched: bool = False
    first_row: int = 0

    def _place(self, problem: int, row: int | None = None) -> str:
        words = ""
        if row is not None:
            words += f" at row {self.first_row + row}"
            if self.row_labels is not None and str(self.row_labels[row]) != str(row):
                words += f" (index {self.row_labels[row]})"
        if self.batched:
            words += f" in problem {problem}"
        return words

    def refuse_bad_values(self, findings: Findings, problem: int = 0) -> None:
        """Raises for one problem's first NaN, inf or blank that has no excuse."""
        for fault, row in findings.first_faults.items():
            if row < NOWHERE:
                raise ValueError(f"{fault}{self._place(problem, int(row))}. Fix or drop that row.")
        if findings.bad_row == NOWHERE:
            return
        if findings.bad_value.ndim:
            place = self._place(problem, int(findings.bad_row))
            raise ValueError(describe(self.names[findings.bad_column], findings.bad_value, place))
        message = (
            f"Column {self.names[findings.bad_column]!r} is {findings.bad_value}"
            f"{self._place(problem, int(findings.bad_row))}. Fill it in, or drop that row or "
            "column."
        )
        if np.isfinite(findings.bad_value):
            message += " All candidates share that value, like a placeholder. NaN leaves a row out."
        if np.isnan(findings.bad_value):
            message += ' If candidates answer only some rows, pass missing="skip".'
        raise ValueError(message)

    def refuse(self, findings: Findings, problem: int = 0) -> None:
        """Raises if one problem cannot be fitted."""
        self.refuse_bad_values(findings, problem)
        if findings.rows < MIN_ROWS:
            raise ValueError(
                f"Too few rows{self._place(problem)}: {findings.rows} have predictions and weight. "
                f"Combining needs at least {MIN_ROWS}."
            )
        if findings.is_excluded.all():
            raise ValueError("The predictions are too far from y to square. Check their units.")

    def refuse_any(self, findings: Findings) -> None:
        """Raises for the first problem of a batch that cannot be fitted."""
        if not self.batched:
            self.refuse(findings)
        elif (is_fatal := findings.is_fatal).any():
            problem = int(is_fatal.argmax())
            self.refuse(jax.tree.map(lambda x: x[problem], findings), problem)

    def warn_of(self, flagged: np.ndarray, finding: str) -> None:
        """Warns of the columns of a (..., candidates) mask, by name."""
        if not flagged.any():
            return
        flagged = np.atleast_2d(flagged)
        problems = np.flatnonzero(flagged.any(axis=1))
        names = [self.names[j] for j in np.flatnonzero(flagged[problems[0]])]
        place = self._place(problems[0])
        if self.batched and len(problems) > 1:
            place += f" (and columns of {len(problems) - 1} more)"
        noun = "Columns" if len(names) > 1 else "Column"
        warn(f"{noun} {listed(names)}{place}: {finding}")

    def warn(self, findings: Findings) -> None:
        """Warns of the columns that were excluded, or that look leaked."""
        self.warn_of(findings.has_failed, "all NaN, like a failed model. Weight set to 0.")
        self.warn_of(
            findings.is_key,
            f"{KEY_FINDING} Weight set to 0. Drop it, or pass it as groups, time or series.",
        )
        self.warn_of(findings.is_wild, f"errors over {WILD:.0f} times too large. Weight set to 0.")
        self.warn_of(findings.is_leaked, LEAK_FINDING)
