"""Where a Metropolis step tries to go, and the chance that it tries to go there.

A step takes one coordinate out of a point, or none, and puts one back in, or none. So it changes a
value, swaps two candidates, adds one or drops one. Another coordinate, the anchor, mostly makes up
the difference: candidates are nearly collinear, so their sum is pinned down far more tightly than
their differences.

What goes back in is drawn from a quadratic `Guide` to the posterior, which weighs every unused
candidate at its best value. The step back would start from the same point and draw from the same
offers, so their total cancels from the Metropolis ratio. Some steps ignore the guide and only nudge
a value, since heavy tails can make it a poor one.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxagg.mixing.particles.chances import bits, branch, uniforms
from jaxagg.mixing.particles.compiling import stored
from jaxagg.mixing.particles.lanes import entry, look_up, unit
from jaxagg.mixing.particles.offers import Leeway, Offer
from jaxagg.mixing.particles.prior import Prior, classes

NUDGES = 0.2  # The share of steps that ignore the guide.
BIRTHS = 0.2  # The share of the others that take nothing out, if the point has room.
OPPOSED = 0.6  # The chance that the anchor loses what the coordinate gains.
ALIGNED = 0.15  # The chance that it gains as much. Otherwise it stays.
ROUGH = jnp.float32  # Enough for a guide, whose errors the Metropolis ratio corrects.


class Guide(NamedTuple):
    """The log posterior is roughly log prior - precision * point' matrix point / 2."""

    matrix: Array  # (candidates + 1, candidates + 1), in `ROUGH`.
    precision: Array  # (particles,)
    prior: Prior
    log_prior: Array  # (last, count): of all the prior's parts together.
    most: Array  # The most non-zeros that the prior allows.

    def birth_chance(self, count: Array) -> Array:
        """That a guided step takes nothing out of a point with this many non-zeros."""
        return jnp.where(count == 0, 1, ROUGH(BIRTHS) * (count < self.most))


class Place(NamedTuple):
    """All that the prior asks of points."""

    last: Array
    non_zeros: Array
    norm: Array


class Luck(NamedTuple):
    """A step's uniform numbers, by what each decides."""

    kind: Array
    birth: Array
    along: Array
    value: Array
    acceptance: Array


class Proposal(NamedTuple):
    """Amounts to add to four entries of each point: out, in, the anchor, and the last."""

    entries: Array  # (4, particles)
    amounts: Array  # (4, particles)
    place: Place  # Of the point that it leads to.
    log_ratio: Array  # The chance of the step back, over that of this one. -inf if there is none.


class _Base(NamedTuple):
    """A point with one coordinate taken out. The column past the candidates stands for none.

    A value v adds v (e_column + rest), where rest = along e_anchor + (1 + along) e_last.
    """

    is_nudge: Array
    out: Array
    old: Array  # The value that it had.
    anchor: Array
    along: Array  # -1, 0 or 1.
    anchored: Array  # The anchor's value in the base.
    non_zeros: Array
    norm: Array

    def times_rest(self, at_anchor: Array, at_last: Array) -> Array:
        """The product of `rest` and a vector that has these two entries."""
        along = self.along.astype(ROUGH)
        return along * at_anchor + (1 + along) * at_last


@stored
def _tickets(seed: Array, z: Array) -> Array:
    """A random order of each point's non-zeros, and its reverse. The low bits are the column."""
    width = len(z).bit_length()
    column = jnp.arange(len(z), dtype=jnp.int32)[:, None]
    both_ways = bits(seed, z.shape) ^ np.array([0, 2**32 - 1], np.uint32)[:, None, None]
    tickets = (both_ways >> (width + 1)).astype(jnp.int32) << width | column
    return jnp.where(z != 0, tickets, 0)


@stored
def _two_non_zeros(seed: Array, z: Array) -> Array:
    """(2, particles): random non-zero columns of each point, which differ if it has several."""
    return _tickets(seed, z).max(axis=1) & (2 ** len(z).bit_length() - 1)


