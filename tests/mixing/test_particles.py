import io
import math
import threading
from concurrent.futures import CancelledError, Future

import jax
import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax
from tqdm import tqdm

from jaxagg import _host, mixing
from jaxagg.mixing import lattice_priors
from jaxagg.mixing.arm import in_order
from jaxagg.mixing.l1 import as_prior, lattice_mixture, theorem_prior
from jaxagg.mixing.likelihood import Likelihood
from jaxagg.mixing.particles import Rivals, chunks, compiling, moves, sample_mixture
from jaxagg.mixing.particles.history import History
from jaxagg.mixing.particles.prior import draw
from jaxagg.mixing.particles.problem import Problem, as_points
from jaxagg.mixing.particles.reweighting import Posterior
from jaxagg.mixing.particles.variance_stage import summarise
from tests import reference
from tests.reference import library

KEY = jax.random.key(0)


def nested_prior(points, resolution, rows, log_first):
    """Section 3's two priors, by adding up every (L, k, support) as the paper nests them."""
    size = points.shape[1]
    last, count = ((points != 0) * np.arange(1, size + 1)).max(axis=1), (points != 0).sum(axis=1)

    def theorem_1(among, k):
        k = lattice_priors.support_size(rows, k)
        covering = np.array([math.comb(among - s, k - s) if s <= k else 0 for s in count])
        return (last <= among) * covering / math.comb(among, k) / mixing.lattice_size(k, resolution)

    pi = dict(enumerate(np.exp(log_first), 1))
    first = sum(pi[L] * theorem_1(L, L) for L in pi)
    sparse = sum(pi[L] / (L - 1) * theorem_1(L, k) for L in pi for k in range(1, L))
    return last, count, first, sparse / (1 - pi[1])


@pytest.mark.parametrize("rows", [12, 100])
def test_direction_priors_are_the_papers(rows, x64):
    points, log_first = np.asarray(mixing.l1_lattice(6, 4)), np.asarray(mixing.log_star_prior(6))
    last, count, *expected = nested_prior(points, 4, rows, log_first)
    tables = lattice_priors.direction_priors(log_first, rows, 4)
    for table, prior in zip(tables.values(), expected, strict=True):
        padded = np.pad(np.exp(table), ((0, 0), (0, 4)))
        np.testing.assert_allclose(padded[last, count], prior, atol=1e-14)
        assert lattice_priors.class_masses(table, 4).sum() == pytest.approx(1)


def test_draws_are_uniform_on_the_lattice():
    prior = as_prior([lattice_priors.uniform_prior(3, 3, 3)], 3, "f")
    _, counts = np.unique(draw(np.uint32([0]), prior, 63_000), axis=1, return_counts=True)
    assert len(counts) == mixing.lattice_size(3, 3) == 63
    np.testing.assert_allclose(counts, 1000, rtol=0.13)


@pytest.mark.parametrize(("rows", "candidates"), [(100, 3), (2000, 8), (2000, 50), (10**4, 1000)])
def test_default_lattice_has_the_papers_size(rows, candidates):
    dim = lattice_priors.support_size(rows, candidates)
    assert dim == (candidates if candidates < 10 else math.ceil((rows / math.log(rows)) ** 0.5))
    resolution = lattice_priors.paper_resolution(rows, dim)
    assert mixing.lattice_size(dim, resolution) >= (2 * (rows / dim) ** 0.5) ** dim


