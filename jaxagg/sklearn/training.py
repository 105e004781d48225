"""Fits learners on splits and on all rows, in parallel, and sets aside those that fail."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.utils.parallel import Parallel, delayed

from jaxagg import _host
from jaxagg.sklearn.learners import Learner
from jaxagg.sklearn.rows import Rows, count_rows, take_rows
from jaxagg.sklearn.splits import Split

Respond = Callable[[Learner, Rows], np.ndarray]  # What a fitted model gives a blend, by row.


class Trained(NamedTuple):
    """What one learner made of one split."""

    model: Learner | None  # None unless it is kept.
    predictions: np.ndarray  # For the split's test rows.


class _Job(NamedTuple):
    """All that a worker needs, in order to train one learner on one split."""

    learner: Learner
    X: Rows
    y: np.ndarray
    keywords: Mapping[str, object]
    split: Split
    respond: Respond
    keep_model: bool


def _fit(job: _Job) -> Learner:
    rows = job.split.train
    if rows is None:
        return job.learner
    keywords = dict(job.keywords)
    for key, value in job.keywords.items():
        if count_rows(value) == len(job.y):
            keywords[key] = take_rows(value, rows)
    return clone(job.learner).fit(take_rows(job.X, rows), job.y[rows], **keywords)


def _predict(job: _Job, model: Learner) -> np.ndarray:
    if len(job.split.test) == 0:
        return np.empty(0)
    predictions = job.respond(model, take_rows(job.X, job.split.test))
    if len(predictions) != len(job.split.test):
        raise ValueError(f"it made {len(predictions)} predictions for {len(job.split.test)} rows")
    if not np.isfinite(predictions).all():
        raise ValueError("it predicted NaN or inf")
    return predictions


def _is_about_metadata(error: Exception, keywords: Mapping[str, object]) -> bool:
    """Whether the fault lies in how the learner was called, which the caller must mend."""
    if isinstance(error, UnsetMetadataPassedError):
        return True
    return bool(keywords) and "sample_weight" in str(error)


def _run(job: _Job) -> Trained | Exception:
    """The result, or the reason that the learner failed."""
    try:
        model = _fit(job)
        predictions = _predict(job, model)
    except Exception as error:
        if _is_about_metadata(error, job.keywords):
            raise
        return error
    return Trained(model if job.keep_model else None, predictions)


@dataclass
class Trainer:
    """Trains learners on one data set. One that fails gets a warning and leaves `learners`."""

    learners: dict[str, Learner]
    X: Rows
    y: np.ndarray
    keywords: Mapping[str, Mapping[str, object]]  # Of each learner's `fit`.
    respond: Respond
    n_jobs: int | None
    progress: bool

    def _set_aside(self, failures: Mapping[str, Exception]) -> None:
        if len(failures) == len(self.learners):
            raise next(iter(failures.values()))
        for name, error in failures.items():
            _host.warn(f"Learner {name!r} failed, and gets weight 0: {error!r}")
            del self.learners[name]

    def train(
        self, names: Iterable[str], splits: list[Split], keep_models: bool
    ) -> dict[str, list[Trained]]:
        """For each named learner that does not fail, its result on each split."""
        owners = []
        jobs = []
        for name in names:
            learner = self.learners[name]
            keywords = self.keywords[name]
            for split in splits:
                owners.append(name)
                jobs.append(
                    _Job(learner, self.X, self.y, keywords, split, self.respond, keep_models)
                )
        results = Parallel(self.n_jobs, return_as="generator")(delayed(_run)(job) for job in jobs)
        results = _host.progress(results, "fitting", total=len(jobs), disable=not self.progress)

        trained: dict[str, list[Trained]] = {name: [] for name in owners}
        failures: dict[str, Exception] = {}
        for result, name in zip(results, owners, strict=True):
            if isinstance(result, Exception):
                failures.setdefault(name, result)
            else:
                trained[name].append(result)
        self._set_aside(failures)
        return {name: trained[name] for name in trained if name not in failures}

    def refit(self, names: Iterable[str], prefit: bool) -> dict[str, Learner]:
        """For each named learner that does not fail, its model of all the rows."""
        if prefit:
            return {name: self.learners[name] for name in names}
        everything = Split(train=np.arange(len(self.y)), test=np.arange(0))
        trained = self.train(names, [everything], keep_models=True)
        return {name: results[0].model for name, results in trained.items()}
