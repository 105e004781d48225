"""The result of `denoise`."""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np

from jaxagg._arrays import Tensor
from jaxagg._devices import is_traced
from jaxagg._display import Displayed, Listing
from jaxagg._tables import as_tensor
from jaxagg.denoising import placement
from jaxagg.denoising.jobs import array_risk
from jaxagg.denoising.plan import Layout, Plan


class Settings(NamedTuple):
    """How the signals were denoised."""

    layout: Layout
    plan: Plan


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Denoised(Displayed):
    """The result of `denoise`. It is a pytree of `signal`, `sigma` and the input, for `risk`.

    Attributes:
        signal: of the input's shape and scale: float32 for floats of up to 32 bits, and otherwise
            float64. A JAX array gives a JAX array, for which float64 needs `jax_enable_x64`.
        sigma: the noise's sd: a number, or one for each signal of a batch. If it is estimated or
            given for each level, it has a last axis of levels, from the finest.
    """

    signal: Tensor
    sigma: Tensor
    _noisy: Tensor
    _settings: Settings = field(metadata={"static": True})

    @property
    def method(self) -> str:
        """The name of the method."""
        return self._settings.plan.method

    @property
    def risk(self) -> Tensor:
        """An estimate of mean((signal - mu)^2), in the squared units of x, for each signal.

        The mean is over every sample of `signal`, including filled gaps and all colours that vary.
        The input itself has a risk of sigma^2. The noise is taken to be stationary and Gaussian,
        and gaps to fall by chance.

        It is Stein's unbiased estimate, steadied by a bootstrap, and is never negative. It is
        computed when first read, by denoising up to 17 more times.
        """
        if is_traced(self):  # A tracer must not outlive its trace in a cache.
            return self._estimate_risk()
        return self._known_risk

    @functools.cached_property
    def _known_risk(self) -> Tensor:
        return self._estimate_risk()

    def _estimate_risk(self) -> Tensor:
        layout, plan = self._settings
        x = as_tensor(self._noisy, "x")
        sigma = as_tensor(self.sigma, "sigma")
        if not plan.levelwise:
            sigma = sigma.reshape(*sigma.shape, 1)
        risk = placement.run(array_risk, x, sigma, layout.rebatched(x.shape), plan)
        return placement.summary_like(self._noisy, risk)

    def _listing(self) -> Listing:
        rows: list[tuple[str, object]] = [("shape", np.shape(self.signal))]
        if isinstance(self.sigma, float | np.ndarray | jax.Array) and not is_traced(self.sigma):
            rows.append(("mean sigma", float(np.nanmean(np.asarray(self.sigma)))))
        return Listing(f"Denoised by {self.method}", ["", ""], rows)
