"""The two blends that any other should beat."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from jaxagg.methods.problem import Fit, Problem


@dataclass(frozen=True)
class Best:
    """All weight on the candidate with the least loss."""

    name: ClassVar[str] = "best"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "max_models", "series", "batches"})

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        index = np.arange(problem.losses.shape[1])
        return Fit((index == problem.scores.argmin(axis=1)[:, None]).astype(float))


@dataclass(frozen=True)
class Mean:
    """Equal weights."""

    name: ClassVar[str] = "mean"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "series", "batches"})

    def fit(self, problem: Problem) -> Fit:
        """Fits every problem of the batch."""
        return Fit(problem.usable / problem.usable.sum(axis=1, keepdims=True))
