"""What `denoise` takes for noise, and what it does not."""

import numpy as np
import pytest
import pywt
from scipy.signal import lfilter

import jaxagg
from tests.reference import mse

ROW, COLUMN = np.indices((128, 128))
RADIUS = np.hypot(ROW - 64, COLUMN - 64)
TIME = np.arange(1024)
PATTERN = np.random.default_rng(1).normal(size=400)
ECG = pywt.data.ecg().astype(float)


def denoise_cheaply(x, **options):
    """The noise estimate does not depend on the method, and this one compiles fastest."""
    options.setdefault("axes", tuple(range(np.ndim(x))))
    return jaxagg.denoise(x, "universal", wavelet="haar", levels=1, **options)


def normal(rng, sd=1.0, shape=TIME.shape):
    return rng.normal(0, sd, shape)


CLEAN = {
    "triangle": 255 * np.tri(128),
    "float32 triangle": np.float32(7 + 0.3 * np.tri(128)),
    "rings": RADIUS // 3 % 2,
    "outline": np.abs(RADIUS - 40) < 0.5,
    "stripes": (ROW + 2 * COLUMN) // 7 % 3,
    "chessboard": (ROW + COLUMN) % 2,
    "tiled patch": np.tile(PATTERN[:64].reshape(8, 8), (16, 16)),
    "ten short periods": np.tile([3, 5, 4, 10], 10),
    "three periods": np.resize(PATTERN[:13], 40),
    "long periods": np.resize(PATTERN, 1024),
    "periods on a trend": np.resize(PATTERN[:24], 1024) + 0.05 * TIME,
    "sawtooth": TIME % 5,
    "square wave": TIME // 3 % 2,
    "pulses": TIME % 200 == 3,
    "sine": np.sin(2 * np.pi * TIME / 7.3),
    "short steps": np.repeat(PATTERN[:256], 4),
    "two spikes": (TIME == 100) + 2.0 * (TIME == 731),
}


@pytest.mark.parametrize("sigma", [None, "levelwise"])
@pytest.mark.parametrize("name", CLEAN)
def test_clean_signals_come_back_as_they_are(name, sigma):
    result = denoise_cheaply(CLEAN[name], sigma=sigma)
    assert np.max(result.sigma) < 1e-12
    np.testing.assert_allclose(result.signal, CLEAN[name], atol=1e-11, rtol=0)


def test_a_clean_colour_image_comes_back_as_it_is():
    image = np.uint8(np.stack([255 * np.tri(128), 90 * (RADIUS < 40), ROW // 9], axis=-1))
    result = denoise_cheaply(image, axes=(0, 1), channel_axis=2)
    np.testing.assert_array_equal(result.signal, image)


def flips(share, clean):
    return lambda rng: clean ^ (rng.random(clean.shape) < share), np.sqrt(share * (1 - share))


ROUNDED_SD = 0.309  # Of round(0.3 z), which is 1 or -1 with chance 0.0956.
NOISY = {
    "counts of mean 0.02": (lambda rng: rng.poisson(0.02, 1024), 0.02**0.5),
    "counts of mean 0.1": (lambda rng: rng.poisson(0.1, 1024), 0.1**0.5),
    "counts on a ramp": (lambda rng: 0.01 * TIME + rng.poisson(0.05, 1024), 0.05**0.5),
    "an image of counts": (lambda rng: rng.poisson(0.005, ROW.shape), 0.005**0.5),
    "flipped steps": flips(0.05, TIME // 200 % 2 == 1),
    "a flipped disc": flips(0.15, RADIUS < 40),
    "nearly coin tosses": flips(0.45, RADIUS < 40),
    "rounded, on steps": (lambda rng: 100 * (TIME // 200) + normal(rng, 0.3).round(), ROUNDED_SD),
    "rounded, and padded": (lambda rng: normal(rng, 0.3).round() * (TIME < 600), ROUNDED_SD),
    "rounded, on a disc": (
        lambda rng: 50 * (RADIUS < 40) + normal(rng, 0.3, ROW.shape).round(),
        ROUNDED_SD,
    ),
    "mostly flat": (lambda rng: normal(rng) * (TIME < 200), 1),
    "dropouts": (lambda rng: normal(rng) * (TIME % 50 > 13), 1),
    "under a cycle": (lambda rng: np.resize(PATTERN[:24], 1024) + normal(rng, 0.01), 0.01),
}


@pytest.mark.parametrize("name", NOISY)
def test_sparse_quantised_and_hidden_noise_has_its_real_sd(name):
    draw, sd = NOISY[name]
    rng = np.random.default_rng(0)
    found = np.array([denoise_cheaply(draw(rng)).sigma for _ in range(15)]) / sd
    assert np.median(found) == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(found, 1, atol=0.4)


def test_each_signal_of_a_batch_is_judged_alone():
    rng = np.random.default_rng(0)
    batch = [CLEAN["sawtooth"], normal(rng), rng.poisson(0.02, 1024), CLEAN["long periods"]]
    batch += [NOISY[name][0](rng) for name in ("dropouts", "under a cycle")]
    alone = [denoise_cheaply(signal).sigma for signal in batch]
    np.testing.assert_allclose(denoise_cheaply(batch, axes=1).sigma, alone, rtol=1e-9)


def classic(name):
    signal = pywt.data.demo_signal(name, 1024)
    return 100 * signal / signal.std()


@pytest.mark.parametrize(
    "clean",
    [ECG, classic("Bumps"), classic("Piece-Regular"), 75 * np.sin(TIME / 4)],
    ids=["ECG", "Bumps", "Piece-Regular", "cycle"],
)
@pytest.mark.parametrize(("memory", "limit"), [(0, 0.25), (0.5, 0.45)])
def test_levelwise_does_not_take_coarse_signal_for_noise(clean, memory, limit):
    noise = lfilter([1], [1, -memory], normal(np.random.default_rng(0), 15))
    result = jaxagg.denoise(clean + noise, sigma="levelwise")
    assert mse(result.signal, clean) < limit * noise.var()


def test_levelwise_does_not_take_a_fast_cycle_for_noise():
    x = 5 * np.sin(1.05 * TIME) + normal(np.random.default_rng(0))
    np.testing.assert_allclose(jaxagg.denoise(x, sigma="levelwise").sigma, 1, atol=0.3)


def test_levelwise_follows_the_levels_of_correlated_noise():
    noise = np.convolve(normal(np.random.default_rng(0), shape=2**16), [0.5, 0.8, 0.5])
    levels = pywt.wavedec(noise, "sym8", "periodization", 7)[:0:-1]
    found = jaxagg.denoise(ECG / 15 + noise[:1024], sigma="levelwise").sigma
    np.testing.assert_allclose(found, [level.std() for level in levels], rtol=0.25)


@pytest.mark.parametrize("name", ["counts of mean 0.02", "mostly flat", "under a cycle"])
def test_levelwise_is_not_misled_by_zeros_or_cycles(name):
    draw, sd = NOISY[name]
    found = jaxagg.denoise(draw(np.random.default_rng(0)), sigma="levelwise").sigma
    np.testing.assert_allclose(found, sd, rtol=0.3)


def test_a_chirp_is_not_taken_for_noise():
    rng = np.random.default_rng(0)
    chirp = 20 * np.sin(np.pi * np.arange(1024) ** 2 / 2048)
    x = chirp + rng.normal(size=1024)
    assert denoise_cheaply(x).sigma == pytest.approx(1, rel=0.3)
