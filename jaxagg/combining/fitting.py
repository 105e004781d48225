"""Fits a request to inputs that are in memory."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxagg import _host, losses, methods
from jaxagg._tables import label_text
from jaxagg.combining import gaps
from jaxagg.combining.blend import Blend, LocalBlend
from jaxagg.combining.inputs import Inputs
from jaxagg.combining.series import Offsets, fit_series
from jaxagg.combining.vetting import vet
from jaxagg.methods.problem import Fit, Options
from jaxagg.methods.tiles import TILE_BYTES


class Request(NamedTuple):
    """The checked settings of one call."""

    method: methods.Method
    options: Options
    skip: bool

    def why_not_one_pass(self) -> str:
        """Why second moments are not enough for this request, or nothing if they are."""
        if "batches" not in self.method.honours:
            return f"The method {self.method.name!r} goes back over the rows."
        if self.options.series:
            return "Offsets by series need the residuals of a finished fit."
        return "Only squared loss follows from moments." * (self.options.loss != losses.Squared())


class Found(NamedTuple):
    """A fit and what goes with it, each with a leading axis of problems."""

    fit: Fit
    scores: np.ndarray
    skipped: np.ndarray | None = None
    offsets: np.ndarray | None = None


def check_request(
    method: Any, loss: Any, max_models: Any, missing: str, seed: int, **wanted: bool
) -> Request:
    """Refuses settings that are malformed, or that the method would have to ignore."""
    chosen, loss = methods.resolve(method), losses.resolve(loss)
    _host.check_count("seed", seed, 0, 2**63 - 1)
    if missing not in ("raise", "skip"):
        raise ValueError(f'missing must be "raise" or "skip", not {missing!r}.')
    if max_models is not None:
        _host.check_count("max_models", max_models, 1, 10**6)
        if missing == "skip":
            raise ValueError(
                'missing="skip" fills gaps from all candidates, so it excludes max_models.'
            )
    wanted |= {"loss": loss != losses.Squared(), "max_models": max_models is not None}
    for option in (name for name, on in wanted.items() if on and name not in chosen.honours):
        able = [name for name, kind in methods.REGISTRY.items() if option in kind.honours]
        raise ValueError(
            f"The method {chosen.name!r} cannot honour {option}. These can: {', '.join(able)}."
        )
    return Request(
        chosen, Options(loss, max_models, wanted.get("series", False), int(seed)), missing == "skip"
    )


def _fit_part(inputs: Inputs, request: Request) -> Found:
    problem, offsets = vet(inputs, request.options, request.skip), None
    if request.options.series:
        fit, offsets = fit_series(inputs, problem, request.method, request.options)
    else:
        fit = request.method.fit(problem)
    if not request.skip:
        return Found(fit, problem.scores, None, offsets)
    silent = np.isnan(inputs.predictions).all(axis=1, where=problem.tiles.weight[..., None] > 0)
    weights = gaps.share_among_all(fit.weights, silent, problem.usable)
    return Found(fit._replace(weights=weights), problem.scores, problem.usable, offsets)


def _fit_batch(inputs: Inputs, request: Request) -> Found:
    """Fits a large batch in equal parts, to bound memory. The last overlaps to keep its shape."""
    problems = len(inputs.y)
    size = -(-problems // min(problems, -(-inputs.predictions.nbytes // TILE_BYTES)))

    def fit_from(start: int) -> Found:
        first = min(start, problems - size)
        part = replace(inputs.take(slice(first, first + size)), first=first)
        return jax.tree.map(lambda x: x[start - first :], _fit_part(part, request))

    return _joined(list(_host.threaded(fit_from, range(0, problems, size))))


def _joined(parts: list[Found]) -> Found:
    return jax.tree.map(lambda *x: np.concatenate(x), *parts)


def as_blend(found: Found, inputs: Inputs, request: Request) -> Any:
    """The result that users get: a `Blend`, or a `LocalBlend` if the weights vary."""
    levels = losses.levels_of(request.options.loss)
    if not inputs.batched and levels is None:
        found = jax.tree.map(lambda x: x[0], found)
    fit, labels = found.fit, tuple(label_text(inputs.series_labels))
    intercept = np.zeros(fit.weights.shape[:-1]) if fit.intercept is None else fit.intercept
    shared: dict[str, Any] = {
        "names": inputs.names,
        "named": inputs.named,
        "method": request.method.name,
        "loss": repr(request.options.loss),
        "losses": np.where(np.isfinite(found.scores), found.scores, np.nan),
        "details": fit.details,
        "bound": fit.bound,
        "guard": fit.guard,
        "skipped": found.skipped,
        "levels": levels,
        "offsets": None
        if found.offsets is None
        else Offsets(labels, found.offsets, inputs.series_column),
    }
    if fit.variation is None:
        return Blend(weights=fit.weights, intercept=intercept, **shared)
    return LocalBlend(
        base_weights=fit.weights, base_intercept=intercept, variation=fit.variation, **shared
    )


def fit_blend(inputs: Inputs, request: Request) -> Any:
    """Fits checked inputs."""
    levels = losses.levels_of(request.options.loss)
    with _host.full_precision():
        if levels is None:
            return as_blend(_fit_batch(inputs, request), inputs, request)
        parts = []
        for i, level in enumerate(levels):
            part = replace(inputs.take(slice(i, i + 1)), first=i) if inputs.batched else inputs
            options = request.options._replace(loss=losses.Pinball(level))
            quiet = inputs.quiet or (i > 0 and not inputs.batched)
            parts.append(_fit_part(replace(part, quiet=quiet), request._replace(options=options)))
    return as_blend(_joined(parts), inputs, request)