@stored
def _take_out(guide: Guide, luck: Luck, points: Array, here: Place, picks: Array) -> _Base:
    is_nudge = (luck.kind < NUDGES) & (here.non_zeros > 0)
    is_birth = (luck.birth < guide.birth_chance(here.non_zeros)) & ~is_nudge
    count = here.non_zeros - ~is_birth
    along = jnp.where(luck.along < OPPOSED, -1, luck.along < OPPOSED + ALIGNED) * (count > 0)
    along = along.astype(points.dtype)
    picked, held = entry(points, picks)
    old = jnp.where(is_birth, 0, picked)
    anchored = held - along * old
    norm = here.norm - jnp.abs(old) - jnp.abs(held) + jnp.abs(anchored)
    out = jnp.where(is_birth, len(points) - 1, picks[0])
    return _Base(is_nudge, out, old, picks[1], along, anchored, count, norm)


@stored
def _pulls(guide: Guide, base: _Base, gradient: Array) -> tuple[Array, Array]:
    """The guide's precision and matrix, times the base, and times `rest`."""
    on_rest = base.times_rest(look_up(guide.matrix, base.anchor), guide.matrix[:, -1:])
    on_out = look_up(guide.matrix, base.out) + on_rest
    on_base = gradient.astype(ROUGH) - base.old.astype(ROUGH) * on_out
    return guide.precision * on_base, guide.precision * on_rest


class _Terms(NamedTuple):
    """What all the offers to one base have in common."""

    precision: Array
    slope: Array  # Of the guide, along `rest`.
    curvature: Array
    leeway: Leeway
    last: Array
    log_picks: Array  # The odds that a step comes by this base from itself, not from an offer.
    log_none: Array  # The weight of putting nothing in.
    log_prior: Array  # Of the base with one more non-zero, if that is not the last.


@stored
def _terms(guide: Guide, base: _Base, is_kept: Array, on_base: Array, on_rest: Array) -> _Terms:
    resolution = guide.prior.resolution
    limits = guide.prior.balls.limits
    count = base.non_zeros
    movers = 1 + jnp.abs(base.along)
    share = -base.along * base.anchored
    leeway = Leeway(
        low=jnp.minimum(share, 0),
        high=jnp.maximum(share, 0),
        scale=(base.norm + resolution / 4) / (count + 1) / movers,
        growth=1 / (count + 1),
        room=jnp.maximum(limits[-1] - base.norm, 0) / movers,
    )
    last, _ = classes(is_kept)
    picks = guide.birth_chance(count) * (count + 1) / (1 - guide.birth_chance(count + 1))
    log_picks = jnp.log(picks / jnp.where(count == 0, ROUGH(1 - NUDGES), 1))
    # A larger ball spreads a coordinate's prior over more values.
    dilution = jnp.maximum(base.norm, limits[0]) / resolution
    log_none = guide.log_prior[last, count] + jnp.log(dilution.astype(ROUGH)) + log_picks
    return _Terms(
        precision=guide.precision,
        slope=base.times_rest(entry(on_base, base.anchor), on_base[-1]),
        curvature=base.times_rest(entry(on_rest, base.anchor), on_rest[-1]),
        leeway=Leeway(*(field.astype(ROUGH) for field in leeway)),
        last=last,
        log_picks=log_picks,
        log_none=log_none.astype(ROUGH),
        log_prior=guide.log_prior[last, count + 1].astype(ROUGH),
    )


def _offer(terms: _Terms, diagonal: Array, on_base: Array, on_rest: Array) -> Offer:
    curvature = terms.precision * diagonal + 2 * on_rest + terms.curvature
    return Offer.of(on_base + terms.slope, curvature, terms.leeway)


@stored
def _log_priors(guide: Guide, base: _Base, terms: _Terms, is_kept: Array) -> Array:
    """(candidates + 1, particles): of each column, and of none."""
    size = len(is_kept)
    # A prior falls with the last position, so the lesser of two is that of the later.
    as_last = look_up(jnp.roll(guide.log_prior, -1, axis=0).astype(ROUGH), base.non_zeros + 1)
    of_columns = jnp.where(is_kept, -jnp.inf, jnp.minimum(as_last, terms.log_prior))
    return jnp.where(unit(size - 1, size), terms.log_none, of_columns)


