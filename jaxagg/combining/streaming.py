"""The front door for combining in one pass: over batches, and over hosts."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import Literal

import jax
import numpy as np

from jaxagg import _host
from jaxagg._devices import is_traced, refuse_tracers
from jaxagg._tables import Data, Table
from jaxagg.combining.blend import Blend, LocalBlend, make_blend
from jaxagg.combining.checkpoints import fingerprint, own_path
from jaxagg.combining.findings import MIN_ROWS, Reporter
from jaxagg.combining.fitting import fit_vetted, report
from jaxagg.combining.inputs import Inputs, read_inputs
from jaxagg.combining.request import LossLike, MethodLike, Request, check_request
from jaxagg.combining.result import Labels
from jaxagg.combining.roles import Roles
from jaxagg.combining.tally import Position, Tally, measure
from jaxagg.formats import checkpoints
from jaxagg.formats.checkpoints import Checkpoint
from jaxagg.formats.files import PathLike
from jaxagg.methods import Auto

CHECKPOINT_SECONDS = 60
TALL_ROWS = 2**20
TALL_COLUMNS = 1024
BATCH_BYTES = 2**27

Reader = Callable[[Data, Tally | None], Inputs | None]


def _read(batch: Data, roles: Roles, candidates: Data, tally: Tally | None) -> Inputs | None:
    """One batch, with its columns in the tally's order. None if it has no rows."""
    refuse_tracers("combine_batches", "combine on an array", batch)
    predictions, *rest = batch if isinstance(batch, tuple | list) else (batch,)
    if rest:
        roles = roles._replace(y=rest[0])
    if len(rest) == 2:
        roles = roles._replace(**rest[1])
    if roles.y is None or roles.series is not None or roles.cutoff is not None or len(rest) > 2:
        raise ValueError(
            "Expected (predictions, y), (predictions, y, keywords), or a frame and y=."
        )
    if not Table.read(predictions).rows:
        return None
    inputs = read_inputs(predictions, roles, candidates=candidates)
    names = inputs.columns.names
    if tally is None or tally.columns.names == names or set(tally.columns.names) != set(names):
        return inputs
    order = np.array([names.index(name) for name in tally.columns.names])
    return replace(inputs, predictions=inputs.predictions[..., order], columns=tally.columns)


def _add(
    tally: Tally | None, inputs: Inputs | None, request: Request, position: Position
) -> Tally | None:
    more = None if inputs is None else measure(inputs, request, position)
    if tally is None or more is None:
        return tally or more
    return tally.merge(more, request.seed)


def _pass(
    batches: Iterable[Data], read: Reader, request: Request, state: Checkpoint, is_saved: bool
) -> Iterator[Checkpoint]:
    """The state after each batch. Those that it already covers are only checked."""
    yield state
    count = 0
    for count, batch in enumerate(_host.progress(batches, "batches"), 1):
        is_covered = count <= len(state.fingerprints)
        if is_covered and batch is None:
            continue
        try:
            inputs = read(batch, state.tally)
            checksum = fingerprint(inputs) if is_saved else None
            if is_covered and state.fingerprints[count - 1] not in (checksum, None):
                raise ValueError(
                    "It is not the batch that the checkpoint covers. Pass the same data in batches "
                    "of the same size, or start again without resume."
                )
            if is_covered:
                continue
            tally = _add(state.tally, inputs, request, Position(state.tally, jax.process_index()))
        except (ValueError, TypeError) as error:
            raise type(error)(f"Batch {count - 1}: {error}") from None
        state = Checkpoint(
            state.settings, [*state.fingerprints, checksum] if is_saved else [], tally
        )
        yield state
    if count < len(state.fingerprints):
        raise ValueError(
            f"The checkpoint covers {len(state.fingerprints)} batches, but only {count} came. "
            "Pass all of them."
        )


def _resumed(
    path: Path, given: PathLike, fresh: Checkpoint, first_batches: list[Data]
) -> Checkpoint:
    """The saved state, unless it cannot be checked against batches that are there to be read."""
    if not path.exists() and Path(given).exists():
        path = Path(given)
    saved = checkpoints.read(path)
    if saved.settings != fresh.settings:
        raise ValueError(f"{path} was made with other settings: {saved.settings}.")
    if saved.fingerprints[:1] == [None] and first_batches and first_batches[0] is not None:
        return fresh
    return saved


def _saving(states: Iterator[Checkpoint], path: Path) -> Iterator[Checkpoint]:
    """Saves now and then, and whenever the work ends, well or badly."""
    state = None
    saved_at = monotonic()
    try:
        for state in states:
            yield state
            if monotonic() - saved_at > CHECKPOINT_SECONDS:
                checkpoints.write(path, state)
                saved_at = monotonic()
    finally:
        if state is not None and (state.fingerprints or not path.exists()):
            checkpoints.write(path, state)


def _finish(tally: Tally | None, request: Request) -> Blend | LocalBlend:
    rows = tally.rows if tally else 0
    if tally is None or rows < MIN_ROWS:
        raise ValueError(f"Too few rows: {rows}. Was the iterable used up?")
    vetted = tally.vetted()
    reporter = Reporter(tally.columns.names)
    reporter.refuse(vetted.findings)
    outcome = fit_vetted(vetted, request)
    report(outcome, vetted.findings, reporter)
    labels = Labels.of(tally.columns, request)
    blend = make_blend(outcome.model, outcome.losses, outcome.score, outcome.details, labels)
    assert isinstance(blend, Blend | LocalBlend)
    return blend