@pytest.mark.parametrize("noise", [0.7, 5])
def test_moves_from_one_point_reach_the_exact_posterior(noise):
    """Every swap, birth, death and nudge must have the right odds for the counts to come out."""
    rng = np.random.default_rng(0)
    predictions = rng.normal(size=(12, 1)) + 0.7 * rng.normal(size=(12, 4))
    y = predictions @ [0.3, 0, 0.5, -0.1] + noise * rng.normal(size=12)
    z = np.round(np.asarray(mixing.l1_lattice(4, 4), float) * 4)
    log_first = np.asarray(mixing.log_star_prior(4), float)
    _, _, first, sparse = nested_prior(z, 4, 12, log_first)
    squares = (predictions @ z.T / 4 - y[:, None]) ** 2
    variance = squares[:6].mean(axis=0)
    log_likelihood = -(6 * np.log(variance) + squares[6:].sum(axis=0) / variance) / 2
    expected = (first + sparse) * softmax(log_likelihood)
    expected *= 20_000 / expected.sum()

    prior = as_prior(list(lattice_priors.direction_priors(log_first, 12, 4).values()), 4, "f")
    errors, y = np.float32(predictions - y[:, None]), np.float32(y)
    problem = Problem(errors, y, in_order(y), prior, Rivals(errors, log_first), Likelihood())
    mixed = np.c_[errors, y][6:] / 4
    posterior = Posterior(History(12, 1.0), 6.0, mixed.T @ mixed, None, None)
    target = moves.Target(problem, summarise(jax.device_get(problem)), posterior)
    origins = as_points(np.zeros((4, 20_000), "f"), 4)
    found = moves.move_particles(target, origins, np.uint32([1]), 25.0).points[:-1]

    counts = (np.asarray(found).T @ 9 ** np.arange(4) == (z @ 9 ** np.arange(4))[:, None]).sum(1)
    assert counts[expected > 0].sum() == 20_000
    is_common = expected > 10
    misfit = (counts - expected)[is_common] ** 2 / expected[is_common]
    assert misfit.sum() < stats.chi2.isf(1e-3, is_common.sum())


@pytest.mark.parametrize("support", [None, 2])
@pytest.mark.parametrize("outlier", [0, 12])
def test_particles_match_enumeration(support, outlier):
    predictions, y = library(300, 5)
    predictions, y[200] = predictions[:, :1] * 0.8 + predictions * 0.2, y[200] + outlier
    net = np.asarray(mixing.l1_lattice(5, 8))
    covering = lattice_priors.log_choose(5 - (net != 0).sum(1), (support or 5) - (net != 0).sum(1))
    expected = mixing.net_weights(predictions, y, net, log_prior=covering) @ net
    estimate = mixing.sample_lattice(KEY, predictions, y, 8, support=support)
    np.testing.assert_allclose(estimate.coefficients, expected, atol=0.01)
    assert 0 < estimate.error < 0.01


def test_three_directions_match_enumeration(x64):
    predictions, y = library(100, 6, noise=1)
    points, log_first = np.asarray(mixing.l1_lattice(6, 4)), np.asarray(mixing.log_star_prior(6))
    _, _, first, sparse = nested_prior(points, 4, 100, log_first)
    everything = np.vstack([points, points, np.eye(6)])
    prior = np.r_[first, sparse, np.exp(log_first)]
    weights = reference.arm(predictions @ everything.T, y, prior + 1e-300)
    tables = list(lattice_priors.direction_priors(log_first, 100, 4).values())
    errors = predictions - y[:, None]
    data = errors, y, in_order(y), as_prior(tables, 4, float), Rivals(errors, log_first)
    mixture = sample_mixture(KEY, *data, 1.0, 8192)
    np.testing.assert_allclose(
        mixture.coefficients + mixture.rivals, weights @ everything, atol=0.01
    )
    np.testing.assert_allclose(mixture.parts, weights[:-6].reshape(2, -1).sum(axis=1), atol=0.02)


def lattice_problem(rows, candidates, resolution):
    """The arguments of `lattice_mixture` from `errors` to `prior`."""
    predictions, y = library(rows, candidates)
    prior, _ = theorem_prior(rows, candidates, 1.0, resolution, y.dtype)
    return predictions - y[:, None], y, in_order(y), prior


def test_a_tight_tolerance_brings_seeds_closer_together(x64):
    errors, y, stages, prior = lattice_problem(200, 12, 64)

    def scatter(tolerance):
        keys = jax.random.split(KEY, 12)
        runs = [sample_mixture(key, errors, y, stages, prior, None, tolerance, 64) for key in keys]
        forecasts = np.array([run.coefficients for run in runs]) @ (errors + y[:, None]).T
        return forecasts.var(axis=0).mean() ** 0.5, np.mean([run.error for run in runs])

    loose_scatter, loose_error = scatter(np.inf)
    tight_scatter, tight_error = scatter(0.0)
    assert tight_scatter < 0.7 * loose_scatter
    assert tight_error < 0.7 * loose_error


