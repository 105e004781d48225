"""Data with a known structure, and plain float64 versions of the algorithms to test against."""

import numpy as np
from scipy import stats
from scipy.optimize import nnls
from scipy.special import softmax


def library(rows=200, candidates=6, seed=0, noise=0.5):
    """Correlated, biased predictions of a noisy target."""
    rng = np.random.default_rng(seed)
    signal = rng.normal(size=(rows, 1))
    shared = rng.normal(size=(rows, 3)) @ rng.normal(0, 0.3, (3, candidates))
    own = rng.normal(size=(rows, candidates)) * rng.uniform(0.1, 0.5, candidates)
    predictions = signal * rng.uniform(0.7, 1.1, candidates) + shared + own
    return predictions, signal[:, 0] + noise * rng.normal(size=rows)


def forecasts(rows=3000, seed=0):
    """Three good and equally good forecasts of a target near 20."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(20, 5, rows)
    return truth[:, None] + rng.normal(0, 0.3, (rows, 3)), truth + rng.normal(size=rows)


def mse(predicted, y):
    return np.mean((np.asarray(predicted, float) - y) ** 2)


def convex(predictions, y):
    """Simplex least squares, as the direction of a non-negative least-squares solution."""
    errors = np.asarray(predictions, float) - np.asarray(y, float)[:, None]
    errors /= np.linalg.norm(errors, axis=0).min()
    system = np.vstack([errors, np.ones(errors.shape[1])])
    weights = nnls(system, np.r_[np.zeros(len(y)), 1], maxiter=100_000)[0]
    return weights / weights.sum()


def greedy(predictions, y, rounds=25):
    picks, losses = [], []
    for _ in range(rounds):
        total = predictions[:, picks].sum(axis=1, keepdims=True)
        trial = (((total + predictions) / (len(picks) + 1) - y[:, None]) ** 2).mean(axis=0)
        picks.append(trial.argmin())
        losses.append(trial.min())
    kept = picks[: np.argmin(losses) + 1]
    return np.bincount(kept, minlength=predictions.shape[1]) / len(kept)


def arm(predictions, y, prior=None, densities=(stats.norm,), sigma=None):
    """Steps 3 to 5 of Yang's section 2.1, row by row."""
    residuals = np.asarray(y, float)[:, None] - np.asarray(predictions, float)
    rows, size = residuals.shape
    first = 0
    if sigma is None:
        first = rows // 2
        sigma = np.sqrt((residuals[:first] ** 2).mean(axis=0))
    sigma = np.broadcast_to(sigma, residuals.shape)
    log_evidence = np.tile(np.zeros(size) if prior is None else np.log(prior), (len(densities), 1))
    total = np.zeros(size)
    for k in range(first, rows):
        log_evidence += [h.logpdf(residuals[k] / sigma[k]) - np.log(sigma[k]) for h in densities]
        total += softmax(log_evidence).sum(axis=0)
    return total / (rows - first)


def arm_of_classes(chances, y, prior=1.0):
    """The mean over k of the posterior given the first k rows' classes."""
    log_likelihoods = np.log(chances[np.arange(len(y)), :, y])
    return softmax(np.log(prior) + log_likelihoods.cumsum(axis=0), axis=1).mean(axis=0)


def classifiers(rows=600, candidates=5, classes=3, seed=0, sharpness=1.0):
    """(rows, candidates, classes) probabilities whose logits are noisy, and the true classes."""
    rng = np.random.default_rng(seed)
    logits = 1.5 * rng.normal(size=(rows, 1, classes))
    noise = rng.normal(size=(rows, candidates, classes)) * np.linspace(0.6, 1, candidates)[:, None]
    y = (logits[:, 0] + rng.gumbel(size=(rows, classes))).argmax(axis=1)
    return softmax(sharpness * (logits + noise), axis=2), y
