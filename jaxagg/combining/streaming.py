"""The front door for combining in one pass: over batches, and over hosts."""

import functools
import itertools
import time as clock
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from jaxagg import _host, _storage, methods
from jaxagg._tables import Table
from jaxagg.combining import gaps, vetting
from jaxagg.combining.fitting import Found, Request, as_blend, check_request
from jaxagg.combining.inputs import Inputs, read_inputs
from jaxagg.combining.moments import Moments, measure
from jaxagg.methods.shards import local_shards

CHECKPOINT_SECONDS = 60
BATCH_BYTES = 2**27
HOST_ROWS = 2**40  # Each host's stream is numbered from its own multiple of this.


def _read(batch: Any, roles: Mapping[str, Any], names: tuple[str, ...] | None) -> Inputs | None:
    """One batch, with its columns in the order of `names`. None if it has no rows."""
    predictions, *rest = batch if isinstance(batch, tuple | list) else (batch,)
    given = {**roles, **({"y": rest[0]} if rest else {}), **(rest[1] if len(rest) > 1 else {})}
    if given["y"] is None or len(rest) > 2:
        raise ValueError(
            "Expected (predictions, y), (predictions, y, keywords), or a frame and y=."
        )
    if not Table.read(predictions).rows:
        return None
    inputs = read_inputs(predictions, **given)
    if names and names != inputs.names and set(names) == set(inputs.names):
        order = [inputs.names.index(name) for name in names]
        inputs = replace(inputs, predictions=inputs.predictions[..., order], names=names)
    return inputs


def _accumulate(
    batches: Iterable[Any],
    request: Request,
    roles: Mapping[str, Any],
    first: int,
    total: Moments | None,
    done: int,
) -> Iterator[tuple[Moments | None, int]]:
    """The moments, and the number of batches behind them, after each batch."""
    yield total, done
    count = 0
    for count, batch in enumerate(_host.progress(batches, "batches"), 1):
        if count <= done:
            continue
        try:
            inputs = _read(batch, roles, total.names if total else None)
            start = first + (total.rows if total else 0)
            if inputs and (
                more := measure(inputs, total, start, request.options.seed, request.skip)
            ):
                total = total.merge(more) if total else more
        except (ValueError, TypeError) as error:
            raise type(error)(f"Batch {count - 1}: {error}") from None
        yield total, count
    if count < done:
        raise ValueError(
            f"The checkpoint covers {done} batches, but only {count} came. Pass all of them."
        )


def _across_hosts(work: Iterator[tuple[Moments | None, int]]) -> Moments | None:
    from jaxagg.combining import hosts

    own, _ = hosts.in_step(work)
    parts = [Moments.decode(**part) for part in hosts.share(own and own.encode()) if part]
    if any(part.clock for part in parts):
        raise ValueError("Hosts cannot agree on periods of time in one pass. Use groups instead.")
    return functools.reduce(Moments.merge, parts) if parts else None


def _finish(total: Moments | None, request: Request) -> Any:
    if total is None or total.rows < vetting.MIN_ROWS:
        raise ValueError(f"Too few rows: {total.rows if total else 0}. Was the iterable used up?")
    problem, empty = total.problem(request.options), np.empty((1, 0))
    inputs = Inputs(empty, empty, names=total.names, named=total.named)
    vetting.judge(inputs, problem, total.failed[None])
    if request.skip and not problem.usable.all():
        raise ValueError("A wild column has been averaged into the gaps. Drop it, and run again.")
    fit = request.method.fit(problem)
    if request.skip:
        fit = fit._replace(
            weights=gaps.share_among_all(fit.weights, ~total.answered, problem.usable)
        )
    return as_blend(
        Found(fit, problem.scores, problem.usable if request.skip else None), inputs, request
    )


def _checkpointed(
    work: Iterator[tuple[Moments | None, int]], path: _storage.PathLike, settings: dict[str, Any]
) -> Iterator[tuple[Moments | None, int]]:
    """Saves now and then, and whenever the work ends, well or badly."""
    total, count, saved = None, 0, clock.monotonic()

    def save() -> None:
        if total:
            _storage.write(
                path, "moments", {"batches": count, "settings": settings, **total.encode()}
            )

    try:
        for total, count in work:
            yield total, count
            if clock.monotonic() - saved > CHECKPOINT_SECONDS:
                save()
                saved = clock.monotonic()
    finally:
        save()


