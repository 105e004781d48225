"""`denoise` on gaps, correlated noise and uneven times, and the accuracy of its `risk`."""

import shutil
import subprocess
import tempfile

import numpy as np
import pandas as pd
import pywt
from scipy.signal import lfilter
from skimage import data

import jaxagg
from benchmarks.harness import header, row

ECG = pywt.data.ecg().astype(float)

# Translation-invariant hard thresholds, level by level: the best of six settings, by hindsight.
WAVETHRESH = """
suppressMessages(library(wavethresh))
rows <- as.matrix(read.table("rows.txt"))
error <- function(moments, finest) mean(apply(rows[-1, ], 1, function(x) {
  shrunk <- threshold(wd(x, moments, type = "station"), levels = (10 - finest):9,
                      by.level = TRUE, policy = "universal", type = "hard")
  mean((AvBasis(convert(shrunk)) - rows[1, ])^2)
}))
cat(min(outer(c(4, 10), 3:5, Vectorize(error))))
"""


def demo(name, n=1024, sd=7):
    signal = pywt.data.demo_signal(name, n)
    return sd * signal / signal.std()


def normal(clean, draws):
    return np.random.default_rng(1).normal(size=(draws, *clean.shape))


def autoregressive(memory, clean, draws):
    """Stationary noise of sd 1."""
    innovations = np.random.default_rng(1).normal(size=(draws, 200 + len(clean)))
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], innovations)[:, 200:]


def level_sds(memory):
    noise = autoregressive(memory, np.zeros(2**19), 1)[0]
    return [level.std() for level in pywt.wavedec(noise, "sym8", "periodization", 7)[:0:-1]]


def with_gaps(x, share, run=1):
    """NaN in about this share of the samples, in runs of this length along the last axis."""
    starts = np.random.default_rng(2).random((*x.shape[:-1], -(-x.shape[-1] // run))) < share
    return np.where(starts.repeat(run, axis=-1)[..., : x.shape[-1]], np.nan, x)


def mse(signal, clean):
    return np.mean((np.asarray(signal) - clean) ** 2)


def gaps():
    header("MSE, with noise 1", "gaps", "no gaps", '`missing="skip"`', "interpolate, then denoise")
    hours = np.arange(1024) * 2 * np.pi / 24
    cases = [(f"ECG / {sd}", ECG / sd, 0.3, 1) for sd in (5, 10, 15, 25)]
    cases += [(name, demo(name), 0.3, 1) for name in ("Piece-Regular", "Ramp", "LinChirp")]
    cases += [("ECG / 15", ECG / 15, 0.2, 10), ("daily cycle", 3 * np.sin(hours) ** 3, 0.15, 48)]
    for name, clean, share, run in cases:
        whole = clean + normal(clean, 40)
        x = with_gaps(whole, share, run)
        lines = pd.DataFrame(x).interpolate(axis=1, limit_direction="both").to_numpy()
        results = [jaxagg.denoise(y, axes=1, missing="skip") for y in (whole, x, lines)]
        errors = (f"{mse(result.signal, clean):.3f}" for result in results)
        row(name, f"{share:.0%}, in runs of {run}", *errors)


def wavethresh(x, clean):
    if shutil.which("Rscript") is None:
        return np.nan
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(f"{folder}/rows.txt", np.vstack([clean, x]))
        return float(subprocess.check_output(["Rscript", "-e", WAVETHRESH], cwd=folder))


def correlated():
    header("error over the input's, AR(0.8) noise", "`levelwise`", "sigmas given", "wavethresh")
    cases = [(f"ECG, noise {sd}", ECG / sd) for sd in (10, 15, 25, 40)]
    cases += [(name, demo(name)) for name in ("Piece-Regular", "Piece-Polynomial", "Ramp")]
    for name, clean in cases:
        x = clean + autoregressive(0.8, clean, 40)
        results = [jaxagg.denoise(x, sigma=s, axes=1) for s in ("levelwise", level_sds(0.8))]
        errors = [*(mse(result.signal, clean) for result in results), wavethresh(x, clean)]
        row(name, *(f"{error / mse(x, clean):.3f}" for error in errors))


def uneven():
    header("MSE of Doppler, with noise 1", "with its time index", "as if evenly spaced")
    rng = np.random.default_rng(1)
    steps = {
        "30% of rows dropped": lambda: rng.geometric(0.7, 1024),
        "Poisson times": lambda: rng.exponential(size=1024),
    }
    for name, draw in steps.items():
        errors = []
        for _ in range(10):
            times = draw().cumsum()
            clean = np.interp(times / times[-1], np.linspace(0, 1, 2**15), demo("Doppler", 2**15))
            x = pd.Series(clean + rng.normal(size=1024), pd.to_timedelta(times, "s"))
            results = [jaxagg.denoise(y, missing="skip") for y in (x, x.to_numpy())]
            errors.append([mse(result.signal, clean) for result in results])
        row(name, *(f"{error:.3f}" for error in np.mean(errors, axis=0)))


def calibration(x, clean, method="auto", **options):
    """The mean risk over the mean error, and the sd of one signal's risk in the same unit."""
    result = jaxagg.denoise(x, method, axes=tuple(range(1, x.ndim)), **options)
    relative = result.risk / mse(result.signal, clean)
    return f"{relative.mean():.2f} ({relative.std():.2f})"


def risks():
    header("`risk` over the true MSE (sd)", "auto", "auto, sigma given", "sure", "bayes")
    cases = [(f"ECG / {sd}", ECG / sd) for sd in (10, 15, 25)]
    cases += [(f"{name}, 2,048", demo(name, 2048)) for name in ("Blocks", "Bumps", "Doppler")]
    cases += [(f"{name}, 2,048", demo(name, 2048)) for name in ("HeaviSine", "Piece-Polynomial")]
    cases += [("LinChirp, 256", demo("LinChirp", 256, 3)), ("Bumps, 16,384", demo("Bumps", 2**14))]
    cases += [("`camera` / 20, 256 x 256", data.camera()[::2, ::2] / 20)]
    for name, clean in cases:
        x = clean + normal(clean, min(100, 2**18 // clean.size))
        options = [{}, {"sigma": 1}, {"method": "sure"}, {"method": "bayes"}]
        row(name, *(calibration(x, clean, **chosen) for chosen in options))


def risks_of_recordings():
    header("the same on ECG / 15", "sigma estimated", "sigma given")
    clean = ECG / 15
    white = clean + normal(clean, 60)
    coloured = clean + autoregressive(0.8, clean, 60)
    cases = [
        ("30% missing", with_gaps(white, 0.3), (None, 1)),
        ("20% missing, in runs of 10", with_gaps(white, 0.2, 10), (None, 1)),
        ("AR(0.8) noise", coloured, ("levelwise", level_sds(0.8))),
    ]
    for name, x, sigmas in cases:
        row(name, *(calibration(x, clean, sigma=sigma, missing="skip") for sigma in sigmas))


def main():
    gaps()
    correlated()
    uneven()
    risks()
    risks_of_recordings()
