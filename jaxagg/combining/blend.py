"""The results of `combine`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import jax
import numpy as np

from jaxagg import _storage
from jaxagg._display import Displayed, Listing
from jaxagg._tables import Table
from jaxagg.combining.gaps import fill_gaps
from jaxagg.combining.series import Offsets
from jaxagg.methods.guard import Guard, confine, tame
from jaxagg.methods.local import Variation, vary

BLOCK_ENTRIES = 2**17


def frozen(values: Any) -> Any:
    """A read-only float64 copy, or a float."""
    array = np.array(values, float)
    array.flags.writeable = False
    return array if array.ndim else float(array)


def _record(kind: Any, value: Any) -> Any:
    """A named tuple of frozen arrays, from itself or from its saved form."""
    return value and kind(**{k: frozen(v) for k, v in _storage.as_fields(value).items()})


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseBlend(Displayed):
    """What `Blend` and `LocalBlend` share: `predict`, `save` and `used`."""

    kind: ClassVar[str]
    names: tuple[str, ...]
    named: bool
    method: str
    loss: str
    losses: np.ndarray
    details: Mapping[str, Any]
    bound: Any = None
    guard: Guard | None = None
    skipped: np.ndarray | None = None
    levels: np.ndarray | None = None
    offsets: Offsets | None = None

    def _constant(self) -> tuple[np.ndarray, Any]:
        raise NotImplementedError

    def _needed(self) -> np.ndarray:
        """(..., candidates): which ones `predict` cannot do without."""
        return self._constant()[0] != 0

    def _blend(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        weights, intercept = self._constant()
        return (values @ weights[..., columns, None])[..., 0] + np.expand_dims(intercept, -1)

    def __post_init__(self) -> None:
        for field in fields(self):
            if (
                field.type in (np.ndarray, np.ndarray | None, Any)
                and vars(self)[field.name] is not None
            ):
                vars(self)[field.name] = frozen(vars(self)[field.name])
        vars(self).update(
            names=tuple(self.names),
            details={name: frozen(value) for name, value in self.details.items()},
            guard=_record(Guard, self.guard),
            offsets=self.offsets and Offsets.restore(**_storage.as_fields(self.offsets)),
        )
        weights, intercept = self._constant()
        shape = (*np.shape(intercept), len(set(self.names)))
        per_candidate = [weights, self.losses, self.skipped, self.guard and self.guard.limits]
        if len(shape) > 2 or any(x is not None and np.shape(x) != shape for x in per_candidate):
            raise ValueError("weights, losses, names and intercept do not match in size")
        if not (np.isfinite(weights).all() and np.isfinite(intercept).all()):
            raise ValueError("weights and intercept must be finite")

    @property
    def used(self) -> tuple[str, ...]:
        """The names of the candidates that `predict` needs."""
        return tuple(
            self.names[j] for j in np.flatnonzero(np.atleast_2d(self._needed()).any(axis=0))
        )

    def _blocks(self, table: Table, guard: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Blocks of rows as they are blended, and the candidates that their columns are."""
        needed = self._needed()
        consulted = needed | (self.skipped is not None and self.skipped > 0)
        if guard and self.guard:
            consulted = consulted | ~np.isnan(self.guard.limits)
        columns = np.flatnonzero(np.atleast_2d(consulted).any(axis=0))
        required = np.atleast_2d(needed)[:, columns].any(axis=0) & (self.skipped is None)
        shared = self.levels is not None and table.ndim < 3
        problems = () if shared else needed.shape[:-1]
        values, index = table.match(self.names, self.named, columns, problems, ~required)
        needed = needed[..., None, columns]
        step = max(BLOCK_ENTRIES // max(needed.size, 1), 64)
        for start in range(0, max(values.shape[-2], 1), step):
            block = np.asarray(values[..., start : start + step, :][..., index], float)
            if self.skipped is not None:
                block = fill_gaps(block, self.skipped[..., None, columns] > 0)
            if not (finite := np.isfinite(block)).all():
                for *problem, row, j in np.argwhere(~finite & needed)[:1]:
                    place = f"row {start + row}" + "".join(f" in problem {i}" for i in problem)
                    if self.skipped is not None:
                        raise ValueError(
                            f"No candidate answers at {place}, or one is inf. Drop it."
                        )
                    raise ValueError(
                        f"Column {self.names[columns[j]]!r} has weight, but is not finite at "
                        f'{place}. Fill it in, drop the row, or fit with missing="skip".'
                    )
            if self.bound is not None:
                limit = np.asarray(self.bound)[..., None, None]
                block = np.clip(block, -limit, limit)
            if guard and self.guard:
                block = tame(self.guard, block, columns)
            yield block if finite.all() and needed.all() else np.where(needed, block, 0), columns

    def predict(self, predictions: Any, *, series: Any = None, guard: bool = True) -> np.ndarray:
        """Blends (rows, candidates) into (rows,) float64, or (rows, levels) for several quantiles.

        Args:
            predictions: as in fitting. A frame's columns are matched by name if the blend has
                names. Columns that are not `used` may hold anything, or be absent from a frame.
            series: each row's series, or its column's name. A new series gets the pooled blend.
            guard: whether to clip wild candidates and keep to y's range, if the blend has a guard.
        """
        table, parts = Table.read(predictions), []
        if series is not None and self.offsets is None:
            raise ValueError("This blend was fitted without series. Leave it out, or fit again.")
        offsets, start = self.offsets and self.offsets.at(table, series), 0
        for block, columns in self._blocks(table, guard):
            result = self._blend(block, columns)
            if offsets is not None:
                result += offsets[..., start : (start := start + block.shape[-2])]
            parts.append(confine(self.guard, result, block) if guard and self.guard else result)
        result = np.concatenate(parts, axis=-1)
        # Sorting crossed quantiles never raises their total pinball loss.
        return result if self.levels is None else np.sort(result.T)

    def predict_batches(self, batches: Iterable[Any], **options: Any) -> Iterator[np.ndarray]:
        """`predict` on each batch of predictions in turn, with the same keywords."""
        for number, batch in enumerate(batches):
            try:
                yield self.predict(batch, **options)
            except (ValueError, TypeError) as error:
                raise type(error)(f"Batch {number}: {error}") from None

    def save(self, path: _storage.PathLike) -> None:
        """Writes the blend as JSON, for `jaxagg.load`. A failed save leaves an old file whole."""
        _storage.write(path, self.kind, vars(self))

    def _listing(self) -> Listing:
        weights, intercept = self._constant()
        title = f"Blend by {self.method}: {len(self.used)} of {len(self.names)} candidates"
        if weights.ndim == 2:
            title += f", averaged here over {len(weights)} fits"
        elif intercept:
            title += f", intercept {intercept:.6g}"
        weight, loss = (np.atleast_2d(x).mean(axis=0) for x in (weights, self.losses))
        order = np.argsort(-np.abs(weight), kind="stable")[: np.count_nonzero(weight)]
        rows = [(self.names[j], f"{weight[j]:.4f}", loss[j]) for j in order]
        return Listing(
            title,
            ["candidate", "weight" if self.kind == "blend" else "base weight", "own loss"],
            rows,
        )


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Blend(BaseBlend):
    """Constant weights: on ordinary, complete rows, `predict(P)` is `P @ weights + intercept`.

    For a batch or several quantile levels, every array has a leading axis of them.

    Attributes:
        weights: (candidates,).
        intercept: a number.
        names: the columns' names, or their positions as text.
        named: whether `predict` matches a frame's columns by name.
        method, loss: their names.
        losses: each candidate's mean loss on the fitted rows; NaN for one that was left out.
        details: the method's diagnostics, by name. With `max_models`, "path" is the loss by size.
        bound: if given, candidates are clipped to [-bound, bound] first.
        guard: what "auto" saw of the candidates' disagreement.
        skipped: with `missing="skip"`, 1 for the candidates whose mean fills a row's gaps.
        levels: the quantile levels, if there are several.
        offsets: with `series`, what is added for each one.
    """

    kind: ClassVar[str] = "blend"
    weights: np.ndarray
    intercept: Any

    def _constant(self) -> tuple[np.ndarray, Any]:
        return self.weights, self.intercept

    def weights_at(self, predictions: Any) -> np.ndarray:
        """(rows, candidates): the same weights for every row, as `LocalBlend` would give them."""
        rows = sum(block.shape[-2] for block, _ in self._blocks(Table.read(predictions), False))
        return np.repeat(self.weights[..., None, :], rows, axis=-2)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class LocalBlend(BaseBlend):
    """Weights that vary: `predict(P)` is `(weights_at(P) * P).sum(-1) + intercept_at(P)`.

    It has `Blend`'s other attributes. `base_weights` and `base_intercept` are the constant blend
    that `variation` departs from.
    """

    kind: ClassVar[str] = "local_blend"
    base_weights: np.ndarray
    base_intercept: Any
    variation: Variation

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["variation"] = _record(Variation, self.variation)
        if not all(np.isfinite(x).all() for x in self.variation):
            raise ValueError("variation must be finite")

    def _constant(self) -> tuple[np.ndarray, Any]:
        return self.base_weights, self.base_intercept

    def _needed(self) -> np.ndarray:
        return (
            (self.base_weights != 0)
            | (self.variation.sizes > 0)
            | self.variation.transfers.any(axis=-2)
        )

    def _vary(self, values: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        per_candidate = ("sizes", "priors", "slopes", "transfers")
        variation = self.variation._replace(
            **{k: getattr(self.variation, k)[..., columns] for k in per_candidate}
        )
        arguments = variation, self.base_weights[..., columns], self.base_intercept, values
        if values.ndim == 2:
            return vary(*arguments)
        found = (vary(*jax.tree.map(lambda x, i=i: x[i], arguments)) for i in range(len(values)))
        return jax.tree.map(lambda *x: np.stack(x), *found)

    def _blend(self, values: np.ndarray, columns: np.ndarray) -> np.ndarray:
        weights, intercept = self._vary(values, columns)
        return np.vecdot(weights, values) + intercept

    def weights_at(self, predictions: Any) -> np.ndarray:
        """(rows, candidates): each row's weights."""
        parts = []
        for block, columns in self._blocks(Table.read(predictions), True):
            parts.append(np.zeros((*block.shape[:-1], len(self.names))))
            parts[-1][..., columns] = self._vary(block, columns)[0]
        return np.concatenate(parts, axis=-2)

    def intercept_at(self, predictions: Any) -> np.ndarray:
        """(rows,): each row's intercept."""
        blocks = self._blocks(Table.read(predictions), True)
        return np.concatenate([self._vary(*block)[1] for block in blocks], axis=-1)
