"""Keeps wild values from the rules, whose sums would never forget them.

An error is wild if it is far beyond its candidate's usual ones. What follows depends on the others:

- If another candidate came much closer, the forecast is at fault. That candidate counts as absent
  from the row, and sits out the next ones. So one that breaks loses its weight at once, and one
  that slips once finds its sums unharmed.
- But if it stayed near the last outcome, it is the outcome that moved, as the other foresaw. That
  is a real peak, such as a month's end, and missing it counts in full.
- Otherwise the outcome is at fault, and the row is skipped. Such rows raise the usual errors a
  little, so wild outcomes that keep coming are believed in the end.

The rule starts afresh when what it has learnt no longer holds: when wild outcomes come in a run, or
when the first errors, which had nothing to be compared with, prove wild beside those that follow.

Where no error is wild, the rules get exactly the rows that they would get without a screen. It has
no branches, so a row costs the same whatever is in it.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxagg._arrays import Tensor, namespace

WILD = 6.0  # In usual errors. A Gaussian error is beyond it twice in a billion rows.
DOUBT = 16  # Against only n errors, the limit is 1 + DOUBT / n times as wide, much as Student's is.
GROSS = 100.0  # First errors this many times the best candidate's usual ones are wild.
EVIDENCE = 8  # It takes this many errors to say what is usual, or that it has changed.
SPAN = 256  # The usual error is a mean over about this many rows.
CLOSER = 3.0  # A forecast is at fault if another one was this many times closer.
OFFENCE_SPAN = 1024  # A faulty forecast is remembered for about this many rows.
LONGEST_BAN = 64
PROBATION = 64  # The first errors are reconsidered until there are this many.
CALMER = 4.0  # They were wild if later ones are this many times smaller,
PROOF = 17.0  # by this log likelihood ratio.
MOST_CHANGES = 4  # After so many changes of scale they are a cycle, such as day and night.


class Record(NamedTuple):
    """What is known of each candidate's errors, as (candidates, ...) arrays but for the last three.

    Errors of exactly 0 are left out, since they say nothing of the size of the others.
    """

    usual: Tensor  # The mean squared error.
    errors_seen: Tensor  # Up to SPAN.
    offences: Tensor  # How many of its recent forecasts were at fault.
    ban: Tensor  # How many more rows it sits out: one for each offence.
    calm: Tensor  # The evidence that `usual` is far too large, while on probation.
    wild_run: Tensor  # (...): how many outcomes in a row have been wild.
    changes: Tensor  # (...): how many times the record has been emptied.
    last_outcome: Tensor  # (...): NaN if it is unknown, or its row had a wild error.


class Verdict(NamedTuple):
    """What the rule may learn from a row."""

    trusted: Array  # (candidates, ...): whose errors it may use.
    skip: Array  # (...): whether it must ignore the row.
    restart: Array  # (...): whether it must forget all that it has learnt.


def blank_record(zeros: Tensor) -> Record:
    """The record before any row, in the shape, dtype and namespace of (candidates, ...) zeros."""
    shared = namespace(zeros).zeros(zeros.shape[1:], zeros.dtype)
    return Record(zeros, zeros, zeros, zeros, zeros, shared, shared, last_outcome=shared + math.nan)


def _is_wild(record: Record, squares: Array, gross: Array) -> Array:
    """Whether each error is beyond its candidate's limit, or beyond `gross` if it has none yet."""
    seen = record.errors_seen
    is_beyond_own = seen**2 * squares > (WILD * (seen + DOUBT)) ** 2 * record.usual
    return jnp.where(seen >= EVIDENCE, is_beyond_own, squares > gross)


def _usual(record: Record, squares: Array, is_wild: Array, skip: Array) -> tuple[Array, Array]:
    """The mean squared errors with one more row, and how many they are the means of."""
    is_counted = (squares > 0) & ~is_wild
    seen = record.errors_seen
    seen = jnp.where(is_counted & (seen < SPAN), seen + 1, seen)
    mean = record.usual + (squares - record.usual) / seen
    # A wild outcome raises the mean as an error at the limit would over a full span.
    raised = jnp.where(is_wild & skip, (1 + WILD**2 / SPAN) * record.usual, record.usual)
    return jnp.where(is_counted, mean, raised), seen


def _punish(record: Record, present: Array, at_fault: Array) -> tuple[Array, Array]:
    """The offences and the bans after one more row."""
    earlier = jnp.where(present, (1 - 1 / OFFENCE_SPAN) * record.offences, record.offences)
    offences = jnp.where(at_fault, jnp.minimum(earlier + 1, LONGEST_BAN), earlier)
    served = jnp.where(present & (record.ban > 0), record.ban - 1, record.ban)
    return offences, jnp.where(at_fault, offences, served)


def _calm(record: Record, squares: Array) -> Array:
    """Page's (1954) cumulative sum, for Gaussian errors CALMER times smaller than usual."""
    log_ratio = math.log(CALMER) - (CALMER**2 - 1) / 2 * squares / record.usual
    calm = jnp.where(squares > 0, record.calm + log_ratio, record.calm)
    return jnp.where((calm > 0) & (record.errors_seen < PROBATION), calm, 0)


def screen(record: Record, errors: Array, present: Array, y: Array) -> tuple[Record, Verdict]:
    """Judges a row's (candidates, ...) errors, which are 0 where a candidate is absent."""
    record, errors, y = lax.stop_gradient((record, errors, y))
    squares = errors**2
    least_usual = jnp.where(record.errors_seen >= EVIDENCE, record.usual, jnp.inf).min(axis=0)
    gross = GROSS**2 * least_usual
    is_wild = _is_wild(record, squares, gross)
    closest = jnp.where(present, squares, jnp.inf).min(axis=0)
    is_outcome_wild = (is_wild & (squares <= CLOSER**2 * closest)).any(axis=0)

    is_outcome_known = closest < jnp.inf
    wild_run = jnp.where(is_outcome_known, 0, record.wild_run)
    wild_run = jnp.where(is_outcome_wild, record.wild_run + 1, wild_run)
    began_wild = (record.calm > PROOF).any(axis=0) & (record.changes < MOST_CHANGES)
    has_changed = began_wild | (wild_run >= EVIDENCE)
    began_gross = (record.errors_seen <= EVIDENCE) & (record.usual > gross)
    is_void = has_changed | began_gross

    has_stayed = (CLOSER * (errors + (y - record.last_outcome))) ** 2 < squares
    at_fault = is_wild & ~is_outcome_wild & ~has_stayed
    usual, errors_seen = _usual(record, squares, is_wild, is_outcome_wild)
    offences, ban = _punish(record, present, at_fault)
    record = Record(
        usual=jnp.where(is_void, 0, usual),
        errors_seen=jnp.where(is_void, 0, errors_seen),
        offences=jnp.where(has_changed, 0, offences),
        ban=ban,
        calm=jnp.where(has_changed, 0, _calm(record, squares)),
        wild_run=jnp.where(has_changed, 0, wild_run),
        changes=jnp.where(has_changed, record.changes + 1, record.changes),
        last_outcome=jnp.where(is_wild.any(axis=0), jnp.nan, y),
    )
    restart = has_changed | began_gross.any(axis=0)
    return record, Verdict(present & ~at_fault, skip=is_outcome_wild, restart=restart)
