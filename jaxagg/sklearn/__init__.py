"""scikit-learn estimators that train learners and blend them. Needs `jaxagg[sklearn]`."""

from jaxagg.sklearn.base import EXPECTED_FAILED_CHECKS
from jaxagg.sklearn.classifier import AggregatingClassifier
from jaxagg.sklearn.regressor import AggregatingRegressor

__all__ = ["EXPECTED_FAILED_CHECKS", "AggregatingClassifier", "AggregatingRegressor"]
