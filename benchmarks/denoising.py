"""Speed and accuracy of `denoise`, and the speed of exact risks."""

import itertools
from functools import partial
from time import perf_counter

import bm3d
import jax
import numpy as np
import pywt
from scipy.special import hyp1f1
from skimage import data
from skimage.restoration import cycle_spin, denoise_wavelet

import jaxagg
from benchmarks.harness import first_call, header, row, seconds, show, versus

CLASSIC = ["Blocks", "Bumps", "HeaviSine", "Doppler"]
OTHERS = ["Ramp", "Piece-Regular", "Piece-Polynomial", "MishMash", "LinChirp", "Riemann", "HiSine"]
WAVELETS = ["haar", "db2", "sym4", "sym8"]
PHOTOGRAPHS = {
    "grey": ["camera", "coins", "brick", "moon"],
    "colour": ["astronaut", "chelsea", "coffee"],
}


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


def spun(x, wavelet, workers=None):
    """scikit-image's BayesShrink, averaged over 16 shifts. Colours are taken in YCbCr."""
    channels = {"channel_axis": -1} if x.ndim == 3 else {}
    options = {"wavelet": wavelet, "convert2ycbcr": x.ndim == 3, **channels}
    shifts = 15 if x.ndim == 1 else 3
    return cycle_spin(x, denoise_wavelet, shifts, func_kw=options, workers=workers, **channels)


def spun_hard(x, wavelet):
    """Coifman and Donoho's universal hard threshold over all shifts, with mirrored ends."""
    levels = len(x).bit_length() - 4
    mirrored = np.pad(x, (0, len(x) + -2 * len(x) % 2**levels), "symmetric")
    approximation, *details = pywt.swt(mirrored, wavelet, levels, trim_approx=True)
    threshold = np.median(np.abs(details[-1])) / 0.6745 * np.sqrt(2 * np.log(len(x)))
    kept = [pywt.threshold(d, threshold, "hard") for d in details]
    return pywt.iswt([approximation, *kept], wavelet)[: len(x)]


def auto(x, **options):
    channel_axis = -1 if x.ndim == 3 else None
    axes = tuple(range(min(x.ndim, 2)))
    return jaxagg.denoise(x, axes=axes, channel_axis=channel_axis, **options).signal


def block_matching(x, sigma):
    return bm3d.bm3d_rgb(x, sigma) if x.ndim == 3 else bm3d.bm3d(x, sigma)


def decibels(estimate, clean):
    return -10 * np.log10(np.mean((estimate - clean) ** 2))


def photograph(name, noise):
    """The noisy image and the clean one, in [0, 1]. The noise's sd is out of 255."""
    clean = getattr(data, name)() / 255
    return np.random.default_rng(noise).normal(clean, noise / 255), clean


def centre(image):
    top, left = (np.array(image.shape[:2]) - 256) // 2
    return image[top : top + 256, left : left + 256]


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
    for n in (2048, 65_536):
        x = pywt.data.demo_signal("Bumps", n) * 10 + rng.normal(size=n)
        ours = seconds(partial(auto, x))
        peer = min(seconds(partial(spun, x, "db2", workers)) for workers in (1, None))
        versus(f"auto, n = {n:,}", ours, "scikit-image, db2", peer)
        versus(f"auto, n = {n:,}", ours, "spun hard, db2", seconds(partial(spun_hard, x, "db2")))
    n = rng.integers(3, 1000, 10**6).astype(float)
    norm2 = n * 10 ** rng.uniform(-2, 1, 10**6)
    with jax.enable_x64(True):
        ours = seconds(partial(jaxagg.risk.james_stein, n, norm2, positive=False))
    peer = seconds(lambda: n - (n - 2) * hyp1f1(1, n / 2, -norm2 / 2))
    versus("a million James-Stein risks", ours, "SciPy `hyp1f1`", peer)
    setup = "x = np.random.default_rng(0).normal(size=2048).cumsum()"
    first_call("first `denoise`, n = 2,048", setup, "jaxagg.denoise(x)")


