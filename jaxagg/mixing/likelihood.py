"""How a lattice mixture scores the rows: their densities, their sigma, and where it begins."""

from dataclasses import dataclass

import jax
from jax.typing import ArrayLike

from jaxagg._arrays import Tensor
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.densities import Densities, Density, Gaussian, as_densities


@jax.tree_util.register_static
@dataclass(frozen=True)
class Likelihood:
    """The settings that decide each row's likelihood. The defaults are those of Yang's section 2.1.

    Attributes:
        densities: the candidates for h, which are equally likely (section 5).
        is_standardised: whether each row was divided by its known sigma. Every point then has
            sigma 1.
        burns_in: whether the prior is first updated by the variance stage. Otherwise the average
            of posteriors is pulled to 0 for as many rows as it takes to find a distant truth.
    """

    densities: tuple[Density, ...] = (Gaussian(),)
    is_standardised: bool = False
    burns_in: bool = False

    @classmethod
    def of(cls, errors: Densities, sigma: ArrayLike | None, radius: float | None) -> "Likelihood":
        """From the public keywords. A truth may be distant where no radius is given."""
        return cls(as_densities(errors), is_standardised=sigma is not None, burns_in=radius is None)

    @property
    def is_gaussian(self) -> bool:
        """Whether sums of squares decide it."""
        return self.densities == (Gaussian(),)

    def first_mixed(self, stages: Stages) -> Tensor | int:
        """The position of the first row whose posterior is averaged."""
        if self.is_standardised and not self.burns_in:
            return 0
        return stages.split
