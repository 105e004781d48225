"""Keeps wild values from the rules, whose sums would never forget them.

An error is wild if it is far beyond its candidate's usual ones. What follows depends on the others:

- If another candidate came much closer, the forecast is at fault. That candidate counts as absent
  from the row, and sits out the next ones. So one that breaks loses its weight at once, and one
  that slips once finds its sums unharmed.
- Otherwise the outcome is at fault, and the row is skipped. Such rows raise the usual errors a
  little, so wild outcomes that keep coming are believed in the end.

The rule starts afresh when what it has learnt no longer holds: when wild outcomes come in a run,
when a candidate keeps offending, or when one of the first errors, which had nothing to be compared
with, proves wild beside those that follow.

Where no error is wild, the rules get exactly the rows that they would get without a screen.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxagg._arrays import Tensor, namespace, when

WILD = 6.0  # In usual errors. A Gaussian error is beyond it twice in a billion rows.
DOUBT = 16  # Against only n errors, the limit is 1 + DOUBT / n times as wide, much as Student's is.
GROSS = 100.0  # First errors this many times another candidate's are not taken as usual.
EVIDENCE = 8  # It takes this many errors to say what is usual, or that it has changed.
SPAN = 256  # The usual error is a mean over about this many rows.
CLOSER = 3.0  # A forecast is at fault if another one was this many times closer.
OFFENCE_SPAN = 1024  # A faulty forecast is remembered for about this many rows.
BROKEN = 16  # A candidate with this many offences loses the standing that it had earned.
LONGEST_BAN = 64
PROBATION = 64  # The first errors are reconsidered until there are this many.
MOST_CHANGES = 4  # After so many runs of wild outcomes they are a cycle, such as day and night.


class Record(NamedTuple):
    """What is known of each candidate's errors, as (candidates, ...) arrays but for the last two.

    Errors of exactly 0 are left out, since they say nothing of the size of the others.
    """

    usual: Tensor  # The mean squared error.
    errors_seen: Tensor  # Up to SPAN.
    offences: Tensor  # How many of its recent forecasts were at fault.
    ban: Tensor  # How many more rows it sits out: one for each offence.
    peak: Tensor  # The largest squared error that was not wild, while on probation.
    calm_squares: Tensor  # The sum of squared errors since the last one near the peak.
    calm_rows: Tensor
    wild_run: Tensor  # (...): how many outcomes in a row have been wild.
    changes: Tensor  # (...): how many such runs have emptied the record.


class Verdict(NamedTuple):
    """What the rule may learn from a row."""

    trusted: Array  # (candidates, ...): whose errors it may use.
    restart: Array  # (...): whether it must first forget all that it has learnt.


def blank_record(zeros: Tensor) -> Record:
    """The record before any row, in the shape, dtype and namespace of (candidates, ...) zeros."""
    shared = namespace(zeros).zeros(zeros.shape[1:], zeros.dtype)
    return Record(zeros, zeros, zeros, zeros, zeros, zeros, zeros, wild_run=shared, changes=shared)


def _limit(mean_square: Array, count: Array) -> Array:
    """The squared error that is wild against `count` errors with this mean square."""
    width = WILD * (1 + DOUBT / jnp.maximum(count, 1))
    return jnp.where(count >= EVIDENCE, width**2 * mean_square, jnp.inf)


def _limits(record: Record) -> Array:
    """Each candidate's limit. One with too short a record gets the widest of the others'."""
    own = _limit(record.usual, record.errors_seen)
    widest = jnp.where(record.errors_seen >= EVIDENCE, own, 0).max(axis=0)
    return jnp.where(widest > 0, jnp.minimum(own, widest), own)


def note_errors(record: Record, squares: Array) -> Record:
    """The record with one more row of squared errors among the usual ones."""
    is_counted = squares > 0
    seen = jnp.minimum(record.errors_seen + 1, SPAN)
    usual = record.usual + (squares - record.usual) / seen
    return record._replace(
        usual=jnp.where(is_counted, usual, record.usual),
        errors_seen=jnp.where(is_counted, seen, record.errors_seen),
    )


def _believed(record: Record, sound: Array, is_wild: Array, at_fault: Array) -> Array:
    """The squared errors that count as usual. `sound` are the true ones, with 0 where wild."""
    # A wild error raises the mean as one at the limit would over a full span, and never by more.
    raised = record.usual * (1 + WILD**2 * record.errors_seen / SPAN)
    # A faulty forecast makes no error usual that is beyond those of the sound candidates.
    worst_sound = jnp.maximum(sound.max(axis=0), record.usual)
    faulty = jnp.where(
        record.errors_seen >= EVIDENCE, jnp.minimum(raised, worst_sound), worst_sound
    )
    return jnp.where(at_fault, faulty, jnp.where(is_wild, raised, sound))


def _punish(record: Record, present: Array, at_fault: Array) -> tuple[Record, Array]:
    """Bans the candidates at fault, and says whether one of them has just proved broken."""
    earlier = jnp.where(present, record.offences * (1 - 1 / OFFENCE_SPAN), record.offences)
    offences = jnp.where(at_fault, jnp.minimum(earlier + 1, LONGEST_BAN), earlier)
    served = jnp.where(present, jnp.maximum(record.ban - 1, 0), record.ban)
    has_broken = (earlier < BROKEN) & (offences >= BROKEN)
    record = record._replace(offences=offences, ban=jnp.where(at_fault, offences, served))
    return record, has_broken.any(axis=0)


def _doubt_gross_starts(record: Record, is_counted: Array) -> Record:
    """Keeps a candidate that is absurd from its first row from making that usual."""
    least = jnp.where(record.errors_seen >= EVIDENCE, record.usual, jnp.inf).min(axis=0)
    is_gross = is_counted & (record.errors_seen == EVIDENCE) & (record.usual > GROSS**2 * least)
    return record._replace(usual=jnp.where(is_gross, GROSS**2 * least, record.usual))


def _doubt_short_records(record: Record, squares: Array) -> tuple[Record, Array]:
    """Says whether a candidate that seldom answers had a first error beyond the others' limits."""
    is_early = ((squares > 0) & _is_on_probation(record)).any(axis=0)
    was_wild = is_early & (record.errors_seen < EVIDENCE) & (record.peak > _limits(record))
    record = record._replace(
        usual=jnp.where(was_wild, 0, record.usual),
        errors_seen=jnp.where(was_wild, 0, record.errors_seen),
        peak=jnp.where(was_wild, 0, record.peak),
    )
    return record, was_wild.any(axis=0)


