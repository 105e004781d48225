"""The rules that need no fitting, and that one wild candidate cannot move."""

from dataclasses import dataclass, field
from typing import ClassVar

import jax

from jaxagg._arrays import namespace
from jaxagg.methods.base import Fit, Gradient, Method, Task
from jaxagg.models import Linear, Trimmed
from jaxagg.sources.base import Source, usable


@jax.tree_util.register_static
@dataclass(frozen=True)
class TrimmedMean(Method):
    """The mean of each row, without this `share` of its lowest and of its highest answers.

    The number that is left out at each end is rounded down, as in `scipy.stats.trim_mean`.
    """

    name: ClassVar[str] = "trimmed_mean"
    gradient: ClassVar[Gradient] = "zero"
    honours: ClassVar[frozenset[str]] = frozenset({"loss", "score", "series", "moments"})
    share: float = 0.2

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 0.5:
            raise ValueError(f"share must be from 0 to 0.5, not {self.share}.")

    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""
        members = usable(source).astype(source.mean_squares.dtype)
        share = namespace(members).asarray(self.share, members.dtype)
        return Fit(Trimmed(Linear.of(members / members.sum()), share))


@jax.tree_util.register_static
@dataclass(frozen=True)
class Median(TrimmedMean):
    """The median of each row's answers."""

    name: ClassVar[str] = "median"
    share: float = field(default=0.5, init=False, repr=False)
