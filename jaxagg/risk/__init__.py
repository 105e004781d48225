"""Kernels for exact risks, ideal risks and oracle bounds."""

from jaxagg.risk.additive import (
    AdditiveBounds,
    AdditiveNorms,
    AdditiveRates,
    additive_bounds,
    additive_norms,
    additive_rates,
)
from jaxagg.risk.aggregation import (
    adaptation_price,
    aggregation_lower_rate,
    aggregation_price,
    aggregation_upper_rate,
)
from jaxagg.risk.dyadic import BallRisks, dyadic_ball, dyadic_soft, dyadic_soft_bound
from jaxagg.risk.lower_bounds import oracle_lower_bound, spike_sums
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
from jaxagg.risk.subsets import horizon_bound, ideal_subset, subset_oracle_bound, subset_penalty
from jaxagg.risk.thresholding import hard, soft, two_point_bayes

__all__ = [
    "AdditiveBounds",
    "AdditiveNorms",
    "AdditiveRates",
    "BallRisks",
    "SimulatedRisk",
    "adaptation_price",
    "additive_bounds",
    "additive_norms",
    "additive_rates",
    "aggregation_lower_rate",
    "aggregation_price",
    "aggregation_upper_rate",
    "compression_numbers",
    "dyadic_ball",
    "dyadic_levels",
    "dyadic_norm",
    "dyadic_soft",
    "dyadic_soft_bound",
    "hard",
    "horizon_bound",
    "ideal_diagonal",
    "ideal_linear",
    "ideal_subset",
    "james_stein",
    "james_stein_bound",
    "linear",
    "linear_oracle_bound",
    "monte_carlo",
    "oracle_lower_bound",
    "pinsker",
    "projection",
    "soft",
    "spike_sums",
    "subset_oracle_bound",
    "subset_penalty",
    "threshold_oracle_bound",
    "two_point_bayes",
]