@pytest.mark.parametrize("listed", [0, 5])
def test_chunks_agree_with_one_traced_program_and_can_be_stopped(listed, x64, monkeypatch):
    data = lattice_problem(1200, 3, 5)
    traced = jax.jit(lattice_mixture, static_argnums=(6, 7))(KEY, *data, 1.0, 32, listed)
    monkeypatch.setattr(chunks, "CHUNK_WORK", 1)
    checks = []
    monkeypatch.setattr(_host, "stop_if_cancelled", lambda: checks.append(None))
    bar = tqdm(total=1200, file=io.StringIO())
    chunked = lattice_mixture(KEY, *data, 1.0, 32, listed, report=chunks.report_to(bar))
    np.testing.assert_allclose(np.r_[*chunked], np.r_[*traced], atol=1e-9)
    # A chunk is now 256 of the 600 mixed rows, or else 32 of them or one of a move's steps.
    assert len(checks) >= (3 if listed else 3 * 600 / 32)
    assert bar.n == bar.total == 1200


def test_a_second_attempt_lengthens_the_bar():
    bar = tqdm(total=10, file=io.StringIO())
    report = chunks.report_to(bar)
    for position in (6, 10, 7):
        report(position)
    assert (bar.n, bar.total) == (17, 20)


def test_a_compiler_option_that_xla_does_not_know_is_dropped(monkeypatch):
    known = {"xla_backend_optimization_level": 2}
    monkeypatch.setattr(compiling, "CPU_OPTIONS", known | {"xla_no_such_option": 1})
    assert compiling.compiler_options.__wrapped__() == known


def test_a_cancelled_job_stops_its_sampler(x64, monkeypatch):
    data = lattice_problem(1200, 3, 5)
    monkeypatch.setattr(chunks, "CHUNK_WORK", 1)
    started = threading.Event()
    outcome = Future()

    def task(name):
        if name == "fails":
            started.wait()
            raise KeyboardInterrupt
        started.set()
        try:
            outcome.set_result(sample_mixture(KEY, *data, None, 0.0, 32))
        except CancelledError:
            outcome.set_result("stopped")

    with pytest.raises(KeyboardInterrupt):
        list(_host.threaded(task, ["fails", "samples"]))
    assert outcome.result(timeout=100) == "stopped"


def test_concrete_arrays_may_be_used_inside_jit():
    predictions, y = library(40, 2)
    inside = jax.jit(lambda: mixing.l1_mixture(KEY, predictions, y, radius=1, resolution=4))()
    outside = mixing.l1_mixture(KEY, predictions, y, radius=1, resolution=4)
    np.testing.assert_allclose(inside.coefficients, outside.coefficients, atol=1e-5)


def test_l1_mixture_centres_and_scales(x64):
    predictions, y = library(80, 2)
    net = 2 * np.asarray(mixing.l1_lattice(2, 5))
    expected = reference.arm((predictions - y.mean()) @ net.T, y - y.mean()) @ net
    estimate = mixing.l1_mixture(KEY, predictions + 1e6, y + 1e6, radius=2, resolution=5)
    np.testing.assert_allclose(estimate.coefficients, expected, atol=1e-8)
    assert estimate.intercept == pytest.approx((y.mean() + 1e6) * (1 - expected.sum()))


def test_tied_inputs_do_not_all_share_one_neighbour():
    X = np.random.default_rng(0).integers(2, size=(4000, 2)).astype(float)
    responses = np.random.default_rng(1).normal(size=(5, 4000))
    np.testing.assert_allclose([mixing.neighbour_variance(X, y) for y in responses], 1, rtol=0.1)


def test_variance_estimates():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, 2))
    noise = 0.3 * rng.normal(size=4000)
    rice = mixing.difference_variance(np.sin(6 * X[:, 0]) + noise, X[:, 0])
    nearest = mixing.neighbour_variance(X * [1, 1e4], np.sin(6 * X).sum(axis=1) + noise)
    np.testing.assert_allclose([rice, nearest], 0.09, rtol=0.1)