def combine_batches(
    batches: Iterable[Any],
    method: str | methods.Method = "auto",
    *,
    y: str | None = None,
    loss: Any = "squared",
    sample_weight: str | None = None,
    groups: str | None = None,
    time: str | None = None,
    series: None = None,
    max_models: int | None = None,
    missing: str = "raise",
    seed: int = 0,
    checkpoint: _storage.PathLike | None = None,
    resume: bool = False,
    across_hosts: bool = False,
) -> Any:
    """`combine` in one pass, in memory that does not grow with the rows.

    Args:
        batches: each is `(predictions, y)`; or `(predictions, y, keywords)`, with a dict of that
            batch's `sample_weight`, `groups` or `time`; or a frame.
        method: "auto", "local", "convex", "greedy", "best" or "mean".
        y, sample_weight, groups, time: names of columns. With `time`, batches must be in order.
        loss, series: only squared loss and no series work in one pass.
        max_models, missing, seed: as for `combine`.
        checkpoint: a file for the moments, written each minute and when the pass ends or fails.
        resume: whether to start from the checkpoint, and pass over the batches that it covers.
        across_hosts: whether every process of a `jax.distributed` job is making this call with
            its own rows. All then get the same blend.

    >>> batches = [([[0, 4], [1, 5]], [1, 2]), ([[2, 6], [3, 7]], [3, 4])]
    >>> combine_batches(batches, "convex").weights.round(2).tolist()
    [0.75, 0.25]
    """
    request = check_request(method, loss, max_models, missing, seed, series=series is not None)
    roles = {"y": y, "sample_weight": sample_weight, "groups": groups, "time": time}
    if reason := request.why_not_one_pass():
        raise ValueError(f"{reason} Use combine, on a memmap if need be.")
    if not all(name is None or isinstance(name, str) for name in roles.values()):
        raise TypeError("Per-row values must be named as columns, or come with each batch.")
    if resume and checkpoint is None:
        raise ValueError("resume=True needs the checkpoint to resume from.")
    settings = {**roles, "missing": missing, "seed": int(seed)}

    def restore(batches: int, **fields: Any) -> tuple[Any, Moments, int]:
        return fields.pop("settings"), Moments.decode(**fields), batches

    def work() -> Iterator[tuple[Moments | None, int]]:
        total, done, first = None, 0, jax.process_index() * HOST_ROWS * across_hosts
        if resume and checkpoint:
            saved, total, done = _storage.read(checkpoint, {"moments": restore})
            if saved != settings:
                raise ValueError(f"{checkpoint} was made with other settings: {saved}.")
        steps = _accumulate(batches, request, roles, first, total, done)
        yield from _checkpointed(steps, checkpoint, settings) if checkpoint else steps

    return _one_pass(work(), request, across_hosts)


def _one_pass(
    work: Iterator[tuple[Moments | None, int]], request: Request, across_hosts: bool
) -> Any:
    with _host.full_precision():
        total = _across_hosts(work) if across_hosts else functools.reduce(lambda _, x: x, work)[0]
        return _finish(total, request)


def combine_blocks(predictions: Any, request: Request, **roles: Any) -> Any:
    """One pass over a memmap, or over this host's part of a global array."""
    if reason := request.why_not_one_pass():
        raise ValueError(f"{reason} An array that spans hosts is read in one pass.")
    spans_hosts = isinstance(predictions, jax.Array)

    def rows_of(value: Any, first: int, count: int) -> Any:
        if isinstance(value, jax.Array) and not value.is_fully_addressable:
            return local_shards(value)[first]
        if len(value) != len(predictions):
            raise ValueError(
                f"Expected a value for each of {len(predictions)} rows, not {len(value)}."
            )
        return value[first : first + count]

    def work() -> Iterator[tuple[Moments | None, int]]:
        step = max(BATCH_BYTES * len(predictions) // predictions.nbytes, 1)
        if spans_hosts:  # A block that several hosts hold is counted by only one.
            owned = {
                s.index[0].start or 0 for s in predictions.addressable_shards if not s.replica_id
            }
            blocks = {k: v for k, v in local_shards(predictions).items() if k in owned}
        else:
            blocks = {k: predictions[k : k + step] for k in range(0, len(predictions), step)}
        batches = (
            (
                block,
                None,
                {k: rows_of(v, first, len(block)) for k, v in roles.items() if v is not None},
            )
            for first, block in blocks.items()
        )
        yield from _accumulate(batches, request, {}, next(itertools.chain(blocks, [0])), None, 0)

    return _one_pass(work(), request, spans_hosts)
