"""Speed and accuracy of `denoise`, and the speed of exact risks."""

from functools import partial

import jax
import numpy as np
import pywt
from scipy.special import hyp1f1
from skimage import data
from skimage.restoration import cycle_spin, denoise_wavelet

import jaxagg
from benchmarks.harness import first_call, header, row, seconds, versus

CLASSIC = ["Blocks", "Bumps", "HeaviSine", "Doppler"]
OTHERS = ["Ramp", "Piece-Regular", "Piece-Polynomial", "MishMash", "LinChirp", "Riemann", "HiSine"]


def sure_shrink(d, sigma):
    n, squares = d.shape[1], np.sort((d / sigma) ** 2)
    k = np.arange(1, n + 1, dtype=d.dtype)
    best = (squares.cumsum(axis=1) + (n - k) * squares - 2 * k).argmin(axis=1, keepdims=True)
    threshold, universal = np.sqrt(np.take_along_axis(squares, best, 1)), (2 * np.log(n)) ** 0.5
    sparse = squares.mean(axis=1, keepdims=True) - 1 <= np.log2(n) ** 1.5 / n**0.5
    return (sigma * np.where(sparse, universal, threshold.clip(max=universal))).astype(d.dtype)


def pywavelets(x, method, sigma):
    approximation, *details = pywt.wavedec(x, "sym8", "periodization", level=6)
    if sigma is None:
        sigma = np.median(np.abs(details[-1]), axis=1, keepdims=True) / 0.6745
    universal = sigma * float(np.sqrt(2 * np.log(x.shape[1])))
    shrunk = [
        pywt.threshold(d, sure_shrink(d, sigma) if method == "sure" else universal) for d in details
    ]
    return pywt.waverec([approximation, *shrunk], "sym8", "periodization")


def spun(image, **options):
    channels = {"channel_axis": options.get("channel_axis")}
    return cycle_spin(image, denoise_wavelet, 3, func_kw=options, workers=1, **channels)


def speed():
    header()
    rng = np.random.default_rng(0)
    x = np.float32(pywt.data.demo_signal("Bumps", 4096) * 10 + rng.normal(size=(1024, 4096)))
    for method, sigma in [("universal", 1.0), ("universal", None), ("sure", None)]:
        call = partial(jaxagg.denoise, x, method, sigma=sigma, axes=-1, wavelet="sym8", levels=6)
        work = f"{method}, 1,024 x 4,096, sigma {'given' if sigma else 'estimated'}"
        versus(
            work, seconds(call, 15), "PyWavelets", seconds(partial(pywavelets, x, method, sigma))
        )
    for dtype in ("float32", "float64"):
        image = (data.camera() / 255 + rng.normal(0, 0.08, (512, 512))).astype(dtype)
        ours = seconds(partial(jaxagg.denoise, image, axes=(0, 1)))
        versus(
            f"auto, 512 x 512, {dtype}",
            ours,
            "scikit-image, 16 spins",
            seconds(partial(spun, image)),
        )
    n = rng.integers(3, 1000, 10**6).astype(float)
    norm2 = n * 10 ** rng.uniform(-2, 1, 10**6)
    with jax.enable_x64(True):
        ours = seconds(partial(jaxagg.risk.james_stein, n, norm2, positive=False))
    peer = seconds(lambda: n - (n - 2) * hyp1f1(1, n / 2, -norm2 / 2))
    versus("a million James-Stein risks", ours, "SciPy `hyp1f1`", peer)
    setup = "x = np.random.default_rng(0).normal(size=2048).cumsum()"
    first_call("first `denoise`, n = 2,048", setup, "jaxagg.denoise(x)")


def errors(signal, sd, draws, denoisers):
    rng = np.random.default_rng(0)
    clean = signal * sd / signal.std()
    noisy = clean + rng.normal(size=(draws, len(clean)))
    return np.array(
        [np.mean([(denoiser(x) - clean) ** 2 for x in noisy]) for denoiser in denoisers]
    )


def signals():
    def auto(x, **options):
        return jaxagg.denoise(x, **options).signal

    header("signal, with noise 1", "auto's MSE", "over scikit-image's default")
    for name in CLASSIC:
        ours, peer = errors(pywt.data.demo_signal(name, 2048), 7, 100, [auto, denoise_wavelet])
        row(f"{name}, n = 2,048, sd 7", f"{ours:.4f}", f"{ours / peer:.3f}")
    others = [pywt.data.demo_signal(name, n) for name in OTHERS for n in (256, 1024, 4096)]
    denoisers = [auto, denoise_wavelet, partial(auto, sigma=1)]
    found = [errors(f, sd, 5, denoisers) for f in [*others, pywt.data.ecg()] for sd in (1, 3, 20)]
    ours, peer, told = np.transpose(found)
    means = np.exp(np.log([ours, ours / peer]).mean(axis=1))
    row(f"{len(found)} others: geometric mean", *(f"{mean:.3f}" for mean in means))
    row("the same with sigma given: mean (worst)", f"{told.mean():.3f} ({told.max():.2f})", "")
    for sd in (10, 5, 2, 1):
        ours, peer = errors(pywt.data.nino()[1], sd, 50, [auto, denoise_wavelet])
        row(f"`nino`, sd {sd}", f"{ours:.2f}", f"{ours / peer:.3f}")


def photographs():
    header("photographs, noise 10, 20 and 40 of 255", "auto, dB", "scikit-image", "with 16 spins")
    rng = np.random.default_rng(0)
    colour = {"channel_axis": -1, "convert2ycbcr": True}
    for names, options in [("camera coins brick moon", {}), ("astronaut chelsea coffee", colour)]:
        found = []
        for name in names.split():
            for sigma in (10, 20, 40):
                clean = getattr(data, name)() / 255
                x = clean + rng.normal(0, sigma / 255, clean.shape)
                ours = jaxagg.denoise(x, axes=(0, 1), channel_axis=options.get("channel_axis"))
                results = [ours.signal, denoise_wavelet(x, **options), spun(x, **options)]
                found.append([-10 * np.log10(np.mean((r - clean) ** 2)) for r in results])
        row(names.replace(" ", ", "), *(f"{psnr:.2f}" for psnr in np.mean(found, axis=0)))


def main():
    speed()
    signals()
    photographs()
