"""What a method receives, and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from jaxagg._arrays import Tensor
from jaxagg.losses import Loss, Squared
from jaxagg.mixing.series import Series
from jaxagg.models import Model
from jaxagg.sources.base import Source
from jaxagg.sources.rows import Rows

Gradient: TypeAlias = Literal["zero", "optimum"]


class Task(NamedTuple):
    """What `combine` asks of a method."""

    loss: Loss
    losses: Tensor  # (candidates,): each one's mean loss, or infinity.
    seed: Tensor
    max_models: int | None = None
    series: Series | None = None

    @property
    def several_series(self) -> bool:
        """Whether the rows are of series that are each on a level of their own."""
        return self.series is not None and self.series.number > 1

    @property
    def is_squared(self) -> bool:
        """Whether second moments decide the loss."""
        return isinstance(self.loss, Squared)


class Notice(NamedTuple):
    """Something to tell the user. A traced fit cannot, so it returns a flag for each."""

    message: str
    is_fatal: bool = False


class Fit(NamedTuple):
    """One problem's model, the method's diagnostics, and whether each notice applies.

    `loss` is the model's on the fitted rows, if the method knows it without another pass.
    """

    model: Model
    details: Mapping[str, Tensor] = {}
    notices: Mapping[Notice, Tensor] = {}
    loss: Tensor | None = None


ORDINARY = frozenset({"loss", "classes", "max_models", "series", "moments"})


class Method(ABC):
    """A way to combine: a frozen dataclass of settings, registered as a pytree.

    Its `fit` is an array program for one problem, in the namespace of the source's answers.

    Attributes:
        honours: what it can do among "loss", "score" (a metric of all rows together), "classes",
            "max_models", "series" and "moments" (it needs only sums over rows, so it can stream or
            be sharded). `combine` refuses the rest.
        gradient: "zero" if the weights are piecewise constant in the data, and "optimum" if they
            minimise squared error on their support. With neither, `jax.grad` is refused.
        batch_entries: about how many predictions of a batch to vmap at once on a CPU.
        splits_rows: whether it holds some rows out, and so needs more than one group or time.
        factorises: whether it makes batched LAPACK calls, which two threads must not do at once.
        guard: whether the blend clips wild candidates at `predict`.
    """

    name: ClassVar[str]
    honours: ClassVar[frozenset[str]] = frozenset()
    gradient: ClassVar[Gradient | None] = None
    batch_entries: ClassVar[int] = 2**20
    splits_rows: ClassVar[bool] = False
    factorises: ClassVar[bool] = False
    guard: bool = False

    @abstractmethod
    def fit(self, source: Source, task: Task) -> Fit:
        """Fits one problem."""


def revisit(source: Source) -> Rows:
    """The source's own rows. Requests that need them are refused for a stream before any fit."""
    assert isinstance(source, Rows)
    return source