@stored
def _log_weights(terms: _Terms, log_priors: Array, diagonal: Array, *pulls: Array) -> Array:
    size = len(log_priors)
    log_masses = _offer(terms, diagonal[:, None], *pulls).log_mass
    return log_priors + jnp.where(unit(size - 1, size), 0, log_masses)


@stored
def _add_gumbels(seed: Array, log_weights: Array) -> Array:
    return log_weights - jnp.log(-jnp.log(uniforms(seed, log_weights.shape)))


@stored
def _out_and_in(base: _Base, race: Array) -> Array:
    """(2, particles) columns."""
    column = jnp.arange(len(race), dtype=jnp.int32)[:, None]
    winner = jnp.where(race == race.max(axis=0), column, len(race) - 1).min(axis=0)
    return jnp.stack([base.out, jnp.where(base.is_nudge, base.out, winner)])


@stored
def _offers_at(terms: _Terms, columns: Array, diagonal: Array, *pulls: Array) -> Offer:
    return _offer(terms, look_up(diagonal, columns), *(entry(pull, columns) for pull in pulls))


@stored
def _new_value(luck: Luck, base: _Base, terms: _Terms, offers: Offer, is_added: Array) -> Array:
    reach = 4 * terms.leeway.scale + 2
    nudge = jnp.floor(jnp.exp(jnp.log(reach) * jnp.abs(2 * luck.value - 1)))
    nudged = base.old + jnp.where(luck.value < 0.5, -nudge, nudge)
    new = jnp.where(base.is_nudge, nudged, offers.quantile(luck.value)[1])
    return jnp.where(is_added, new, 0)


@stored
def _put_in(
    base: _Base, terms: _Terms, log_weights: Array, columns: Array, offers: Offer, new: Array
) -> Proposal:
    none = len(log_weights) - 1
    out, into = columns
    is_added = into != none
    values = jnp.stack([base.old, new]).astype(ROUGH)
    log_chances = jnp.where(columns == none, -terms.log_picks, offers.log_chance(values))
    back, forth = log_chances + entry(log_weights, columns)
    log_ratio = jnp.where(base.is_nudge, 0, back - forth)
    anchored = base.anchored + base.along * new
    can_return = ((anchored != 0) | (base.non_zeros == 0)) & ((new != 0) == is_added)
    gain = new - base.old
    return Proposal(
        entries=jnp.stack([out, into, base.anchor, jnp.full_like(out, none)]),
        amounts=jnp.stack([-base.old, new, base.along * gain, (1 + base.along) * gain]),
        place=Place(
            last=jnp.maximum(terms.last, (into + 1) * is_added),
            non_zeros=base.non_zeros + is_added,
            norm=base.norm - jnp.abs(base.anchored) + jnp.abs(anchored) + jnp.abs(new),
        ),
        log_ratio=jnp.where(can_return, log_ratio, -jnp.inf),
    )


def propose(
    seed: Array, luck: Luck, guide: Guide, points: Array, gradient: Array, here: Place
) -> Proposal:
    """A proposal for each point, given `guide.matrix @ points`."""
    size = len(points)
    base = _take_out(guide, luck, points, here, _two_non_zeros(branch(seed, 1), points[:-1]))
    is_kept = (points != 0) & ~unit(base.out, size) & ~unit(size - 1, size)
    diagonal = jnp.diag(guide.matrix)
    pulls = _pulls(guide, base, gradient)
    terms = _terms(guide, base, is_kept, *pulls)
    log_weights = _log_weights(terms, _log_priors(guide, base, terms, is_kept), diagonal, *pulls)
    columns = _out_and_in(base, _add_gumbels(branch(seed, 2), log_weights))
    offers = _offers_at(terms, columns, diagonal, *pulls)
    new = _new_value(luck, base, terms, offers, columns[1] != size - 1)
    return _put_in(base, terms, log_weights, columns, offers, new)
