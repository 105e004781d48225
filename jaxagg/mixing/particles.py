"""ARM over a lattice too large to list, by sequential Monte Carlo.

Particles are reweighted row by row. Whenever their weights grow uneven they are resampled and
moved. They form independent islands, whose disagreement is the Monte Carlo error.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxagg._numerics import contract, dot
from jaxagg.mixing.arm import Stages
from jaxagg.mixing.moves import Particles, Prior, Products, classes, draw, move

ISLANDS = 4
ROWS, GRAM_ROWS = 16, 128  # Rows per step, in reweighting and in Gram matrices.
EVENNESS = 0.5  # Particles move before their effective number falls below this share.
LEAST_MOVES = 32  # And at least this often, since a new mode may arise where no particle is.
MOST_MOVES = 1000
STEPS, MORE_STEPS, MOST_STEPS = 16, 3, 144  # Metropolis steps per move.


class Rivals(NamedTuple):
    """Further candidates that are mixed exactly, alongside the lattice."""

    errors: Array  # (rows, rivals)
    log_prior: Array  # On the scale of `Prior.parts`.


class Mixture(NamedTuple):
    """ARM's weights, averaged over the mixed rows."""

    coefficients: Array  # (candidates,), from the lattice's share.
    rivals: Array  # (rivals,)
    parts: Array  # (parts,): the share of each part of the lattice's prior.
    error: Array  # The standard error of the predictions, over the residuals' root mean square.


class _Sweep(NamedTuple):
    position: Array  # In the order of rows.
    left: Array  # The share of that row's likelihood that is still to be applied.
    pending: Array  # By position: the weight applied since the last move.
    squares: Array
    log_weights: Array  # (islands, particles), with the evidence for the lattice in them.
    rival_log_weights: Array
    credit: Array  # The weight that each particle has gathered since the last move.
    rival_credit: Array


class _Stage(NamedTuple):
    sweep: _Sweep
    columns: Array
    z: Array
    mixed: tuple[Array, Array]  # The products of the rows mixed so far, and their weight.
    rows: Array
    coefficients: Array
    parts: Array
    number: Array


def _evenness(log_weights: Array) -> Array:
    """The effective share of (..., islands, particles) weights, averaged over the islands."""
    weights = jnp.exp(log_weights - log_weights.max(axis=-1, keepdims=True))
    return (weights.mean(axis=-1) ** 2 / (weights**2).mean(axis=-1)).mean(axis=-1)


def _log_likelihood(errors: Array, variance: Array) -> Array:
    wildest = jnp.finfo(errors.dtype).max ** 0.5
    return -(jnp.log(variance) + jnp.minimum(errors**2 / variance, wildest)) / 2


def _resample(key: Array, log_weights: Array) -> Array:
    """Systematic resampling within each island, as indices among all particles."""
    size = log_weights.shape[1]
    edges = jnp.cumsum(jax.nn.softmax(log_weights), axis=1)
    marks = (jnp.arange(size) + jax.random.uniform(key, (ISLANDS, 1), edges.dtype)) / size
    parents = jnp.minimum(jax.vmap(jnp.searchsorted)(edges, marks * edges[:, -1:]), size - 1)
    return (parents + size * jnp.arange(ISLANDS)[:, None]).ravel()