def signal_errors(signal, sd, draws):
    """Auto's MSE, and that of each peer with the wavelet that proves best for this signal."""
    clean = signal * sd / signal.std()
    noisy = clean + np.random.default_rng(0).normal(size=(draws, len(clean)))

    def error(denoiser, *settings):
        return np.mean([(denoiser(x, *settings) - clean) ** 2 for x in noisy])

    peers = [partial(spun, workers=1), spun_hard]
    return error(auto), *(min(error(peer, name) for name in WAVELETS) for peer in peers)


def signals():
    def report(name, ours, *peers):
        row(name, f"{ours:.3f}", *(f"{ours / peer:.2f}" for peer in peers))

    header("signal, with noise 1", "auto's MSE", "over scikit-image's", "over spun hard's")
    for name in CLASSIC:
        report(f"{name}, n = 2,048, sd 7", *signal_errors(pywt.data.demo_signal(name, 2048), 7, 30))
    for sd in (10, 5, 2, 1):
        report(f"`nino`, sd {sd}", *signal_errors(pywt.data.nino()[1], sd, 30))
    others = [pywt.data.demo_signal(name, n) for name in OTHERS for n in (256, 1024, 4096)]
    found = np.array(
        [signal_errors(f, sd, 5) for f in [*others, pywt.data.ecg()] for sd in (1, 3, 20)]
    )
    header(f"on {len(found)} others, auto's MSE over", "geometric mean", "median", "range", "won")
    for name, ratios in zip(
        ["scikit-image's", "spun hard's"], found[:, 0] / found.T[1:], strict=True
    ):
        middles = (f"{x:.2f}" for x in (np.exp(np.log(ratios).mean()), np.median(ratios)))
        row(
            name,
            *middles,
            f"{ratios.min():.3f} to {ratios.max():.2f}",
            f"{np.mean(ratios < 1):.0%}",
        )


def image_speed():
    """scikit-image at its fastest, and with its most accurate wavelet, on all cores or on one."""
    header("512 x 512, noise 20", "time", "dB", "its time over auto's")
    for name, dtype in [("camera", "float32"), ("camera", "float64"), ("astronaut", "float32")]:
        noisy, clean = photograph(name, 20)
        x = noisy.astype(dtype)
        ours = seconds(partial(auto, x))
        row(f"`{name}`, {dtype}: auto", show(ours), f"{decibels(auto(x), clean):.2f}", "")
        scores = {wavelet: decibels(spun(x, wavelet), clean) for wavelet in WAVELETS}
        for wavelet in dict.fromkeys(["haar", max(scores, key=scores.get)]):
            time = min(seconds(partial(spun, x, wavelet, cores), 3) for cores in (1, None))
            row(
                f"scikit-image, {wavelet}",
                show(time),
                f"{scores[wavelet]:.2f}",
                f"{time / ours:.1f}",
            )
        if dtype == "float32":
            start = perf_counter()
            score = decibels(block_matching(x, 20 / 255), clean)
            time = perf_counter() - start
            row("BM3D", show(time), f"{score:.2f}", f"{time / ours:.0f}")


def photographs(kinds=tuple(PHOTOGRAPHS), noises=(10, 20, 40)):
    """scikit-image gets the wavelet that proves best for each image, and BM3D the true sigma."""
    header(
        "256 x 256 centres",
        "auto, dB",
        "gain on scikit-image: mean, median (range)",
        "gain on BM3D",
    )
    for kind, noise in itertools.product(kinds, noises):
        found = []
        for name in PHOTOGRAPHS[kind]:
            x, clean = map(centre, photograph(name, noise))
            ours = decibels(auto(x), clean)
            peer = max(decibels(spun(x, wavelet), clean) for wavelet in WAVELETS)
            found.append(
                [ours, ours - peer, ours - decibels(block_matching(x, noise / 255), clean)]
            )
        ours, *gains = np.transpose(found)
        cells = (
            f"{g.mean():+.2f}, {np.median(g):+.2f} ({g.min():+.2f} to {g.max():+.2f})"
            for g in gains
        )
        row(f"{len(ours)} {kind}, noise {noise}", f"{ours.mean():.2f}", *cells)


def main():
    speed()
    signals()
    image_speed()
    photographs()
