"""A scikit-learn estimator that trains regressors and blends them. Needs `jaxagg[sklearn]`."""

from jaxagg.sklearn.base import EXPECTED_FAILED_CHECKS
from jaxagg.sklearn.regressor import AggregatingRegressor

__all__ = ["EXPECTED_FAILED_CHECKS", "AggregatingRegressor"]