def _run(
    key: Array,
    errors: Array,
    y: Array,
    stages: Stages,
    prior: Prior,
    rivals: Rivals,
    particles: int,
    steps: Array,
) -> tuple[Array, Array, Array]:
    """Each island's coefficients, rival weights and parts."""
    candidates, dtype = errors.shape[1], y.dtype
    islands = (ISLANDS, particles // ISLANDS)
    zero = jnp.zeros((), dtype)
    first = jnp.where(jnp.arange(len(y)) < stages.split, stages.weight[stages.order], 0)
    first /= first.sum()
    floor = (
        100
        * jnp.finfo(dtype).eps
        * dot(first, (y[stages.order] - dot(first, y[stages.order])) ** 2)
    )
    floor += jnp.finfo(dtype).tiny ** 0.25
    lower = jnp.tri(ROWS, dtype=dtype)

    def add_blocks(
        term: Callable[[Array, Array], Any], total: Any, weight: Array, start: Any, stop: Any
    ) -> Any:
        """Adds `term(rows, their weights)` over the positions from `start` to `stop`."""

        def add(block: Array, total: Any) -> Any:
            at = start + block * GRAM_ROWS + jnp.arange(GRAM_ROWS)
            inside = jnp.minimum(at, stages.stop - 1)
            more = term(stages.order[inside], jnp.where(at == inside, weight[inside], 0))
            return jax.tree.map(jnp.add, total, more)

        return lax.fori_loop(0, (stop - start + GRAM_ROWS - 1) // GRAM_ROWS, add, total)

    def products(rows: Array, weight: Array) -> tuple[Array, Array]:
        weighted = (errors[rows] + y[rows, None]) * weight[:, None]
        return contract(weighted, errors[rows], 0, 0), dot(y[rows], weighted)

    def blend_errors(rows: Array, points: Array) -> Array:
        return contract(jnp.column_stack([errors[rows], y[rows]]), points, 1, 1)

    def dense(index: Array, z: Array) -> Array:
        """(particles, candidates + 1) coefficients of the errors, and then of y."""
        points = jnp.zeros((particles, candidates), dtype).at[jnp.arange(particles), index].add(z)
        return jnp.column_stack([points, z.sum(axis=0) - prior.resolution]) / prior.resolution

    def reweight(sweep: _Sweep, points: Array, may_temper: Array) -> tuple[_Sweep, Array]:
        """Applies rows until the weights are uneven. A row that is too strong goes in by parts."""
        position = sweep.position + jnp.arange(ROWS)
        rows = stages.order[jnp.minimum(position, stages.stop - 1)]
        weight = jnp.where(position < stages.stop, stages.weight[rows], 0)
        power = weight.at[0].mul(sweep.left)
        blends = blend_errors(rows, points)
        terms = _log_likelihood(blends, jnp.maximum(sweep.squares[0], floor))
        logits = sweep.log_weights + dot(lower * power, terms).reshape(ROWS, *islands)
        whole = jnp.cumprod((_evenness(logits) >= EVENNESS) | ~may_temper).sum()
        cut = jnp.minimum(whole, ROWS - 1)
        fractions = jnp.exp2(-(jnp.arange(1, ROWS + 1, dtype=dtype) ** 1.25))
        last_term = (power[cut] * terms[cut]).reshape(islands)
        before = jnp.where(cut > 0, logits[cut - 1], sweep.log_weights)
        bearable = _evenness(before + fractions[:, None, None] * last_term) >= EVENNESS
        fraction = jnp.where(whole < ROWS, jnp.where(bearable, fractions, 0).max(), 1)
        applied = power * jnp.where(jnp.arange(ROWS) == cut, fraction, jnp.arange(ROWS) < cut)

        rival_terms = _log_likelihood(rivals.errors[rows], jnp.maximum(rival_variance, floor))
        rival_logits = sweep.rival_log_weights + dot(lower * power, rival_terms)
        rival_evidence = jax.nn.logsumexp(rival_logits, axis=1, keepdims=True)
        evidence = jnp.logaddexp(jax.nn.logsumexp(logits, axis=2), rival_evidence)[..., None]
        counted = (weight * (jnp.arange(ROWS) < whole))[:, None, None]
        log_weights = before + fraction * last_term
        level = log_weights.max()
        return _Sweep(
            sweep.position + whole.astype(jnp.int32),
            jnp.where(whole < ROWS, (1 - fraction) * jnp.where(cut == 0, sweep.left, 1), 1),
            sweep.pending.at[position].add(applied, mode="drop"),
            sweep.squares.at[1].add(dot(applied, blends**2)),
            log_weights - level,
            sweep.rival_log_weights + dot(applied, rival_terms) - level,
            sweep.credit + (counted * jnp.exp(logits - evidence)).sum(axis=0),
            sweep.rival_credit + (counted * jnp.exp(rival_logits[:, None] - evidence)).sum(axis=0),
        ), whole < ROWS

    def stage(state: _Stage) -> _Stage:
        index, z, start = state.columns, state.z, state.sweep.position
        points = dense(index, z)
        until = jnp.minimum(start + (stages.stop - stages.split) // LEAST_MOVES + 1, stages.stop)
        sweep, _ = lax.while_loop(
            lambda s: ~s[1] & (s[0].position < until),
            lambda s: reweight(s[0], points, state.number < MOST_MOVES),
            (state.sweep, jnp.array(False)),
        )
        shares = jax.nn.softmax(prior.parts[:, *classes(index, z)], axis=0)
        coefficients = jax.vmap(dot)(sweep.credit, points.reshape(*islands, -1))[:, :-1]
        parts = (sweep.credit * shares.reshape(-1, *islands)).sum(axis=2).T

        mixed = add_blocks(products, state.mixed, sweep.pending, start, sweep.position + 1)
        rows = state.rows + sweep.pending.sum()
        moments = Products((fixed[0], mixed[0]), jnp.stack([fixed[1], mixed[1]]), rows, floor)
        keys = jax.random.split(jax.random.fold_in(key, state.number))
        parents = _resample(keys[0], sweep.log_weights)
        chosen = Particles(index[:, parents], z[:, parents], sweep.squares[:, parents])
        index, z, squares = move(keys[1], chosen, moments, prior, steps)
        mean = jax.nn.logsumexp(sweep.log_weights, axis=1, keepdims=True, b=1 / islands[1])
        sweep = sweep._replace(
            pending=jnp.zeros_like(y),
            squares=squares,
            log_weights=jnp.broadcast_to(mean, islands),
            credit=jnp.zeros(islands, dtype),
        )
        totals = state.coefficients + coefficients, state.parts + parts
        return _Stage(sweep, index, z, mixed, rows, *totals, state.number + 1)

    def variance_terms(rows: Array, weight: Array) -> tuple:
        squares = (dot(weight, x**2) for x in (blend_errors(rows, points), rivals.errors[rows]))
        return products(rows, weight), *squares

    index, z = draw(jax.random.fold_in(key, 0), prior, particles)
    points = dense(index, z)
    nothing = jnp.zeros((candidates, candidates), dtype), jnp.zeros(candidates, dtype)
    sums = nothing, jnp.zeros(particles, dtype), jnp.zeros_like(rivals.log_prior)
    fixed, variance, rival_variance = add_blocks(variance_terms, sums, first, 0, stages.split)
    sweep = _Sweep(
        position=jnp.asarray(stages.split, jnp.int32),
        left=zero + 1,
        pending=jnp.zeros_like(y),
        squares=jnp.stack([variance, jnp.zeros_like(variance)]),
        log_weights=jnp.full(islands, jnp.log(prior.masses.sum() / islands[1])),
        rival_log_weights=rivals.log_prior,
        credit=jnp.zeros(islands, dtype),
        rival_credit=jnp.zeros((ISLANDS, len(rivals.log_prior)), dtype),
    )
    coefficients, parts = (jnp.zeros((ISLANDS, n), dtype) for n in (candidates, len(prior.parts)))
    sweep, *_, coefficients, parts, _ = lax.while_loop(
        lambda state: state.sweep.position < stages.stop,
        stage,
        _Stage(sweep, index, z, nothing, zero, coefficients, parts, jnp.int32(1)),
    )
    total = (parts.sum(axis=1) + sweep.rival_credit.sum(axis=1))[:, None]
    return coefficients / total, sweep.rival_credit / total, parts / total


def sample_mixture(
    key: Array,
    errors: Array,
    y: Array,
    stages: Stages,
    prior: Prior,
    rivals: Rivals | None,
    tolerance: Array | float,
    particles: int,
) -> Mixture:
    """Gaussian ARM over a lattice of combinations of `errors + y[:, None]`, and any rivals.

    While the error is above `tolerance`, it starts again with more Metropolis steps.
    """
    if particles < 8 * ISLANDS or particles % ISLANDS:
        raise ValueError(f"particles must be a multiple of {ISLANDS}, from 32, not {particles}.")
    others = rivals or Rivals(errors[:, :0], y[:0])

    def attempt(state: tuple[Mixture, Array]) -> tuple[Mixture, Array]:
        steps = state[1]
        found = _run(
            jax.random.fold_in(key, steps), errors, y, stages, prior, others, particles, steps
        )
        coefficients, rival_weights, _ = found
        blends = contract(coefficients, errors, 1, 1) + contract(rival_weights, others.errors, 1, 1)
        blends += (coefficients.sum(axis=1) + rival_weights.sum(axis=1) - 1)[:, None] * y
        noise, size = (
            dot(x, stages.weight) for x in (blends.var(axis=0, ddof=1), blends.mean(axis=0) ** 2)
        )
        size += 1e-3 * dot(stages.weight, errors**2).min()  # An exact fit has no residuals.
        error = jnp.sqrt(noise / ISLANDS / jnp.maximum(size, jnp.finfo(y.dtype).tiny))
        return Mixture(*(x.mean(axis=0) for x in found), error), steps * MORE_STEPS  # type: ignore[call-arg]

    sizes = (errors.shape[1], len(others.log_prior), len(prior.parts))
    start = Mixture(*(jnp.zeros(size, y.dtype) for size in sizes), jnp.array(jnp.inf, y.dtype))  # type: ignore[call-arg]
    return lax.while_loop(
        lambda state: (state[0].error > tolerance) & (state[1] <= MOST_STEPS),
        attempt,
        (start, jnp.int32(STEPS)),
    )[0]
