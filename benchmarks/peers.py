"""What people use today, each at its best."""

import numpy as np
from autogluon.core.metrics import get_metric
from autogluon.core.models.greedy_ensemble.ensemble_selection import EnsembleSelection
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import linprog, nnls
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV


def autogluon(columns, y):
    """AutoGluon's 25-round greedy weights, from (candidates, rows) with contiguous rows."""
    metric = get_metric("root_mean_squared_error", "regression")  # Its default and fastest.
    return EnsembleSelection(25, "regression", metric).fit(list(columns), y).weights_


def autogluon_classes(models, y, metric="log_loss"):
    """The same for (models, rows) or (models, rows, classes) probabilities."""
    kind = "binary" if models.ndim == 2 else "multiclass"
    return EnsembleSelection(25, kind, get_metric(metric, kind)).fit(list(models), y).weights_


def logistic_stacker(probabilities, y, new, tuned):
    """The chances of new rows from `StackingClassifier`'s final step: a logistic regression on the
    probabilities. If `tuned`, it is on their logits, with a cross-validated penalty.
    """

    def features(values):
        values = values.reshape(len(values), -1)
        return logit(values.clip(1e-3, 1 - 1e-3)) if tuned else values

    model = LogisticRegression(max_iter=5000)
    if tuned:
        model = GridSearchCV(model, {"C": np.logspace(-4, 0, 9)}, scoring="neg_log_loss")
    return model.fit(features(probabilities), y).predict_proba(features(new))


def gram_nnls(predictions, y):
    gram = (predictions.T @ predictions).astype(float)
    upper = cholesky(gram + 1e-7 * gram.trace() / len(gram) * np.eye(len(gram)))
    return nnls(upper, solve_triangular(upper, y @ predictions, trans="T"))[0]


def highs_absolute(predictions, y):
    """The least mean absolute error on the simplex, by the dual program, which solves faster."""
    rows, size = predictions.shape
    constraints = np.column_stack([-(predictions - y[:, None]).T, np.ones(size)])
    bounds = [(-1, 1)] * rows + [(None, None)]
    return (
        -linprog(
            np.r_[np.zeros(rows), -1],
            constraints,
            np.zeros(size),
            bounds=bounds,
            method="highs-ipm",
        ).fun
        / rows
    )


def numpy_net_weights(predictions, y, net):
    """Gaussian ARM over a net, vectorised and in place, with variances from a Gram matrix."""
    half = len(y) // 2
    data, points = (
        np.column_stack([predictions, y]),
        np.column_stack([net, -np.ones_like(net[:, 0])]),
    )
    variance = ((points @ (data[:half].T @ data[:half] / half)) * points).sum(axis=1)
    logits = data[half:] @ (points / np.sqrt(2 * variance)[:, None]).T
    logits *= logits
    logits += np.log(variance) / 2
    np.cumsum(logits, axis=0, out=logits)
    np.subtract(logits.min(axis=1, keepdims=True), logits, out=logits)
    np.exp(logits, out=logits)
    return (1 / logits.sum(axis=1)) @ logits / len(logits)
