"""What "auto" does with the chances of classes: it pools them, calibrates, and corrects."""

from jaxagg._arrays import Tensor, divide, masked, namespace, where_set
from jaxagg.losses import Log, Score
from jaxagg.methods.base import Fit, Task
from jaxagg.methods.convex import SHORT, Convex
from jaxagg.mixing.convex import support_first
from jaxagg.mixing.mixture import solve_mixture
from jaxagg.mixing.recalibration import recalibrate
from jaxagg.models import Linear, Recalibrated, core
from jaxagg.sources.base import usable
from jaxagg.sources.chances import Chances

MOST_CORRECTING = 48  # Candidates: those of the pool, and then the best of the others.


def _pool(source: Chances, task: Task, ridge: Tensor) -> Fit:
    """The convex blend. Under log loss it has a ridge, unless a limit is caution enough."""
    if task.max_models is not None or task.is_squared:
        return Convex().fit(source, task)
    solution = solve_mixture(source.likelihoods, ridge)
    return Fit(Linear.of(solution.weights), {}, {SHORT: ~solution.converged})


def fit_recalibrated(source: Chances, task: Task, caution: float) -> Fit:
    """Fits one problem. The true chances are best by any proper score, and rank best too."""
    xp = namespace(task.losses)
    log_losses = task.losses
    if not isinstance(task.loss, Log):
        log_losses = masked(source.mean_losses(Log()), usable(source), xp.inf)
    if isinstance(task.loss, Score):
        task = task._replace(loss=Log(), losses=log_losses)
    rows = source.independent_rows(log_losses.argmin())
    pooled = _pool(source, task, caution * log_losses.min().clip(0, 1) / rows)
    pool = core(pooled.model)

    is_allowed = usable(source) if task.max_models is None else pool.uses
    columns = support_first(pool.weights, -log_losses, is_allowed)[:MOST_CORRECTING]
    columns = columns[where_set(is_allowed[columns])]
    # A perfect record is worth no more than one with a single miss.
    record = log_losses.clip(0) + 1 / rows
    merit = (is_allowed * divide(record.min(), record))[columns]
    terms, fitted = recalibrate(source, pool.weights, columns, merit, rows, task.seed)
    details = {"calibration": fitted.calibration, "correction": fitted.correction}
    if task.max_models is not None:
        details["path"] = pooled.details["path"]
    return Fit(Recalibrated(pool, terms), details, pooled.notices)