def _is_on_probation(record: Record) -> Array:
    return (record.errors_seen <= PROBATION) & (record.changes < MOST_CHANGES)


def _reconsider(record: Record, squares: Array) -> tuple[Record, Array]:
    """Says whether a peak is wild beside the errors since. `squares` are 0 where absent or wild."""
    is_counted = _is_on_probation(record) & (squares > 0)
    record = _doubt_gross_starts(record, is_counted)
    is_near_peak = is_counted & (squares > record.peak / 4)
    peak = jnp.where(is_counted, jnp.maximum(record.peak, squares), record.peak)
    calm_squares = jnp.where(is_counted, record.calm_squares + squares, record.calm_squares)
    calm_rows = jnp.where(is_counted, record.calm_rows + 1, record.calm_rows)
    calm = calm_squares / jnp.maximum(calm_rows, 1)
    was_wild = is_counted & ~is_near_peak & (peak > _limit(calm, calm_rows))
    record = record._replace(
        usual=jnp.where(was_wild, calm, record.usual),
        peak=jnp.where(was_wild, 0, peak),
        calm_squares=jnp.where(is_near_peak, 0, calm_squares),
        calm_rows=jnp.where(is_near_peak, 0, calm_rows),
    )
    return record, was_wild.any(axis=0)


def _notice_change(record: Record, present: Array, is_wild: Array) -> tuple[Record, Array]:
    """Empties the record after a run of wild outcomes, and says whether it did."""
    run = jnp.where(is_wild, record.wild_run + 1, 0)
    record = record._replace(wild_run=jnp.where(present.any(axis=0), run, record.wild_run))
    has_changed = run >= EVIDENCE
    blank = blank_record(jnp.zeros_like(record.usual))._replace(changes=record.changes + 1)
    record = jax.tree.map(lambda new, old: jnp.where(has_changed, new, old), blank, record)
    return record, has_changed


def needs_screening(record: Record, squares: Array) -> Array:
    """Whether `screen` could do more than `note_errors` in any series. Usually it could not."""
    may_be_wild = squares > WILD**2 * record.usual
    is_new = (squares > 0) & (record.errors_seen <= PROBATION)
    is_of_note = may_be_wild | is_new | (record.offences > 0)
    return _anywhere(is_of_note) | (record.wild_run > 0).any()


class _Finding(NamedTuple):
    """What is wild in a row."""

    at_fault: Array  # (candidates, ...)
    is_outcome_wild: Array  # (...)
    sound: Array  # The squared errors, with 0 where they are wild.


def _judge(record: Record, squares: Array, present: Array) -> _Finding:
    is_wild = squares > _limits(record)
    closest = jnp.where(present, squares, jnp.inf).min(axis=0)
    at_fault = is_wild & (squares > CLOSER**2 * closest)
    return _Finding(at_fault, (is_wild & ~at_fault).any(axis=0), jnp.where(is_wild, 0, squares))


def _anywhere(mask: Array) -> Array:
    """`mask.any()`, by way of the candidates' axis, which is faster on a CPU."""
    return mask.any(axis=0).any()


def _if_needed(
    is_needed: Array, part: Callable[..., tuple[Record, Array]], record: Record, *arguments: Array
) -> tuple[Record, Array]:
    """A part's new record, and its call for a restart. Skipping the part must change neither."""
    no_restart = jnp.zeros(record.changes.shape, bool)
    return when(is_needed, lambda: part(record, *arguments), (record, no_restart))


def screen(record: Record, squares: Array, present: Array) -> tuple[Record, Verdict]:
    """Judges a row's (candidates, ...) squared errors, which are 0 where a candidate is absent.

    Each part runs only if some series needs it. That also keeps XLA from fusing the parts, which
    would compute the early ones again for every array of the record.
    """
    is_early = _anywhere((squares > 0) & _is_on_probation(record))
    record, was_misled = _if_needed(is_early, _doubt_short_records, record, squares)

    may_be_wild = _anywhere((squares > WILD**2 * record.usual) | (record.errors_seen < EVIDENCE))
    all_sound = _Finding(jnp.zeros_like(present), jnp.zeros(squares.shape[1:], bool), squares)
    finding = when(may_be_wild, lambda: _judge(record, squares, present), all_sound)
    at_fault, is_outcome_wild, sound = finding
    record = note_errors(record, _believed(record, sound, sound < squares, at_fault))

    has_offenders = _anywhere(at_fault | (record.offences > 0))
    record, has_broken = _if_needed(has_offenders, _punish, record, present, at_fault)
    record, began_wild = _if_needed(is_early, _reconsider, record, sound)
    is_in_run = (is_outcome_wild | (record.wild_run > 0)).any()
    record, has_changed = _if_needed(is_in_run, _notice_change, record, present, is_outcome_wild)

    trusted = present & ~at_fault & ~is_outcome_wild
    return record, Verdict(trusted, restart=was_misled | has_broken | began_wild | has_changed)
