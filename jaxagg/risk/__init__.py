"""Kernels for exact risks, ideal risks and oracle bounds."""

from jaxagg.risk.aggregation import (
    adaptation_price,
    aggregation_lower_rate,
    aggregation_price,
    aggregation_upper_rate,
)
from jaxagg.risk.oracles import (
    compression_numbers,
    ideal_diagonal,
    ideal_linear,
    james_stein_bound,
    linear,
    linear_oracle_bound,
    projection,
    threshold_oracle_bound,
)
from jaxagg.risk.sequence import dyadic_levels, dyadic_norm, pinsker
from jaxagg.risk.simulation import SimulatedRisk, monte_carlo
from jaxagg.risk.stein import james_stein
from jaxagg.risk.subsets import ideal_subset, subset_oracle_bound, subset_penalty
from jaxagg.risk.thresholding import hard, soft, two_point_bayes

__all__ = [
    "SimulatedRisk",
    "adaptation_price",
    "aggregation_lower_rate",
    "aggregation_price",
    "aggregation_upper_rate",
    "compression_numbers",
    "dyadic_levels",
    "dyadic_norm",
    "hard",
    "ideal_diagonal",
    "ideal_linear",
    "ideal_subset",
    "james_stein",
    "james_stein_bound",
    "linear",
    "linear_oracle_bound",
    "monte_carlo",
    "pinsker",
    "projection",
    "soft",
    "subset_oracle_bound",
    "subset_penalty",
    "threshold_oracle_bound",
    "two_point_bayes",
]