def combine_batches(
    batches: Iterable[Data],
    method: MethodLike = "auto",
    *,
    y: str | None = None,
    candidates: Sequence[str] | None = None,
    loss: LossLike = "squared",
    sample_weight: str | None = None,
    groups: str | Sequence[str] | None = None,
    time: str | None = None,
    series: None = None,
    max_models: int | None = None,
    missing: Literal["raise", "skip"] = "raise",
    seed: int = 0,
    checkpoint: PathLike | None = None,
    resume: bool = False,
    across_hosts: bool = False,
) -> Blend | LocalBlend:
    """`combine` in one pass, in memory that does not grow with the rows.

    Args:
        batches: each is `(predictions, y)`; or `(predictions, y, keywords)`, with a dict of that
            batch's `sample_weight`, `groups` or `time`; or a frame.
        method: "auto", "local", "convex", "greedy", "best", "mean", "median" or "trimmed_mean".
        y, sample_weight, groups, time: names of columns. With `time`, batches must be in order.
        loss, series: only squared loss and no series work in one pass.
        candidates, max_models, missing, seed: as for `combine`.
        checkpoint: a file for the moments, written each minute and when the pass ends or fails.
            Each process of a `jax.distributed` job adds its own suffix.
        resume: whether to start from the checkpoint. The batches that it covers must come again,
            and are checked against it. None in place of one vouches for it unread.
        across_hosts: whether every process of a `jax.distributed` job is making this call with
            its own rows. All then get the same blend.

    >>> batches = [([[0, 4], [1, 5]], [1, 2]), ([[2, 6], [3, 7]], [3, 4])]
    >>> combine_batches(batches, "convex").weights.round(2).tolist()
    [0.75, 0.25]
    """
    refuse_tracers("combine_batches", "combine on an array", seed)
    request = check_request(method, loss, max_models, missing, seed, series is not None)
    named = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
    if reason := request.why_not_one_pass():
        raise ValueError(f"{reason} Use combine, on a memmap if need be.")
    if isinstance(groups, tuple):
        named["groups"] = list(groups)
    names = [
        name for value in named.values() for name in (value if isinstance(value, list) else [value])
    ]
    if not all(name is None or isinstance(name, str) for name in names):
        raise TypeError("Per-row values must be named as columns, or come with each batch.")
    if resume and checkpoint is None:
        raise ValueError("resume=True needs the checkpoint to resume from.")

    def read(batch: Data, tally: Tally | None) -> Inputs | None:
        return _read(batch, Roles(**named), candidates, tally)

    def work() -> Iterator[Checkpoint]:
        state = Checkpoint({**named, "missing": missing, "seed": int(seed)}, [], None)
        if checkpoint is None:
            yield from _pass(batches, read, request, state, is_saved=False)
            return
        path = own_path(checkpoint)
        remaining = iter(batches)
        first = list(itertools.islice(remaining, 1))
        if resume:
            state = _resumed(path, checkpoint, state, first)
        again = itertools.chain(first, remaining)
        for_any_method = replace(request, method=Auto())  # It needs the most.
        yield from _saving(_pass(again, read, for_any_method, state, is_saved=True), path)

    with _host.full_precision(), np.errstate(all="ignore"), closing(work()) as states:  # type: ignore[type-var]
        if across_hosts:
            from jaxagg.combining import hosts

            last = hosts.in_step(states)
            return _finish(hosts.merge_tallies(last and last.tally, request.seed), request)
        (last,) = collections.deque(states, maxlen=1)
        return _finish(last.tally, request)


def is_tall_memmap(predictions: Data, roles: Roles, request: Request) -> bool:
    """Whether one pass is better than screening, which rereads the file and keeps data by row."""
    if not isinstance(predictions, np.memmap) or predictions.ndim != 2 or is_traced(roles, request):
        return False
    # Time needs sorted rows, and gaps are filled by what all the rows say of each candidate.
    if (
        roles.time is not None
        or roles.cutoff is not None
        or request.skip
        or request.why_not_one_pass()
    ):
        return False
    return len(predictions) > TALL_ROWS and predictions.shape[1] <= TALL_COLUMNS


def combine_memmap(predictions: np.memmap, roles: Roles, request: Request) -> Blend | LocalBlend:
    """One pass over a tall memmap, in batches."""
    for role, values in roles._asdict().items():
        if values is not None and len(values) != len(predictions):
            raise ValueError(f"{role} has {len(values)} values, for {len(predictions)} rows.")
    height = max(BATCH_BYTES * len(predictions) // predictions.nbytes, 1)
    tally = None
    with _host.full_precision(), np.errstate(all="ignore"):
        for first in _host.progress(range(0, len(predictions), height), "batches"):
            rows = slice(first, first + height)
            part = Roles(*(None if values is None else values[rows] for values in roles))
            inputs = read_inputs(predictions[rows], part)
            tally = _add(tally, inputs, request, Position(tally, first_row=first))
        return _finish(tally, request)
