"""What `shrink_means` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxagg._arrays import Tensor, namespace
from jaxagg._devices import is_traced
from jaxagg._display import MAX_ROWS, Displayed, Listing, largest_first
from jaxagg._tables import Data
from jaxagg.means.forms import Form, by_label
from jaxagg.shrink.bayes.aggregate import PRIORS, Fit
from jaxagg.shrink.bayes.kernels import interval_on_device

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _number_format(sd: np.ndarray) -> str:
    """A format that shows a typical sd to three digits."""
    sizes = sd[(sd > 0) & np.isfinite(sd)]
    if not sizes.size or not 1e-6 < np.median(sizes) < 1e9:
        return ".6g"
    return f".{max(0, 2 - int(np.log10(np.median(sizes)) // 1))}f"


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class ShrunkMeans(Displayed):
    """The result of `shrink_means`. It is a pytree.

    Values for each row come as the estimates did: a pandas series with their index, a dict with
    their keys, a JAX array, or else a NumPy array.
    """

    _fit: Fit
    _estimates: Tensor
    _errors: Tensor
    _form: Form = field(metadata={"static": True})

    @property
    def means(self) -> Data:
        """The posterior mean of each true value."""
        return self._form.wrap(self._fit.means)

    @property
    def sd(self) -> Data:
        """Its posterior sd."""
        return self._form.wrap(self._fit.sd)

    @property
    def estimates(self) -> Data:
        """The estimates that were given."""
        return self._form.wrap(self._estimates)

    @property
    def standard_errors(self) -> Data:
        """Their standard errors."""
        return self._form.wrap(self._errors)

    @property
    def tau(self) -> Tensor:
        """The sd of the true values about their centre, as a normal prior's posterior median."""
        return self._fit.tau

    @property
    def weights(self) -> dict[str, Tensor]:
        """The weight of each prior."""
        return by_label(PRIORS, self._fit.weights)

    def interval(self, level: float = 0.9) -> tuple[Data, Data]:
        """The low and the high ends of the equal-tailed posterior intervals."""
        if not is_traced(level) and not (np.ndim(level) == 0 and 0 < level < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.9, not {level!r}.")
        if namespace(self._fit) is np and self._fit.means.ndim == 1 and not is_traced(level):
            low, high = self._fit.interval(float(level))
        else:
            low, high = interval_on_device(self._fit, level)
        return self._form.wrap(low), self._form.wrap(high)

    def plot(self, ax: "Axes | None" = None, *, level: float = 0.9) -> "Axes":
        """Draws the estimates and their intervals, as `jaxagg.plot.shrunk_means` does."""
        import jaxagg.plot

        return jaxagg.plot.shrunk_means(self, ax, level=level)

    def _listing(self) -> Listing:
        shape = self._fit.means.shape
        if len(shape) > 1:
            return Listing("A batch of shrunk means", ["", ""], [("shape", shape)])
        largest = largest_first(PRIORS, np.asarray(self._fit.weights).tolist())
        shares = ", ".join(f"{weight:.0%} {name}" for name, weight in largest if weight >= 0.005)
        title = f"{shape[0]:,} shrunk means. Prior: {shares}; tau {self.tau:.3g}"
        if np.all(self._fit.is_kept):
            title = f"{shape[0]:,} means, left as they are"
        arrays = (self._estimates, self._errors, self._fit.means, self._fit.sd)
        columns = np.array([np.asarray(array)[:MAX_ROWS] for array in arrays])
        spec = _number_format(columns[-1])
        names = range(shape[0]) if self._form.labels is None else self._form.labels
        rows = [
            (name, *(format(value, spec) for value in row))
            for name, row in zip(names[:MAX_ROWS], columns.T, strict=True)
        ]
        unshown = [()] * (shape[0] - len(rows))
        return Listing(title, ["", "estimate", "se", "mean", "sd"], [*rows, *unshown])
